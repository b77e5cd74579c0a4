#pragma once

#include <nanobind/nanobind.h>

#include <cstddef>
#include <cstdint>
#include <deque>
#include <optional>
#include <vector>

#include "actors/src/binding/binding.hpp"
#include "python/src/envs/board.hpp"

namespace baton::python::envs {

/// The caller's end of all the workers' queues: whom it wakes, and how it waits.
class CallerQueues {
 public:
  CallerQueues(const Board& board, bool has_core_for_each)
      : board_(board), queues_(board.num_workers()), has_core_for_each_(has_core_for_each) {}

  /// Empties the queue of a worker whose process has ended, or is new. Calling `serve`, unless it
  /// is `None`, has the worker enter its loop.
  void start_over(std::size_t rank, nb::object serve);
  /// Has the worker leave its loop once its queue is empty.
  void recall(std::size_t rank) const;

  /// The worker sees the request at the next `flush`.
  void push(std::size_t rank, std::uint32_t env);
  void flush();

  /// Calls `take(env)` for each outcome that has come since the last call.
  template <class Take>
  void poll(Take take) {
    for (std::size_t rank = 0; rank < queues_.size(); ++rank) {
      Queue& queue = queues_[rank];
      if (queue.envs.empty()) continue;
      for (const auto done = board_.worker(rank).done.load();
           queue.taken < done && !queue.envs.empty(); ++queue.taken) {
        take(queue.envs.front());
        queue.envs.pop_front();
      }
    }
  }

  /// Waits, without the GIL, until there may be `count` more outcomes, or all, or the deadline has
  /// passed. Throws what a signal's handler raises.
  void await_outcomes(std::optional<std::size_t> count, Clock::time_point deadline);

  /// How many outcomes the worker has given, and the environments that it has yet to serve.
  [[nodiscard]] std::uint64_t taken(std::size_t rank) const { return queues_.at(rank).taken; }
  [[nodiscard]] const std::deque<std::uint32_t>& waiting(std::size_t rank) const {
    return queues_.at(rank).envs;
  }

 private:
  struct Queue {
    std::deque<std::uint32_t> envs;
    std::uint64_t taken = 0;
    bool has_news = false;
    nb::object serve;
  };

  void wake(std::size_t rank);

  const Board& board_;
  std::vector<Queue> queues_;
  bool has_core_for_each_;
  detail::CpuLimits limits_;
};

}  // namespace baton::python::envs
