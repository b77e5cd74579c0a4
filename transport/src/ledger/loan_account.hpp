#pragma once

#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <unordered_map>
#include <vector>

#include "baton/detail/function_ref.hpp"
#include "transport/src/ledger/lendable.hpp"
#include "transport/src/memory/journal.hpp"
#include "transport/src/peer/peer_socket.hpp"

namespace baton::detail {

class Transport;

/// One holder's account with one owner, for the loans that come over one link: the holder's side.
/// It lasts as long as the link or its last loan, and keeps the holder's peer socket open until
/// then.
///
/// Its loans are covered by an open claim on the owner's pool while frames can come, and then by
/// the node's exact claim.
class LoanAccount : public std::enable_shared_from_this<LoanAccount> {
 public:
  LoanAccount(std::shared_ptr<Transport> transport, Introduction introduction);
  LoanAccount(const LoanAccount&) = delete;
  LoanAccount& operator=(const LoanAccount&) = delete;
  ~LoanAccount();

  [[nodiscard]] const std::shared_ptr<Peer>& owner() const noexcept { return owner_; }

  /// Takes up a loan that a frame has made. With a `size` of zero it is a token. Whoever calls this
  /// keeps the account until it has called `outlast_keeper` or `narrow`.
  Result<StorageRef> adopt(BlockId block, std::uint64_t offset, std::uint64_t size, bool sole,
                           std::shared_ptr<Slab> slab = nullptr);

  /// From now on it keeps itself while it holds a loan.
  void outlast_keeper();

  /// Keeps the slab that `packet` introduces, until the owner retires it.
  Result<void> admit_slab(Packet& packet);
  /// Null if it has not been introduced.
  [[nodiscard]] std::shared_ptr<Slab> find_slab(SlabId id);
  void forget_retired_slabs();

  /// Tells the owner what is really held, now that the link has ended: loans may be on record whose
  /// frames never came.
  void seal();

  /// Gives up the open claim for an exact one. No loan may be adopted afterwards. If no exact claim
  /// can be had, the open one stays.
  void narrow();
  /// Lets go of the journal, which an owner that is gone will never read.
  void close_journal();

  /// Writes what a full journal has kept waiting, and narrows if that had to wait for a descriptor.
  /// False if some is still left.
  bool flush();

  /// How many loans of tensors it holds.
  [[nodiscard]] std::size_t held();
  /// Shows `visit` each of them, under the lock.
  void for_each_loan(FunctionRef<void(Lendable&)> visit);

 private:
  class Loan final : public Lendable {
   public:
    ~Loan() override = default;

    [[nodiscard]] const std::shared_ptr<Peer>& owner() const noexcept override;
    [[nodiscard]] std::shared_ptr<Pool> pool() const override;
    [[nodiscard]] bool lend(AccountId account) override;
    void drop_quietly() noexcept override { urgent_ = false; }

   private:
    friend class LoanAccount;

    void release() noexcept override;

    LoanAccount* account_ = nullptr;  // Set while it is held.
    bool urgent_ = false;
  };

  enum class Cover : std::uint8_t { open, narrowing, exact };

  // These need the lock.
  Loan& add_loan();
  void record(Record record);
  void record_later(Record record);
  bool write_backlog();
  void send_wake_packet();
  void wake_owner_if_due(bool urgent);
  void try_narrowing();
  [[nodiscard]] bool is_orphan() const noexcept { return !journal_ || owner_->gone(); }

  std::shared_ptr<Transport> transport_;
  std::shared_ptr<Peer> owner_;
  LightMutex mutex_;
  std::optional<JournalWriter> journal_;  // None once the owner is known not to read it.
  OpenClaim open_claim_;
  Cover cover_ = Cover::open;
  std::deque<Record> backlog_;  // Never a `lend`, which has to outlast this process.
  std::deque<Loan> loans_;
  std::vector<Loan*> free_loans_;
  std::unordered_map<std::uint64_t, std::shared_ptr<Slab>> slabs_;  // By slot.
  std::size_t held_ = 0;
  std::size_t live_loans_ = 0;  // With the tokens.
  std::shared_ptr<LoanAccount> self_;
};

}  // namespace baton::detail
