#pragma once

#include <chrono>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "actors/src/mailbox/registry.hpp"
#include "actors/src/mailbox/target.hpp"

namespace baton::detail {

class Mailbox;

/// Tells a node's channels of the ends that processes held as they died. The ledger knows who they
/// were, and only a process's parent learns the cause, a moment later.
class LostSenders {
 public:
  /// `is_unreaped` says whether a node is a child of this one's, whose cause of death is yet to
  /// come.
  LostSenders(Runtime& runtime, Registry& registry,
              UniqueFunction<bool(NodeId)> is_unreaped) noexcept
      : runtime_(runtime), registry_(registry), is_unreaped_(std::move(is_unreaped)) {}

  // For the service thread, or whoever has stopped it.

  /// Passes it on to its mailbox, after word of its lost holders.
  void token_released(Ledger::ReleasedToken token);
  /// Call it before the node's proxies end.
  void node_lost(NodeId node, const Reason& reason, std::vector<std::weak_ptr<Target>> proxies);
  /// Tells the channels that are still open of what `node` died with, and lets its record go.
  void forget_later(NodeId node);

  // Any thread may call these.

  void tell_of(const std::vector<EndedNode>& holders, Mailbox& channel);
  /// Why a stream is cut off whose `upstream` has ended without a word, or nothing if it is not.
  [[nodiscard]] std::string cut_by_end_of(Target& upstream);

 private:
  struct Ended {
    std::optional<EndedNode> node;  // Empty if nothing here still referred to it.
    Reason reason;
    std::vector<std::weak_ptr<Target>> proxies;  // A receiver may ask for as long as it has one.
    bool is_old = false;
  };

  /// A loan to a dead holder is made only until its sender hears of the death.
  static constexpr std::chrono::seconds kRememberedFor{3};

  void forget(NodeId node);
  /// Null unless `tag` is a channel's.
  [[nodiscard]] std::shared_ptr<Mailbox> find_channel(std::uint64_t tag);
  [[nodiscard]] std::optional<Ended> find(NodeId node);

  Runtime& runtime_;
  Registry& registry_;
  UniqueFunction<bool(NodeId)> is_unreaped_;
  std::vector<Ledger::ReleasedToken> awaiting_causes_;
  std::mutex mutex_;
  std::map<NodeId, Ended> ended_;
};

/// Such as `"Loader" (pid 4711)`.
std::string describe(const EndedNode& node);

/// What stands for a sender in `NodeRecord::in_hand`.
std::uint64_t in_hand_key(const Target& sender) noexcept;

}  // namespace baton::detail
