#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <unordered_map>
#include <vector>

#include "baton/detail/function_ref.hpp"
#include "baton/detail/unique_function.hpp"
#include "transport/src/ledger/lendable.hpp"
#include "transport/src/ledger/lost_holders.hpp"
#include "transport/src/memory/allocator.hpp"
#include "transport/src/memory/journal.hpp"
#include "transport/src/memory/notifier.hpp"
#include "transport/src/memory/prefaulter.hpp"
#include "transport/src/peer/peer_socket.hpp"

namespace baton::detail {

class Transport;

/// The owner's record of who holds each block of its pool, kept in private memory and fed by the
/// holders' journals. docs/architecture.md states its rules and tests/model checks them: change
/// one only together with the model.
class Ledger {
 public:
  /// The reserve is kept for replies, so that a full pool cannot hold one up.
  enum class Region : std::uint8_t { budget, reserve };

  struct Usage {
    std::uint64_t blocks = 0;
    std::uint64_t bytes = 0;
    std::uint64_t peak_bytes = 0;
    std::uint64_t accounts = 0;
  };

  struct ReleasedToken {
    std::uint64_t tag = 0;
    std::vector<EndedNode> lost;  ///< Those that died holding it.
  };

  struct TokenHolders {
    bool is_lent = false;  ///< To a node that is running.
    std::vector<EndedNode> lost;
  };

  /// What the service thread has to act on.
  struct News {
    std::vector<ReleasedToken> released_tokens;
    std::vector<NodeId> offenders;  ///< Holders whose journal is garbage.
  };

  /// Why a block that was entered with a lease is no longer in use.
  enum class Fate : std::uint8_t {
    freed,      ///< Nobody holds it.
    tainted,    ///< The same, but a holder died, whose GPU may go on writing to it for a while.
    abandoned,  ///< The ledger has closed, and another process may hold it for good.
  };

  /// What a block stands for that is not of the pool. It ends under the ledger's lock.
  using Lease = UniqueFunction<void(Fate)>;

  /// While one exists, holders report each drop at once, and `room()` is notified of free blocks.
  class RoomWanted {
   public:
    explicit RoomWanted(Ledger& ledger);
    RoomWanted(const RoomWanted&) = delete;
    RoomWanted& operator=(const RoomWanted&) = delete;
    ~RoomWanted();

   private:
    Ledger& ledger_;
  };

  /// When `give_back` is to be called again.
  enum class GiveBack : std::uint8_t {
    unfinished,   ///< At once.
    next_period,  ///< After one period.
    done,         ///< When the ledger tells the `Reclaimer`.
  };

  Ledger(Transport& transport, std::uint64_t reserve, std::uint64_t budget, OpenClaim claim);

  /// A block of `bytes` (not zero), or none if there is no room now. `exhausted` if there never can
  /// be, and `closed` after `close`.
  Result<StorageRef> try_allocate(std::uint64_t bytes, Region region = Region::budget);
  [[nodiscard]] Notifier& room() noexcept { return room_; }
  [[nodiscard]] std::uint64_t budget() const noexcept { return budget_.capacity(); }

  /// A block of `size` bytes at `offset` in `slab`, or without one a token that makes no news. On
  /// failure, which is `closed`, the lease has ended.
  Result<StorageRef> enter(std::shared_ptr<Slab> slab, std::uint64_t offset, std::uint64_t size,
                           Lease lease);

  /// Keeps `object` until `block`, from `try_allocate`, is free. It is dropped under the lock.
  void keep_until_freed(const StorageRef& block, std::shared_ptr<void> object);

  /// A token whose `tag` (not zero) is in the news once no process holds it.
  StorageRef make_token(std::uint64_t tag);
  /// Another handle to a token, unless it has been released.
  StorageRef find_token(BlockId id, std::uint64_t tag);

  /// Whether another node holds the block, as far as the journals tell.
  bool is_lent(BlockId id);
  /// For a token whose release will not be waited for. Its lost holders are then forgotten.
  TokenHolders holders_of_token(BlockId id, std::uint64_t tag);
  /// The tokens that `holder` died holding, and that are still in use. It is then forgotten.
  std::vector<ReleasedToken> forget_dead_holder(NodeId holder);

  /// Opens the account of an account that the owner itself lends to. That takes no descriptor, as
  /// the peer socket would.
  void open_own_account(Introduction introduction);

  /// Reads the peer socket and every journal, and retires the accounts of holders that are gone.
  void settle();
  News take_news();
  Usage usage();
  /// Shows `visit`, under the lock, each block that is no token with each of its holders in turn.
  void for_each_holding(FunctionRef<void(Lendable& block, const Peer& holder)> visit);
  /// The same for each token, by its tag, and each other node that holds it.
  void for_each_token_holder(FunctionRef<void(std::uint64_t tag, const Peer& holder)> visit);
  /// Frees what holders have dropped.
  void read_journals();
  void wake_holders();

