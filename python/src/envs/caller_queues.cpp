#include "python/src/envs/caller_queues.hpp"

#include <sched.h>

#include <algorithm>
#include <memory>
#include <utility>

#include "actors/src/binding/binding.hpp"
#include "baton/detail/small_vector.hpp"
#include "python/src/gil.hpp"

namespace baton::python::envs {
namespace {

/// A worker, and the count of outcomes at which the caller wants to run.
struct Awaited {
  WorkerState* state;
  std::uint64_t done;
};

void wake_if_asleep(WorkerState& state) {
  if (state.is_asleep && state.is_asleep.exchange(false)) state.futex.advance(1);
}

}  // namespace

void CallerQueues::start_over(std::size_t rank, nb::object serve) {
  queues_.at(rank) = {.envs = {}, .serve = std::move(serve)};
  std::construct_at(&board_.worker(rank));
  board_.core_of(rank) = -1;
}

void CallerQueues::recall(std::size_t rank) const {
  WorkerState& state = board_.worker(rank);
  state.is_recalled = true;
  wake_if_asleep(state);
}

void CallerQueues::push(std::size_t rank, std::uint32_t env) {
  Queue& queue = queues_[rank];
  board_.queued(rank, queue.taken + queue.envs.size()) = env;
  queue.envs.push_back(env);
  queue.has_news = true;
}

void CallerQueues::flush() {
  const int here = ::sched_getcpu();
  publish_core(board_.caller().core, here);
  // The worker on this core comes last. Woken earlier, it would take the core before the others
  // have been woken, or be sent to one of theirs because that is still idle.
  for (const bool is_here : {false, true}) {
    for (std::size_t rank = 0; rank < queues_.size(); ++rank) {
      if (queues_[rank].has_news && (is_here || board_.core_of(rank) != here)) wake(rank);
    }
  }
}

void CallerQueues::wake(std::size_t rank) {
  Queue& queue = queues_[rank];
  WorkerState& state = board_.worker(rank);
  queue.has_news = false;
  if (state.is_recalled) state.is_recalled = false;
  state.posted = queue.taken + queue.envs.size();
  wake_if_asleep(state);
  if (state.is_serving || queue.serve.is_none() || state.is_serving.exchange(true)) return;
  try {
    queue.serve();
  } catch (const nb::python_error& error) {
    // If the worker has ended, its monitor reports that. Otherwise the next flush tries again.
    state.is_serving = false;
    queue.has_news = true;
    if (!error.matches(PyExc_Exception)) throw;
  }
}

void CallerQueues::await_outcomes(std::optional<std::size_t> count, Clock::time_point deadline) {
  const int here = ::sched_getcpu();
  publish_core(board_.caller().core, here);
  detail::SmallVector<Awaited, 16> awaited;
  bool shares_core = false;
  const bool needs_all = !count;
  // There cannot be `count` outcomes before some worker has given its even share of them.
  const std::size_t share = needs_all ? board_.num_envs() : ((*count - 1) / queues_.size()) + 1;
  for (std::size_t rank = 0; rank < queues_.size(); ++rank) {
    const Queue& queue = queues_[rank];
    if (queue.envs.empty() || (needs_all && shares_core)) continue;
    shares_core = shares_core || board_.core_of(rank) == here;
    // One worker is enough then: by choice the one on this core, which hands it straight back.
    if (needs_all) awaited.clear();
    awaited.push_back({&board_.worker(rank), queue.taken + std::min(share, queue.envs.size())});
  }
  const auto has_come = [&] {
    return std::ranges::any_of(awaited, [](Awaited each) { return each.state->done >= each.done; });
  };

  without_gil([&] {
    const auto start = Clock::now();
    if (has_core_for_each_ && !shares_core && !limits_.is_quota_scarce(start)) {
      while (!has_come() && Clock::now() < start + kSpin) detail::relax();
    }
    if (has_come()) return;
    mp::Futex& futex = board_.caller().futex;
    const std::uint32_t seen = futex.load();
    for (const Awaited each : awaited) each.state->wake_caller_at = each.done;
    if (!has_come()) futex.sleep(seen, deadline);
    for (const Awaited each : awaited) each.state->wake_caller_at = 0;
  });
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
}

}  // namespace baton::python::envs
