#include <baton/supervisor.hpp>
#include <csignal>

#include "tests/channels/worker.hpp"

namespace baton::test {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;

/// Why the stream is cut off after `expected`, or nothing if it has finished.
std::string cut_after(Receiver<Number>& receiver, const Numbers& expected) {
  Numbers all;
  auto next = receiver.next(kPatience);
  for (; next.is_ok() && *next; next = receiver.next(kPatience)) all.push_back(**next);
  EXPECT_EQ(all, expected);
  if (next.is_ok()) return "";
  EXPECT_TRUE(next.error().is_cut_off() && next.error().kind() == ErrorKind::closed)
      << next.error();
  return next.error().message();
}

using CutOff = ChannelTest;

TEST_F(CutOff, KilledSenderIsNamedAfterTheItemsOfAllSenders) {
  auto [sender, receiver] = node().channel<Number>(8).unwrap();
  const auto child =
      node().spawn_process<Worker>({.name = "loader", .dedicated_thread = true}).unwrap();
  child.ask(Produce{sender, 0, 2}).get().unwrap();
  const auto pid = child.ask(Hold{.sender = sender}).get().unwrap();
  ::kill(static_cast<pid_t>(pid), SIGKILL);
  child.join().unwrap();
  sender.send(2).unwrap();
  drop(sender);
  EXPECT_THAT(
      cut_after(receiver, numbers(0, 3)),
      AllOf(HasSubstr("\"loader\""), HasSubstr(std::to_string(pid)), HasSubstr("signal 9")));
  EXPECT_TRUE(is_readable(receiver.fd().unwrap(), {}));
  EXPECT_TRUE(receiver.try_recv().error().is_cut_off());
  EXPECT_TRUE(receiver.recv().error().is_cut_off());
  EXPECT_EQ(std::ranges::count(log(), receiver.recv().error().message()), 1);
}

TEST_F(CutOff, SenderThatWasDroppedOrWhoseActorStoppedIsNotLost) {
  auto [sender, receiver] = node().channel<Number>(8).unwrap();
  const auto killed = worker();
  const auto stopped = worker();
  killed.ask(Produce{sender, 0, 1}).get().unwrap();
  stopped.ask(Hold{.sender = std::move(sender)}).get().unwrap();
  killed.kill();
  killed.join().unwrap();
  stopped.stop();
  EXPECT_EQ(cut_after(receiver, {0}), "");
}

TEST_F(CutOff, KilledMakerIsNamedWhetherOrNotTheReceiverHasSettled) {
  const auto maker = worker();
  auto settled = maker.ask(Make{3}).get().unwrap();
  settled.fd().unwrap();
  EXPECT_EQ(settled.recv(kPatience).unwrap(), 0);
  auto unused = maker.ask(Make{3}).get().unwrap();  // That finishes the first stream.
  EXPECT_EQ(cut_after(settled, {1, 2}), "");
  auto open = maker.ask(Make{1}).get().unwrap();
  EXPECT_EQ(open.recv(kPatience).unwrap(), 0);
  maker.kill();
  EXPECT_THAT(cut_after(open, {}), HasSubstr("Worker\" (pid"));
  EXPECT_THAT(cut_after(unused, {}), HasSubstr("was killed"));
}

TEST_F(CutOff, WatchAndOneshotAreCutOffToo) {
  auto watch = node().watch<Number>(3).unwrap();
  auto oneshot = node().oneshot<Number>().unwrap();
  const auto child = worker();
  child.ask(Hold{.promise = std::move(oneshot.sender), .setter = std::move(watch.sender)})
      .get()
      .unwrap();
  child.kill();
  EXPECT_TRUE(oneshot.receiver.recv(kPatience).error().is_cut_off());
  EXPECT_TRUE(watch.receiver.changed(kPatience).error().is_cut_off());
  EXPECT_EQ(watch.receiver.get().unwrap(), 3);
}

TEST_F(CutOff, ItemThatCannotLeaveItsProcessIsReportedAndCutsTheStream) {
  start_node({.pool_bytes = 1 << 20});
  const auto holder = worker();
  auto [sender, receiver] = node().channel<Tensor>(2).unwrap();
  sender.send(TensorMut::on_heap<Number>({1 << 20}).unwrap().freeze()).unwrap();
  sender.send(filled(node(), 8)).unwrap();
  drop(sender);
  holder.ask(Hold{.tensors = std::move(receiver)}).get().unwrap();
  EXPECT_EQ(holder.ask(Next{}).get().unwrap(), 8);
  EXPECT_TRUE(fails_with(holder.ask(Next{}).get(), ErrorKind::closed, "can never fit"));
  EXPECT_EQ(node().stats().messages_lost, 1U);
}

TEST_F(CutOff, ItemsForAKilledReceiverAreCountedButNotThoseThatItDrops) {
  auto dropped = node().channel<Number>(2).unwrap();
  dropped.sender.send(0).unwrap();
  drop(dropped.receiver);
  auto [sender, receiver] = node().channel<Number>(4).unwrap();
  for (const Number number : numbers(0, 4)) sender.send(number).unwrap();
  const auto child = worker();
  child.ask(Hold{.receiver = std::move(receiver)}).get().unwrap();  // It takes one.
  sender.send(4, kPatience).unwrap();
  child.kill();
  child.join().unwrap();
  EXPECT_TRUE(testing::eventually([&] { return node().stats().messages_lost == 4; }))
      << node().stats().messages_lost;
}

class PlacedCutOff : public PlacedTest {
 protected:
  static constexpr Stumble::How kRaise = Stumble::How::raise;

