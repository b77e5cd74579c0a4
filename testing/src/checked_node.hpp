#pragma once

#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "baton/node.hpp"
#include "testing/src/resources.hpp"

namespace baton::detail {

/// The leak checks that `testing::Test` describes. Each gives a line for each leak, or nothing.
std::string leaked_blocks(const Node& node, Timeout timeout);
std::string leaked_resources(const Resources& before, Timeout timeout);

/// A test's node and its log, and what the process had before it.
class CheckedNode {
 public:
  Node& get();
  Node& start(NodeOptions options);
  [[nodiscard]] std::vector<std::string> log() const;

  void set_timeout(Timeout timeout) { timeout_ = timeout; }

  /// Ends the node, and gives a line for each leak.
  std::string finish();

 private:
  Node& start_locked(NodeOptions options);

  Resources before_ = current_resources();
  Timeout timeout_ = std::chrono::seconds(10);
  mutable std::mutex log_mutex_;
  std::vector<std::string> log_;
  std::mutex node_mutex_;
  std::optional<Node> node_;
};

}  // namespace baton::detail
