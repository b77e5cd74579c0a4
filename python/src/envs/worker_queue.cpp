#include "python/src/envs/worker_queue.hpp"

#include <sched.h>

#include <algorithm>

#include "actors/src/binding/binding.hpp"
#include "python/src/gil.hpp"

namespace baton::python::envs {
namespace {

/// After this a worker is an idle actor again, which ends as any other does.
constexpr std::chrono::milliseconds kIdleLimit{20};

constexpr std::chrono::milliseconds kShortestPauseBetweenMoves{2};
constexpr std::chrono::milliseconds kLongestPauseBetweenMoves{256};

}  // namespace

std::optional<std::uint32_t> WorkerQueue::next() {
  if (!has_request()) {
    const WithoutGil unlocked;
    await_request();
    if (!has_request()) {
      state_.is_serving = false;
      // The caller may have posted before it saw that.
      if (!has_request()) return std::nullopt;
      state_.is_serving = true;
    }
    if (has_own_core_) leave_a_shared_core();
  }
  publish_core(board_.core_of(rank_), ::sched_getcpu());
  return board_.queued(rank_, state_.done);
}

void WorkerQueue::finish() {
  const std::uint64_t done = ++state_.done;
  if (done == state_.wake_caller_at) board_.caller().futex.advance(1);
}

void WorkerQueue::await_request() {
  const auto start = Clock::now();
  // On the caller's core, spinning would only keep the caller from posting.
  if (has_own_core_ && was_wait_short_ && !limits_.is_quota_scarce(start)) {
    while (!should_wake() && board_.caller().core != ::sched_getcpu() &&
           Clock::now() < start + kSpin) {
      detail::relax();
    }
  }
  while (!should_wake()) {
    const std::uint32_t seen = state_.futex.load();
    state_.is_asleep = true;
    const bool has_timed_out = !should_wake() && state_.futex.sleep(seen, start + kIdleLimit) ==
                                                     mp::Futex::Woke::timed_out;
    state_.is_asleep = false;
    if (has_timed_out) break;
  }
  // Twice, since a wait that sleeps also has the time that it takes to be woken.
  was_wait_short_ = Clock::now() < start + (2 * kSpin);
}

// The kernel sees no gain in parting two workers while the caller has the other core, though the
// caller only waits for them. A worker is moved and not pinned, so that it can still get out of the
// way of other programs. Where those keep undoing the move, it is tried ever more seldom.
void WorkerQueue::leave_a_shared_core() {
  const int here = ::sched_getcpu();
  const auto is_taken = [&](int core) {
    for (std::size_t other = 0; other < board_.num_workers(); ++other) {
      if (other != rank_ && board_.core_of(other) == core) return true;
    }
    return false;
  };
  if (!is_taken(here)) return;
  const auto now = Clock::now();
  if (now < moved_at_ + pause_between_moves_) return;
  pause_between_moves_ =
      now < moved_at_ + (4 * pause_between_moves_)
          ? std::min<Clock::duration>(2 * pause_between_moves_, kLongestPauseBetweenMoves)
          : kShortestPauseBetweenMoves;
  moved_at_ = now;

  cpu_set_t allowed;
  if (::sched_getaffinity(0, sizeof allowed, &allowed) != 0) return;
  cpu_set_t untaken;
  CPU_ZERO(&untaken);
  for (std::size_t core = 0; core < CPU_SETSIZE; ++core) {
    if (CPU_ISSET(core, &allowed) && !is_taken(static_cast<int>(core))) CPU_SET(core, &untaken);
  }
  if (::sched_setaffinity(0, sizeof untaken, &untaken) == 0) {
    ::sched_setaffinity(0, sizeof allowed, &allowed);
  }
}

}  // namespace baton::python::envs
