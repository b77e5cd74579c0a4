#include "transport/src/link/link_reader.hpp"

#include "serialization/src/frame.hpp"
#include "transport/src/ledger/transport.hpp"
#include "transport/src/os/crash_point.hpp"

namespace baton::detail {
namespace {

Result<StorageRef> adopt(LoanAccount& account, const Loan& loan,
                         std::shared_ptr<Slab> slab = nullptr) {
  auto storage =
      account.adopt(loan.block, loan.offset, loan.size, loan.is_sole != 0, std::move(slab));
  if (storage.is_ok() || storage.error().kind() == ErrorKind::malformed) return storage;
  // Earlier loans of the frame have been taken up, so it cannot be tried again.
  return Error(ErrorKind::system, storage.error().message());
}

/// Takes up the frame's loans. `slabs` has one for each, or is empty.
Result<void> adopt_all(InFrame& frame, std::span<LoanAccount* const> accounts,
                       std::span<std::shared_ptr<Slab>> slabs) {
  BATON_CRASH_POINT(receive_before_adopt);
  for (std::size_t index = 0; const Loan& loan : frame.loans()) {
    frame.table().storages.push_back(BATON_TRY(
        adopt(*accounts[index], loan, slabs.empty() ? nullptr : std::move(slabs[index]))));
    ++index;
  }
  BATON_CRASH_POINT(receive_after_adopt);
  return {};
}

}  // namespace

LinkReader::~LinkReader() {
  for (const auto& [id, account] : accounts_) account->outlast_keeper();
}

[[gnu::flatten]] Result<bool> LinkReader::receive(InFrame& frame, Hosts& hosts) {
  const auto bytes = ring_.peek();
  if (bytes.empty()) return malformed("the ring holds no frame where one should begin");
  BATON_TRY(frame.load(bytes));
  const bool is_wanted = BATON_TRY(unpack(frame, hosts));
  ring_.pop();
  return is_wanted;
}

Result<bool> LinkReader::unpack(InFrame& frame, Hosts& hosts) {
  if (frame.has_details() || frame.header().kind >= schema::Frame::Kind::SPILL) [[unlikely]] {
    return unpack_with_more(frame, hosts);
  }
  Accounts accounts;
  BATON_TRY(find_accounts(frame, accounts, true));
  BATON_TRY(adopt_all(frame, accounts, {}));
  return true;
}

/// They all come before any loan is taken up, after which the frame cannot be tried again.
Result<void> LinkReader::find_accounts(const InFrame& frame, Accounts& accounts, bool may_read) {
  if (frame.loans().size() > kMaxStorages + kMaxReferences) {
    return malformed("a frame has too many loans");
  }
  for (const Loan& loan : frame.loans()) {
    if (last_account_ == nullptr || loan.account != last_id_) [[unlikely]] {
      last_account_ = BATON_TRY(find_account(loan.account, may_read));
      last_id_ = loan.account;
    }
    accounts.push_back(last_account_);
  }
  return {};
}

/// For a frame that has details, or concerns the link itself.
[[gnu::noinline]] Result<bool> LinkReader::unpack_with_more(InFrame& frame, Hosts& hosts) {
  return guarded([&]() -> Result<bool> {
    if (frame.details().isForget()) {
      BATON_TRY(read_packets());
      last_account_ = nullptr;
      if (const auto account = accounts_.extract(frame.details().getForget())) {
        account.mapped()->narrow();
      }
      return false;
    }
    StorageRef spilled;
    if (frame.header().kind == schema::Frame::Kind::SPILL) spilled = BATON_TRY(unspill(frame));

    Accounts accounts;
    BATON_TRY(find_accounts(frame, accounts, !spilled));
    Hosts found;
    for (const AccountId id : frame.details().getAccounts()) {
      if (found.size() == kMaxReferences) return malformed("a frame has too many refs");
      found.push_back(id == 0 ? nullptr : BATON_TRY(find_account(id, !spilled))->owner());
    }
    Slabs slabs;
    if (frame.details().hasPlaces()) slabs = BATON_TRY(find_slabs(frame, accounts, !spilled));
    BATON_TRY(adopt_all(frame, accounts, slabs));
    if (frame.header().kind == schema::Frame::Kind::DISCARD) return false;
    hosts = std::move(found);
    return true;
  });
}

/// Replaces `frame` with the one in its block.
Result<StorageRef> LinkReader::unspill(InFrame& frame) {
  BATON_TRY(read_packets());  // All that the inner frame can need was introduced before it.
  const auto loans = frame.loans();
  if (frame.has_details() || loans.size() != 1 || loans[0].size == 0 ||
      loans[0].size > kMaxFrameBytes) {
    return malformed("a large frame is not in one block of a possible size");
  }
  auto block = BATON_TRY(adopt(*BATON_TRY(find_account(loans[0].account, false)), loans[0]));
  BATON_TRY(frame.load({block->data(), block->size()}));
  return block;
}

[[gnu::noinline]] Result<LoanAccount*> LinkReader::find_account(AccountId id, bool may_read) {
  if (may_read && !accounts_.contains(id)) BATON_TRY(read_packets());
  const auto found = accounts_.find(id);
  if (found == accounts_.end())
    return malformed("a frame names an account that was never introduced");
  return found->second.get();
}

/// The slab of each loan that has an account, or null.
Result<LinkReader::Slabs> LinkReader::find_slabs(const InFrame& frame,
                                                 std::span<LoanAccount* const> accounts,
                                                 bool may_read) {
  Slabs slabs(accounts.size());
  for (const auto place : frame.details().getPlaces()) {
    if (place.getLoan() >= accounts.size() || place.getSlab() == 0) continue;
    LoanAccount& account = *accounts[place.getLoan()];
    auto& slab = slabs[place.getLoan()] = account.find_slab(place.getSlab());
    if (!slab && may_read) {
      BATON_TRY(read_packets());
      slab = account.find_slab(place.getSlab());
    }
    if (!slab) return malformed("a frame names a slab that was never introduced");
  }
  return slabs;
}

Result<void> LinkReader::take_in(Packet& packet) {
  if (packet.kind == Packet::Kind::account) {
    accounts_.try_emplace(packet.account, BATON_TRY(transport_.open_account(packet)));
    BATON_CRASH_POINT(introduce_received);
  } else if (packet.kind == Packet::Kind::slab) {
    // Its account may have been forgotten already, if no frame that names the slab was sent.
    const auto account = accounts_.find(packet.account);
    if (account != accounts_.end()) BATON_TRY(account->second->admit_slab(packet));
    BATON_CRASH_POINT(slab_received);
  }
  return {};
}

Result<void> LinkReader::read_packets() {
  while (true) {
    auto packet = peek_packet(socket_);
    if (packet.is_err()) {
      if (packet.error().kind() != ErrorKind::closed) return packet.error();
      if (!socket_.hung_up()) return malformed("an empty packet");
      return {};
    }
    if (!*packet) return {};
    BATON_TRY(take_in(**packet));
    socket_.pop();
    ++packets_;
  }
}

Result<void> LinkReader::seal() {
  auto read = read_packets();
  // Accounts that were introduced behind a damaged packet have loans on record too.
  while (read.is_err() && read.error().kind() != ErrorKind::exhausted) {
    socket_.pop();
    read = read_packets();
  }
  last_account_ = nullptr;
  for (const auto& [id, account] : std::exchange(accounts_, {})) {
    account->seal();
    account->narrow();
  }
  return read;
}

}  // namespace baton::detail
