// An orderly end finishes the work, and any other says what it has given up.

#include <baton/channel.hpp>
#include <baton/discovery.hpp>
#include <baton/supervisor.hpp>
#include <baton/testing/manual_node.hpp>

#include "tests/actors/finisher.hpp"

namespace baton::test {
namespace {

using ::testing::Contains;

class Ending : public Placed {
 protected:
  void SetUp() override {}

  /// By default nothing is ended by the limit.
  void start(Timeout limit = Timeout::never()) {
    start_node({.threads = 3, .stop_timeout = limit});
    tally_ = Tally::make(lender_.emplace(Node::start({.threads = 1}).unwrap()));
  }
  ActorRef<Finisher> finisher(SpawnOptions options = {}) {
    return spawn<Finisher>(std::move(options), *tally_);
  }
  ActorRef<Finisher> child_of(const Supervisor& supervisor) {
    const ChildOptions options{.spawn = {.dedicated_thread = GetParam() == Placement::thread}};
    return (is_in_this_process() ? supervisor.spawn<Finisher>(options, *tally_)
                                 : supervisor.spawn_process<Finisher>(options, *tally_))
        .unwrap();
  }
  [[nodiscard]] int count() const { return tally_->count(); }

 private:
  std::optional<Node> lender_;  // A node that has shut down would not free the tally.
  std::optional<Tally> tally_;
};
BATON_TEST_EVERY_PLACEMENT_ON_ONE_HOST(Ending);

TEST_P(Ending, ShutdownFinishesWhatWasSentAndWhatThatSendsOn) {
  start();
  const auto first = finisher();
  const auto second = finisher();
  for (int sent = 0; sent < 20; ++sent) first.tell(Bounce{second, 9}).unwrap();
  node().shutdown();
  EXPECT_EQ(count(), 200);
}

TEST_P(Ending, SupervisorsDestructorFinishesItsChildrensWork) {
  start();
  {
    const auto supervisor = Supervisor::start(node(), {.stop_timeout = Timeout::never()}).unwrap();
    const auto first = child_of(supervisor);
    const auto second = child_of(supervisor);
    for (int sent = 0; sent < 20; ++sent) first.tell(Bounce{second, 9}).unwrap();
  }
  EXPECT_EQ(count(), 200);
}

TEST_P(Ending, TimersStop) {
  start();
  finisher().tell(Repeat{}).unwrap();
  node().shutdown();
}

TEST_P(Ending, ReplyDeferredToAThreadIsWaitedFor) {
  start();
  const auto deferrer = finisher();
  finisher().tell(HearFrom{deferrer, {Defer::To::thread}}).unwrap();
  node().shutdown();
  EXPECT_EQ(count(), 2);
}

TEST_P(Ending, ForwardedReplyOutlastsADrainAndASupervisorsEnd) {
  start();
  const Forward order{finisher(), {Defer::To::timer}};
  const auto drained = finisher();
  auto reply = drained.ask(order);
  drained.drain();
  EXPECT_EQ(reply.get().unwrap(), 1);
  {
    const auto supervisor = Supervisor::start(node(), {.stop_timeout = Timeout::never()}).unwrap();
    reply = child_of(supervisor).ask(order);
  }
  EXPECT_EQ(reply.get().unwrap(), 1);
}

TEST_P(Ending, DrainWaitsForTheCallbackOfAnAsk) {
  start();
  const auto hearer = finisher();
  hearer.tell(HearFrom{finisher(), {Defer::To::timer}}).unwrap();
  hearer.drain();
  hearer.join().unwrap();
  EXPECT_EQ(count(), 2);
}

TEST_P(Ending, ReplyDeferredToATimerIsWaitedFor) {
  start();
  const auto deferrer = finisher();
  finisher().tell(HearFrom{deferrer, {Defer::To::timer}}).unwrap();
  node().shutdown();
  EXPECT_EQ(count(), 2);
}

TEST_P(Ending, CallbackWhoseReplyCannotComeGetsAnError) {
  start(10s);  // A sanitizer may have a thread, which could be about to reply.
  const auto deferrer = finisher();
  finisher().tell(HearFrom{deferrer, {Defer::To::nothing}}).unwrap();
  node().shutdown();
  EXPECT_EQ(count(), 1);
}

TEST_P(Ending, WhatOnStopSendsIsHandled) {
  start();
  const auto logger = finisher({.mailbox = 2});
  const auto worker = finisher();
  worker.ask(FlushTo{logger, 50}).get().unwrap();
  node().shutdown();
  EXPECT_EQ(count(), 50);
}

TEST_P(Ending, EndlessLoopIsGivenUpByName) {
  start(300ms);
  const auto first = finisher({.name = "ping"});
  first.tell(Bounce{finisher({.name = "pong"}), std::numeric_limits<int>::max()}).unwrap();
  node().shutdown();
  EXPECT_THAT(log(), Contains(::testing::ContainsRegex("gave up waiting for \"p[io]ng\"")));
}

TEST_P(Ending, DestructorsDuringUnwindingGiveUpTheBacklog) {
  start();
  try {
    const Node doomed = std::move(node());
    const auto supervisor = Supervisor::start(doomed, {.stop_timeout = Timeout::never()}).unwrap();
    const auto tally = Tally::make(doomed);
    const Bounce endless{doomed.spawn<Finisher>(tally).unwrap(), std::numeric_limits<int>::max()};
    supervisor.spawn<Finisher>(tally).unwrap().tell(endless).unwrap();
    doomed.spawn_process<Finisher>(tally).unwrap().tell(endless).unwrap();
    throw std::runtime_error("the end");
  } catch (const std::runtime_error& error) {
    EXPECT_STREQ(error.what(), "the end");
  }
}

using EndingNode = baton::testing::Test;

TEST_F(EndingNode, WaitThatCannotSucceedFailsWithClosedAndIsNoFailure) {
  start_node({.stop_timeout = Timeout::never()});
  auto [sender, receiver] = node().channel<int>(1).unwrap();
  const auto reader =
      node()
          .spawn<Script>({.dedicated_thread = true},
                         [&from = receiver](Context& /*context*/) { from.recv().unwrap(); })
          .unwrap();
  auto read = reader.ask(Recall{});
  node().shutdown();
  EXPECT_TRUE(fails_with(read.get(), ErrorKind::closed, "nothing is left to end the wait"));
  EXPECT_TRUE(reader.join().unwrap().is_normal());
}

TEST_F(EndingNode, ToldHandlerWhoseWaitIsCutIsReportedOnce) {
  auto [sender, receiver] = node().channel<int>(1).unwrap();
  const auto read = [&from = receiver](Context& /*context*/) { from.recv().unwrap(); };
  const auto reader =
      node().spawn<Script>({.name = "reader", .dedicated_thread = true}, read).unwrap();
  reader.tell(Recall{}).unwrap();
  node().shutdown();
  EXPECT_THAT(log(),
              Contains(::testing::HasSubstr("to \"reader\" was lost: its handler was given up")));
  EXPECT_EQ(node().stats().messages_lost, 1);
}

TEST_F(EndingNode, CrowdFinishesItsWorkWithOrWithoutRefs) {
  const auto tally = Tally::make(node());
  auto crowded = Node::start().unwrap();
  std::vector<ActorRef<Finisher>> kept;
  for (int count = 0; count < 3000; ++count) {
    const auto actor = crowded.spawn<Finisher>(tally, 0).unwrap();
    actor.tell(Bounce{actor, 1}).unwrap();
    if (count % 2 == 0) kept.push_back(actor);
  }
  crowded.shutdown();
  EXPECT_EQ(tally.count(), 6000);
}

TEST_F(EndingNode, ItemsForAReceiverElsewhereAreHandedOverHoweverSlowly) {
  auto maker = Node::start({.stop_timeout = Timeout::never()}).unwrap();
  const auto name = "ending-" + std::to_string(::getpid());
  const auto taker = node().spawn<SlowReader>({.dedicated_thread = true}).unwrap();
  node().listen(name).unwrap();
  node().expose("taker", taker).unwrap();
  auto [sender, receiver] = maker.channel<int>(4).unwrap();
  for (int item = 0; item < 4; ++item) sender.send(item).unwrap();
  maker.lookup<ActorRef<SlowReader>>(name, "taker", 30s)
      .unwrap()
      .tell(std::move(receiver))
      .unwrap();
  maker.shutdown();
  EXPECT_EQ(taker.ask(Recall{}).get().unwrap(), 4);
}

TEST(EndingManually, ShutdownFinishesTheWorkAndGivesUpOnALoop) {
  baton::testing::ManualNode manual;
  const auto finite = Tally::make(manual.node());
  const auto endless = Tally::make(manual.node());
  for (const auto& [tally, hops] : {std::pair(finite, 99), {endless, 1 << 30}}) {
    const auto actor = manual.node().spawn<Finisher>(tally, 0).unwrap();
    actor.tell(Bounce{actor, hops}).unwrap();
  }
  manual.node().shutdown();
  EXPECT_EQ(finite.count(), 100);
}

}  // namespace
}  // namespace baton::test
