// From SIGKILL to the `Down`, and to the victim's memory being used again, beside the kernel's own
// notice. Each victim is a fresh process that holds the whole of this node's pool.

#include <fmt/core.h>
#include <sys/wait.h>

#include <atomic>
#include <csignal>
#include <latch>
#include <thread>

#include "bench/benchmarks.hpp"
#include "transport/src/os/cpu_limits.hpp"

namespace baton::bench {
namespace {

constexpr int kDeathRounds = 20;
constexpr int kKillsPerRound = 5;
constexpr std::int64_t kTensorBytes = 1 << 20;
constexpr int kTensors = 16;

/// Keeps a worker, and a core, until it is told to leave.
struct Hog {
  using Accepts = Messages<>;
  void on_start() const {
    started->count_down();
    while (!*leave) {
    }
  }

  std::latch* started;
  std::atomic<bool>* leave;
};

struct Victim {
  pid_t pid;
  Future<Down> down;
};

Round time_kills(const Node& node, const std::function<void(Victim&)>& await) {
  return [&node, await] {
    std::vector<double> times;
    for (int kill = 0; kill < kKillsPerRound; ++kill) {
      const auto hoarder = node.spawn_process<Hoarder>().unwrap();
      for (int count = 0; count < kTensors; ++count) {
        hoarder.tell(node.tensor<std::uint8_t>({kTensorBytes}).unwrap().freeze()).unwrap();
      }
      Victim victim{hoarder.ask(WhoAreYou{}).get().unwrap(), node.monitor(hoarder)};
      std::this_thread::sleep_for(std::chrono::milliseconds(5));  // Lets both nodes fall asleep.
      const auto start = Clock::now();
      ::kill(victim.pid, SIGKILL);
      await(victim);
      times.push_back(microseconds(Clock::now() - start) / 1000);
      hoarder.join().unwrap();
    }
    return times;
  };
}

void compare(Report& report, const Node& node, const std::string& state) {
  const auto kernel = time_kills(node, [](Victim& victim) {
    siginfo_t info{};
    ::waitid(P_PID, victim.pid, &info, WEXITED | WNOWAIT);  // The node still gets to reap it.
  });
  const auto down = time_kills(node, [](Victim& victim) { victim.down.get().unwrap(); });
  const auto memory = time_kills(node, [&](Victim& /*victim*/) {
    node.tensor<std::uint8_t>({kTensors * kTensorBytes}).unwrap();
  });
  const auto samples = interleave(kDeathRounds, {kernel, down, memory});

  Report::heading("After SIGKILL, " + state);
  Report::line("waitpid returns", samples[0].describe("ms"));
  Report::line("Down arrives", samples[1].describe("ms"));
  Report::line("its memory is used again", samples[2].describe("ms"));
  const double down_lag = samples[1].median() - samples[0].median();
  const double memory_lag = samples[2].median() - samples[0].median();
  report.limit("Down after waitpid, " + state, "ms", down_lag, 1);
  report.limit("memory used again after waitpid, " + state, "ms", memory_lag, 1);
}

}  // namespace

void death(Report& report) {
  const auto threads = detail::CpuLimits().cores();
  std::atomic<bool> leave = false;
  std::latch started(threads);
  const auto node =
      Node::start({.threads = threads, .pool_bytes = kTensors * kTensorBytes}).unwrap();
  compare(report, node, "with the workers idle");

  std::vector<ActorRef<Hog>> hogs;
  while (hogs.size() < threads) hogs.push_back(node.spawn<Hog>(&started, &leave).unwrap());
  started.wait();
  compare(report, node, "with every worker and core busy");
  leave = true;
}

}  // namespace baton::bench
