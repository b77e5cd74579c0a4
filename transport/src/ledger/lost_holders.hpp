#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "transport/src/os/ids.hpp"

namespace baton::detail {

class Peer;

/// What a node keeps in its pool's header, for others to read once its process is gone.
struct NodeRecord {
  static constexpr std::size_t kMostInHand = 32;

  /// For a forked child: whether it is given senders. See forked_child.hpp.
  enum class Gift : std::uint8_t {
    none,
    likely,   ///< They are lost if it is known to have failed.
    certain,  ///< They are lost unless it is known not to have.
  };

  void set_name(std::string_view text) noexcept;

  std::array<char, 64> name;  ///< Of the actor that the process is for, or of its program.
  /// Not zero if it left a channel whose receiver has to be told, and could not be reached.
  std::atomic<std::uint32_t> left_cut_streams;
  /// Keys of the senders in the message that its actor is handling, up to the first 0.
  std::array<std::atomic<std::uint64_t>, kMostInHand> in_hand;
  /// Not zero while its process is a pool's worker with no task, whose death loses no sender.
  std::atomic<std::uint8_t> is_idle;
  /// Zero for the pool with which a forked child holds its loans. The next two are for that.
  std::atomic<std::uint8_t> has_node;
  std::atomic<Gift> gift;
  std::atomic<std::uint32_t> forked_pid;
};

/// A copy of that, of a node that has ended.
struct EndedNode {
  static EndedNode of(const Peer& peer);

  NodeId id = 0;
  std::uint32_t pid = 0;
  std::string name;
  bool has_node = true;
  bool has_shut_down = false;  ///< Otherwise its process has died.
  bool left_cut_streams = false;
  std::vector<std::uint64_t> in_hand;
};

/// Which tokens were held by processes that died. It changes no count: the ledger tells it of the
/// loans that it clears or ignores. A drop may be read before its loan, so they are summed.
class LostHolders {
 public:
  /// Does nothing for a holder that has shut down, was idle, or is a fork that has lost no gift.
  void note_gone(AccountId account, const Peer& holder);
  /// Does nothing unless the holder of `account` has died.
  void count(BlockId token, AccountId account, std::int64_t loans);

  /// Those that died holding `token`, which is then forgotten.
  [[nodiscard]] std::vector<EndedNode> take(BlockId token);
  /// The tokens that `holder` died holding. Loans to it that are read later are not counted.
  [[nodiscard]] std::vector<std::pair<BlockId, EndedNode>> forget(NodeId holder);

 private:
  struct Balance {
    std::shared_ptr<const EndedNode> holder;
    std::int64_t loans = 0;
  };

  std::unordered_map<AccountId, std::shared_ptr<const EndedNode>> dead_;
  std::unordered_map<BlockId, std::map<AccountId, Balance>> balances_;
};

}  // namespace baton::detail
