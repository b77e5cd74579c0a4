#include <baton/testing/manual_node.hpp>

#include "tests/actors/cast.hpp"

namespace baton::test {
namespace {

using Deadlines = Placed;
BATON_TEST_EVERY_PLACEMENT(Deadlines);

/// Waits until an ask that was sent before the call with this timeout has expired everywhere: on
/// another host, the time counts from the ask's arrival.
void outlast(const ActorRef<Puppet>& busy, Timeout timeout) {
  if (const auto* far = FarHost::current()) far->sync();
  EXPECT_TRUE(fails_with(busy.ask(std::string(), timeout).get(), ErrorKind::timed_out, ""));
}

TEST_P(Deadlines, AskThatExpiresInTheMailboxIsNotRun) {
  const auto puppet = spawn();
  const Held held(node(), puppet);
  auto late = puppet.ask(1, 20ms);
  auto in_time = puppet.ask(2, 1h);
  puppet.tell(3, 20ms).unwrap();
  auto awaited_briefly = puppet.ask(4);
  EXPECT_TRUE(fails_with(awaited_briefly.get(1ms), ErrorKind::timed_out, "a reply"));
  outlast(puppet, 20ms);
  EXPECT_TRUE(fails_with(late.get(), ErrorKind::timed_out, "a reply"));
  held.open();
  EXPECT_EQ(in_time.get().unwrap(), 4);
  EXPECT_THAT(diary_of(puppet), ElementsAre("2", "3", "4"));
  if (is_in_this_process()) {
    EXPECT_EQ(node().stats().asks_expired, 2U);
  }
  EXPECT_EQ(node().stats().failures_unread, 0U);
}

TEST_P(Deadlines, ForwardedAskExpiresWithTheOneThatItAnswers) {
  const auto front = spawn();
  const auto back = spawn();
  const Held held(node(), back);
  auto late = front.ask(Delegate{back, 1}, 200ms);
  auto in_time = front.ask(Delegate{back, 2}, 1h);
  diary_of(front);
  outlast(back, 200ms);
  EXPECT_TRUE(fails_with(late.get(), ErrorKind::timed_out, "a reply"));
  held.open();
  EXPECT_EQ(in_time.get().unwrap(), 4);
  EXPECT_THAT(diary_of(back), ElementsAre("2"));
}

struct Timekeeper {
  using Accepts = Messages<Recall>;
  void handle(Recall /*message*/, Context& context) const {
    seen->push_back(context.deadline().length());
    context.after(0s, [this](Context& later) { seen->push_back(later.deadline().length()); });
  }

  std::vector<std::chrono::nanoseconds>* seen;
};

TEST(ManualDeadlines, HandlerReadsTheTimeLeftAndACallbackHasNone) {
  constexpr auto kNone = Timeout::never().length();
  std::vector<std::chrono::nanoseconds> seen;
  baton::testing::ManualNode manual;
  manual.advance(5h);
  const auto keeper = manual.node().spawn<Timekeeper>(&seen).unwrap();
  keeper.ask(Recall{}, 3s).get().unwrap();
  manual.run_until_idle();
  keeper.ask(Recall{}).get(3s).unwrap();
  manual.run_until_idle();
  EXPECT_THAT(seen, ElementsAre(3s, kNone, kNone, kNone));
}

TEST(ManualDeadlines, ProcessWithARealClockIsToldTheTimeLeft) {
  baton::testing::ManualNode manual;
  const auto puppet = manual.node().spawn_process<Puppet>().unwrap();
  manual.advance(5h);
  EXPECT_EQ(puppet.ask(1, 1min).get().unwrap(), 2);
  EXPECT_TRUE(fails_with(puppet.ask(2, 0s).get(), ErrorKind::timed_out, "a reply"));
  EXPECT_THAT(diary_of(puppet), ElementsAre("1"));
}

using UnreadFailures = Placed;
BATON_TEST_EVERY_PLACEMENT(UnreadFailures);

constexpr Misbehave kFail{Misbehave::How::fail};

TEST_P(UnreadFailures, AreLoggedWheneverTheFutureIsDropped) {
  const auto puppet = spawn({.name = "cook"});
  {
    const Held held(node(), puppet);
    static_cast<void>(puppet.ask(kFail));
  }
  EXPECT_TRUE(eventually([&] { return log().size() == 1; }));
  {
    const auto kept = puppet.ask(kFail);
    diary_of(puppet);
    EXPECT_EQ(node().stats().failures_unread, 1U);
  }
  EXPECT_TRUE(eventually([&] { return log().size() == 2; }));
  EXPECT_THAT(log(),
              ::testing::Each(R"(nobody read the failure of an ask to "cook": no such cheese)"));
}

TEST_P(UnreadFailures, OneThatWasReadOrPassedOnIsNotLogged) {
  const auto front = spawn();
  const auto back = spawn();
  EXPECT_TRUE(fails_with(back.ask(kFail).get(), ErrorKind::not_found, "cheese"));
  back.stop();
  back.join().unwrap();
  EXPECT_TRUE(fails_with(front.ask(Delegate{back, 1}).get(), ErrorKind::closed, ""));
  static_cast<void>(front.ask(1));
  diary_of(front);
  EXPECT_THAT(log(), ::testing::IsEmpty());
  EXPECT_THAT(log_of_actors(), ::testing::IsEmpty());
}

TEST_P(UnreadFailures, FailureAfterATimeoutIsLoggedButNoFurtherTimeout) {
  const auto puppet = spawn();
  {
    const Held held(node(), puppet);
    EXPECT_TRUE(fails_with(puppet.ask(1, 30ms).get(0s), ErrorKind::timed_out, ""));
    EXPECT_TRUE(fails_with(puppet.ask(kFail).get(0s), ErrorKind::timed_out, ""));
    outlast(puppet, 30ms);
  }
  diary_of(puppet);
  EXPECT_TRUE(eventually([&] { return !log().empty(); }));
  EXPECT_THAT(log(), ElementsAre(HasSubstr("no such cheese")));
}

TEST_P(UnreadFailures, FutureThatAnswersATellIsLogged) {
  const auto front = spawn();
  const auto back = spawn({.name = "gone"});
  back.stop();
  back.join().unwrap();
  front.tell(Delegate{back, 1}).unwrap();
  EXPECT_TRUE(eventually([&] { return !log_of_actors().empty(); }));
  EXPECT_THAT(log_of_actors(),
              ElementsAre(HasSubstr("nobody read the failure of an ask to \"gone\"")));
}

TEST(UnreadFailuresOfANode, AreCountedWithoutALogAndAtShutdown) {
  auto node = Node::start().unwrap();
  const auto puppet = node.spawn<Puppet>().unwrap();
  static_cast<void>(puppet.ask(kFail));
  puppet.tell(kFail).unwrap();
  const auto outlives_the_node = puppet.ask(kFail);
  diary_of(puppet);
  EXPECT_EQ(node.stats().failures_unread, 2U);
  node.shutdown();
  EXPECT_EQ(node.stats().failures_unread, 3U);
}

TEST(UnreadFailuresOfANode, OneMayBeDroppedByTheLogItself) {
  std::optional<Future<int>> kept;
  std::atomic<int> lines = 0;
  const auto node = Node::start({.on_log = [&](LogLevel /*level*/, std::string_view /*text*/) {
                      kept.reset();
                      ++lines;
                    }}).unwrap();
  const auto puppet = node.spawn<Puppet>().unwrap();
  kept = puppet.ask(kFail);
  puppet.tell(kFail).unwrap();
  diary_of(puppet);
  EXPECT_EQ(lines, 2);
}

}  // namespace
}  // namespace baton::test