  /// Ends a period, a few milliseconds' work at a time: gives the pages that were free for all of
  /// it back to the system. One thread at a time may call it.
  GiveBack give_back();

  /// Stops for good, and gives back the free pages. No block is used again, so whatever is held
  /// anywhere stays as it is. The owner keeps an exact claim on the blocks that it has handles to.
  void close();

 private:
  struct Account {
    AccountId id = 0;
    std::shared_ptr<Peer> holder;  // Null once it is gone.
    JournalReader journal;
    std::vector<BlockId> holds;  // Of a seal that is not yet complete.
    std::uint64_t counts = 0;    // How many blocks have a count for this account.
    bool sealed = false;
    bool offended = false;
  };

  class Block final : public Lendable {
   public:
    struct Count {
      Account* account;
      std::int64_t loans;  // Not zero. Below it while a drop has been read before its lend.
    };

    Block(Ledger& ledger, BlockId id) : ledger_(ledger) { place(id, 0, nullptr, 0); }
    ~Block() override = default;

    [[nodiscard]] const std::shared_ptr<Peer>& owner() const noexcept override;
    [[nodiscard]] std::shared_ptr<Pool> pool() const override;
    [[nodiscard]] bool lend(AccountId account) override;

   private:
    friend class Ledger;

    [[nodiscard]] bool is_exclusive() noexcept override;
    void release() noexcept override;
    [[nodiscard]] bool is_live() const noexcept { return holds_ != 0 || !counts_.empty(); }

    Ledger& ledger_;
    std::uint32_t holds_ = 0;  // Above 1 only while `find_token` overtakes `release`.
    std::uint64_t tag_ = 0;
    std::vector<Count> counts_;
    Lease lease_;
    std::shared_ptr<void> kept_;
    Fate fate_ = Fate::freed;
  };

  /// Free pages up to this much are kept warm, and a smaller pool needs no timer.
  static constexpr std::uint64_t kWarmBytes = std::uint64_t{16} << 20;

  // All of these need the lock.
  [[nodiscard]] std::uint64_t resident_bytes() const noexcept {
    return reserve_.resident_bytes() + budget_.resident_bytes();
  }
  void note_activity() noexcept {
    active_ = true;
    if (!giving_back_ && resident_bytes() > kWarmBytes) [[unlikely]] {
      start_giving_back();
    }
  }
  [[gnu::noinline]] void start_giving_back() noexcept;
  GiveBack end_period();
  PageSet live_pages();
  void narrow();
  std::optional<std::uint64_t> find_room(Allocator& allocator, std::uint64_t size);
  Block& add_block();
  Block& new_block();
  StorageRef hold(Block& block);
  void free_if_unused(Block& block);
  void free_unpooled(Block& block);
  void end_lease(Block& block);
  void count(Block& block, Account& account, std::int64_t loans);
  void clear_counts(Account& account, Fate fate);
  bool lend(Block& block, AccountId account);
  bool look_up_and_lend(Block& block, AccountId account);
  void open_account(Introduction introduction);
  bool open_accounts();
  void collect();
  bool read(Account& account);
  bool apply(Account& account, Record record);
  void seal(Account& account);
  void report_damage(Account& account);
  Block* live_block(BlockId id);

  Transport& transport_;
  LightMutex mutex_;
  Allocator reserve_;
  Allocator budget_;
  std::deque<Block> blocks_;
  std::vector<Block*> by_id_;        // The same: a deque is slow to index.
  std::size_t held_blocks_ = 0;      // Those to which the owner has a handle.
  std::shared_ptr<Transport> kept_;  // While there is any.
  std::vector<Block*> free_blocks_;
  std::unordered_map<AccountId, Account> accounts_;
  Account* last_lent_to_ = nullptr;
  std::vector<std::pair<AccountId, Account*>> reading_order_;
  std::uint64_t uncollected_bytes_ = 0;
  Usage usage_;
  News news_;
  LostHolders lost_holders_;
  Notifier room_;
  int room_wanted_ = 0;
  bool closed_ = false;

  Prefaulter prefaulter_;  // It watches only pages that count as resident.
  OpenClaim open_claim_;
  bool narrowed_ = false;
  bool active_ = false;        // A block or a record has come or gone in this period.
  bool giving_back_ = false;   // The reclaimer is counting periods.
  bool searching_ = false;     // The end of this period is under way.
  bool awaits_drops_ = false;  // Nothing else would make this node read its journals.
  ByteRange punching_;         // Spans the holes that are being punched, without the lock.
  std::atomic<std::uint32_t> punches_{0};  // How often that has been finished.
};

}  // namespace baton::detail
