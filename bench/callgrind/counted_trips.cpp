// The round trips of the `messaging` benchmark, for callgrind to count. `count.sh` runs this.
//
// A side that waits would spin for as long as the machine pleases. So the caller's thread and the
// callee's worker take turns, and each finds its frame at its first poll, as in a busy node:
//
//     caller                       callee
//                                  handles request n, and pauses before it returns
//     sends request n + 1
//     pauses                       replies to n, polls, handles n + 1, and pauses
//     gets reply n
//
// Only the pauses are not counted. Every other thread is held meanwhile, so that none takes over a
// part of the work. The two nodes share this process, and are linked as two processes would be.

#include <fmt/core.h>
#include <semaphore.h>
#include <sys/epoll.h>
#include <unistd.h>
#include <valgrind/callgrind.h>

#include <atomic>
#include <cstdint>
#include <cstdio>
#include <stdexcept>
#include <string>
#include <utility>

#include "bench/benchmarks.hpp"

namespace baton::bench {
namespace {

// Trips have numbers from 0. Those before, which set the link up, have -1 and run freely.
constexpr std::int64_t kSetUpTrips = 10;
constexpr std::int64_t kFirstCounted = 2'048;
constexpr std::int64_t kCountedTrips = 4'096;

/// Unlike the standard library's, it does not spin.
class Semaphore {
 public:
  Semaphore() noexcept { ::sem_init(&count_, 0, 0); }
  void release() { ::sem_post(&count_); }
  void acquire() {
    while (::sem_wait(&count_) != 0) {
    }
  }

 private:
  sem_t count_{};
};

Semaphore callers_turn;
Semaphore callees_turn;
constinit std::atomic<bool> service_threads_held{false};

[[noreturn]] void sleep_for_good() {
  while (true) ::pause();
}

bool is_counted(std::int64_t trip) {
  return trip >= kFirstCounted && trip < kFirstCounted + kCountedTrips;
}

/// Ends the calling thread's turn in `trip`, and waits for its next.
void take_turns(std::int64_t trip, Semaphore& theirs, Semaphore& ours) {
  if (is_counted(trip - 1)) CALLGRIND_TOGGLE_COLLECT;
  theirs.release();
  ours.acquire();
  if (is_counted(trip)) CALLGRIND_TOGGLE_COLLECT;
}

struct PausingEcho {
  using Accepts = Messages<Tensor>;
  static Tensor handle(const Tensor& tensor, Context& context) {
    const auto trip = Reader::handle(tensor);
    Tensor reply = fresh(context.node(), trip);
    if (trip >= 0) take_turns(trip, callers_turn, callees_turn);
    return reply;
  }
};

/// Takes up its node's only worker.
struct WorkerHolder {
  using Accepts = Messages<std::int64_t>;
  static void handle(std::int64_t /*nothing*/) {
    callers_turn.release();
    sleep_for_good();
  }
};

void run_trips(const Node& caller, const Node& callee) {
  const auto address = "counted-trips-" + std::to_string(::getpid());
  callee.listen(address).unwrap();
  callee.expose("echo", callee.spawn<PausingEcho>().unwrap()).unwrap();
  const auto echo =
      caller.lookup<ActorRef<PausingEcho>>(address, "echo", std::chrono::minutes(1)).unwrap();
  for (std::int64_t trip = 0; trip < kSetUpTrips; ++trip) {
    echo.ask(fresh(caller, -1)).get().unwrap();
  }

  caller.spawn<WorkerHolder>().unwrap().tell(std::int64_t{0}).unwrap();
  callers_turn.acquire();
  auto reply = echo.ask(fresh(caller, 0));
  callers_turn.acquire();
  service_threads_held = true;
  for (std::int64_t trip = 0; trip <= kFirstCounted + kCountedTrips; ++trip) {
    auto next = echo.ask(fresh(caller, trip + 1));
    take_turns(trip, callees_turn, callers_turn);
    if (Reader::handle(reply.get().unwrap()) != trip) {
      throw std::runtime_error("a round trip came back with the wrong value");
    }
    reply = std::move(next);
  }
}

}  // namespace
}  // namespace baton::bench

// The linker sends Baton's calls of `epoll_wait` here, where a service thread holds no lock.
// NOLINTBEGIN(readability-identifier-naming)
extern "C" int __real_epoll_wait(int epoll, epoll_event* events, int most, int timeout);
extern "C" int __wrap_epoll_wait(int epoll, epoll_event* events, int most, int timeout) {
  const int count = __real_epoll_wait(epoll, events, most, timeout);
  if (baton::bench::service_threads_held) baton::bench::sleep_for_good();
  return count;
}
// NOLINTEND(readability-identifier-naming)

/// Prints how many trips were counted. Nodes whose threads are held cannot shut down.
int main() {
  const baton::NodeOptions options{.threads = 1, .pool_bytes = 64 << 20};
  const auto caller = baton::Node::start(options).unwrap();
  const auto callee = baton::Node::start(options).unwrap();
  try {
    baton::bench::run_trips(caller, callee);
    fmt::print("{}\n", baton::bench::kCountedTrips);
    ::_exit(std::fflush(stdout) == 0 ? 0 : 1);
  } catch (const std::exception& error) {
    fmt::print(stderr, "counted_trips: {}\n", error.what());
    ::_exit(1);
  }
}
