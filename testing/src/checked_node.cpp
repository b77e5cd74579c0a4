#include "testing/src/checked_node.hpp"

#include <fmt/core.h>

#include "baton/detail/text.hpp"
#include "baton/testing.hpp"

namespace baton::detail {
namespace {

/// How long actors and peers get to end by themselves before they are taken to be staying.
constexpr std::chrono::seconds kTimeToEnd{1};

std::string leaked_blocks(const Node& node, Timeout timeout) {
  const auto staying_after = Clock::now() + kTimeToEnd;
  Stats stats;
  const auto accounted_for = [&] {
    stats = node.stats();
    if (stats.live_blocks == 0 && stats.borrowed_blocks == 0) return true;
    return (stats.actors != 0 || stats.peers != 0) && Clock::now() >= staying_after;
  };
  if (testing::eventually(accounted_for, timeout) || stats.actors != 0 || stats.peers != 0) {
    return "";
  }
  std::string leaks;
  if (stats.live_blocks != 0) {
    leaks += fmt::format("\n  blocks of the node's pool: {} ({})", stats.live_blocks,
                         format_bytes(stats.live_bytes));
  }
  if (stats.borrowed_blocks != 0) {
    leaks += fmt::format("\n  blocks borrowed from other nodes: {}", stats.borrowed_blocks);
  }
  return leaks;
}

}  // namespace

std::string leaked_resources(const Resources& before, Timeout timeout) {
  Resources added;
  if (testing::eventually([&] { return (added = resources_since(before)).empty(); }, timeout)) {
    return "";
  }
  std::string leaks;
  for (const auto& [key, words] : added) leaks += "\n  " + words;
  return leaks;
}

Node& CheckedNode::get() {
  const std::scoped_lock lock(node_mutex_);
  return node_ ? *node_ : start_locked({});
}

Node& CheckedNode::start(NodeOptions options) {
  const std::scoped_lock lock(node_mutex_);
  if (node_) {
    throw Error(ErrorKind::invalid_argument,
                "the test's node is running already: call start_node once, before node()");
  }
  return start_locked(std::move(options));
}

Node& CheckedNode::start_locked(NodeOptions options) {
  options.on_log = [this, also = std::move(options.on_log)](LogLevel level, std::string_view text) {
    std::unique_lock lock(log_mutex_);
    log_.emplace_back(text);
    lock.unlock();
    if (also) also(level, text);
  };
  return node_.emplace(Node::start(std::move(options)).unwrap());
}

std::vector<std::string> CheckedNode::log() const {
  const std::scoped_lock lock(log_mutex_);
  return log_;
}

std::string CheckedNode::end_node() {
  // A test may have moved the node away, to end it itself.
  const auto is_here = [](const Node& node) {
    try {
      static_cast<void>(node.stats());
      return true;
    } catch (const Error&) {
      return false;
    }
  };
  auto leaks = node_ && is_here(*node_) ? leaked_blocks(*node_, timeout_) : "";
  node_.reset();
  return leaks;
}

std::string CheckedNode::finish() {
  const auto blocks = end_node();
  return blocks + leaked_resources(before_, timeout_);
}

}  // namespace baton::detail
