#include "transport/src/ledger/loan_account.hpp"

#include "transport/src/ledger/transport.hpp"
#include "transport/src/os/crash_point.hpp"

namespace baton::detail {

LoanAccount::LoanAccount(std::shared_ptr<Transport> transport, Introduction introduction)
    : transport_(std::move(transport)),
      owner_(std::move(introduction.peer)),
      open_claim_(std::move(introduction.claim)) {
  if (introduction.journal.data() != nullptr) journal_.emplace(std::move(introduction.journal));
}

LoanAccount::~LoanAccount() {
  if (cover_ == Cover::exact || transport_->inherited()) return;
  open_claim_ = {};
  transport_->reclaimer().sweep(owner_);
}

Result<StorageRef> LoanAccount::adopt(BlockId block, std::uint64_t offset, std::uint64_t size,
                                      bool sole, std::shared_ptr<Slab> slab) {
  std::byte* data = nullptr;
  if (slab) [[unlikely]] {
    if (size == 0 || offset > slab->size() || size > slab->size() - offset) {
      return Error(ErrorKind::malformed, "a block is not in its slab");
    }
  } else if (size != 0) {
    data = BATON_TRY(owner_->pool().address(offset, size));
    __builtin_prefetch(data);
  }
  const std::scoped_lock lock(mutex_);
  if (journal_) journal_->prefetch();
  Loan& loan = free_loans_.empty() ? add_loan() : *free_loans_.back();
  free_loans_.pop_back();
  loan.place(block, offset, data, size);
  if (slab) loan.slab_ = std::move(slab);
  loan.set_exclusive(sole);
  loan.urgent_ = loan.is_token() || loan.slab_;  // The owner may have memory to give back.
  loan.account_ = this;
  ++live_loans_;
  held_ += size != 0 ? 1 : 0;
  return StorageRef(loan);
}

[[gnu::noinline]] LoanAccount::Loan& LoanAccount::add_loan() {
  return *free_loans_.emplace_back(&loans_.emplace_back());
}

void LoanAccount::outlast_keeper() {
  std::unique_lock lock(mutex_, std::defer_lock);
  if (!transport_->inherited()) lock.lock();  // In a forked child it may be held for good.
  if (live_loans_ != 0) self_ = shared_from_this();
}

Result<void> LoanAccount::admit_slab(Packet& packet) {
  if (packet.descriptors.size() > 1 || packet.text.size() > Slab::kMaxDescriptionBytes) {
    return Error(ErrorKind::malformed, "a packet does not describe a slab");
  }
  Fd memory = packet.descriptors.empty() ? Fd() : std::move(packet.descriptors[0]);
  auto slab = owner_->slabs().admit(
      std::make_shared<Slab>(packet.slab, packet.size, std::move(packet.text), std::move(memory)));
  transport_->note_borrowed_slab();
  // Under the lock, so that a slab which is retired meanwhile is forgotten one way or the other.
  const std::scoped_lock lock(mutex_);
  if (owner_->pool().slab_list().lists(slab->id())) slabs_[SlabList::slot_of(slab->id())] = slab;
  return {};
}

std::shared_ptr<Slab> LoanAccount::find_slab(SlabId id) {
  const std::scoped_lock lock(mutex_);
  const auto found = slabs_.find(SlabList::slot_of(id));
  return found != slabs_.end() && found->second->id() == id ? found->second : nullptr;
}

void LoanAccount::forget_retired_slabs() {
  const std::scoped_lock lock(mutex_);
  std::erase_if(slabs_, [&](const auto& entry) {
    return !owner_->pool().slab_list().lists(entry.second->id());
  });
}

void LoanAccount::seal() {
  BATON_CRASH_POINT(seal_before);
  const std::scoped_lock lock(mutex_);
  for (const Loan& loan : loans_) {
    if (loan.account_ != nullptr) record({.kind = Record::Kind::hold, .block = loan.id()});
  }
  BATON_CRASH_POINT(seal_half_written);
  record({.kind = Record::Kind::seal});
  BATON_CRASH_POINT(seal_after);
  wake_owner_if_due(true);
}

void LoanAccount::narrow() {
  outlast_keeper();
  {
    const std::scoped_lock lock(mutex_);
    if (cover_ == Cover::exact) return;
    try_narrowing();
    if (cover_ == Cover::narrowing) transport_->flush_later(shared_from_this());
  }
  transport_->reclaimer().sweep(owner_);
}

void LoanAccount::try_narrowing() {
  std::vector<ByteRange> blocks;
  for (const Loan& loan : loans_) {
    if (loan.account_ != nullptr && loan.is_in_pool()) blocks.push_back(loan.range());
  }
  const auto added = owner_->claim().add(blocks);
  if (added.is_err()) {
    cover_ = added.error().kind() == ErrorKind::exhausted ? Cover::narrowing : Cover::open;
    return;
  }
  cover_ = Cover::exact;
  open_claim_ = {};
}

void LoanAccount::close_journal() {
  const std::scoped_lock lock(mutex_);
  journal_.reset();
}

bool LoanAccount::flush() {
  std::unique_lock lock(mutex_);
  if (!backlog_.empty() && !is_orphan()) {
    write_backlog();
    send_wake_packet();
  }
  if (is_orphan()) backlog_.clear();
  const bool was_narrowing = cover_ == Cover::narrowing;
  if (was_narrowing) try_narrowing();
  const bool done = backlog_.empty() && cover_ != Cover::narrowing;
  const bool narrowed = was_narrowing && cover_ == Cover::exact;
  lock.unlock();
  if (narrowed) transport_->reclaimer().sweep(owner_);
  return done;
}

std::size_t LoanAccount::held() {
  const std::scoped_lock lock(mutex_);
  return held_;
}

void LoanAccount::for_each_loan(FunctionRef<void(Lendable&)> visit) {
  const std::scoped_lock lock(mutex_);
  for (Loan& loan : loans_) {
    if (loan.account_ != nullptr && !loan.is_token()) visit(loan);
  }
}

void LoanAccount::record(Record record) {
  if (is_orphan() || (backlog_.empty() && journal_->append(record))) return;
  record_later(record);
}

[[gnu::noinline]] void LoanAccount::record_later(Record record) {
  if (write_backlog() && journal_->append(record)) return;
  if (backlog_.empty()) transport_->flush_later(shared_from_this());
  backlog_.push_back(record);
}

bool LoanAccount::write_backlog() {
  while (!backlog_.empty() && journal_->append(backlog_.front())) backlog_.pop_front();
  return backlog_.empty();
}

[[gnu::noinline]] void LoanAccount::send_wake_packet() {
  if (!owner_->send_wake_packet()) journal_.reset();
}

void LoanAccount::wake_owner_if_due(bool urgent) {
  if (!is_orphan() && journal_->should_wake_owner(urgent)) send_wake_packet();
}

const std::shared_ptr<Peer>& LoanAccount::Loan::owner() const noexcept { return account_->owner_; }

std::shared_ptr<Pool> LoanAccount::Loan::pool() const {
  return account_->transport_->pool_for_copies();
}

bool LoanAccount::Loan::lend(AccountId account) {
  LoanAccount& from = *account_;
  const std::scoped_lock lock(from.mutex_);
  if (from.is_orphan()) return true;  // Nobody will use the block again, so no record is needed.
  BATON_CRASH_POINT(forward_before_record);
  const bool recorded =
      from.write_backlog() &&
      from.journal_->append({.kind = Record::Kind::lend, .block = id(), .account = account});
  BATON_CRASH_POINT(forward_after_record);
  if (recorded) {
    from.wake_owner_if_due(false);
    return true;
  }
  from.send_wake_packet();  // A full journal always wakes its owner, to learn whether its owner has
                            // shut down.
  return from.is_orphan();
}

[[gnu::flatten]] void LoanAccount::Loan::release() noexcept {
  if (inherited()) return set_own_loan({});
  std::shared_ptr<LoanAccount> kept;  // Declared first: it may destroy the lock, and this loan.
  LoanAccount* const account = account_;
  std::unique_lock lock(account->mutex_);
  account_ = nullptr;
  // Before the record, after which another block may come to be in its place.
  const bool unclaimed =
      account->cover_ == Cover::exact && is_in_pool() && account->owner_->claim().remove(range());
  slab_.reset();
  BATON_CRASH_POINT(drop_before_record);
  account->record({.kind = Record::Kind::drop, .block = id()});
  BATON_CRASH_POINT(drop_after_record);
  account->wake_owner_if_due(urgent_);
  account->held_ -= is_token() ? 0 : 1;
  account->free_loans_.push_back(this);
  if (unclaimed) kept = account->shared_from_this();
  if (--account->live_loans_ == 0 && account->self_) kept = std::move(account->self_);
  lock.unlock();
  if (unclaimed) [[unlikely]] {
    account->transport_->reclaimer().sweep(account->owner_);
  }
}

}  // namespace baton::detail
