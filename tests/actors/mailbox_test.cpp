#include "tests/actors/cast.hpp"

namespace baton::test {
namespace {

using Mailboxes = Placed;
BATON_TEST_EVERY_PLACEMENT(Mailboxes);

TEST_P(Mailboxes, MessagesArriveInOrderThroughATinyMailbox) {
  const auto puppet = spawn({.mailbox = 1});
  for (int number = 0; number < 2000; ++number) puppet.tell(number).unwrap();
  EXPECT_EQ(diary_of(puppet), numbers_below(2000));
}

TEST_P(Mailboxes, FullOneHandsTheMessageBack) {
  const auto puppet = spawn({.name = "busy", .mailbox = 2});
  const Held held(node(), puppet);
  puppet.try_tell(0).unwrap();
  puppet.try_tell(1).unwrap();

  auto refused = puppet.try_tell(std::string("mine"));
  EXPECT_TRUE(fails_with(refused, ErrorKind::full, "\"busy\""));
  EXPECT_EQ(refused.error().message, "mine");
  auto late = puppet.tell(std::string("mine too"), 5ms);
  EXPECT_TRUE(fails_with(late, ErrorKind::timed_out, "\"busy\""));
  EXPECT_EQ(late.error().message, "mine too");
  EXPECT_TRUE(fails_with(puppet.try_ask(2).get(), ErrorKind::full, "\"busy\""));
  held.open();
  EXPECT_THAT(diary_of(puppet), ElementsAre("0", "1"));
}

TEST_P(Mailboxes, RefusingOneNeverMakesTheSenderWait) {
  const auto puppet = spawn({.mailbox = 1, .overflow = Overflow::refuse});
  const auto sender = spawn();
  const Held held(node(), puppet);
  puppet.tell(0).unwrap();
  EXPECT_TRUE(fails_with(puppet.tell(1), ErrorKind::full, "no room"));
  sender.tell(Recite{puppet, 2}).unwrap();
  EXPECT_THAT(diary_of(sender, 1), ::testing::Contains("undelivered 1: full"));
}

TEST_P(Mailboxes, DroppingOneKeepsTheNewestAndFailsTheAskersOfTheRest) {
  const auto puppet = spawn({.mailbox = 3, .overflow = Overflow::drop_oldest});
  const Held held(node(), puppet);
  std::vector<Future<int>> replies;
  replies.reserve(10);
  for (int number = 0; number < 10; ++number) replies.push_back(puppet.ask(number));
  for (int number = 0; number < 7; ++number) {
    EXPECT_TRUE(fails_with(replies[number].get(), ErrorKind::full, "pushed this one out"));
  }
  held.open();
  replies.back().get().unwrap();
  EXPECT_THAT(diary_of(puppet), ElementsAre("7", "8", "9"));
  if (GetParam() == Placement::host) return;  // Either end may have dropped each.
  EXPECT_EQ(node().stats().messages_dropped, GetParam() == Placement::process ? 0 : 7);
}

TEST_P(Mailboxes, ActorWithAFullOutboxTakesNoMessageUntilItHasDrained) {
  const auto receiver = spawn({.mailbox = 2});
  const auto sender = spawn();
  const Held held(node(), receiver);
  sender.ask(Recite{receiver, 500}).get().unwrap();
  auto next = sender.ask(1);
  EXPECT_TRUE(fails_with(next.get(20ms), ErrorKind::timed_out, "a reply"));
  if (is_in_this_process()) {
    EXPECT_TRUE(eventually([&] { return node().stats().blocked_actors == 1; }));
  }
  held.open();
  EXPECT_EQ(next.get().unwrap(), 2);
  EXPECT_EQ(diary_of(receiver, 500), numbers_below(500));
  EXPECT_EQ(node().stats().blocked_actors, 0);
}

TEST_P(Mailboxes, FullOneDelaysNoOtherActorAndNoKill) {
  const auto full = spawn({.mailbox = 1});
  const auto other = spawn();
  const Held held(node(), full);
  const auto script = node().spawn<Script>([&](Context& context) {
    for (int number = 0; number < 5; ++number) context.tell(full, number);
    context.tell(other, 9);
  });
  script->tell(Recall{}).unwrap();
  EXPECT_THAT(diary_of(other, 1), ElementsAre("9"));
  script->kill();
  EXPECT_EQ(script->join().unwrap().cause, Cause::killed);
}

TEST_P(Mailboxes, DroppingARefAndGettingItAgainRenewsNoCredit) {
  const auto receiver = spawn({.mailbox = 1, .overflow = Overflow::refuse});
  const auto sender = node().spawn_process<Puppet>().unwrap();
  const Held held(node(), receiver);
  for (int round = 0; round < 4; ++round) sender.ask(Recite{receiver, 1}).get().unwrap();
  EXPECT_EQ(diary_of(sender), std::vector<std::string>(3, "undelivered 0: full"));
}

TEST_P(Mailboxes, ClosingAFullOneReleasesThoseWhoWaitForIt) {
  const auto receiver = spawn({.mailbox = 1});
  const auto sender = spawn();
  const Held held(node(), receiver);
  sender.ask(Recite{receiver, 2}).get().unwrap();
  receiver.kill();
  held.open();
  EXPECT_THAT(diary_of(sender, 1), ::testing::Contains("undelivered 1: closed"));
}

TEST_P(Mailboxes, SendsToSelfAlwaysFit) {
  const auto puppet = spawn({.mailbox = 1});
  puppet.ask(Recite{puppet, 100}).get().unwrap();
  EXPECT_EQ(diary_of(puppet), numbers_below(100));
}

TEST_P(Mailboxes, SendToAnEndedActorReachesOnUndelivered) {
  const auto gone = spawn();
  const auto sender = spawn();
  gone.stop();
  gone.join().unwrap();
  sender.tell(Recite{gone, 1}).unwrap();
  EXPECT_THAT(diary_of(sender, 1), ElementsAre("undelivered 0: closed"));
}

TEST_P(Mailboxes, SizeAndNameHaveLimits) {
  EXPECT_TRUE(fails_with(try_spawn({.mailbox = 0}), ErrorKind::invalid_argument, "from 1 to"));
  EXPECT_TRUE(fails_with(try_spawn({.name = std::string(201, 'n')}), ErrorKind::invalid_argument,
                         "at most 200 bytes"));
}

}  // namespace
}  // namespace baton::test
