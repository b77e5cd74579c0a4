#include <sys/wait.h>

#include <csignal>
#include <filesystem>
#include <map>
#include <thread>

#include "tests/channels/worker.hpp"

namespace baton::test {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

using Channels = ChannelTest;
using PlacedChannels = PlacedTest;
BATON_IN_BOTH_PLACEMENTS(PlacedChannels);

std::ptrdiff_t open_descriptors() {
  return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
}

void send_all(const Sender<Number>& sender, const Numbers& all) {
  for (const auto number : all) sender.send(number, kPatience).unwrap();
}

TEST_F(Channels, TellsEmptyFromFullFromClosed) {
  auto [sender, receiver] = node().channel<std::string>(1).unwrap();
  EXPECT_EQ(kind_of(receiver.try_recv()), ErrorKind::would_block);
  EXPECT_EQ(kind_of(receiver.recv(kBriefly)), ErrorKind::timed_out);
  sender.try_send("first").unwrap();
  EXPECT_EQ(kind_of(sender.try_send("second")), ErrorKind::full);
  const auto late = sender.send("third", kBriefly);
  ASSERT_EQ(kind_of(late), ErrorKind::timed_out);
  EXPECT_EQ(late.error().message, "third");

  drop(sender);
  EXPECT_EQ(receiver.recv().unwrap(), "first");
  EXPECT_TRUE(fails_with(receiver.recv(kPatience), ErrorKind::closed, "every sender is gone"));
  EXPECT_EQ(kind_of(receiver.try_recv()), ErrorKind::closed);
}

TEST_F(Channels, RefusesBadCapacitiesAndEndsThatWereMoved) {
  EXPECT_TRUE(fails_with(node().channel<int>(0), ErrorKind::invalid_argument, "from 1 to"));
  EXPECT_EQ(kind_of(node().broadcast<int>(SpawnOptions::kMaxMailbox + 1)),
            ErrorKind::invalid_argument);
  auto [sender, receiver] = node().channel<int>(1).unwrap();
  drop(sender);
  drop(receiver);
  EXPECT_EQ(kind_of(sender.send(1)), ErrorKind::invalid_argument);
  EXPECT_EQ(kind_of(receiver.recv()), ErrorKind::invalid_argument);
}

TEST_F(Channels, OneKindOfEndIsNotReadAsAnother) {
  auto [sender, receiver] = node().channel<Number>(1).unwrap();
  EXPECT_TRUE(fails_with(detail::convert<Receiver<Number>>(sender), ErrorKind::type_mismatch,
                         "expected a channel receiver"));
  auto same = detail::convert<Receiver<Number>>(std::move(receiver)).unwrap();
  sender.send(7).unwrap();
  EXPECT_EQ(same.try_recv().unwrap(), 7);
}

TEST_F(Channels, DroppingTheReceiverFreesWhatIsQueuedAndEndsAWaitingSend) {
  auto channel = node().channel<Tensor>(1).unwrap();
  channel.sender.send(filled(node(), 1)).unwrap();
  std::thread waiting([&] {
    const auto sent = channel.sender.send(filled(node(), 2), kPatience);
    ASSERT_EQ(kind_of(sent), ErrorKind::closed);
    EXPECT_THAT(sent.error().error.message(), HasSubstr("receiver is closed or gone"));
    EXPECT_EQ(first_of(sent.error().message), 2);
  });
  EXPECT_FALSE(channel.sender.is_closed());
  drop(channel.receiver);
  EXPECT_TRUE(channel.sender.is_closed());
  waiting.join();
  EXPECT_EQ(node().stats().live_blocks, 0U);
}

TEST_F(Channels, CloseKeepsWhatIsQueuedAndBatchesKeepToTheirLimit) {
  auto [sender, receiver] = node().channel<Number>(8).unwrap();
  send_all(sender, numbers(0, 5));
  receiver.close();
  EXPECT_EQ(kind_of(sender.send(5)), ErrorKind::closed);
  Numbers all;
  EXPECT_EQ(receiver.recv_many(all, 0).unwrap(), 0U);
  EXPECT_EQ(receiver.recv_many(all, 3).unwrap(), 3U);
  EXPECT_EQ(receiver.recv_many(all, 3).unwrap(), 2U);
  EXPECT_EQ(kind_of(receiver.recv_many(all, 3)), ErrorKind::closed);
  EXPECT_EQ(all, numbers(0, 5));
}

TEST_F(Channels, DescriptorIsOpenedOnDemandAndReadableOnlyWhileSomethingIsPending) {
  node();
  const auto before = open_descriptors();
  auto [sender, receiver] = node().channel<Number>(4).unwrap();
  sender.send(0).unwrap();
  EXPECT_EQ(open_descriptors(), before);

  const int fd = receiver.fd().unwrap();
  for (int round = 0; round < 2; ++round) {
    EXPECT_TRUE(is_readable(fd, {}));
    receiver.try_recv().unwrap();
    EXPECT_FALSE(is_readable(fd, {}));
    sender.send(1).unwrap();
  }
  receiver.try_recv().unwrap();
  receiver.close();
  EXPECT_TRUE(is_readable(fd, {}));
  drop(receiver);
  EXPECT_EQ(open_descriptors(), before);
}

TEST_F(Channels, ThreadsThatShareAReceiverGetEachMessageOnce) {
  auto channel = node().channel<Number>(2).unwrap();
  Numbers mine;
  Numbers theirs;
  std::thread first([&] { mine = drain(channel.receiver); });
  std::thread second([&] { theirs = drain(channel.receiver); });
  send_all(channel.sender, numbers(0, 2000));
  drop(channel.sender);
  first.join();
  second.join();
  Numbers all;
  std::ranges::merge(mine, theirs, std::back_inserter(all));
  EXPECT_EQ(all, numbers(0, 2000));
}

struct Impatient {
  using Accepts = Messages<Produce, Take>;

