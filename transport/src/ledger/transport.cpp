#include "transport/src/ledger/transport.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "transport/src/ledger/loan_account.hpp"

namespace baton::detail {
namespace {

/// Room for the largest reply and its tables. Like the budget, it takes no memory until it is used.
constexpr std::uint64_t kReserve = std::uint64_t{80} << 20;

constexpr int kUnreadAtPeerSocket = 64;

}  // namespace

Result<std::shared_ptr<Transport>> Transport::create(std::uint64_t budget) {
  const auto largest = std::min(PoolMemory::end_for(file_size_limit()), PoolMemory::kMaxSize);
  const auto reserve = page_floor(std::min(kReserve, largest / 4));
  const auto room = page_floor(largest - std::min(largest, PoolMemory::kFirstBlock + reserve));
  if (budget > room || room == 0) {
    return Error(ErrorKind::exhausted,
                 fmt::format("a pool of {} is past the limit of {}: lower pool_bytes{}",
                             format_bytes(budget), format_bytes(room),
                             largest < PoolMemory::kMaxSize ? " or raise `ulimit -f`" : ""));
  }
  budget = budget == 0 ? std::min(room, page_floor(memory_limit() / 2)) : page_ceil(budget);

  auto transport =
      BATON_TRY(create(BATON_TRY(Identity::create(reserve + budget)), reserve, budget));
  NodeRecord& record = transport->self()->pool().record();
  record.set_name(program_invocation_short_name);
  record.has_node = 1;

  return transport;
}

Result<Transport::Identity> Transport::Identity::create(std::uint64_t block_bytes) {
  const auto size = PoolMemory::file_size_for(PoolMemory::kFirstBlock + block_bytes);
  auto pool = BATON_TRY(create_shared_memory("baton-pool", size));
  auto peer_socket = BATON_TRY(Socket::pair());
  peer_socket.second.limit_unread(kUnreadAtPeerSocket);
  return Identity{random_id(), std::move(pool), std::move(peer_socket.first),
                  std::move(peer_socket.second)};
}

Result<std::shared_ptr<Transport>> Transport::create(Identity identity, std::uint64_t reserve,
                                                     std::uint64_t budget) {
  auto epoll = std::make_shared<const Epoll>(BATON_TRY(Epoll::create()));
  auto pool = BATON_TRY(PoolMemory::open(std::move(identity.pool)));
  auto claim = BATON_TRY(OpenClaim::for_owner(*pool));
  BATON_TRY(epoll->add(identity.inner_peer_socket.fd(), Epoll::Interest::input,
                       {.source = Event::Source::peer_socket}));
  auto self = std::make_shared<Peer>(identity.id, ::getpid(), std::move(identity.outer_peer_socket),
                                     std::move(pool), epoll);
  return std::make_shared<Transport>(
      Parts{.epoll = std::move(epoll),
            .self = std::move(self),
            .inner_peer_socket = std::move(identity.inner_peer_socket),
            .reserve = reserve,
            .budget = budget,
            .claim = std::move(claim)});
}

Transport::Transport(Parts parts)
    : epoll_(std::move(parts.epoll)),
      peers_(std::move(parts.self), epoll_),
      peer_socket_(std::move(parts.inner_peer_socket), peers_, *epoll_),
      ledger_(*this, parts.reserve, parts.budget, std::move(parts.claim)),
      reclaimer_(*epoll_, ledger_) {}

void Transport::set_pool_for_copies(std::weak_ptr<Pool> pool) {
  const std::scoped_lock lock(mutex_);
  pool_for_copies_ = std::move(pool);
}

std::shared_ptr<Pool> Transport::pool_for_copies() {
  if (inherited()) return heap_pool();
  const std::scoped_lock lock(mutex_);
  auto pool = pool_for_copies_.lock();
  return pool ? pool : heap_pool();
}

void Transport::retry_soon() noexcept {
  if (!retry_.exchange(true)) epoll_->wake();
}

Result<std::shared_ptr<LoanAccount>> Transport::open_account(Packet& packet) {
  return open_account(BATON_TRY(Introduction::from(packet, peers_)));
}

std::shared_ptr<LoanAccount> Transport::open_account(Introduction introduction) {
  auto account = std::make_shared<LoanAccount>(shared_from_this(), std::move(introduction));
  const std::scoped_lock lock(mutex_);
  if (accounts_.size() == accounts_.capacity()) {
    std::erase_if(accounts_, [](const auto& entry) { return entry.expired(); });
  }
  accounts_.push_back(account);
  return account;
}

void Transport::flush_later(std::shared_ptr<LoanAccount> account) {
  const std::scoped_lock lock(mutex_);
  if (closed_) return;  // The owner learns the same when the peer socket hangs up.
  backlogged_.push_back(std::move(account));
  retry_soon();
}

void Transport::flush_accounts() {
  std::unique_lock lock(mutex_);
  auto accounts = std::exchange(backlogged_, {});
  lock.unlock();
  for (auto& account : accounts) {
    if (!account->flush()) flush_later(std::move(account));
  }
}

std::vector<std::shared_ptr<LoanAccount>> Transport::accounts() {
  std::vector<std::shared_ptr<LoanAccount>> live;
  const std::scoped_lock lock(mutex_);
  for (const auto& entry : accounts_) {
    if (auto account = entry.lock()) live.push_back(std::move(account));
  }
  return live;
}

Result<std::shared_ptr<Slab>> Transport::add_slab(std::uint64_t size, std::string description,
                                                  Fd memory) {
  const SlabId id = self()->pool().slab_list().enrol(++slabs_added_);
  if (id == 0) {
    return Error(ErrorKind::exhausted,
                 fmt::format("a node has at most {} slabs, and each tensor that is lent in place "
                             "takes one: drop some",
                             SlabList::kSlots));
  }
  return self()->slabs().admit(
      std::make_shared<Slab>(id, size, std::move(description), std::move(memory)));
}

void Transport::retire_slab(SlabId id) noexcept {
  self()->pool().slab_list().remove(id);
  if (!has_retired_slabs_.exchange(true)) epoll_->wake();
}

void Transport::tend_slabs() {
  if (has_retired_slabs_.exchange(false)) ledger_.wake_holders();
  if (!has_borrowed_slabs_) return;
  for (const auto& account : accounts()) account->forget_retired_slabs();
}

void Transport::list_held_blocks(std::vector<StorageRef>& blocks) {
  const auto add = [&](Lendable& block) {
    if (!block.is_in_pool()) return;
    if (auto handle = block.try_hold()) blocks.push_back(std::move(handle));
  };
  ledger_.for_each_holding([&](Lendable& block, const Peer& holder) {
    if (&holder == self().get()) add(block);
  });
  for (const auto& account : accounts()) account->for_each_loan(add);
}

std::uint64_t Transport::borrowed_blocks() {
  std::uint64_t total = 0;
  for (const auto& account : accounts()) total += account->held();
  return total;
}

std::uint64_t Transport::pinned_bytes() {
  std::uint64_t total = 0;
  for (const auto& peer : peers_.all()) {
    if (!peer->gone()) continue;
    total += resident_size(peer->pool().fd());
    for (const auto& slab : peer->slabs().all()) total += slab->size();
  }
  return total;
}

void Transport::mark_gone(const std::shared_ptr<Peer>& peer) {
  peer->mark_gone();
  for (const auto& account : accounts()) {
    if (account->owner() == peer) account->close_journal();
  }
  reclaimer_.sweep(peer);
}

void Transport::lock_out() {
  peer_socket_.lock_out();
  self()->pool().claims().abandoned = 1;
}

void Transport::close() {
  self()->pool().claims().abandoned = 1;
  ledger_.close();
  reclaimer_.close();
  self()->sweep();
  for (const auto& peer : peers_.all()) peer->sweep();

  std::vector<std::shared_ptr<LoanAccount>> backlogged;
  const std::scoped_lock lock(mutex_);
  closed_ = true;
  pool_for_copies_.reset();
  backlogged.swap(backlogged_);
}

}  // namespace baton::detail
