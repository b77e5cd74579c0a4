#include "transport/src/fork/fork_loans.hpp"

#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <iterator>
#include <mutex>
#include <optional>
#include <thread>
#include <unordered_map>
#include <utility>

#include "baton/detail/immortal.hpp"
#include "transport/src/fork/fork_peers.hpp"
#include "transport/src/fork/forked_child.hpp"
#include "transport/src/ledger/loan_account.hpp"

namespace baton::detail {
namespace {

/// How long a fork waits for an owner whose peer socket or journal is full.
constexpr std::chrono::milliseconds kPatienceAtFork{200};

/// Blocks that could not be lent, which the parent keeps for the child instead.
struct KeptForChild {
  Socket peer_socket;  // The child's. Without one, nothing tells of its end.
  std::vector<StorageRef> blocks;
};

/// The loans of one fork: made in the parent, and taken up in the child.
class ForkLoans {
 public:
  explicit ForkLoans(InheritedBlocks inherited)
      : inherited_(std::move(inherited)), is_lent_(inherited_.blocks.size()) {
    if (inherited_.blocks.empty()) return;
    auto identity = Transport::Identity::create(0);
    if (identity.is_err()) return;
    child_ = *std::move(identity);
    for (const Fd* fd : {&std::as_const(child_.pool), &child_.inner_peer_socket.fd(),
                         &child_.outer_peer_socket.fd()}) {
      fd->spare_at_fork();
    }
    for (std::size_t index = 0; index < is_lent_.size(); ++index) is_lent_[index] = lend(at(index));
  }

  void describe(ForkedChild& child, const std::vector<std::weak_ptr<Transport>>& transports) const {
    if (child_.pool) child.prepare(child_.id, child_.pool, transports);
  }

  KeptForChild finish_in_parent() && {
    KeptForChild kept{.peer_socket = std::move(child_.outer_peer_socket)};
    for (std::size_t index = 0; index < is_lent_.size(); ++index) {
      if (!is_lent_[index]) kept.blocks.push_back(std::move(inherited_.blocks[index]));
    }
    return kept;
  }

  /// Null if there was nothing to take up.
  std::shared_ptr<Transport> finish_in_child() && {
    std::vector<StorageRef> loans(is_lent_.size());
    auto transport = child_.pool ? take_up(loans) : nullptr;
    static_cast<void>(or_exit(inherited_.take(loans)));
    return transport;
  }

 private:
  struct Account {
    AccountId id = random_id();
    OpenClaim claim;
    std::shared_ptr<const Socket>
        peer_socket;  // The owner's, with a journal, unless that has ended.
    Mapping journal;
    bool is_open = false;
    bool is_complete = true;               // Whether every block could be lent.
    std::shared_ptr<LoanAccount> account;  // In the child.
  };

  /// A child that went on would read blocks that nobody holds for it, and `fork` cannot fail now.
  template <class T>
  static T or_exit(T result) {
    if (result.is_ok()) return result;
    const std::string line =
        "baton: a forked child exits, for it cannot hold the tensors and refs that it inherits: " +
        result.error().message() + "\n";
    [[maybe_unused]] const auto written = ::write(STDERR_FILENO, line.data(), line.size());
    ::_exit(1);
  }

  [[nodiscard]] Lendable& at(std::size_t index) const {
    return Lendable::from(*inherited_.blocks[index]);
  }

