// A work queue between children: the time for each item, with one writer and reader and with four.

#include "bench/work_queue.hpp"

#include <fmt/core.h>

namespace baton::bench {
namespace {

constexpr int kQueueRounds = 5;
constexpr std::int64_t kItemsPerRound = 20'000;
constexpr std::uint32_t kCapacity = 4096;

class Children {
 public:
  Children(const Node& node, int pairs) : node_(node) {
    for (int count = 0; count < 2 * pairs; ++count) {
      (count < pairs ? writers_ : readers_)
          .push_back(node.spawn_process<QueueWorker>({.dedicated_thread = true}).unwrap());
    }
  }

  /// The microseconds for each item, whose tensor has `bytes`, if that is not zero.
  [[nodiscard]] std::vector<double> time_round(std::uint32_t capacity, std::int64_t bytes) const {
    const auto count = kItemsPerRound / std::ssize(writers_);
    const auto start = Clock::now();
    std::vector<Future<std::int64_t>> sums;
    {
      const auto [sender, receiver] = node_.work_queue<WorkItem>(capacity).unwrap();
      for (const auto& reader : readers_) sums.push_back(reader.ask(receiver));
      for (const auto& writer : writers_) writer.tell(WriteItems{sender, count, bytes}).unwrap();
    }
    std::int64_t total = 0;
    for (auto& sum : sums) total += sum.get().unwrap();
    if (total != std::ssize(writers_) * count * (count - 1) / 2) {
      throw std::runtime_error("the readers did not get each item once");
    }
    return {microseconds(Clock::now() - start) / kItemsPerRound};
  }

 private:
  const Node& node_;
  std::vector<ActorRef<QueueWorker>> writers_;
  std::vector<ActorRef<QueueWorker>> readers_;
};

}  // namespace

void QueueWorker::handle(const WriteItems& order, Context& context) {
  for (std::int64_t number = 0; number < order.count; ++number) {
    WorkItem item{.number = number};
    if (order.bytes != 0) item.tensor = fresh(context.node(), number, order.bytes);
    order.to.send(std::move(item)).unwrap();
  }
}

std::int64_t QueueWorker::handle(const WorkReceiver<WorkItem>& items) {
  std::int64_t sum = 0;
  while (const auto item = items.next().unwrap()) {
    sum += item->tensor ? Reader::handle(*item->tensor) : item->number;
  }
  return sum;
}

void work_queue(Report& /*report*/) {
  const Node node = Node::start().unwrap();
  for (const int pairs : {1, 4}) {
    const Children children(node, pairs);
    const auto samples =
        interleave(kQueueRounds, {[&] { return children.time_round(kCapacity, 0); },
                                  [&] { return children.time_round(64, 0); },
                                  [&] { return children.time_round(64, 1 << 20); }});
    Report::heading(fmt::format("Work queue between children, {0} writing and {0} reading", pairs));
    Report::line("a number, room for 4,096", samples[0].describe("us"));
    Report::line("a number, room for 64", samples[1].describe("us"));
    Report::line("a tensor of 1 MiB, room for 64", samples[2].describe("us"));
  }
}

}  // namespace baton::bench
