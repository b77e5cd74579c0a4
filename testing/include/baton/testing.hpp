#pragma once

#include <gtest/gtest.h>

#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "baton/host.hpp"
#include "baton/node.hpp"

// See also <baton/testing/ranks.hpp> and <baton/testing/manual_node.hpp>.

namespace baton {
namespace detail {

class CheckedNode;

/// As `host`, for a process that was started to be a rank.
std::optional<int> host_rank(int argc, char** argv);
int run_tests(int argc, char** argv);

}  // namespace detail

namespace testing {

/// All that a test program's `main` need do. `Types` are as for `host`.
template <class... Types>
[[nodiscard("return the code from main")]] int main(int argc, char** argv) {
  if (const auto code = detail::host_rank(argc, argv)) return *code;
  if (const auto code = host<Types...>(argc, argv)) return *code;
  return detail::run_tests(argc, argv);
}

/// Calls `predicate` until it is true, for what no event announces. False if `timeout` passes
/// first.
[[nodiscard("assert it")]] bool eventually(const std::function<bool()>& predicate,
                                           Timeout timeout = std::chrono::seconds(30));

/// A fixture with a node, which fails a test that leaks. Once the body's variables and a derived
/// fixture's members are gone:
/// 1. The node must come to have no blocks, its own or borrowed. Actors and peers that go on
///    running may hold some by right, so with any of those only the second check applies.
/// 2. The node is shut down, and the process must have no descriptor, mapping of Baton's, thread or
///    child that it did not have before the test.
class Test : public ::testing::Test {
 public:
  Test();
  ~Test() override;

  /// Started on first use, from any thread. Throws if it cannot be.
  Node& node();
  /// Starts the node with these options. Throws if that fails, or if it has been started already.
  Node& start_node(NodeOptions options);

  /// What the node has logged so far. It is printed if the test fails.
  [[nodiscard]] std::vector<std::string> log() const;

  /// How long each check waits for things to be released: ten seconds, unless this is called.
  void set_leak_timeout(Timeout timeout);

 private:
  std::unique_ptr<detail::CheckedNode> node_;
};

}  // namespace testing
}  // namespace baton
