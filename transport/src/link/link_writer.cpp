#include "transport/src/link/link_writer.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "baton/detail/tracing.hpp"
#include "serialization/src/frame.hpp"
#include "transport/src/ledger/transport.hpp"
#include "transport/src/os/crash_point.hpp"

namespace baton::detail {
namespace {

/// Enough for a frame that holds one loan and nothing else.
constexpr std::size_t kSpillFrameBytes = 256;

Error ring_full() { return {ErrorKind::full, "the peer has not yet read what was sent before"}; }

Error ledger_busy() {
  return {ErrorKind::full, "the owner of a tensor is not reading its journal; is it stopped?"};
}

/// A loan cannot be taken back. So in place of a frame of whose loans only some were `made`, this
/// writes a smaller one, which has the peer drop those. Gives its size.
[[gnu::noinline]] std::size_t write_discard(const OutFrame& frame, std::size_t made,
                                            std::byte* place) {
  OutFrame discard;
  discard.header.kind = schema::Frame::Kind::DISCARD;
  discard.loans.append(std::span(frame.loans).first(made));
  discard.copy_to(place);
  return discard.size();
}

}  // namespace

[[gnu::flatten]] Result<void> LinkWriter::FrameLoans::load(Transport& transport, OutFrame& frame,
                                                           bool consumed) {
  for (const auto& [storage, shared] : frame.table().storages) {
    if (Lendable* const block = lendable_of(*storage)) [[likely]] {
      items_.push_back({.block = block, .sole = consumed && storage->is_sole()});
    } else {
      BATON_TRY(add_copy(transport, storage, shared));
    }
  }
  return {};
}

[[gnu::noinline]] Result<void> LinkWriter::FrameLoans::add_copy(Transport& transport,
                                                                const Storage* storage,
                                                                bool shared) {
  if (shared) {
    return Error(ErrorKind::invalid_argument,
                 "a SharedTensor outside a node's pool cannot be shared with another process: "
                 "make it with node.tensor or node.copy_of");
  }
  auto copy = BATON_TRY(allocate(transport, storage->size()));
  const tracing::CopyTimer timer;
  std::memcpy(copy->data(), storage->data(), storage->size());
  transport.count_copy(storage->size(), CopyReason::foreign);
  items_.push_back({.block = &Lendable::from(*copy), .sole = true});
  copies_.push_back(std::move(copy));
  return {};
}

Result<StorageRef> LinkWriter::FrameLoans::allocate(Transport& transport, std::uint64_t bytes) {
  auto block = transport.ledger().try_allocate(bytes);
  if (block.is_ok() && *block) return block;
  if (is_reply) {
    auto reserved = transport.ledger().try_allocate(bytes, Ledger::Region::reserve);
    if (reserved.is_ok() && *reserved) return reserved;
  }
  if (block.is_err()) return block;
  if (!is_reply) transport.retry_soon();
  lacking_bytes = bytes;
  return Error(is_reply ? ErrorKind::exhausted : ErrorKind::full,
               fmt::format("no room for {} in a pool of {}: drop tensors or raise pool_bytes",
                           format_bytes(bytes), format_bytes(transport.ledger().budget())));
}

[[gnu::flatten]] Result<void> LinkWriter::send(OutFrame& frame, FrameLoans& lent) {
  auto sent = try_send(frame, lent);
  if (sent.is_err() || keeps_orphans_) [[unlikely]] {
    note_attempt(lent, sent.is_ok());
  }
  return sent;
}

/// Keeps the orphaned accounts that a frame names until it has been sent.
[[gnu::noinline]] void LinkWriter::note_attempt(const FrameLoans& lent, bool sent) {
  const auto note = [&](const std::shared_ptr<Peer>& owner) {
    const auto found = owner ? routes_.find(owner->id()) : routes_.end();
    if (found == routes_.end() || !found->second.is_orphan()) return;
    Route& route = found->second;
    if (sent && (route.awaited || route.kept_until)) patience_ = kLeastPatience;
    route.awaited = !sent;
    route.kept_until.reset();
    keeps_orphans_ |= !sent;
    new_orphans_ = true;
  };
  for (const auto& item : lent.items_) note(item.block->owner());
  for (const auto& host : lent.hosts) note(host);
}

Result<void> LinkWriter::try_send(OutFrame& frame, FrameLoans& lent) {
  if (closed_) return Error(ErrorKind::closed, "the link has ended");
  BATON_TRY(describe(frame, lent));
  const auto size = frame.size();
  return size <= Ring::kMaxFrameBytes ? lend_and_publish(frame, lent, size)
                                      : spill(frame, lent, size);
}

/// Fills in the frame's loans and accounts, making the introductions that they need.
Result<void> LinkWriter::describe(OutFrame& frame, FrameLoans& lent) {
  frame.loans.clear();
  for (auto& item : lent.items_) {
    item.account = BATON_TRY(account_for(item.block->owner()));
    if (item.block->slab()) [[unlikely]] {
      BATON_TRY(introduce(*item.block->slab(), routes_.at(item.block->owner()->id())));
    }
    frame.loans.push_back({.account = item.account,
                           .offset = item.block->offset(),
                           .size = item.block->size(),
                           .block = item.block->id(),
                           .is_sole = item.sole ? 1U : 0U});
  }
  return lent.hosts.empty() ? Result<void>() : describe_hosts(frame, lent);
}

[[gnu::noinline]] Result<void> LinkWriter::describe_hosts(OutFrame& frame, const FrameLoans& lent) {
  auto accounts = frame.details().initAccounts(static_cast<unsigned>(lent.hosts.size()));
  for (unsigned index = 0; const auto& host : lent.hosts) {
    accounts.set(index++, host ? BATON_TRY(account_for(host)) : 0);
  }
  return {};
}

Result<void> LinkWriter::lend_and_publish(OutFrame& frame, FrameLoans& lent, std::size_t size) {
  std::byte* place = ring_.reserve(size);
  if (place == nullptr) return ring_full();
  const std::size_t made = lend(lent);
  if (made != lent.items_.size()) [[unlikely]] {
    if (made != 0) wake_ |= ring_.publish(write_discard(frame, made, place));
    return try_later(ledger_busy());
  }
  frame.copy_to(place);
  wake_ |= ring_.publish(size);
  return {};
}

[[gnu::noinline]] Result<void> LinkWriter::spill(OutFrame& frame, FrameLoans& lent,
                                                 std::size_t size) {
  if (size > kMaxFrameBytes) {
    return Error(ErrorKind::invalid_argument,
                 fmt::format("a frame of {} is past the limit of {}", format_bytes(size),
                             format_bytes(kMaxFrameBytes)));
  }
  const auto block = BATON_TRY(lent.allocate(transport_, size));
  OutFrame outer;
  outer.header.kind = schema::Frame::Kind::SPILL;
  FrameLoans wrapper;
  wrapper.items_.push_back({.block = &Lendable::from(*block)});
  BATON_TRY(describe(outer, wrapper));
  std::byte* place = ring_.reserve(kSpillFrameBytes);
  if (place == nullptr) return ring_full();
  if (lend(wrapper) == 0) return try_later(ledger_busy());

  const std::size_t made = lend(lent);
  const bool is_lent = made == lent.items_.size();
  if (is_lent) {
    frame.copy_to(block->data());
  } else {
    outer.loans[0].size = write_discard(frame, made, block->data());
  }
  outer.copy_to(place);
  wake_ |= ring_.publish(outer.size());
  if (!is_lent) return try_later(ledger_busy());
  return {};
}

/// Says how many loans were made before one failed.
std::size_t LinkWriter::lend(FrameLoans& lent) {
  BATON_CRASH_POINT(send_before_lend);
  std::size_t made = 0;
  for (const auto& item : lent.items_) {
    if (!item.block->lend(item.account)) return made;
    ++made;
    BATON_CRASH_POINT(send_after_lend);
  }
  for (const auto& item : lent.items_) {
    if (!lent.is_kept || !item.sole) item.block->set_exclusive(false);
  }
  return made;
}

Result<AccountId> LinkWriter::account_for(const std::shared_ptr<Peer>& owner) {
  if (last_route_ == nullptr || last_route_->owner != owner) [[unlikely]] {
    last_route_ = BATON_TRY(introduced_route(owner));
  }
  return last_route_->account;
}

[[gnu::noinline]] Result<LinkWriter::Route*> LinkWriter::introduced_route(
    const std::shared_ptr<Peer>& owner) {
  auto found = routes_.find(owner->id());
  if (found == routes_.end()) [[unlikely]] {
    auto journal = owner->gone() ? Fd() : BATON_TRY(create_journal());
    found = routes_.emplace(owner->id(), Route{owner, random_id(), std::move(journal)}).first;
  }
  if (!found->second.introduced) [[unlikely]] {
    if (auto introduced = introduce(found->second); introduced.is_err()) {
      return try_later(introduced.error());
    }
  }
  return &found->second;
}

Result<void> LinkWriter::introduce(Route& route) {
  if (!route.holder_knows) {
    BATON_CRASH_POINT(introduce_before_holder);
    BATON_TRY(introduce_to_holder(route));
    route.holder_knows = true;
  }
  BATON_CRASH_POINT(introduce_before_owner);
  if (route.journal) BATON_TRY(introduce_to_owner(route));
  BATON_CRASH_POINT(introduce_after);
  route.journal = {};
  route.introduced = true;
  new_orphans_ |= route.is_orphan();
  return {};
}

Result<void> LinkWriter::introduce_to_holder(Route& route) {
  // In the socket, it covers the frames that follow even if this process is killed.
  const auto claim = BATON_TRY(OpenClaim::issue(route.owner->pool()));
  return route.owner->present(socket_,
                              {.kind = Packet::Kind::account,
                               .claimed = static_cast<bool>(claim),
                               .account = route.account},
                              &route.journal, &claim);
}

Result<void> LinkWriter::introduce_to_owner(Route& route) {
  if (route.owner == transport_.self()) {
    auto journal = BATON_TRY(JournalCursor::map(route.journal));
    transport_.ledger().open_own_account({.account = route.account,
                                          .peer = peer_.id() == route.owner->id()
                                                      ? route.owner
                                                      : transport_.peers().find(peer_.id()),
                                          .journal = std::move(journal)});
    return {};
  }
  auto sent =
      peer_.present(*route.owner->peer_socket(),
                    {.kind = Packet::Kind::account, .account = route.account}, &route.journal);
  if (sent.is_err() && sent.error().kind() != ErrorKind::closed) return sent;
  route.orphan = sent.is_err();
  return {};
}

[[gnu::noinline]] Result<void> LinkWriter::introduce(const Slab& slab, Route& route) {
  SlabId& known = route.slabs[SlabList::slot_of(slab.id())];
  if (known == slab.id()) return {};
  const Packet packet{.kind = Packet::Kind::slab,
                      .account = route.account,
                      .slab = slab.id(),
                      .size = slab.size(),
                      .text = slab.description()};
  const int memory = slab.memory().get();
  const auto sent = send_packet(socket_, packet, std::span(&memory, slab.memory() ? 1 : 0));
  if (sent.is_err()) return try_later(sent.error());
  known = slab.id();
  BATON_CRASH_POINT(slab_introduced);
  return {};
}

[[gnu::noinline]] Error LinkWriter::try_later(Error error) {
  if (error.kind() == ErrorKind::full) transport_.retry_soon();
  return error;
}

void LinkWriter::wake_peer(NodeFutex::Mask preferred) const {
  BATON_CRASH_POINT(send_before_wake);
  if (peer_.pool().futex().wake_any(preferred)) return;
  // A socket that is too full for a wake packet is about to be read anyway, or has hung up.
  static_cast<void>(send_packet(socket_, {.kind = Packet::Kind::wake}));
}

bool LinkWriter::forget_orphans(Deadline now) {
  constexpr std::chrono::milliseconds kMostPatience{64'000};
  const auto patience = patience_;
  bool keeps_any = false;
  bool has_room = true;
  for (auto entry = routes_.begin(); entry != routes_.end();) {
    Route& route = entry->second;
    if (std::exchange(route.awaited, false)) route.kept_until = now + patience;
    const bool kept = route.kept_until && now < *route.kept_until;
    keeps_any |= kept;
    if (kept || !has_room || !route.is_orphan()) {
      ++entry;
      continue;
    }
    OutFrame frame;
    frame.details().setForget(route.account);
    FrameLoans none;
    has_room = try_send(frame, none).is_ok();
    if (!has_room) continue;
    // So that a sender who tries seldom gets through in the end.
    if (route.kept_until) patience_ = std::min(2 * patience, kMostPatience);
    last_route_ = nullptr;
    entry = routes_.erase(entry);
  }
  keeps_orphans_ = keeps_any;
  return has_room && !keeps_any;
}

void LinkWriter::close() noexcept {
  closed_ = true;
  last_route_ = nullptr;
  routes_.clear();
}

}  // namespace baton::detail
