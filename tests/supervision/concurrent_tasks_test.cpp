#include <gmock/gmock.h>

#include <baton/channel.hpp>
#include <baton/task.hpp>
#include <baton/testing.hpp>

#include "tests/support/fails_with.hpp"

namespace baton::test {
namespace {

using namespace std::chrono_literals;

/// Notes that it has begun, and sends the number that `source` replies with to `notes`.
struct Fetch {
  Recipient<std::monostate, int> source;
  Sender<int> notes;
};
BATON_MESSAGE(Fetch, source, notes)

struct Fetcher {
  using Accepts = Messages<Fetch, int, std::string>;

  /// Whether it has a deadline.
  Task<bool> handle(Fetch fetch, Context& context) {
    auto reply = fetch.source.ask({});
    fetch.notes.send(0).unwrap();
    fetch.notes.send((co_await reply).unwrap()).unwrap();
    co_return !context.deadline().is_never();
  }
  Task<int> handle(int depth, Context& context) {
    if (depth == 0) co_return 0;
    co_return 1 + (co_await context.self<Fetcher>().ask(depth - 1)).unwrap();
  }
  void handle(const std::string& /*poll*/, Context& context) {
    *has_begun = true;
    EXPECT_TRUE(baton::testing::eventually([&] { return context.is_cancelled(); }));
  }

  std::atomic<bool>* has_begun = nullptr;
};

/// Keeps each ask open until it is sent a number to reply with.
struct HeldReplies {
  using Accepts = Messages<std::monostate, int, std::string>;

  Future<int> handle(std::monostate /*ask*/, Context& context) {
    auto [promise, future] = context.defer<int>();
    promises.push_back(std::move(promise));
    return std::move(future);
  }
  void handle(int index) { promises.at(index).reply(10 + index); }
  bool handle(const std::string& /*is the first cancelled*/) {
    return promises.at(0).is_cancelled();
  }

  std::vector<Promise<int>> promises;
};

class ConcurrentTasks : public baton::testing::Test {
 protected:
  ActorRef<Fetcher> fetcher(std::uint32_t slots) {
    return node().spawn<Fetcher>({.max_concurrency = slots}).unwrap();
  }
};

TEST_F(ConcurrentTasks, SoManyInterleaveEachWithItsOwnDeadlineAndStopWaitsForThem) {
  const auto source = node().spawn<HeldReplies>().unwrap();
  const auto actor = fetcher(2);
  auto [sender, notes] = node().channel<int>(8).unwrap();
  auto first = actor.ask(Fetch{source, sender}, 1h);
  auto second = actor.ask(Fetch{source, sender});
  auto third = actor.ask(Fetch{source, sender});
  const auto expect = [&from = notes](int note) { EXPECT_EQ(from.recv().unwrap(), note); };
  expect(0);
  expect(0);
  source.tell(1).unwrap();
  expect(11);
  expect(0);
  actor.stop();
  auto late = actor.ask(0);
  source.tell(2).unwrap();
  source.tell(0).unwrap();
  EXPECT_TRUE(first.get().unwrap());
  EXPECT_FALSE(second.get().unwrap());
  EXPECT_FALSE(third.get().unwrap());
  EXPECT_TRUE(fails_with(late.get(), ErrorKind::closed, ""));
}

TEST_F(ConcurrentTasks, ActorWithAFreeSlotMayAskItself) {
  EXPECT_EQ(fetcher(4).ask(3).get().unwrap(), 3);
}

TEST_F(ConcurrentTasks, CancelUnwindsAHandlerAndCancelsTheAskThatItAwaits) {
  for (const std::uint32_t slots : {1, 2}) {
    const auto source = node().spawn<HeldReplies>().unwrap();
    const auto actor = fetcher(slots);
    auto [sender, notes] = node().channel<int>(8).unwrap();
    auto future = actor.ask(Fetch{source, std::move(sender)});
    notes.recv().unwrap();
    source.ask(std::string()).get().unwrap();  // It has the promise by now.
    EXPECT_TRUE(future.cancel());
    EXPECT_TRUE(fails_with(notes.recv(), ErrorKind::closed, "had its request cancelled"));
    EXPECT_TRUE(source.ask(std::string()).get().unwrap());
    EXPECT_EQ(actor.ask(0).get().unwrap(), 0);
  }
}

TEST_F(ConcurrentTasks, PlainHandlerPollsForItsCancellation) {
  std::atomic<bool> has_begun{false};
  const auto actor = node().spawn<Fetcher>({.dedicated_thread = true}, &has_begun).unwrap();
  auto future = actor.ask(std::string());
  ASSERT_TRUE(baton::testing::eventually([&] { return has_begun.load(); }));
  future.cancel();
  EXPECT_EQ(actor.ask(0).get().unwrap(), 0);
}

}  // namespace
}  // namespace baton::test
