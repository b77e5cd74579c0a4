#include <sys/wait.h>

#include <algorithm>
#include <baton/fork.hpp>
#include <future>

#include "tests/channels/worker.hpp"

namespace baton::test {
namespace {

using ::testing::HasSubstr;

ActorRef<QueueUser> queue_user(const Node& node, Placement placement = Placement::process) {
  const SpawnOptions options{.dedicated_thread = true};
  return placement == Placement::thread ? node.spawn<QueueUser>(options).unwrap()
                                        : node.spawn_process<QueueUser>(options).unwrap();
}

void kill_queue_user(const ActorRef<QueueUser>& user, Number pid) {
  ASSERT_EQ(::kill(static_cast<pid_t>(pid), SIGKILL), 0);
  static_cast<void>(user.join(kPatience).unwrap());
}

/// Sends until that fails, and says how.
Error first_refusal(const WorkSender<Number>& sender) {
  while (true) {
    if (auto sent = sender.send(0, kPatience); sent.is_err()) return sent.error().error;
  }
}

using WorkQueues = ChannelTest;
class PlacedWorkQueues : public PlacedTest {};
BATON_IN_BOTH_PLACEMENTS(PlacedWorkQueues);

TEST_P(PlacedWorkQueues, EachItemOfManyWritersGoesToOneOfManyReaders) {
  const auto count = scaled(500, 50'000);
  auto [sender, receiver] = node().work_queue<Number>(3).unwrap();
  std::vector<Future<Numbers>> readers;
  for (Number id = 0; id < 3; ++id) {
    readers.push_back(queue_user(node(), GetParam()).ask(receiver));
    queue_user(node(), GetParam()).tell(Fill{sender, id * count, count}).unwrap();
  }
  drop(sender);
  Numbers all;
  for (auto& reader : readers)
    std::ranges::copy(reader.get(kPatience).unwrap(), back_inserter(all));
  std::ranges::sort(all);
  EXPECT_EQ(all, numbers(0, 3 * count));
}

TEST_F(WorkQueues, ThreadsShareAnEnd) {
  const auto count = scaled(500, 50'000);
  auto queue = node().work_queue<Number>(2).unwrap();
  const auto read = [&] { return drain(queue.receiver); };
  auto first = std::async(std::launch::async, read);
  auto second = std::async(std::launch::async, read);
  const auto write = [&](Number from) { QueueUser::fill({queue.sender, from, count}); };
  auto other = std::async(std::launch::async, write, count);
  write(0);
  other.get();
  drop(queue.sender);
  Numbers all = first.get();
  std::ranges::copy(second.get(), back_inserter(all));
  std::ranges::sort(all);
  EXPECT_EQ(all, numbers(0, 2 * count));
}

TEST_F(WorkQueues, FullQueueGivesTheItemBack) {
  EXPECT_EQ(kind_of(node().work_queue<Number>(0)), ErrorKind::invalid_argument);
  auto [sender, receiver] = node().work_queue<std::string>(2).unwrap();
  EXPECT_EQ(kind_of(receiver.try_recv()), ErrorKind::would_block);
  EXPECT_EQ(kind_of(receiver.recv(kBriefly)), ErrorKind::timed_out);
  sender.try_send("a").unwrap();
  sender.try_send("b").unwrap();
  const auto full = sender.try_send("c");
  ASSERT_EQ(kind_of(full), ErrorKind::full);
  EXPECT_EQ(full.error().message, "c");
  const auto late = sender.send("d", kBriefly);
  ASSERT_EQ(kind_of(late), ErrorKind::timed_out);
  EXPECT_EQ(late.error().message, "d");
  EXPECT_EQ(receiver.try_recv().unwrap(), "a");
  EXPECT_TRUE(sender.try_send("e"));
}

TEST_P(PlacedWorkQueues, CapacityIsForAllSendersTogether) {
  auto [sender, receiver] = node().work_queue<Number>(4).unwrap();
  static_cast<void>(queue_user(node(), GetParam()).ask(Fill{sender, 0, 4}).get(kPatience).unwrap());
  EXPECT_EQ(kind_of(sender.try_send(4)), ErrorKind::full);
}

TEST_P(PlacedWorkQueues, ReceiverThatConnectsAfterTheLastSenderGetsEveryItemAndThenTheEnd) {
  auto [sender, receiver] = node().work_queue<Number>(8).unwrap();
  QueueUser::fill({std::move(sender), 0, 5});
  EXPECT_EQ(queue_user(node(), GetParam()).ask(receiver).get(kPatience).unwrap(), numbers(0, 5));
  const auto end = receiver.recv(kPatience);
  ASSERT_EQ(kind_of(end), ErrorKind::closed);
  EXPECT_FALSE(end.error().is_cut_off());
  EXPECT_EQ(kind_of(receiver.try_recv()), ErrorKind::closed);
}

TEST_P(PlacedWorkQueues, WaitingSenderGetsClosedOnceEveryReceiverIsGone) {
  auto [sender, receiver] = node().work_queue<Number>(1).unwrap();
  const auto user = queue_user(node(), GetParam());
  sender.send(1).unwrap();
  static_cast<void>(user.ask(Keep{.receiver = std::move(receiver)}).get(kPatience).unwrap());
  sender.send(2, kPatience).unwrap();
  auto waiting = queue_user(node(), GetParam()).ask(Fill{sender, 0, 1});
  user.stop();
  EXPECT_EQ(first_refusal(sender).kind(), ErrorKind::closed);
  EXPECT_EQ(waiting.get(kPatience).unwrap(), 0);
}

TEST_P(PlacedWorkQueues, TensorIsNotCopied) {
  auto [sender, receiver] = node().work_queue<TensorMut>(1).unwrap();
  auto tensor = node().tensor<Number>({1024}).unwrap();
  const void* const address = tensor.data();
  sender.send(std::move(tensor)).unwrap();
  auto returned = queue_user(node(), GetParam()).ask(receiver).get(kPatience).unwrap();
  EXPECT_EQ(returned.data(), address);
}

TEST_F(WorkQueues, KilledReaderLosesOnlyWhatItTook) {
  auto [sender, receiver] = node().work_queue<Number>(100).unwrap();
  QueueUser::fill({std::move(sender), 0, 100});
  // As the sole reader, each is sent offers ahead of its calls.
  for (int round = 0; round < 3; ++round) {
    const auto user = queue_user(node());
    kill_queue_user(user, user.ask(Keep{.receiver = receiver, .take = 20}).get(kPatience).unwrap());
  }
  EXPECT_EQ(drain(receiver), numbers(60, 40));
}

TEST_F(WorkQueues, SeveralReadersTakeABacklogInOrderThoughSomeAreKilled) {
  constexpr Number kCount = 5000;  // More than a ring holds.
  auto [sender, receiver] = node().work_queue<Number>(kCount).unwrap();
  QueueUser::fill({std::move(sender), 0, kCount});
  for (Number round = 0; round < 3; ++round) {
    EXPECT_EQ(receiver.recv(kPatience).unwrap(), round * 1000);
    const auto user = queue_user(node());
    kill_queue_user(user,
                    user.ask(Keep{.receiver = receiver, .take = 999}).get(kPatience).unwrap());
  }
  EXPECT_EQ(drain(receiver), numbers(3000, 2000));
}

TEST_F(WorkQueues, StoppedReaderHoldsNoSenderOfAnItemThatItHasNotTaken) {
  for (const int plain : {0, 5}) {
    auto [sender, receiver] = node().work_queue<Errand>(16).unwrap();
    auto [results_in, results] = node().channel<Number>(16).unwrap();
    for (int count = 0; count < plain; ++count) sender.send(std::nullopt).unwrap();
    for (int count = 0; count < 10; ++count) sender.send(results_in).unwrap();
    drop(results_in);
    drop(sender);
    const auto user = queue_user(node());
    const auto pid = user.ask(Keep{}).get(kPatience).unwrap();
    user.tell(RunErrands{receiver, 5}).unwrap();
    // It has stopped itself, so it cannot drop what the queue has offered it ahead.
    siginfo_t info{};
    ASSERT_EQ(::waitid(P_PID, static_cast<id_t>(pid), &info, WSTOPPED | WNOWAIT), 0);
    while (auto errand = receiver.next(kPatience).unwrap()) (*errand)->send(1).unwrap();
    for (int count = 0; count < 10; ++count) EXPECT_EQ(results.recv(kPatience).unwrap(), 1);
    EXPECT_EQ(kind_of(results.next(kPatience / 6)), std::nullopt);
    kill_queue_user(user, pid);
  }
}

TEST_F(WorkQueues, ItemsThatNobodyTookAreLostAndCutOffTheirSenders) {
  for (const bool shuts_down : {false, true}) {
    auto other = Node::start().unwrap();
    auto [sender, receiver] = other.work_queue<Errand>(4).unwrap();
    auto [results_in, results] = node().channel<Number>(4).unwrap();
    for (int count = 0; count < 3; ++count) sender.send(results_in).unwrap();
    drop(results_in);
    static_cast<void>(receiver.recv(kPatience).unwrap());
    shuts_down ? other.shutdown() : drop(receiver);
    const auto end = results.next(kPatience);
    ASSERT_EQ(kind_of(end), ErrorKind::closed);
    EXPECT_TRUE(end.error().is_cut_off());
    other.shutdown();
    EXPECT_EQ(other.stats().messages_lost, 2);
  }
}

TEST_P(PlacedWorkQueues, SharedWorkerCanSendThroughAnEndThatHasJustArrived) {
  auto [sender, receiver] = node().work_queue<Number>(4).unwrap();
  const auto user = GetParam() == Placement::thread ? node().spawn<QueueUser>().unwrap()
                                                    : node().spawn_process<QueueUser>().unwrap();
  EXPECT_EQ(user.ask(Fill{std::move(sender), 0, 3}).get(kPatience).unwrap(), 3);
  EXPECT_EQ(drain(receiver), numbers(0, 3));
}

TEST_F(WorkQueues, StoppedWriterKeepsNoRoomFromTheOthers) {
  auto [sender, receiver] = node().work_queue<Number>(1).unwrap();
  sender.send(1).unwrap();
  const auto stopped = queue_user(node());
  const auto pid = static_cast<pid_t>(stopped.ask(Keep{}).get(kPatience).unwrap());
  // It has nearly always fallen asleep by the time that another process has started.
  stopped.tell(Fill{sender, 0, 1}).unwrap();
  const auto other = queue_user(node());
  static_cast<void>(other.ask(Keep{}).get(kPatience).unwrap());
  ASSERT_EQ(::kill(pid, SIGSTOP), 0);
  siginfo_t info{};
  ASSERT_EQ(::waitid(P_PID, static_cast<id_t>(pid), &info, WSTOPPED | WNOWAIT), 0);
  other.tell(Fill{sender, 2, 20}).unwrap();
  EXPECT_EQ(kind_of(sender.send(0, kBriefly)), ErrorKind::timed_out);
  // Less patient than the writer, which looks for room once more when its time is up.
  for (const Number number : numbers(1, 21)) {
    EXPECT_EQ(receiver.recv(kPatience / 2).unwrap(), number);
  }
  kill_queue_user(stopped, pid);
}

TEST_F(WorkQueues, KilledWriterCutsTheStreamOffAfterItsItems) {
  auto [sender, receiver] = node().work_queue<Number>(8).unwrap();
  const auto user = queue_user(node());
  user.tell(Fill{sender, 0, 5}).unwrap();
  kill_queue_user(user, user.ask(Keep{.sender = std::move(sender)}).get(kPatience).unwrap());
  for (const Number number : numbers(0, 5)) EXPECT_EQ(receiver.recv(kPatience).unwrap(), number);
  const auto end = receiver.next(kPatience);
  ASSERT_EQ(kind_of(end), ErrorKind::closed);
  EXPECT_TRUE(end.error().is_cut_off());
  EXPECT_THAT(end.error().message(), HasSubstr("a sender was lost"));
}

TEST_F(WorkQueues, DeathOfTheProcessThatMadeItFailsEveryEnd) {
  const auto maker = queue_user(node());
  const auto pid = maker.ask(Keep{}).get(kPatience).unwrap();
  const Keep ends = maker.ask(MakeQueue{}).get(kPatience).unwrap();
  const Keep unused = maker.ask(MakeQueue{}).get(kPatience).unwrap();
  const Keep full = maker.ask(MakeQueue{}).get(kPatience).unwrap();
  full.sender->send(1, kPatience).unwrap();
  EXPECT_EQ(kind_of(ends.receiver->recv(kBriefly)), ErrorKind::timed_out);
  auto reading = std::async(std::launch::async, [&] { return ends.receiver->recv(kPatience); });
  auto writing = std::async(std::launch::async, [&] { return full.sender->send(2, kPatience); });
  kill_queue_user(maker, pid);
  EXPECT_TRUE(reading.get().error().is_cut_off());
  EXPECT_EQ(kind_of(writing.get()), ErrorKind::closed);
  EXPECT_TRUE(unused.receiver->recv(kPatience).error().is_cut_off());
  EXPECT_EQ(kind_of(unused.sender->send(1, kPatience)), ErrorKind::closed);
}

TEST_F(WorkQueues, EndsFailOnceTheirNodeHasShutDown) {
  auto other = Node::start().unwrap();
  auto [sender, receiver] = other.work_queue<Number>(2).unwrap();
  sender.send(1).unwrap();
  other.shutdown();
  EXPECT_EQ(kind_of(sender.send(2, kPatience)), ErrorKind::closed);
  EXPECT_TRUE(receiver.recv(kPatience).error().is_cut_off());
}

/// Says how each call fails on a shared worker.
struct QueueMisuser {
  using Accepts = Messages<Keep>;

  std::vector<std::optional<ErrorKind>> handle(const Keep& ends) {
    return {kind_of(ends.sender->send(1)), kind_of(ends.sender->send(2)),
            kind_of(ends.receiver->recv()), kind_of(ends.receiver->try_recv())};
  }
};

TEST_F(WorkQueues, SharedWorkerCanSendWhileThereIsRoomButNeverReceive) {
  auto [sender, receiver] = node().work_queue<Number>(1).unwrap();
  auto kinds = node().spawn<QueueMisuser>().unwrap().ask(Keep{sender, receiver});
  EXPECT_THAT(kinds.get(kPatience).unwrap(),
              ::testing::ElementsAre(std::nullopt, ErrorKind::would_block, ErrorKind::would_block,
                                     ErrorKind::invalid_argument));
}

TEST_F(WorkQueues, ForkedChildUsesTheEndsThatItsParentHasUsed) {
  if (kSanitized) GTEST_SKIP() << "a sanitizer's own locks do not survive a fork among threads";
  auto [sender, receiver] = node().work_queue<Number>(4).unwrap();
  QueueUser::fill({sender, 0, 2});
  EXPECT_EQ(receiver.recv(kPatience).unwrap(), 0);
  const pid_t child = fork_with(sender, receiver).unwrap();
  if (child == 0) {
    const bool has_worked = receiver.recv(kPatience).unwrap_or(0) == 1 && sender.send(7, kPatience);
    drop(sender);
    drop(receiver);
    ::_exit(has_worked ? 0 : 1);
  }
  drop(sender);
  int status = -1;
  ASSERT_EQ(::waitpid(child, &status, 0), child);
  EXPECT_EQ(status, 0);
  EXPECT_EQ(drain(receiver), Numbers{7});
}

}  // namespace
}  // namespace baton::test
