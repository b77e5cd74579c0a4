#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <utility>

#include "baton/node.hpp"
#include "baton/value.hpp"

namespace baton {
namespace detail {

class RankWorkers;
class RankCoordinator;
class BodyThread;

}  // namespace detail

namespace testing {

enum class Placement : std::uint8_t { processes, threads };

struct RankOptions {
  static constexpr int kMaxSize = 256;

  int size = 2;
  Placement placement = Placement::processes;

  /// For each run. When it passes, the test fails with the stacks of every rank.
  Timeout timeout = std::chrono::seconds(60);

  /// Whether each run ends with the checks that `Test` describes, and how long each check waits.
  bool check_leaks = true;
  Timeout leak_timeout = std::chrono::seconds(10);

  /// As in `NodeOptions`, for each rank's node.
  std::uint32_t threads = 1;
  std::uint64_t pool_bytes = 0;
};

/// What a body knows of the rank that it runs on. Where a call fails it throws, which fails the
/// test unless the body catches it. A rank that does not exist is an `invalid_argument`.
class Rank {
 public:
  static constexpr std::size_t kMaxUnreceived = 4096;

  /// From 0 to `size() - 1`.
  [[nodiscard]] int number() const noexcept { return number_; }
  [[nodiscard]] int size() const noexcept { return size_; }

  /// A new one for each run. It lasts until every rank's body has returned.
  [[nodiscard]] Node& node() const noexcept { return node_; }

  /// Waits until every rank has called it. `closed` if one returns instead.
  void barrier() const;

  /// Does not wait for `to` to receive it. `full` if `kMaxUnreceived` from this rank await that.
  template <class M>
  void send(int to, M message) const {
    post(to, Value::from(std::move(message)).unwrap());
  }

  /// Waits for the next message that `from` has sent here. `closed` if it returns instead, and
  /// `type_mismatch` if the message is no `M`.
  template <class M>
  [[nodiscard]] M recv(int from) const {
    return take(from).to<M>().unwrap();
  }

  /// What was passed to `run`. `type_mismatch` if that is no `M`.
  template <class M>
  [[nodiscard]] M argument() const {
    return fetch_argument().to<M>().unwrap();
  }

 private:
  friend detail::BodyThread;
  Rank(int number, int size, Node& node, ActorRef<detail::RankCoordinator> coordinator)
      : number_(number), size_(size), node_(node), coordinator_(std::move(coordinator)) {}

  void post(int to, Value message) const;
  [[nodiscard]] Value take(int from) const;
  [[nodiscard]] Value fetch_argument() const;

  int number_;
  int size_;
  Node& node_;
  ActorRef<detail::RankCoordinator> coordinator_;
};

/// A function, or a lambda that captures nothing: it may run in another process.
using Body = void (*)(Rank&);

/// Processes or threads that run one body after another. The first `run` starts them, as does the
/// next after one that did not pass, and no test's leak check counts them. Processes need a `main`
/// that calls `testing::main`.
class Ranks {
 public:
  explicit Ranks(RankOptions options = {});
  /// As `stop`, but reports nothing.
  ~Ranks();

  /// Runs `body` on every rank, and is true if it passed on all. A failed assertion, exception,
  /// crash, skip, leak or timeout becomes the calling test's, with the rank's number, and the first
  /// ends every rank: a process is killed, and a thread has its node shut down under it.
  bool run(Body body, Value argument = {});

  /// Ends the ranks. A process that does not exit with 0, as after a sanitizer's report, fails the
  /// calling test or suite, and makes this false.
  bool stop();

 private:
  RankOptions options_;
  std::unique_ptr<detail::RankWorkers> workers_;
};

/// Starts ranks, runs `body` once as `Ranks::run` does, and stops them.
bool run_on_ranks(const RankOptions& options, Body body, Value argument = {});

}  // namespace testing
}  // namespace baton
