
#include <filesystem>

#include "tests/actors/cast.hpp"
#include "tests/support/process.hpp"

namespace baton::test {
namespace {

using Embedding = baton::testing::Test;

TEST_F(Embedding, IdleNodesNeverWake) {
  start_node({.stall_after = 20ms});  // One check follows the last message.
  const auto puppet = node().spawn_process<Puppet>({.name = "idler"}).unwrap();
  const pid_t child = pid_of(puppet);
  EXPECT_TRUE(eventually([&] {
    const auto before = context_switches(::getpid()) + context_switches(child);
    std::this_thread::sleep_for(500ms);
    return before != 0 && context_switches(::getpid()) + context_switches(child) == before;
  }));
}

TEST_F(Embedding, NodeTouchesNoSignalAndWritesNothing) {
  const auto handlers = [] {
    std::vector<sighandler_t> all;
    for (int signal = 1; signal < 32; ++signal) {
      struct sigaction action{};
      ::sigaction(signal, nullptr, &action);
      all.push_back(action.sa_handler);
    }
    return all;
  };
  std::signal(SIGPIPE, SIG_DFL);
  const auto before = handlers();
  ::testing::internal::CaptureStdout();
  ::testing::internal::CaptureStderr();
  {
    const auto quiet = Node::start().unwrap();
    const auto failing = quiet.spawn_process<Puppet>().unwrap();
    failing.tell(Misbehave{Misbehave::How::raise}).unwrap();
    while (failing.tell(1).is_ok()) {
    }
    EXPECT_EQ(handlers(), before);
  }
  EXPECT_EQ(::testing::internal::GetCapturedStderr() + ::testing::internal::GetCapturedStdout(),
            "");
}

TEST_F(Embedding, SignalThatIsBlockedAfterTheNodeHasStartedCanBeWaitedFor) {
  EXPECT_TRUE(passes_in_fork([] {
    const auto running = Node::start().unwrap();
    const auto puppet = running.spawn<Puppet>({.dedicated_thread = true}).unwrap();
    static_cast<void>(pid_of(puppet));
    sigset_t signals;
    ::sigemptyset(&signals);
    ::sigaddset(&signals, SIGTERM);
    ::pthread_sigmask(SIG_BLOCK, &signals, nullptr);
    ::kill(::getpid(), SIGTERM);
    int signal = 0;
    ::sigwait(&signals, &signal);
    EXPECT_EQ(signal, SIGTERM);
  }));
}

TEST_F(Embedding, ProgramThatIgnoresSigchldStillGetsItsDown) {
  std::signal(SIGCHLD, SIG_IGN);
  const auto puppet = node().spawn_process<Puppet>().unwrap();
  ::kill(pid_of(puppet), SIGKILL);
  EXPECT_THAT(puppet.join().unwrap().text, HasSubstr("ignores SIGCHLD"));
  std::signal(SIGCHLD, SIG_DFL);
}

TEST_F(Embedding, ThreadCountIsWhatWasAskedFor) {
  const auto threads = [] {
    return std::distance(std::filesystem::directory_iterator("/proc/self/task"), {});
  };
  node();
  const auto before = threads();
  const auto three = Node::start({.threads = 3}).unwrap();
  EXPECT_EQ(threads() - before, 3 + 1);
  EXPECT_TRUE(
      fails_with(Node::start({.threads = 5000}), ErrorKind::invalid_argument, "at most 1024"));
}

TEST_F(Embedding, NodesInOneProcessUseEachOthersRefsAndTensorsWithoutACopy) {
  const auto other = Node::start().unwrap();
  const auto there = other.spawn<Keeper>().unwrap();
  const auto child = node().spawn_process<Keeper>().unwrap();
  const auto tensor = filled(other, {4}, 5).freeze();
  child.tell(PassOn{there, {tensor}}).unwrap();
  EXPECT_TRUE(eventually([&] { return !there.ask(Recall{}).get().unwrap().empty(); }));
  EXPECT_EQ(there.ask(Recall{}).get().unwrap().at(0).data(), tensor.data());
  EXPECT_EQ(node().stats().bytes_copied, 0);
}

TEST_F(Embedding, KillReachesAnActorThatWaitsOnAnotherNode) {
  const auto other = Node::start().unwrap();
  const auto silent = other.spawn<Puppet>().unwrap();
  const auto script = node().spawn<Script>({.dedicated_thread = true}, [&](Context& /*context*/) {
    auto never = silent.ask(Await{});
    silent.tell(1).unwrap();
    EXPECT_TRUE(fails_with(never.get(), ErrorKind::closed, "killed"));
  });
  script->tell(Recall{}).unwrap();
  diary_of(silent, 1);
  script->kill();
  EXPECT_EQ(script->join(30s).unwrap().cause, Cause::killed);
}

TEST_F(Embedding, TensorsAndRefsOutliveTheirNode) {
  std::optional brief = Node::start().unwrap();
  const auto local = brief->spawn<Puppet>().unwrap();
  const auto child = brief->spawn_process<Keeper>().unwrap();
  const auto own = filled(*brief, {2}, 5).share();
  const auto borrowed = child.ask(Fill{own, own, 6}).get().unwrap();
  auto pending = local.ask(Await{});
  brief.reset();

  EXPECT_THAT(values_of(own), ElementsAre(6, 6));
  EXPECT_THAT(values_of(borrowed.clone().unwrap()), ElementsAre(1));
  EXPECT_TRUE(fails_with(local.tell(1), ErrorKind::closed, "has ended"));
  EXPECT_TRUE(fails_with(child.ask(Recall{}).get(), ErrorKind::closed, "has ended"));
  EXPECT_EQ(pending.get().error().kind(), ErrorKind::closed);
  EXPECT_TRUE(child.join().unwrap().is_normal());
  EXPECT_TRUE(node().monitor(local).get().unwrap().reason.is_normal());

  const auto keeper = node().spawn_process<Keeper>().unwrap();
  keeper.tell(Keep{{borrowed}}).unwrap();
  EXPECT_THAT(values_of(keeper.ask(Recall{}).get().unwrap().at(0)), ElementsAre(1));
}

TEST_F(Embedding, ShutdownWithWorkInFlightEndsEveryWait) {
  // The threads go on asking, so the shutdown may have to give up on them.
  auto busy = Node::start({.pool_bytes = 4096, .stop_timeout = 500ms}).unwrap();
  const auto all = busy.tensor<std::uint8_t>({4096}).unwrap();
  const auto child = busy.spawn_process<Puppet>({.mailbox = 1}).unwrap();
  const auto local = busy.spawn<Puppet>({.mailbox = 1}).unwrap();
  std::atomic<int> replies = 0;
  std::vector<std::jthread> users;
  users.emplace_back([&] { EXPECT_EQ(busy.tensor<float>({1}).error().kind(), ErrorKind::closed); });
  for (const auto& puppet : {child, local, child, local}) {
    users.emplace_back([&replies, puppet, local] {
      auto reply = puppet.ask(Delegate{local, 1}).get();
      for (; reply.is_ok(); reply = puppet.ask(1).get()) ++replies;
      EXPECT_EQ(reply.error().kind(), ErrorKind::closed);
    });
  }
  EXPECT_TRUE(eventually([&] { return replies > 100; }));
  busy.shutdown();
  EXPECT_TRUE(fails_with(busy.spawn<Puppet>(), ErrorKind::closed, "shut down"));
  EXPECT_TRUE(fails_with(busy.spawn_process<Puppet>(), ErrorKind::closed, "shut down"));
}

TEST_F(Embedding, LongHandlerDelaysNoOtherActorWhileAWorkerIsFree) {
  start_node({.threads = 2});
  const auto hog = node().spawn<Puppet>().unwrap();
  const auto free = node().spawn<Puppet>().unwrap();
  const auto child = node().spawn_process<Puppet>().unwrap();
  const auto gate = Gate::make(node());
  for (int warm_up = 0; warm_up < 200; ++warm_up) child.ask(Delegate{hog, 1}).get().unwrap();
  hog.tell(gate).unwrap();
  EXPECT_TRUE(eventually([&] { return gate.is_entered(); }));
  child.tell(Recite{free, 1}).unwrap();
  EXPECT_THAT(diary_of(free, 1), ElementsAre("0"));
  gate.open();
}

}  // namespace
}  // namespace baton::test
