#include "baton/testing.hpp"

#include <algorithm>
#include <iostream>
#include <thread>

#include "actors/src/runtime/this_thread.hpp"
#include "testing/src/checked_node.hpp"

namespace baton {

int detail::run_tests(int argc, char** argv) {
  ::testing::InitGoogleTest(&argc, argv);
  return RUN_ALL_TESTS();
}

namespace testing {

bool eventually(const std::function<bool()>& predicate, Timeout timeout) {
  constexpr std::chrono::microseconds kLongestPause{10'000};
  const auto* interrupted = detail::this_thread.interrupted;
  const auto deadline = detail::Clock::now() + timeout.length();
  for (std::chrono::microseconds pause{50};; pause = std::min(2 * pause, kLongestPause)) {
    const bool last = detail::Clock::now() >= deadline;
    if (predicate()) return true;
    if (last || (interrupted != nullptr && *interrupted)) return false;
    std::this_thread::sleep_for(pause);
  }
}

Test::Test() : node_(std::make_unique<detail::CheckedNode>()) {}

// Not in TearDown, which a derived fixture may override, and which its members outlive.
Test::~Test() {
  try {
    if (const auto leaks = node_->finish(); !leaks.empty()) {
      ADD_FAILURE() << "The test leaked:" << leaks;
    }
  } catch (const std::exception& error) {
    ADD_FAILURE() << "Cannot check for leaks: " << error.what();
  }
  if (!HasFailure()) return;
  for (const auto& line : log()) std::cout << "The node logged: " << line << '\n';
}

Node& Test::node() { return node_->get(); }
Node& Test::start_node(NodeOptions options) { return node_->start(std::move(options)); }
std::vector<std::string> Test::log() const { return node_->log(); }
void Test::set_leak_timeout(Timeout timeout) { node_->set_timeout(timeout); }

}  // namespace testing
}  // namespace baton
