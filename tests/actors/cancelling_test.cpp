#include <baton/supervisor.hpp>
#include <ranges>

#include "tests/actors/cast.hpp"

namespace baton::test {
namespace {

using Cancelling = Placed;
BATON_TEST_EVERY_PLACEMENT(Cancelling);

/// A message with a tensor. It waits in a puppet's mailbox like any other, though none is accepted.
Future<void> ask_with_tensor(const Node& node, const AnyRef& to) {
  using detail::RefAccess;
  const auto keeper = RefAccess::make<Recipient<Keep>>(RefAccess::strong_ref(to));
  return keeper.ask(Keep{{filled(node, {1 << 16}, 1).freeze()}});
}

TEST_P(Cancelling, AskThatHasNotBegunIsNeverRun) {
  const auto puppet = spawn();
  const Held held(node(), puppet);
  std::vector<Future<int>> asks;
  asks.reserve(5);
  for (int number = 0; number < 5; ++number) asks.push_back(puppet.ask(number));
  for (const int index : {4, 0, 2}) EXPECT_TRUE(asks[index].cancel());
  EXPECT_FALSE(asks[0].cancel());
  EXPECT_TRUE(fails_with(asks[0].get(0s), ErrorKind::cancelled, "Puppet"));
  auto later = puppet.ask(5);
  held.open();
  EXPECT_EQ(later.get().unwrap(), 10);
  EXPECT_FALSE(asks[1].cancel());
  EXPECT_EQ(asks[1].get().unwrap(), 2);
  asks.clear();
  // The numbers of the cancelled requests are used again.
  for (int number = 6; number < 9; ++number) asks.push_back(puppet.ask(number));
  EXPECT_THAT(diary_of(puppet), ElementsAre("1", "3", "5", "6", "7", "8"));
  EXPECT_THAT(log(), ::testing::IsEmpty());
}

TEST_P(Cancelling, RoomAndTensorsComeBackWhileTheActorIsBusy) {
  const auto puppet = spawn({.mailbox = 1});
  const Held held(node(), puppet);
  const auto before = node().stats().live_bytes;
  auto ask = ask_with_tensor(node(), puppet);
  EXPECT_TRUE(fails_with(puppet.try_tell(1), ErrorKind::full, ""));
  ask.cancel();
  puppet.tell(2, 30s).unwrap();
  EXPECT_TRUE(eventually([&] { return node().stats().live_bytes == before; }));
  held.open();
  EXPECT_THAT(diary_of(puppet), ElementsAre("2"));
}

TEST_P(Cancelling, FollowsAForwardedFutureIntoMailboxAndOutbox) {
  const auto front = spawn();
  const auto back = spawn({.mailbox = 1});
  const Held held(node(), back);
  auto queued = front.ask(Delegate{back, 1});
  diary_of(front);
  if (GetParam() != Placement::thread) {  // There a handler waits for room, and uses no outbox.
    auto unsent = front.ask(Delegate{back, 2});
    unsent.cancel();
    diary_of(front);  // It takes no message while its outbox has one.
  }
  queued.cancel();
  auto kept = front.ask(Delegate{back, 3});
  diary_of(front);
  held.open();
  EXPECT_EQ(kept.get().unwrap(), 6);
  EXPECT_THAT(diary_of(back), ElementsAre("3"));
  EXPECT_THAT(log_of_actors(), ::testing::IsEmpty());
}

TEST_P(Cancelling, LateReplyIsDropped) {
  const auto puppet = spawn();
  auto deferred = puppet.ask(Await{});
  diary_of(puppet);
  EXPECT_TRUE(deferred.cancel());
  puppet.ask(Settle{1}).get().unwrap();
  EXPECT_TRUE(fails_with(deferred.get(), ErrorKind::cancelled, ""));
  EXPECT_THAT(log(), ::testing::IsEmpty());
}

class CancellingHere : public baton::testing::Test {
 protected:
  void SetUp() override { start_node({.threads = 3}); }
};

TEST_F(CancellingHere, SupervisedAskIsNeitherKeptNorSentToTheNextIncarnation) {
  const auto supervisor = Supervisor::start(node()).unwrap();
  const auto puppet = supervisor.spawn_process<Puppet>({.spawn = {.mailbox = 2}}).unwrap();
  const Held held(node(), puppet);
  const auto before = node().stats().live_bytes;
  auto ahead = puppet.ask(1);
  std::vector<Future<void>> asks;  // In the child, next in line, and in the supervisor's mailbox.
  asks.reserve(3);
  for (int count = 0; count < 3; ++count) asks.push_back(ask_with_tensor(node(), puppet));
  for (auto& ask : asks | std::views::reverse) ask.cancel();
  EXPECT_TRUE(eventually([&] { return node().stats().live_bytes == before; }));
  auto cancelled = puppet.ask(2);
  puppet.kill();
  cancelled.cancel();
  EXPECT_EQ(ahead.get().unwrap(), 2);
  EXPECT_THAT(diary_of(puppet), ElementsAre("1"));
}

TEST_F(CancellingHere, OutboxGivesUpAnAskThatIsBehindAnother) {
  const auto full = node().spawn<Puppet>({.mailbox = 1}).unwrap();
  const Held held(node(), full);
  const auto before = node().stats().live_bytes;
  std::optional<Future<void>> ask;
  const auto sender = node().spawn<Script>([&](Context& context) {
    for (int number = 0; number < 2; ++number) context.tell(full, number);
    ask = ask_with_tensor(context.node(), full);
  });
  sender->ask(Recall{}).get().unwrap();
  ask->cancel();
  EXPECT_TRUE(eventually([&] { return node().stats().live_bytes == before; }));
  held.open();
  EXPECT_THAT(diary_of(full, 2), ElementsAre("0", "1"));
}

using CancellingStuck = baton::testing::Test;

TEST_F(CancellingStuck, IsNoProgressThatHidesAStall) {
  start_node({.threads = 2, .stall_after = 50ms});
  for (const auto& puppet :
       {node().spawn<Puppet>().unwrap(), node().spawn_process<Puppet>().unwrap()}) {
    const auto before = log().size();
    const Held held(node(), puppet);
    const auto deadline = std::chrono::steady_clock::now() + 30s;
    while (log().size() == before && std::chrono::steady_clock::now() < deadline) {
      auto ask = puppet.ask(1);
      EXPECT_TRUE(fails_with(ask.get(1ms), ErrorKind::timed_out, ""));
      ask.cancel();
    }
  }
  EXPECT_THAT(log(), ElementsAre(HasSubstr("has stalled"), HasSubstr("has stalled")));
}

TEST_P(Cancelling, ThatRacesWithTheReplyHitsNoOtherAsk) {
  const auto puppet = spawn({.mailbox = 4});
  const auto race = [&] {
    for (int number = 0; number < 300; ++number) {
      auto doomed = puppet.ask(number);
      auto wanted = puppet.ask(number);
      if (!doomed.cancel()) {
        EXPECT_EQ(doomed.get().unwrap(), 2 * number);
      }
      EXPECT_EQ(wanted.get().unwrap_or(-1), 2 * number);
    }
  };
  const std::jthread other(race);
  race();
}

struct Promiser {
  using Accepts = Messages<Await, Recall>;
  Future<int> handle(Await /*message*/, Context& context) {
    auto deferred = context.defer<int>();
    promise = std::move(deferred.promise);
    return std::move(deferred.future);
  }
  bool handle(Recall /*message*/) {
    const bool is_cancelled = promise.is_cancelled();
    if (is_cancelled) promise.fail(Error("the oven broke"));
    return is_cancelled;
  }

  Promise<int> promise;
};

TEST_F(CancellingHere, PromiseSeesItAndARealFailureIsStillLogged) {
  const auto promiser = node().spawn<Promiser>().unwrap();
  auto deferred = promiser.ask(Await{});
  EXPECT_FALSE(promiser.ask(Recall{}).get().unwrap());
  deferred.cancel();
  EXPECT_TRUE(promiser.ask(Recall{}).get().unwrap());
  EXPECT_THAT(log(), ElementsAre(HasSubstr("the oven broke")));
}

}  // namespace
}  // namespace baton::test
