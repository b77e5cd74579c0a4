#pragma once

#include <nanobind/nanobind.h>

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "actors/src/binding/binding.hpp"
#include "python/src/multiprocessing/futex.hpp"
#include "python/src/tensor_view.hpp"

// The shared memory through which a vector environment's caller and its workers talk.
//
// The caller writes an environment's `Request`, and adds the environment to its worker's queue. The
// worker writes an `Outcome`, and counts the request as done. An environment has at most one
// request at a time, and two outcomes: the one that the caller last took stays whole while the
// other is written, so a worker may die at any point.
//
// Whatever is not an array or a number is pickled into a *note*. One that does not fit is *parked*,
// and travels in an actor's message.

namespace baton::python::envs {

using Clock = std::chrono::steady_clock;

/// How long a wait may spin. It covers a caller's turn-around, and is nothing beside training.
inline constexpr std::chrono::microseconds kSpin{150};

enum class Command : std::uint8_t { step_with_array, step_with_note, autoreset, reset };

/// Then come an array's extents and elements, or a note.
struct Request {
  Command command;
  std::uint8_t side;  ///< Which outcome to write.
  bool writes_batch;
  bool is_parked;
  std::uint16_t rank;
  std::uint16_t numpy_type;
  std::uint64_t size;
};

/// Then come the observation's arrays.
struct Outcome {
  double reward;
  Clock::time_point finished_at;
  std::uint64_t note_size;
  bool is_terminated;
  bool is_truncated;
  bool is_parked;
  bool has_raised;   ///< The note is the exception, and there is nothing else.
  bool has_stepped;  ///< It is from the environment's own `step`.
};

struct WorkerState {
  alignas(64) std::atomic<std::uint64_t> posted{0};
  std::atomic<bool> is_recalled{false};  ///< It is to leave its loop, for an actor's message.
  alignas(64) std::atomic<std::uint64_t> done{0};
  alignas(64) mp::Futex futex;
  std::atomic<bool> is_asleep{false};
  std::atomic<bool> is_serving{false};  ///< It is in its loop, or has been told to enter it.
  std::atomic<std::uint64_t> wake_caller_at{0};  ///< A value of `done`.
};

struct CallerState {
  alignas(64) mp::Futex futex;
  alignas(64) std::atomic<int> core{-1};
};

/// One array of an observation.
struct Leaf {
  nb::tuple path;
  nb::object dtype;
  Dims shape;
  std::size_t bytes = 0;
  std::size_t offset = 0;  ///< From the start of an `Outcome`.
};

class Board {
 public:
  /// `plan` is a `Plan` of baton/envs/_spaces.py.
  explicit Board(nb::handle plan);

  [[nodiscard]] std::size_t bytes() const { return slots_ + (num_envs_ * slot_bytes_); }
  /// Keeps `array`, which is shared and has at least `bytes()`.
  void place_in(nb::handle array);
  /// Before any worker has it.
  void initialize() const;
  /// The pool that the board is in, which is the caller's.
  [[nodiscard]] detail::PoolMemory* pool() const { return pool_; }

  [[nodiscard]] std::size_t num_envs() const { return num_envs_; }
  [[nodiscard]] std::size_t num_workers() const { return first_envs_.size() - 1; }
  /// A worker has the environments from its own first up to the next worker's.
  [[nodiscard]] std::uint32_t first_env(std::size_t rank) const { return first_envs_.at(rank); }
  [[nodiscard]] const std::vector<Leaf>& leaves() const { return leaves_; }

  [[nodiscard]] CallerState& caller() const { return at<CallerState>(0); }
  [[nodiscard]] WorkerState& worker(std::size_t rank) const {
    return at<WorkerState>(sizeof(CallerState) + (rank * sizeof(WorkerState)));
  }
  /// Where a worker last ran, or -1.
  [[nodiscard]] std::atomic<int>& core_of(std::size_t rank) const {
    return at<std::atomic<int>>(cores_ + (rank * sizeof(int)));
  }
  /// Where in the pool this step's batch of a leaf is, or 0 if the caller will copy it.
  [[nodiscard]] std::uint64_t& batch_offset(std::size_t leaf) const {
    return at<std::uint64_t>(batch_offsets_ + (leaf * sizeof(std::uint64_t)));
  }
  /// The environment of a worker's request of that number.
  [[nodiscard]] std::uint32_t& queued(std::size_t rank, std::uint64_t number) const {
    const std::uint32_t first = first_envs_[rank];
    const std::size_t place = first + (number % (first_envs_[rank + 1] - first));
    return at<std::uint32_t>(queues_ + (place * sizeof(std::uint32_t)));
  }

  [[nodiscard]] Request& request(std::size_t env) const { return at<Request>(slot(env)); }
  [[nodiscard]] std::span<std::byte> payload(std::size_t env) const {
    return {start_ + slot(env) + sizeof(Request), request_bytes_ - sizeof(Request)};
  }
  [[nodiscard]] Outcome& outcome(std::size_t env, std::size_t side) const {
    return at<Outcome>(outcome_offset(env, side));
  }
  [[nodiscard]] std::byte* row(std::size_t env, std::size_t side, const Leaf& leaf) const {
    return start_ + outcome_offset(env, side) + leaf.offset;
  }
  [[nodiscard]] std::span<std::byte> note(std::size_t env) const {
    return {start_ + outcome_offset(env, 2), note_bytes_};
  }

 private:
  template <class T>
  [[nodiscard]] T& at(std::size_t offset) const {
    return *reinterpret_cast<T*>(start_ + offset);
  }
  [[nodiscard]] std::size_t slot(std::size_t env) const { return slots_ + (env * slot_bytes_); }
  [[nodiscard]] std::size_t outcome_offset(std::size_t env, std::size_t side) const {
    return slot(env) + request_bytes_ + (side * outcome_bytes_);
  }

  std::vector<std::uint32_t> first_envs_;
  std::size_t num_envs_;
  std::vector<Leaf> leaves_;
  std::size_t request_bytes_;
  std::size_t note_bytes_;
  std::size_t outcome_bytes_ = sizeof(Outcome);
  std::size_t slot_bytes_ = 0;
  std::size_t cores_ = 0;
  std::size_t batch_offsets_ = 0;
  std::size_t queues_ = 0;
  std::size_t slots_ = 0;
  nb::object array_;
  std::byte* start_ = nullptr;
  detail::PoolMemory* pool_ = nullptr;
};

/// Writes only a change, so that the readers keep the line in their caches.
inline void publish_core(std::atomic<int>& word, int core) {
  if (word != core) word = core;
}

}  // namespace baton::python::envs