  template <class Spawner, class Options, class... Args>
  ActorRef<Stumbler> spawn(const Spawner& by, const Options& options, Args... args) {
    if (GetParam() == Placement::thread)
      return by.template spawn<Stumbler>(options, args...).unwrap();
    return by.template spawn_process<Stumbler>(options, args...).unwrap();
  }
  ActorRef<Stumbler> spawn_alone(auto... args) {
    return spawn(node(), SpawnOptions{.dedicated_thread = true}, args...);
  }
  ActorRef<Stumbler> spawn_supervised(Restart restart, auto... args) {
    if (!supervisor_) supervisor_ = Supervisor::start(node()).unwrap();
    return spawn(*supervisor_,
                 ChildOptions{.restart = restart, .spawn = {.dedicated_thread = true}}, args...);
  }
  /// The worst that can happen to an actor there.
  static Stumble::How worst() {
    return GetParam() == Placement::thread ? kRaise : Stumble::How::die;
  }
  void TearDown() override { supervisor_.reset(); }

  std::optional<Supervisor> supervisor_;
};
BATON_IN_BOTH_PLACEMENTS(PlacedCutOff);

TEST_P(PlacedCutOff, ExceptionLosesTheSendersInHandInTheActorAndInTheMailbox) {
  auto gate = node().channel<Number>(1).unwrap();
  auto in_hand = node().channel<Number>(1).unwrap();
  auto kept = node().channel<Number>(1).unwrap();
  auto queued = node().channel<Number>(1).unwrap();
  const auto actor = spawn_alone(kept.sender);
  drop(kept.sender);
  actor.tell(std::move(gate.receiver)).unwrap();
  actor.tell(Stumble{std::move(in_hand.sender), kRaise}).unwrap();
  actor.tell(Produce{std::move(queued.sender), 0, 1}).unwrap();
  drop(gate.sender);
  EXPECT_THAT(cut_after(in_hand.receiver, {1}), HasSubstr("tripped"));
  EXPECT_THAT(cut_after(kept.receiver, {7}), HasSubstr("tripped"));
  EXPECT_THAT(cut_after(queued.receiver, {}), HasSubstr("tripped"));
}

TEST_P(PlacedCutOff, ExceptionThatIsCaughtLosesNone) {
  auto [sender, receiver] = node().channel<Number>(1).unwrap();
  const auto actor = spawn_alone();
  actor.tell(Stumble{std::move(sender), Stumble::How::catch_it}).unwrap();
  EXPECT_EQ(cut_after(receiver, {1}), "");
}

TEST_P(PlacedCutOff, SupervisorReplacesArgumentsAndQueuedSendersButNotTheOneInHand) {
  auto gate = node().channel<Number>(1).unwrap();
  auto argument = node().channel<Number>(2).unwrap();
  auto in_hand = node().channel<Number>(2).unwrap();
  auto queued = node().channel<Number>(1).unwrap();
  const auto actor = spawn_supervised(Restart::always, argument.sender);
  drop(argument.sender);
  actor.tell(std::move(gate.receiver)).unwrap();
  actor.tell(Stumble{in_hand.sender, worst()}).unwrap();
  actor.tell(Produce{std::move(in_hand.sender), 2, 1}).unwrap();
  actor.tell(Produce{std::move(queued.sender), 3, 1}).unwrap();
  drop(gate.sender);
  EXPECT_NE(cut_after(in_hand.receiver, {1, 2}), "");
  EXPECT_EQ(cut_after(queued.receiver, {3}), "");
  supervisor_.reset();
  EXPECT_EQ(cut_after(argument.receiver, {7, 7}), "");
}

TEST_P(PlacedCutOff, HandlerThatTheEndGivesUpLosesItsSender) {
  auto [sender, receiver] = node().channel<Number>(1).unwrap();
  spawn_supervised(Restart::always).tell(Produce{std::move(sender), 0, 2}).unwrap();
  supervisor_.reset();
  EXPECT_THAT(cut_after(receiver, {0}), HasSubstr("stopped waiting"));
}

TEST_P(PlacedCutOff, GracefulRestartLosesAStoredSender) {
  auto [sender, receiver] = node().channel<Number>(1).unwrap();
  const auto supervisor = Supervisor::start(node()).unwrap();
  const auto holder = (GetParam() == Placement::thread ? supervisor.spawn<Worker>()
                                                       : supervisor.spawn_process<Worker>())
                          .unwrap();
  holder.ask(Hold{.sender = std::move(sender)}).get().unwrap();
  supervisor.restart(holder).get().unwrap();
  EXPECT_THAT(cut_after(receiver, {}), HasSubstr("was restarted"));
}

TEST_P(PlacedCutOff, ArgumentOfAChildThatIsNotRestartedIsLost) {
  auto [sender, receiver] = node().channel<Number>(2).unwrap();
  const auto actor = spawn_supervised(Restart::never, sender);
  drop(sender);
  actor.tell(worst()).unwrap();
  actor.join().unwrap();
  supervisor_.reset();
  EXPECT_THAT(cut_after(receiver, {7}), HasSubstr("Stumbler"));
}

}  // namespace
}  // namespace baton::test
