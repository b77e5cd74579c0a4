// 1 MiB written once and read once, beside the writing and the reading alone, and beside iceoryx.

#include "bench/relaying.hpp"

#include <algorithm>
#include <numeric>
#include <stdexcept>

#include "bench/benchmarks.hpp"
#include "bench/iceoryx_peer.hpp"

namespace baton::bench {
namespace {

constexpr int kRelayRounds = 9;
constexpr std::int64_t kLargeElements = IceoryxRelay::kBytes / sizeof(std::int64_t);

double time_pipeline(const Node& node) {
  const StageOptions process{.own_process = true};
  return Pipeline(node)
      .producer<Filler>(process, kLargeElements, RoundTimer::kItems)
      .relay<Passer>(process)
      .consumer<Adder>(process)
      .start()
      .unwrap()
      .join()
      .unwrap();
}

/// `work` on as many buffers in turn as a pipeline has under way.
Round alone(std::vector<std::int64_t>& memory, void (*work)(std::span<std::int64_t>)) {
  return [&memory, work] {
    RoundTimer timer;
    for (; timer.ended() < RoundTimer::kItems; timer.end_item()) {
      work(std::span(memory).subspan((timer.ended() * kLargeElements) % memory.size(),
                                     kLargeElements));
    }
    return std::vector{microseconds(timer.each())};
  };
}

}  // namespace

[[gnu::noinline]] void fill(std::span<std::int64_t> values, std::int64_t value) {
  std::ranges::fill(values, value);
}

[[gnu::noinline]] std::int64_t sum(std::span<const std::int64_t> values) {
  return std::reduce(values.begin(), values.end());
}

void relaying(Report& report) {
  IceoryxRelay iceoryx;
  const auto node = Node::start().unwrap();
  std::vector<std::int64_t> memory(PipelineOptions().depth * kLargeElements);
  const auto samples = interleave(
      kRelayRounds, {alone(memory, [](std::span<std::int64_t> values) { fill(values, 1); }),
                     alone(memory,
                           [](std::span<std::int64_t> values) {
                             if (sum(values) != kLargeElements)
                               throw std::runtime_error("a sum is wrong");
                           }),
                     [&] { return std::vector{iceoryx.time_round()}; },
                     [&] { return std::vector{time_pipeline(node)}; }});

  Report::heading("Producer, relay and consumer: the time for each 1 MiB");
  Report::line("filling alone", samples[0].describe("us"));
  Report::line("reading alone", samples[1].describe("us"));
  Report::line("iceoryx, whose relay copies", samples[2].describe("us"));
  Report::line("Baton pipeline", samples[3].describe("us"));
  const double ours = samples[3].median();
  report.verdict({"relayed 1 MiB", "us", ours, "the slower of filling and reading",
                  std::max(samples[0].median(), samples[1].median()), times_faster(0.8)});
  report.verdict({"relayed 1 MiB, beside a peer", "us", ours, "iceoryx", samples[2].median(),
                  times_faster(2)});
}

}  // namespace baton::bench
