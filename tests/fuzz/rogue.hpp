#pragma once

#include <memory>
#include <vector>

#include "serialization/src/frame.hpp"
#include "transport/src/memory/journal.hpp"
#include "transport/src/memory/link_memory.hpp"
#include "transport/src/peer/peer.hpp"

namespace baton::fuzz {

/// The outside of a node (a peer socket, a pool and a link) with nothing inside to keep it to the
/// rules. Destroying it looks like its death.
class Rogue {
 public:
  static constexpr std::uint64_t kPoolBytes = std::uint64_t{1} << 20;
  static constexpr std::uint64_t kJournalPage = 4096;
  static constexpr std::uint64_t kJournalBytes = 5 * kJournalPage;
  static constexpr detail::SlabId kSlab = detail::SlabList::kSlots;  // The first that is given.

  Rogue(detail::NodeId id, std::shared_ptr<detail::Peer> victim);

  /// Opens the link, on `memory`.
  void say_hello(const detail::Fd& memory = detail::LinkMemory::create().unwrap());
  /// Whether the victim has hung up on it.
  [[nodiscard]] bool is_cut() const { return socket_.hung_up(); }

  /// Gives the victim an account through which to borrow from `owner`.
  void offer_account(const detail::Peer& owner, detail::AccountId account,
                     const detail::Fd& journal) const;
  /// Introduces, through `account`, a slab of pinned memory that is as large as its pool.
  void offer_slab(detail::AccountId account) const;
  /// Takes an account with the victim, and gives its journal.
  [[nodiscard]] detail::Mapping take_account(detail::AccountId account) const;
  static detail::Fd new_journal();

  void send(detail::FunctionRef<void(detail::OutFrame&)> build);
  /// Fills the place of the next frame with `word`, and says that it has `size` bytes.
  void scribble(std::uint64_t size, std::uint64_t word);
  /// Has the victim read its ring and its journals.
  void send_wake_packet() const;

  [[nodiscard]] const detail::Peer& self() const { return *self_; }
  [[nodiscard]] const detail::Socket& socket() const { return socket_; }
  [[nodiscard]] detail::Ring& ring() const {
    return memory_.at<detail::LinkMemory>(0).from_caller.ring;
  }
  /// The start of its pool's blocks.
  [[nodiscard]] std::byte* blocks() const;

 private:
  std::shared_ptr<detail::Peer> victim_;
  detail::Socket inner_peer_socket_;
  std::unique_ptr<detail::Peer> self_;
  detail::Socket socket_;
  detail::Mapping memory_;
  std::optional<detail::RingWriter> writer_;
};

/// Lends each of the frame's storages through `account`, as if it began the pool.
void lend_storages(detail::OutFrame& frame, detail::AccountId account);

}  // namespace baton::fuzz
