#pragma once

#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "baton/node.hpp"
#include "testing/src/resources.hpp"

namespace baton::detail {

/// A line for each thing that the process did not have `before`, and keeps for all of `timeout`.
std::string leaked_resources(const Resources& before, Timeout timeout);

/// A test's node and its log, and what the process had before it.
class CheckedNode {
 public:
  Node& get();
  Node& start(NodeOptions options);
  [[nodiscard]] std::vector<std::string> log() const;

  void set_timeout(Timeout timeout) { timeout_ = timeout; }

  /// Both end the node, and give a line for each leak: of blocks, and of anything.
  std::string end_node();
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
