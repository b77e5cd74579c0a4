#include "baton/testing/manual_node.hpp"

#include <algorithm>

#include "actors/src/node/core.hpp"

namespace baton::testing {

using detail::Core;
using detail::NodeAccess;

ManualNode::ManualNode(NodeOptions options)
    : node_(NodeAccess::make(Core::start(std::move(options), Core::Mode::manual).unwrap(), true)),
      start_(NodeAccess::core(node_).timers().now()) {}

void ManualNode::run_until_idle() { NodeAccess::core(node_).manual().run_until_idle(); }

void ManualNode::advance(Timeout length) {
  if (Timeout(now() + length.length()).is_never()) {
    throw Error(ErrorKind::invalid_argument, "a manual clock runs for less than a century");
  }
  auto& timers = NodeAccess::core(node_).timers();
  const auto end = timers.deadline_after(length);
  run_until_idle();
  while (timers.now() < end) {
    timers.set(std::clamp(timers.next(), timers.now(), end));
    run_until_idle();
  }
}

std::chrono::nanoseconds ManualNode::now() const {
  return NodeAccess::core(node_).timers().now() - start_;
}

}  // namespace baton::testing