  ErrorKind handle(const Produce& order, Context& context) {
    order.to.send(0).unwrap();
    const auto kind = order.to.send(1).error().kind();
    for (const auto number : numbers(1, order.count - 1)) order.to.send(number, context);
    return kind;
  }
  ErrorKind handle(Take order) { return order.from.recv().error().kind(); }
};

TEST_F(Channels, AHandlerNeverBlocksAndSendsThroughItsOutbox) {
  const auto actor = node().spawn<Impatient>().unwrap();
  auto idle = node().channel<Number>(1).unwrap();
  EXPECT_EQ(actor.ask(Take{std::move(idle.receiver), 1}).get().unwrap(), ErrorKind::would_block);
  auto [sender, receiver] = node().channel<Number>(1).unwrap();
  EXPECT_EQ(actor.ask(Produce{std::move(sender), 0, 50}).get().unwrap(), ErrorKind::would_block);
  EXPECT_EQ(drain(receiver), numbers(0, 50));
}

TEST_F(Channels, EndsOutliveTheirNode) {
  auto own = Node::start().unwrap();
  auto [sender, receiver] = own.channel<Tensor>(4).unwrap();
  auto watch = own.watch<Number>(3).unwrap();
  auto broadcast = own.broadcast<Number>(2).unwrap();
  sender.send(filled(own, 1)).unwrap();
  broadcast.sender.send(2).unwrap();
  own.shutdown();

  const auto queued = receiver.recv().unwrap();
  EXPECT_EQ(first_of(queued), 1);
  EXPECT_EQ(kind_of(sender.send(queued)), ErrorKind::closed);
  EXPECT_TRUE(is_readable(receiver.fd().unwrap(), {}));
  EXPECT_EQ(kind_of(receiver.recv()), ErrorKind::closed);
  EXPECT_EQ(broadcast.receiver.recv().unwrap(), 2);
  EXPECT_EQ(kind_of(broadcast.receiver.recv()), ErrorKind::closed);
  EXPECT_EQ(watch.receiver.get().unwrap(), 3);
  EXPECT_EQ(kind_of(watch.sender.send(4)), ErrorKind::closed);
  EXPECT_EQ(kind_of(watch.sender.subscribe().get()), ErrorKind::closed);
  EXPECT_EQ(kind_of(own.channel<int>(1)), ErrorKind::closed);
  EXPECT_EQ(kind_of(own.watch(1)), ErrorKind::closed);
}

TEST_F(Channels, ForkedChildThatDropsItsEndsChangesNothing) {
  auto [sender, receiver] = node().channel<Number>(4).unwrap();
  auto watch = node().watch<Number>(3).unwrap();
  sender.send(1).unwrap();
  const int fd = receiver.fd().unwrap();
  const pid_t child = ::fork();
  if (child == 0) {
    receiver.close();
    drop(sender);
    drop(receiver);
    drop(watch);
    ::_exit(node().oneshot<int>().is_err() ? 0 : 1);
  }
  int status = -1;
  ASSERT_EQ(::waitpid(child, &status, 0), child);
  EXPECT_EQ(status, 0);
  EXPECT_TRUE(is_readable(fd, {}));
  EXPECT_EQ(receiver.recv().unwrap(), 1);
  EXPECT_FALSE(sender.is_closed());
}

TEST_P(PlacedChannels, ManySendersEachKeepTheirOrder) {
  constexpr Number kStride = 1'000'000;
  const auto count = scaled(1000, 100'000);
  auto [sender, receiver] = node().channel<Number>(3).unwrap();
  // With the receiver away, the queue here passes on what three others send, and has a sender too.
  auto received = worker().ask(std::move(receiver));
  for (Number id = 1; id < 4; ++id) worker().tell(Produce{sender, id * kStride, count}).unwrap();
  send_all(sender, numbers(0, count));
  drop(sender);

  std::map<Number, Numbers> by_sender;
  for (const auto number : received.get().unwrap()) by_sender[number / kStride].push_back(number);
  for (Number id = 0; id < 4; ++id) EXPECT_EQ(by_sender[id], numbers(id * kStride, count));
}

TEST_P(PlacedChannels, RefusesWhenFullIfAskedTo) {
  auto [sender, receiver] = node().channel<Number>(3, Overflow::refuse).unwrap();
  EXPECT_EQ(worker().ask(Produce{std::move(sender), 0, 10}).get().unwrap(), 3);
  EXPECT_EQ(drain(receiver), numbers(0, 3));
}

TEST_P(PlacedChannels, DropsTheOldestIfAskedToAndCountsThem) {
  auto [sender, receiver] = node().channel<Number>(3, Overflow::drop_oldest).unwrap();
  EXPECT_EQ(worker().ask(Produce{std::move(sender), 0, 1000}).get().unwrap(), 1000);
  EXPECT_EQ(drain(receiver), numbers(997, 3));
  EXPECT_EQ(node().stats().messages_dropped, 997U);
}

TEST_P(PlacedChannels, FastProducerStaysWithinTheCapacityAndLosesNothing) {
  constexpr Number kCapacity = 4;
  const auto count = scaled(200, 10'000);
  auto [sender, receiver] = node().channel<Tensor>(kCapacity).unwrap();
  worker().tell(ProduceTensors{std::move(sender), count}).unwrap();
  const auto held = [&] { return node().stats().live_blocks + node().stats().borrowed_blocks; };
  for (Number index = 0; index < count; ++index) {
    // The consumer goes on only once the producer has caught up with it.
    const auto due = static_cast<std::uint64_t>(std::min(kCapacity, count - index));
    ASSERT_TRUE(testing::eventually([&] { return held() >= due; }));
    ASSERT_LE(held(), kCapacity + 2U);
    ASSERT_EQ(first_of(receiver.recv(kPatience).unwrap()), index);
  }
  EXPECT_EQ(kind_of(receiver.recv(kPatience)), ErrorKind::closed);
}

TEST_P(PlacedChannels, DescriptorWakesAnEventLoop) {
  auto [sender, receiver] = node().channel<Number>(2).unwrap();
  auto received = worker().ask(Poll{std::move(receiver)});
  worker().tell(Produce{std::move(sender), 0, 500}).unwrap();
  EXPECT_EQ(received.get().unwrap(), numbers(0, 500));
}

TEST_P(PlacedChannels, ReceiverKeepsOrderOverManyMoves) {
  auto channel = node().channel<Number>(4).unwrap();
  std::thread producer([sender = std::move(channel.sender)] { send_all(sender, numbers(0, 500)); });
  const std::vector workers{worker(), worker(), worker()};
  Number next = 0;
  for (int hop = 0; hop < 6; ++hop) {
    auto taken = workers[hop % 3].ask(Take{std::move(channel.receiver), 20}).get().unwrap();
    EXPECT_EQ(taken.numbers, numbers(std::exchange(next, next + 20), 20));
    channel.receiver = std::move(taken.rest);
    if (hop % 2 == 0) {
      EXPECT_EQ(channel.receiver.recv(kPatience).unwrap(), next++);
    }
  }
  EXPECT_EQ(drain(channel.receiver), numbers(next, 500 - next));
  producer.join();
}

TEST_P(PlacedChannels, CloseFromAfarKeepsAllThatWasSent) {
  auto [sender, receiver] = node().channel<Number>(4).unwrap();
  auto received = worker().ask(Close{std::move(receiver)});
  Number sent = 0;
  while (sender.send(sent, kPatience)) ++sent;
  EXPECT_TRUE(sender.is_closed());
  EXPECT_EQ(received.get().unwrap(), numbers(0, sent));
}

TEST_P(PlacedChannels, SenderLearnsThatTheReceiverWasDropped) {
  auto [sender, receiver] = node().channel<Number>(1).unwrap();
  auto sent = worker().ask(Produce{std::move(sender), 0, 1'000'000});
  EXPECT_EQ(receiver.recv(kPatience).unwrap(), 0);
  drop(receiver);
  EXPECT_LT(sent.get(kPatience).unwrap(), 1'000'000);
}

TEST_P(PlacedChannels, OneshotsCarryAWritableTensorThereAndBack) {
  auto there = node().oneshot<TensorMut>().unwrap();
  auto back = node().oneshot<TensorMut>().unwrap();
  worker().tell(Increment{std::move(there.receiver), std::move(back.sender)}).unwrap();
  EXPECT_EQ(kind_of(back.receiver.try_recv()), ErrorKind::would_block);
  auto tensor = filled(node(), 41).into_mut().unwrap();
  const void* address = tensor.data();
  there.sender.send(std::move(tensor)).unwrap();

  auto result = back.receiver.recv(kPatience).unwrap();
  EXPECT_EQ(result.data(), address);
  EXPECT_EQ(result.span<Number>().unwrap()[0], 42);
  EXPECT_EQ(kind_of(there.sender.send(std::move(result))), ErrorKind::invalid_argument);
  EXPECT_EQ(kind_of(back.receiver.recv(kPatience)), ErrorKind::closed);
}

TEST_F(Channels, TensorIsReadAfterItsSenderHasExited) {
  auto [sender, receiver] = node().channel<Tensor>(2).unwrap();
  const auto child = worker();
  child.tell(ProduceTensors{std::move(sender), 2}).unwrap();
  child.drain();
  ASSERT_TRUE(child.join().unwrap().is_normal());
  EXPECT_EQ(first_of(receiver.recv().unwrap()), 0);
  const auto last = receiver.recv().unwrap();
  EXPECT_THAT(last.span<Number>().unwrap(), ::testing::Each(1));
  EXPECT_EQ(kind_of(receiver.recv(kPatience)), ErrorKind::closed);
}

TEST_F(Channels, LearnerAndPollingPlayerBothEndByThemselves) {
  auto parameters = node().channel<Tensor>(1).unwrap();
  auto seen = node().channel<Number>(1).unwrap();
  auto player = node().monitor(
      node()
          .spawn_process<Player>(std::move(parameters.receiver), std::move(seen.sender))
          .unwrap());
  const auto learner = node().spawn_process<Learner>(std::move(parameters.sender), 20).unwrap();
  EXPECT_EQ(drain(seen.receiver), numbers(0, 20));
  EXPECT_TRUE(learner.join(kPatience).unwrap().is_normal());
  EXPECT_TRUE(player.get(kPatience).unwrap().reason.is_normal());
}

TEST_F(Channels, KilledSenderClosesTheChannelAfterAllThatItSent) {
  auto [sender, receiver] = node().channel<Number>(8).unwrap();
  auto oneshot = node().oneshot<Number>().unwrap();
  const auto child = worker();
  child.ask(Produce{sender, 0, 8}).get().unwrap();
  Hold ends{.sender = std::move(sender), .promise = std::move(oneshot.sender)};
  ::kill(static_cast<pid_t>(child.ask(std::move(ends)).get().unwrap()), SIGKILL);
  EXPECT_EQ(drain(receiver), numbers(0, 8));
  EXPECT_EQ(kind_of(oneshot.receiver.recv(kPatience)), ErrorKind::closed);
}

TEST_F(Channels, KilledReceiverClosesTheChannelForSendersEverywhere) {
  auto [sender, receiver] = node().channel<Number>(2).unwrap();
  const auto child = worker();
  auto sent = worker().ask(Produce{sender, 0, 1'000'000});
  const auto pid = child.ask(Hold{.receiver = std::move(receiver)}).get().unwrap();
  ::kill(static_cast<pid_t>(pid), SIGKILL);
  sender.wait_closed(kPatience).unwrap();
  EXPECT_LT(sent.get(kPatience).unwrap(), 1'000'000);
}

TEST_F(Channels, EndsThatDieUnreadInAMailboxCloseTheirChannels) {
  auto gate = node().channel<Number>(1).unwrap();
  auto in = node().channel<Number>(1).unwrap();
  auto out = node().channel<Number>(1).unwrap();
  const auto child = worker();
  child.tell(std::move(gate.receiver)).unwrap();
  child.tell(Hold{.sender = std::move(in.sender), .receiver = std::move(out.receiver)}).unwrap();
  EXPECT_EQ(kind_of(in.receiver.recv(kBriefly)), ErrorKind::timed_out);
  EXPECT_EQ(kind_of(out.sender.wait_closed(kBriefly)), ErrorKind::timed_out);
  child.kill();
  EXPECT_EQ(kind_of(in.receiver.recv(kPatience)), ErrorKind::closed);
  out.sender.wait_closed(kPatience).unwrap();
}

TEST_F(Channels, ReceiverThatCouldNotBeSentStillWorks) {
  auto [sender, receiver] = node().channel<Number>(1).unwrap();
  const auto failed =
      node().spawn_process<Player>(SpawnOptions{}, std::move(receiver), std::string("no sender"));
  ASSERT_TRUE(failed.is_err());
  sender.send(1).unwrap();
  EXPECT_EQ(receiver.recv(kPatience).unwrap(), 1);  // NOLINT(bugprone-use-after-move)
}

TEST_F(Channels, NodeThatOnlyPassesAReceiverOnIsNotNeeded) {
  auto [sender, receiver] = node().channel<Number>(4).unwrap();
  send_all(sender, numbers(0, 4));
  const auto relay = worker();
  auto taken = relay.ask(Take{std::move(receiver), 0}).get().unwrap();
  relay.kill();
  relay.join().unwrap();
  drop(sender);
  EXPECT_EQ(worker().ask(std::move(taken.rest)).get().unwrap(), numbers(0, 4));
}

TEST_F(Channels, SettledReceiverKeepsWhatItHasWhenTheMakerIsKilled) {
  const auto maker = worker();
  auto receiver = maker.ask(Make{3}).get().unwrap();
  EXPECT_EQ(receiver.recv(kPatience).unwrap(), 0);
  maker.ask(Make{1}).get().unwrap();  // Its reply follows the backlog down the link.
  maker.kill();
  maker.join().unwrap();
  EXPECT_THAT(drain(receiver), ElementsAre(1, 2));
}

TEST_F(Channels, ReceiverIsClosedIfItsMakerDiesBeforeItSettles) {
  const auto maker = worker();
  auto receiver = maker.ask(Make{3}).get().unwrap();
  maker.kill();
  maker.join().unwrap();
  EXPECT_TRUE(fails_with(receiver.recv(kPatience), ErrorKind::closed, "which was killed"));
}

TEST_F(Channels, MakerThatIsLeavingWaitsToHandOverItsBacklog) {
  const auto maker = worker();
  auto receiver = maker.ask(Make{3}).get().unwrap();
  maker.stop();
  ASSERT_TRUE(testing::eventually([&] { return maker.try_tell(Make{1}).is_err(); }));
  EXPECT_EQ(drain(receiver), numbers(0, 3));
}

TEST_F(Channels, SendsFromTheMakerGoStraightToASettledReceiver) {
  auto [sender, receiver] = node().channel<Number>(2).unwrap();
  const auto child = worker();
  sender.send(0).unwrap();
  child.ask(Hold{.receiver = std::move(receiver)}).get().unwrap();
  send_all(sender, numbers(1, 2));
  EXPECT_EQ(kind_of(sender.try_send(3)), ErrorKind::full);
}

}  // namespace
}  // namespace baton::test
