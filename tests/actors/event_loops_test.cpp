#include <poll.h>
#include <sys/epoll.h>

#include <baton/baton.hpp>
#include <baton/testing/manual_node.hpp>
#include <future>
#include <set>

#include "tests/actors/cast.hpp"

namespace baton::test {
namespace {

using EventLoop = Placed;
BATON_TEST_EVERY_PLACEMENT(EventLoop);

bool polls_readable(Result<int> fd) {
  pollfd entry{.fd = fd.unwrap(), .events = POLLIN};
  return ::poll(&entry, 1, 0) == 1;
}

TEST_P(EventLoop, EpollHearsOfRepliesDeadlinesAndItems) {
  const auto epoll = detail::Fd::open("epoll", [] { return ::epoll_create1(EPOLL_CLOEXEC); });
  const auto add = [&](Result<int> fd, std::uint32_t name) {
    epoll_event event{.events = EPOLLIN | EPOLLONESHOT, .data = {.u32 = name}};
    ASSERT_EQ(::epoll_ctl(epoll->get(), EPOLL_CTL_ADD, fd.unwrap(), &event), 0);
  };
  const auto next = [&](int milliseconds = 30'000) {
    epoll_event event{};
    return ::epoll_wait(epoll->get(), &event, 1, milliseconds) == 1 ? +event.data.u32 : 0U;
  };
  const auto puppet = spawn();
  const Held held(node(), puppet);
  auto reply = puppet.ask(1);
  auto cancelled = puppet.ask(2);
  auto watch = node().watch(0).unwrap();
  auto broadcast = node().broadcast<int>(2).unwrap();
  add(reply.fd(), 1);
  add(cancelled.fd(), 2);
  add(watch.receiver.fd(), 3);
  add(broadcast.receiver.fd(), 4);
  EXPECT_EQ(next(0), 0U);

  auto late = puppet.ask(3, 5ms);
  add(late.fd(), 5);
  EXPECT_EQ(next(), 5U);
  EXPECT_TRUE(fails_with(late.get(0s), ErrorKind::timed_out, ""));
  cancelled.cancel();
  EXPECT_EQ(next(), 2U);
  watch.sender.send(7).unwrap();
  EXPECT_EQ(next(), 3U);
  broadcast.sender.send(8).unwrap();
  EXPECT_EQ(next(), 4U);
  held.open();
  EXPECT_EQ(next(), 1U);
  EXPECT_EQ(reply.get(0s).unwrap(), 2);
}

TEST_P(EventLoop, CallbackRunsOffTheCallersThreadAndMayWait) {
  const auto puppet = spawn();
  std::promise<int> total;
  const auto caller = std::this_thread::get_id();
  puppet.ask(1).on_ready([](const Result<int>& /*reply*/) { throw Error("butter"); });
  puppet.ask(2).on_ready([&](Result<int> reply) {
    EXPECT_NE(std::this_thread::get_id(), caller);
    total.set_value(puppet.ask(reply.unwrap()).get().unwrap());
  });
  EXPECT_EQ(total.get_future().get(), 8);
  EXPECT_THAT(log(), ElementsAre(HasSubstr("callback threw: butter")));

  std::promise<ErrorKind> kind;
  auto never = puppet.ask(Await{});
  never.on_ready([&](const Result<int>& reply) { kind.set_value(reply.error().kind()); });
  EXPECT_TRUE(fails_with(never.get(), ErrorKind::invalid_argument, ""));
  EXPECT_TRUE(never.cancel());
  EXPECT_EQ(kind.get_future().get(), ErrorKind::cancelled);
}

TEST_P(EventLoop, SelectGivesWhicheverIsReady) {
  const auto puppet = spawn();
  const Held held(node(), puppet);
  std::vector<Future<int>> replies;
  replies.push_back(puppet.ask(1));
  replies.push_back(puppet.ask(2, 5ms));
  auto channel = node().channel<int>(1).unwrap();
  EXPECT_EQ(select(channel.receiver, replies).unwrap(), 2U);
  EXPECT_TRUE(fails_with(replies[1].get(), ErrorKind::timed_out, ""));
  EXPECT_TRUE(fails_with(select(1ms, channel.receiver, replies), ErrorKind::timed_out, "future"));
  held.open();
  EXPECT_EQ(select(channel.receiver, replies).unwrap(), 1U);
  EXPECT_EQ(replies[0].get(0s).unwrap(), 2);
  EXPECT_TRUE(fails_with(select(replies), ErrorKind::invalid_argument, "nothing"));
}

using EventLoopHere = baton::testing::Test;

TEST_F(EventLoopHere, DescriptorFollowsWhatItsOwnReceiverHasSeen) {
  auto watch = node().watch(0).unwrap();
  watch.sender.send(1).unwrap();
  EXPECT_TRUE(polls_readable(watch.receiver.fd()));
  auto copy = watch.receiver;
  auto moved = std::move(watch.receiver);
  EXPECT_EQ(moved.get().unwrap(), 1);
  EXPECT_FALSE(polls_readable(moved.fd()));
  EXPECT_TRUE(polls_readable(copy.fd()));

  auto broadcast = node().broadcast<int>(1).unwrap();
  const int fd = broadcast.receiver.fd().unwrap();
  for (const int item : {1, 2}) broadcast.sender.send(item).unwrap();
  EXPECT_EQ(broadcast.receiver.try_recv().error().missed, 1U);
  EXPECT_TRUE(polls_readable(fd));
  EXPECT_EQ(broadcast.receiver.try_recv().unwrap(), 2);
  EXPECT_FALSE(polls_readable(fd));
  {
    const auto dropped = std::move(broadcast.sender);
  }
  EXPECT_TRUE(eventually([&] { return polls_readable(fd); }));
}

TEST_F(EventLoopHere, SelectorIsWokenByEachKindOfReceiverAndStarvesNone) {
  auto channel = node().channel<int>(1).unwrap();
  auto oneshot = node().oneshot<int>().unwrap();
  auto watch = node().watch(0).unwrap();
  auto broadcast = node().broadcast<int>(1).unwrap();
  auto work = node().work_queue<int>(1).unwrap();
  Selector all(channel.receiver, oneshot.receiver, watch.receiver, broadcast.receiver,
               work.receiver);
  std::size_t key = 0;
  const auto wakes = [&](auto& sender) {
    EXPECT_TRUE(fails_with(all.next(0s), ErrorKind::timed_out, ""));
    const std::jthread other([&] { sender.send(1).unwrap(); });
    EXPECT_EQ(all.next().unwrap(), key);
    all.remove(key++);
  };
  wakes(channel.sender);
  wakes(oneshot.sender);
  wakes(watch.sender);
  wakes(broadcast.sender);
  wakes(work.sender);
  EXPECT_TRUE(all.empty());

  Selector ready(channel.receiver, watch.receiver, work.receiver);
  std::set<std::size_t> picked;
  for (std::size_t turn = 0; turn < 99; ++turn) {
    EXPECT_EQ(ready.next().unwrap(), turn % 3);
    picked.insert(select(channel.receiver, watch.receiver, work.receiver).unwrap());
  }
  EXPECT_THAT(picked, ElementsAre(0, 1, 2));
  EXPECT_EQ(work.receiver.try_recv().unwrap(), 1);
}

TEST_F(EventLoopHere, SelectorGivesEachOfManyFuturesOnce) {
  constexpr int kCount = 5000;  // More than a process has descriptors by default.
  const auto puppet = node().spawn<Puppet>({.mailbox = kCount}).unwrap();
  const Held held(node(), puppet);
  std::vector<Future<int>> replies;
  Selector pending;
  while (replies.size() < kCount) pending.add(replies.emplace_back(puppet.ask(1)));
  EXPECT_TRUE(pending.next(0s).is_err());
  held.open();
  int total = 0;
  while (!pending.empty()) total += replies[pending.next().unwrap()].get(0s).unwrap();
  EXPECT_EQ(total, 2 * kCount);
}

TEST_F(EventLoopHere, ShutdownWaitsForCallbacksAndWhatTheySend) {
  const auto puppet = node().spawn<Puppet>().unwrap();
  int doubled = 0;
  puppet.ask(1).on_ready([&](Result<int> reply) {
    std::this_thread::sleep_for(50ms);  // Long enough for the actor to be stopped otherwise.
    doubled = puppet.ask(*reply).get().unwrap_or(-1);
  });
  bool has_failed = false;
  puppet.ask(Await{}).on_ready([&](const Result<int>& reply) { has_failed = reply.is_err(); });
  puppet.tell(Settle{}).unwrap();
  node().shutdown();
  EXPECT_EQ(doubled, 4);
  EXPECT_TRUE(has_failed);
  EXPECT_THAT(log(), ::testing::IsEmpty());
}

TEST(ManualEventLoop, CallbackRunsOnTheThreadThatWaits) {
  baton::testing::ManualNode manual;
  const auto puppet = manual.node().spawn<Puppet>().unwrap();
  int doubled = 0;
  puppet.ask(1).on_ready([&](Result<int> reply) { doubled = puppet.ask(*reply).get().unwrap(); });
  manual.run_until_idle();
  EXPECT_EQ(doubled, 4);
}

TEST_F(EventLoopHere, CallbackMayShutItsNodeDown) {
  auto own = Node::start({.threads = 1}).unwrap();
  std::promise<void> done;
  own.spawn<Puppet>()->ask(1).on_ready([&](const Result<int>& /*reply*/) {
    own.shutdown();
    done.set_value();
  });
  done.get_future().get();
}

struct Doubling : Interface<Handles<int, int>, Handles<WhoAreYou, pid_t>, Handles<Recall>> {};
using Identified = Interface<Handles<WhoAreYou, pid_t>>;

static_assert(std::convertible_to<ActorRef<Keeper>, ActorRef<Identified>>);
static_assert(std::convertible_to<ActorRef<Doubling>, Recipient<int, int>>);
static_assert(!std::convertible_to<ActorRef<Keeper>, ActorRef<Doubling>>);
static_assert(!std::convertible_to<ActorRef<Identified>, ActorRef<Doubling>>);
static_assert(!std::convertible_to<ActorRef<Doubling>, ActorRef<Puppet>>);

TEST_F(EventLoopHere, InterfaceStandsForAnActorOfAnotherProgram) {
  const auto supervisor = Supervisor::start(node()).unwrap();
  const auto doubler =
      supervisor.spawn_process<Doubling>({.spawn = {.executable = "/proc/self/exe"}}).unwrap();
  EXPECT_EQ(doubler.ask(2).get().unwrap(), 4);
  doubler.ask(Recall{}).get().unwrap();

  auto [sender, receiver] = node().channel<ActorRef<Identified>>(1).unwrap();
  sender.send(doubler).unwrap();
  EXPECT_NE(receiver.recv()->ask(WhoAreYou{}).get().unwrap(), ::getpid());

  using Unfit = Interface<Handles<int, std::string>>;
  EXPECT_TRUE(fails_with(node().spawn_process<Unfit>(), ErrorKind::type_mismatch, ""));
  const auto address = "interface-" + std::to_string(::getpid());
  node().listen(address).unwrap();
  node().expose("doubler", doubler).unwrap();
  const auto client = Node::start({.threads = 1}).unwrap();
  EXPECT_EQ(client.lookup<ActorRef<Doubling>>(address, "doubler", 30s)->ask(3).get().unwrap(), 6);
  EXPECT_TRUE(fails_with(client.lookup<ActorRef<Unfit>>(address, "doubler", 30s),
                         ErrorKind::type_mismatch, "offers"));
}

}  // namespace
}  // namespace baton::test
