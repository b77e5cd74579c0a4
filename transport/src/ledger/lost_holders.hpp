#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "transport/src/os/ids.hpp"

namespace baton::detail {

class Peer;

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
