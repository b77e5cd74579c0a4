// A generator in another process. Each item is a fresh tensor, whose first eight bytes are read.

#include "bench/streams.hpp"

namespace baton::bench {

void generator_streams(Report& /*report*/) {
  constexpr int kStreamRounds = 15;
  constexpr std::int64_t kItems = 100'000;
  constexpr std::int64_t kShortStreams = 2'000;
  const auto node = Node::start().unwrap();
  const auto yielder = node.spawn_process<Yielder>().unwrap();
  const auto read = [&](std::int64_t count) {
    std::int64_t sum = 0;
    for (const Tensor& item : yielder.stream(count)) sum += Reader::handle(item);
    return sum;
  };
  const auto long_stream = [&]() -> std::vector<double> {
    const auto start = Clock::now();
    const auto items = static_cast<double>(read(kItems));
    return {items / microseconds(Clock::now() - start)};
  };
  const auto short_streams = [&] {
    return time_round_trips(kShortStreams, [&](std::int64_t trip) { return trip * read(1); });
  };
  const auto samples = interleave(kStreamRounds, {long_stream, short_streams});

  Report::heading("Stream from a generator in another process, 64 B");
  Report::line("Items", samples[0].describe("million/s"));
  Report::line("A whole stream of one item", samples[1].describe("us"));
}

}  // namespace baton::bench
