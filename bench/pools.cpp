// A pool of two children, beside one plain child. Each message and reply is a new small tensor.

#include "bench/benchmarks.hpp"

namespace baton::bench {

void pools(Report& /*report*/) {
  constexpr int kRounds = 5;
  constexpr std::int64_t kCalls = 5'000;
  const Node node = Node::start().unwrap();
  const auto plain = node.spawn_process<Echo>().unwrap();
  const auto pool = spawn_process_pool<Echo>(node, 2).unwrap();

  const auto ask_of = [&](const ActorRef<Echo>& echo) {
    return time_round_trips(kCalls,
                            [&](std::int64_t trip) { return round_trip(node, echo, trip); });
  };
  const auto ask_all = [&](std::int64_t trip) {
    return Reader::handle(pool.ask_all(fresh(node, trip)).get().unwrap().back());
  };
  const auto map = [&] {
    const auto start = Clock::now();
    std::vector<Tensor> items;
    items.reserve(kCalls);
    for (std::int64_t item = 0; item < kCalls; ++item) items.push_back(fresh(node, item));
    for (std::int64_t item = 0; auto& reply : pool.map(items)) {
      if (Reader::handle(reply.unwrap()) != item++) throw std::runtime_error("map is out of order");
    }
    return std::vector{microseconds(Clock::now() - start) / kCalls};
  };
  const auto samples =
      interleave(kRounds, {[&] { return ask_of(plain); }, [&] { return ask_of(pool); },
                           [&] { return time_round_trips(kCalls, ask_all); }, map});
  Report::heading("A pool of two children");
  Report::line("ask of one plain child", samples[0].describe("us"));
  Report::line("ask", samples[1].describe("us"));
  Report::line("ask_all", samples[2].describe("us"));
  Report::line("map, for each item", samples[3].describe("us"));
}

}  // namespace baton::bench
