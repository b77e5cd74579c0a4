#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <unordered_map>
#include <vector>

#include "baton/detail/small_vector.hpp"
#include "transport/src/ledger/lendable.hpp"
#include "transport/src/memory/ring.hpp"
#include "transport/src/peer/peer.hpp"

namespace baton::detail {

class OutFrame;
class Transport;

/// The sending half of a link: introduces accounts, records loans and publishes frames. Its user
/// keeps it to one thread at a time, except where said. No call waits for the peer.
class LinkWriter {
 public:
  /// The blocks that a frame lends, in the order of its table.
  class FrameLoans {
   public:
    /// Copies into the pool what is not in one. `full` if the pool has no room for that now.
    /// `consumed` says that the message is destroyed once sent. It may be slow: call it unlocked.
    Result<void> load(Transport& transport, OutFrame& frame, bool consumed);

    /// For each of the frame's refs, the node that hosts it, or null.
    std::vector<std::shared_ptr<Peer>> hosts;
    /// A reply may take the pool's reserve, and fails with `exhausted` rather than wait for room.
    bool is_reply = false;
    /// The sender keeps its handles, but only to send them again if the receiver dies first.
    bool is_kept = false;
    /// Set when it fails because the pool has no room for so many.
    std::uint64_t lacking_bytes = 0;

   private:
    friend class LinkWriter;

    struct Item {
      Lendable* block;
      AccountId account;
      bool sole;
    };

    Result<void> add_copy(Transport& transport, const Storage* storage, bool shared);
    Result<StorageRef> allocate(Transport& transport, std::uint64_t bytes);

    SmallVector<Item, 4> items_;
    std::vector<StorageRef> copies_;
  };

  LinkWriter(Transport& transport, Peer& peer, const Socket& socket, Ring& ring)
      : transport_(transport), peer_(peer), socket_(socket), ring_(ring) {}

  /// Once this succeeds the frame reaches the peer even if this process dies next. `full` means try
  /// again after the peer's `room` frame, or when the transport next retries.
  Result<void> send(OutFrame& frame, FrameLoans& lent);

  /// Whether `wake_peer` has to follow what was sent since the last call.
  [[nodiscard]] bool take_wake() noexcept { return std::exchange(wake_, false); }
  /// Any thread may call it. `preferred` is as for `NodeFutex::wake_any`.
  void wake_peer(NodeFutex::Mask preferred) const;

  /// Lets both ends release the pools of owners that have ended. False if it has to be called
  /// again.
  ///
  /// A frame may need more introductions than the socket takes at once, and is then sent in several
  /// attempts. So an account stays for as long as those go on: forgetting it would undo their
  /// progress.
  bool forget_orphans(Deadline now);
  /// Whether `forget_orphans` has had something new to do since the last call.
  [[nodiscard]] bool take_new_orphans() noexcept { return std::exchange(new_orphans_, false); }

  void close() noexcept;

 private:
  /// The account that the peer has with one owner over this link.
  struct Route {
    std::shared_ptr<Peer> owner;
    AccountId account = 0;
    Fd journal;  // Until both have been introduced.
    bool holder_knows = false;
    bool introduced = false;
    bool orphan = false;   // Its owner's peer socket has refused it.
    bool awaited = false;  // By a frame that was attempted since the last `forget_orphans`.
    std::optional<Deadline> kept_until;               // For that frame's next attempt.
    std::unordered_map<std::uint64_t, SlabId> slabs;  // Those that the holder knows, by slot.

    [[nodiscard]] bool is_orphan() const noexcept { return orphan || owner->has_ended(); }
  };

  static constexpr std::chrono::milliseconds kLeastPatience{500};

  Result<void> try_send(OutFrame& frame, FrameLoans& lent);
  void note_attempt(const FrameLoans& lent, bool sent);
  Result<AccountId> account_for(const std::shared_ptr<Peer>& owner);
  Result<Route*> introduced_route(const std::shared_ptr<Peer>& owner);
  Result<void> introduce(Route& route);
  Result<void> introduce_to_holder(Route& route);
  Result<void> introduce_to_owner(Route& route);
  Result<void> introduce(const Slab& slab, Route& route);
  Result<void> describe(OutFrame& frame, FrameLoans& lent);
  Result<void> describe_hosts(OutFrame& frame, const FrameLoans& lent);
  Result<void> spill(OutFrame& frame, FrameLoans& lent, std::size_t size);
  Result<void> lend_and_publish(OutFrame& frame, FrameLoans& lent, std::size_t size);
  static std::size_t lend(FrameLoans& lent);
  Error try_later(Error error);

  Transport& transport_;
  Peer& peer_;
  const Socket& socket_;
  RingWriter ring_;
  std::unordered_map<NodeId, Route> routes_;
  Route* last_route_ = nullptr;                          // It has been introduced.
  std::chrono::milliseconds patience_ = kLeastPatience;  // For a frame's next attempt.
  bool keeps_orphans_ = false;
  bool wake_ = false;
  bool new_orphans_ = false;
  bool closed_ = false;
};

}  // namespace baton::detail
