#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "actors/src/binding/binding.hpp"
#include "python/src/envs/board.hpp"

namespace baton::python::envs {

/// A worker's end of its queue: how it waits for requests, and where it runs.
class WorkerQueue {
 public:
  WorkerQueue(const Board& board, std::size_t rank, bool has_own_core)
      : board_(board), state_(board.worker(rank)), rank_(rank), has_own_core_(has_own_core) {}

  /// The environment of the next request. It waits without the GIL, and gives none once the worker
  /// has been recalled or has been idle for a while. The caller then sends a message for the next.
  std::optional<std::uint32_t> next();
  /// Hands over the outcome of the request that `next` gave.
  void finish();

 private:
  [[nodiscard]] bool has_request() const { return state_.posted != state_.done; }
  [[nodiscard]] bool should_wake() const { return has_request() || state_.is_recalled; }
  void await_request();
  void leave_a_shared_core();

  const Board& board_;
  WorkerState& state_;
  std::size_t rank_;
  bool has_own_core_;  // There are enough cores for each worker to have one.
  detail::CpuLimits limits_;
  bool was_wait_short_ = true;
  Clock::time_point moved_at_;
  Clock::duration pause_between_moves_{};
};

}  // namespace baton::python::envs
