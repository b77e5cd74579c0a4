// A thread's round trip to an actor of its own process, beside CAF under each of its schedulers.

#include <array>
#include <caf/actor_system.hpp>
#include <caf/actor_system_config.hpp>
#include <caf/event_based_actor.hpp>
#include <caf/scoped_actor.hpp>
#include <stdexcept>
#include <string>

#include "bench/benchmarks.hpp"

namespace baton::bench {
namespace {

constexpr int kInProcessRounds = 15;

/// Rounds are alike in time, not in trips, because the kernel needs some milliseconds to spread two
/// threads over the cores.
std::vector<double> time_one_round(auto ask) {
  constexpr std::chrono::milliseconds kRound{60};
  constexpr std::int64_t kTripsPerClockRead = 100;
  std::vector<double> times;
  for (const auto end = Clock::now() + kRound; Clock::now() < end;) {
    const auto more = time_round_trips(kTripsPerClockRead, ask);
    times.insert(times.end(), more.begin(), more.end());
  }
  return times;
}

struct CafSettings {
  const char* name;
  void (*configure)(caf::actor_system_config&);
  /// The caller spins on its mailbox, as Baton's does, and does not sleep on a condition variable.
  bool caller_polls;
};

void one_sharing_worker(caf::actor_system_config& config) {
  config.set("scheduler.policy", caf::atom("sharing"));
  config.set("scheduler.max-threads", 1);
}

/// With a second worker, it and the caller would compete for the other core.
void one_polling_worker(caf::actor_system_config& config) {
  constexpr std::int64_t kAttempts = 1'000'000'000;
  config.set("scheduler.policy", caf::atom("stealing"));
  config.set("scheduler.max-threads", 1);
  config.set("work-stealing.aggressive-poll-attempts", kAttempts);
  config.set("work-stealing.aggressive-steal-interval", kAttempts);
}

constexpr std::array kCafSettings = {
    CafSettings{"CAF, defaults", [](caf::actor_system_config& /*config*/) {}, false},
    CafSettings{"CAF, work sharing", one_sharing_worker, false},
    CafSettings{"CAF, worker polls", one_polling_worker, false},
    CafSettings{"CAF, both sides poll", one_polling_worker, true},
};

/// A system for each round, because its workers run while they are idle.
std::vector<double> time_caf(const CafSettings& settings) {
  caf::actor_system_config config;
  settings.configure(config);
  caf::actor_system system(config);
  const auto reader = system.spawn([]() -> caf::behavior {
    return {[](const std::vector<char>& bytes) { return std::int64_t{bytes.front()}; }};
  });
  const caf::scoped_actor self(system);
  auto times = time_one_round([&](std::int64_t value) {
    const auto first = static_cast<char>(value % 100);
    auto request = self->request(reader, caf::infinite, std::vector<char>(64, first));
    while (settings.caller_polls && self->mailbox().empty()) {
    }
    request.receive([&](std::int64_t reply) { value += reply - first; },
                    [](const caf::error&) { throw std::runtime_error("CAF's request failed"); });
    return value;
  });
  self->send_exit(reader, caf::exit_reason::user_shutdown);
  return times;
}

}  // namespace

void in_process(Report& report) {
  const auto node = Node::start().unwrap();
  const auto reader = node.spawn<Reader>().unwrap();
  const auto ask = [&](std::int64_t value) {
    return reader.ask(fresh(node, value)).get().unwrap();
  };
  std::vector<Round> rounds;
  rounds.reserve(kCafSettings.size() + 1);
  for (const auto& settings : kCafSettings) rounds.emplace_back([&] { return time_caf(settings); });
  rounds.emplace_back([&] { return time_one_round(ask); });
  const auto samples = interleave(kInProcessRounds, rounds);

  Report::heading("Round trip inside one process, 64 B");
  std::size_t best = 0;
  for (std::size_t index = 0; index < kCafSettings.size(); ++index) {
    Report::line(kCafSettings.at(index).name, samples[index].describe("us"));
    if (samples[index].median() < samples[best].median()) best = index;
  }
  Report::line("Baton ask", samples.back().describe("us"));
  const double ours = samples.back().median();
  report.verdict({"round trip in one process", "us", ours, kCafSettings.front().name,
                  samples.front().median(), at_most(1)});
  report.verdict({"round trip in one process, beside CAF's best", "us", ours,
                  kCafSettings.at(best).name, samples[best].median(), times_faster(2)});
}

}  // namespace baton::bench
