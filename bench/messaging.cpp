// Round trips and streams between two processes, beside iceoryx. Every message and every reply
// carries freshly allocated memory, of which the sender writes and the receiver reads the first
// eight bytes.

#include "bench/benchmarks.hpp"
#include "bench/iceoryx_peer.hpp"

namespace baton::bench {
namespace {

constexpr int kRounds = 30;
constexpr std::int64_t kTripsPerRound = 20'000;
constexpr std::int64_t kStreamPerRound = 100'000;

/// Millions a second, until the last has been read.
std::vector<double> time_stream(auto tell, auto ask) {
  const auto start = Clock::now();
  for (std::int64_t count = 1; count < kStreamPerRound; ++count) tell(count);
  ask(0);
  return {static_cast<double>(kStreamPerRound) / microseconds(Clock::now() - start)};
}

void round_trips(Report& report, const Node& node, IceoryxPeer& iceoryx) {
  const auto echo = node.spawn_process<Echo>().unwrap();
  const auto baton_with = [&](std::int64_t bytes) -> Round {
    return [&, bytes] {
      return time_round_trips(
          kTripsPerRound, [&](std::int64_t value) { return round_trip(node, echo, value, bytes); });
    };
  };
  const auto iceoryx_round = iceoryx.running([&] {
    return time_round_trips(kTripsPerRound, [&](std::int64_t value) { return iceoryx.ask(value); });
  });
  const auto samples = interleave(
      kRounds, {iceoryx_round, baton_with(64), baton_with(64 << 20), baton_with(1 << 30)});

  Report::heading("Round trip between two processes, with a fresh tensor each way");
  Report::line("iceoryx, polling, 64 B", samples[0].describe("us"));
  Report::line("Baton ask, 64 B", samples[1].describe("us"));
  Report::line("Baton ask, 64 MiB there", samples[2].describe("us"));
  Report::line("Baton ask, 1 GiB there", samples[3].describe("us"));
  report.verdict(
      {"round trip", "us", samples[1].median(), "iceoryx", samples[0].median(), at_most(0.5)});
  report.verdict({"round trip, p99", "us", samples[1].quantile(0.99), "iceoryx",
                  samples[0].quantile(0.99), at_most(1)});
  report.verdict({"round trip at 64 MiB", "us", samples[2].median(), "Baton at 64 B",
                  samples[1].median(), at_most(1.1)});
  report.verdict({"round trip at 1 GiB", "us", samples[3].median(), "Baton at 64 B",
                  samples[1].median(), at_most(1.1)});
}

void streams(Report& report, const Node& node, IceoryxPeer& iceoryx) {
  const auto reader = node.spawn_process<Reader>().unwrap();
  const auto baton_round = [&] {
    return time_stream([&](std::int64_t value) { reader.tell(fresh(node, value)).unwrap(); },
                       [&](std::int64_t value) { reader.ask(fresh(node, value)).get().unwrap(); });
  };
  const auto iceoryx_round = iceoryx.running([&] {
    return time_stream([&](std::int64_t value) { iceoryx.tell(value); },
                       [&](std::int64_t value) { iceoryx.ask(value); });
  });
  const auto samples = interleave(kRounds, {iceoryx_round, baton_round});

  Report::heading("One-way stream between two processes, 64 B");
  Report::line("iceoryx, polling", samples[0].describe("million/s"));
  Report::line("Baton tell", samples[1].describe("million/s"));
  report.verdict({"one-way stream", "million/s", samples[1].median(), "iceoryx",
                  samples[0].median(), at_least(4)});
}

}  // namespace

void messaging(Report& report) {
  IceoryxPeer iceoryx;
  const auto node = Node::start().unwrap();
  round_trips(report, node, iceoryx);
  streams(report, node, iceoryx);
}

}  // namespace baton::bench