  /// A forked child has no node yet, so nothing can notify it.
  bool persist(FunctionRef<bool()> attempt) const {
    while (!attempt()) {
      if (Clock::now() >= deadline_) return false;
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
    return true;
  }

  bool lend(Lendable& block) {
    block.set_exclusive(false);
    const auto [entry, is_new] = accounts_.try_emplace(block.owner().get());
    Account& account = entry->second;
    if (is_new)
      account.is_open = persist([&] { return introduce(*entry->first, account).is_ok(); });
    const bool is_lent = account.is_open && persist([&] { return block.lend(account.id); });
    account.is_complete = account.is_complete && is_lent;
    return is_lent;
  }

  Result<void> introduce(const Peer& owner, Account& account) const {
    account.claim = BATON_TRY(OpenClaim::for_child(owner.pool()));
    if (!owner.gone()) BATON_TRY(introduce_to_owner(owner.peer_socket(), account));
    owner.pool().fd().spare_at_fork();
    return {};
  }

  Result<void> introduce_to_owner(std::shared_ptr<const Socket> peer_socket,
                                  Account& account) const {
    const Fd journal = BATON_TRY(create_journal());
    auto mapped = BATON_TRY(JournalCursor::map(journal));
    const Packet packet{.kind = Packet::Kind::account,
                        .node = child_.id,
                        .pid = static_cast<std::uint32_t>(::getpid()),
                        .account = account.id};
    const std::array descriptors{child_.outer_peer_socket.fd().get(), child_.pool.get(),
                                 journal.get()};
    auto sent = send_packet(*peer_socket, packet, descriptors);
    if (sent.is_err()) return sent.error().kind() == ErrorKind::closed ? Result<void>() : sent;
    peer_socket->fd().spare_at_fork();
    account.peer_socket = std::move(peer_socket);
    account.journal = std::move(mapped);
    return {};
  }

  static Result<std::shared_ptr<LoanAccount>> open_account(Transport& transport,
                                                           const Peer& inherited,
                                                           Account& account) {
    Packet owner{.node = inherited.id(), .pid = inherited.pid()};
    owner.descriptors.push_back(account.peer_socket ? account.peer_socket->fd().take_spared()
                                                    : Fd());
    owner.descriptors.push_back(inherited.pool().fd().take_spared());
    if (!owner.descriptors[1]) {  // They have been kept for inherited refs.
      auto copies = BATON_TRY(present_inherited(inherited.id())).descriptors;
      if (account.peer_socket) owner.descriptors[0] = std::move(copies[0]);
      owner.descriptors[1] = std::move(copies[1]);
    }
    auto peer = BATON_TRY(transport.peers().admit(owner, 0));
    return transport.open_account({.account = account.id,
                                   .peer = std::move(peer),
                                   .journal = std::move(account.journal),
                                   .claim = std::move(account.claim)});
  }

  std::shared_ptr<Transport> take_up(std::span<StorageRef> loans) {
    const auto made = Transport::create(
        {.id = child_.id,
         .pool = child_.pool.take_spared(),
         .inner_peer_socket = Socket(child_.inner_peer_socket.fd().take_spared()),
         .outer_peer_socket = Socket(child_.outer_peer_socket.fd().take_spared())},
        0, 0);
    Transport& transport = **or_exit(made);
    transport.self()->pool().record().forked_pid = static_cast<std::uint32_t>(::getpid());
    transport.close();
    for (auto& [owner, account] : accounts_) {
      account.claim.keep_in_child();
      if (!account.is_complete) {  // Nothing will tell when the child is done with those blocks.
        const Immortal<OpenClaim> for_life(std::move(account.claim));
      }
      if (account.is_open) account.account = *or_exit(open_account(transport, *owner, account));
    }
    for (std::size_t index = 0; index < is_lent_.size(); ++index) {
      if (!is_lent_[index]) continue;
      const Lendable& block = at(index);
      LoanAccount& account = *accounts_.at(block.owner().get()).account;
      loans[index] = *or_exit(account.adopt(block.id(), block.offset(), block.size(), false));
    }
    for (const auto& [owner, account] : accounts_) {
      if (account.account) account.account->narrow();
    }
    return *made;
  }

  InheritedBlocks inherited_;
  std::vector<bool> is_lent_;
  Deadline deadline_ = Clock::now() + kPatienceAtFork;
  Transport::Identity child_;
  std::unordered_map<const Peer*, Account> accounts_;
};

/// What `lend_at_next_fork` has been given on this thread.
thread_local std::vector<InheritedBlocks> lent_at_next_fork;
thread_local std::shared_ptr<ForkedChild> child_of_next_fork;

InheritedBlocks joined(InheritedBlocks first, InheritedBlocks second) {
  const auto count = first.blocks.size();
  std::ranges::move(second.blocks, std::back_inserter(first.blocks));
  return {std::move(first.blocks),
          [count, take_first = std::move(first.take), take_second = std::move(second.take)](
              std::span<StorageRef> loans) mutable -> Result<void> {
            BATON_TRY(take_first(loans.first(count)));
            return take_second(loans.subspan(count));
          }};
}

struct Forks {
  Forks() {
    const DescriptorTable first;  // Its hook has to lock after this one, and run before it after.
    ::pthread_atfork([] { get().prepare(); }, [] { get().resume_parent(); },
                     [] { get().enter_child(); });
  }

  static Forks& get() {
    static Forks* const kForks = std::make_unique<Forks>().release();
    return *kForks;
  }

  InheritedBlocks list_all() {
    std::vector<StorageRef> blocks;
    for (const auto& entry : transports) {
      if (const auto transport = entry.lock()) transport->list_held_blocks(blocks);
    }
    return {blocks, [blocks](std::span<StorageRef> loans) -> Result<void> {
              for (std::size_t index = 0; index < loans.size(); ++index) {
                Lendable::from(*blocks[index]).set_own_loan(std::move(loans[index]));
              }
              return {};
            }};
  }

  void prepare() {
    mutex.lock();
    std::erase_if(kept, [](const auto& entry) {
      return entry.peer_socket.fd() && entry.peer_socket.hung_up();
    });
    peers.emplace();
    for (const auto& entry : transports) {
      if (const auto transport = entry.lock()) peers->add(*transport);
    }
    auto blocks = list != nullptr ? list() : list_all();
    for (auto& more : std::exchange(lent_at_next_fork, {})) {
      blocks = joined(std::move(blocks), std::move(more));
    }
    pending.emplace(std::move(blocks));
    if (const auto child = std::exchange(child_of_next_fork, {}))
      pending->describe(*child, transports);
  }

  void resume_parent() {
    auto unlent = std::move(*pending).finish_in_parent();
    if (!unlent.blocks.empty()) kept.push_back(std::move(unlent));
    pending.reset();
    peers.reset();
    mutex.unlock();
  }

  void enter_child() {
    kept.clear();
    std::move(*peers).finish_in_child();
    peers.reset();
    transports = {std::move(*pending).finish_in_child()};
    pending.reset();
    mutex.unlock();
  }

  std::mutex mutex;  // Held throughout a fork.
  std::vector<std::weak_ptr<Transport>> transports;
  InheritedBlocks (*list)() = nullptr;
  std::optional<ForkPeers> peers;
  std::optional<ForkLoans> pending;
  std::vector<KeptForChild> kept;
};

}  // namespace

void lend_at_fork(std::weak_ptr<Transport> transport) {
  Forks& forks = Forks::get();
  const std::scoped_lock lock(forks.mutex);
  std::erase_if(forks.transports, [](const auto& entry) { return entry.expired(); });
  forks.transports.push_back(std::move(transport));
}

void lend_only_at_fork(InheritedBlocks (*list)()) {
  Forks& forks = Forks::get();
  const std::scoped_lock lock(forks.mutex);
  forks.list = list;
}

void describe_next_fork(std::shared_ptr<ForkedChild> child) {
  child_of_next_fork = std::move(child);
}

void lend_at_next_fork(InheritedBlocks blocks) {
  if (!blocks.blocks.empty()) lent_at_next_fork.push_back(std::move(blocks));
}

}  // namespace baton::detail
