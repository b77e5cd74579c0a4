#include <poll.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include <filesystem>
#include <fstream>
#include <set>
#include <thread>

#include "actors/src/mailbox/target.hpp"
#include "tests/actors/cast.hpp"
#include "tests/support/process.hpp"

namespace baton::test {

/// Can be encoded only once.
struct Fragile {
  std::shared_ptr<std::atomic<int>> encodings;
};

}  // namespace baton::test

template <>
struct baton::detail::Codec<baton::test::Fragile> {
  static std::string name() { return "Fragile"; }
  static void write(const Writer& writer, const test::Fragile& fragile) {
    if (++*fragile.encodings > 1) throw Error("it broke");
    Codec<std::string>::write(writer, std::string(4096, 'x'));
  }
  static Result<test::Fragile> read(const Reader& /*reader*/) { return Error("it is never read"); }
};

namespace baton::test {
namespace {

class Process : public baton::testing::Test {
 protected:
  ActorRef<Puppet> spawn(const SpawnOptions& options = {}) {
    return node().spawn_process<Puppet>(options).unwrap();
  }
};

std::string read_file(const std::string& path) {
  std::ifstream file(path);
  return {std::istreambuf_iterator<char>(file), {}};
}

std::set<std::string> entries_of(const std::string& folder) {
  std::set<std::string> names;
  for (const auto& entry : std::filesystem::directory_iterator(folder)) names.insert(entry.path());
  return names;
}

TEST_F(Process, DownGivesTheSignalOrTheExitCode) {
  const auto crasher = spawn({.name = "crasher"});
  EXPECT_TRUE(fails_with(crasher.ask(Misbehave{Misbehave::How::segfault}).get(), ErrorKind::closed,
                         "\"crasher\" died of signal 11 (Segmentation fault)"));
  EXPECT_EQ(crasher.join().unwrap().code, SIGSEGV);

  const auto leaver = spawn();
  leaver.tell(Misbehave{Misbehave::How::exit}).unwrap();
  const auto reason = leaver.join().unwrap();
  EXPECT_EQ(reason.cause, Cause::exit_code);
  EXPECT_EQ(reason.code, 7);
}

TEST_F(Process, SendThatSucceededIsDeliveredThoughTheSenderIsKilledBeforeItIsRead) {
  const auto watcher = spawn();
  const auto talker = spawn({.name = "talker"});
  const pid_t frozen = pid_of(watcher);
  suspend(frozen);
  talker.ask(Recite{watcher, 50}).get().unwrap();  // Over a link that the watcher has yet to see.
  watcher.tell(Observe{talker}).unwrap();
  talker.kill();
  talker.join().unwrap();
  resume(frozen);
  auto expected = numbers_below(50);
  expected.emplace_back("\"talker\" is out of reach");
  EXPECT_EQ(diary_of(watcher, 51), expected);
}

TEST_F(Process, DownOfARefThatArrivesEndedComesAfterWhatItSent) {
  auto expected = numbers_below(5);
  expected.emplace_back("\"talker\" was killed");
  // Which of its threads the watcher runs first is up to the kernel.
  for (int round = 0; round < 10; ++round) {
    const auto watcher = spawn();
    const auto talker = spawn({.name = "talker"});
    const pid_t pid = pid_of(watcher);
    suspend(pid);
    talker.ask(Recite{watcher, 5}).get().unwrap();
    talker.kill();
    talker.join().unwrap();
    watcher.tell(Observe{talker}).unwrap();
    resume(pid);
    ASSERT_EQ(diary_of(watcher, 6), expected);
  }
}

TEST_F(Process, DeathEndsAWaitForRoomWithTheCause) {
  const auto puppet = spawn({.name = "full", .mailbox = 1});
  const pid_t pid = pid_of(puppet);
  const Held held(node(), puppet);
  puppet.tell(1).unwrap();
  const std::jthread killer([&] { ::kill(pid, SIGKILL); });
  EXPECT_TRUE(fails_with(puppet.tell(2), ErrorKind::closed, "\"full\" died of signal 9"));
}

TEST_F(Process, StoppedPeerIsReportedAsStalledAndDelaysNobodyElse) {
  start_node({.stall_after = 200ms});
  const auto watcher = node().spawn<Puppet>().unwrap();
  const auto other = spawn();
  const auto sleeper = spawn({.name = "sleeper"});
  watcher.ask(Observe{sleeper}).get().unwrap();
  const pid_t pid = pid_of(sleeper);
  suspend(pid);
  auto reply = sleeper.ask(1);
  EXPECT_EQ(other.ask(2).get().unwrap(), 4);
  EXPECT_THAT(diary_of(watcher, 1), ::testing::Contains("sleeper stalled"));
  EXPECT_TRUE(eventually([&] { return node().stats().stalled_actors == 1; }));
  EXPECT_THAT(log(), ::testing::Contains(HasSubstr("\"sleeper\" has stalled")));

  resume(pid);
  EXPECT_EQ(reply.get().unwrap(), 2);
  EXPECT_TRUE(eventually([&] { return node().stats().stalled_actors == 0; }));
}

TEST_F(Process, StoppedOrStuckOneIsKilledWhenAskedFor) {
  const auto healthy = spawn({.kill_when_stalled_for = 2s});
  const auto stopped = spawn({.kill_when_stalled_for = 2s});
  const auto stuck = spawn({.kill_when_stalled_for = 2s});
  suspend(pid_of(stopped));
  const Held held(node(), stuck);
  EXPECT_EQ(stopped.join().unwrap().cause, Cause::stalled);
  EXPECT_EQ(stuck.join().unwrap().cause, Cause::stalled);
  EXPECT_EQ(healthy.ask(1).get().unwrap(), 2);
}

TEST_F(Process, LongHandlersOnEveryWorkerDelayNeitherDownNorCleanUp) {
  start_node({.threads = 1});
  const auto hog = node().spawn<Puppet>().unwrap();
  const auto keeper = node().spawn_process<Keeper>().unwrap();
  const Held held(node(), hog);
  const auto before = node().stats().live_blocks;
  keeper.ask(Keep{{filled(node(), {8}, 1).freeze()}}).get().unwrap();
  ::kill(pid_of(keeper), SIGKILL);
  EXPECT_EQ(node().monitor(keeper).get().unwrap().reason.code, SIGKILL);
  EXPECT_EQ(node().stats().live_blocks, before);
}

/// Counts, and skips, the system calls that `work` makes on this thread.
int system_calls_in(const std::function<void()>& work) {
  static volatile char selector = SYSCALL_DISPATCH_FILTER_ALLOW;
  static std::atomic<int> calls;
  calls = 0;
  std::signal(SIGSYS, [](int /*signal*/) {
    ++calls;
    selector = SYSCALL_DISPATCH_FILTER_ALLOW;  // Returning from here is a system call too.
  });
  if (::prctl(PR_SET_SYSCALL_USER_DISPATCH, PR_SYS_DISPATCH_ON, 0, 0, &selector) != 0) return -1;
  selector = SYSCALL_DISPATCH_FILTER_BLOCK;
  work();
  selector = SYSCALL_DISPATCH_FILTER_ALLOW;
  ::prctl(PR_SET_SYSCALL_USER_DISPATCH, PR_SYS_DISPATCH_OFF, 0, 0, 0);
  std::signal(SIGSYS, SIG_DFL);
  return calls;
}

TEST_F(Process, AllocatingSendingForwardingAndDroppingMakeNoSystemCall) {
  if (kSanitized) GTEST_SKIP() << "a sanitizer makes system calls of its own";
  const int control = system_calls_in([] { ::getppid(); });
  if (control < 0) GTEST_SKIP() << "this kernel cannot intercept one thread's system calls";
  ASSERT_EQ(control, 1);

  start_node({.stall_after = Timeout::never()});
  const auto owner = node().spawn_process<Keeper>().unwrap();
  const auto consumer = node().spawn_process<Keeper>().unwrap();
  const auto buffer = filled(node(), {1}, 0).share();
  std::vector<Tensor> borrowed;
  while (borrowed.size() < 200)
    borrowed.push_back(owner.ask(Fill{buffer, buffer, 0}).get().unwrap());
  const auto stream = [&](int count) {
    for (int sent = 0; sent < count; ++sent) {
      consumer.tell(filled(node(), {16}, 1).freeze()).unwrap();
      consumer.tell(std::move(borrowed.back())).unwrap();
      borrowed.pop_back();
    }
  };
  stream(99);
  const pid_t pid = pid_of(consumer);
  suspend(pid);  // So that it cannot fall asleep, and need waking.
  stream(1);
  EXPECT_EQ(system_calls_in([&] { stream(90); }), 0);
  resume(pid);
}

TEST_F(Process, SenderIsNotTurnedAwayWhileAnotherThreadGivesOrders) {
  const auto puppet = spawn();
  const auto& target = detail::RefAccess::strong_ref(puppet)->target();
  for (int round = 0; round < 20; ++round) {
    // Neither the mailbox nor the ring can fill up in one round.
    std::jthread other([&] {
      for (int order = 0; order < 300; ++order)
        target->obey({.order = detail::Command::Order::probe});
    });
    for (int sent = 0; sent < 200; ++sent) ASSERT_TRUE(puppet.try_tell(sent).is_ok());
    other.join();
    puppet.ask(0).get().unwrap();
  }
}

TEST_F(Process, SenderToADeepMailboxLearnsOfOneFreePlace) {
  const auto puppet = spawn({.mailbox = 64});
  std::optional<Held> held(std::in_place, node(), puppet);
  const auto second = Gate::make(node());
  puppet.tell(second).unwrap();
  while (puppet.try_tell(0).is_ok()) {
  }
  std::jthread opener([&] {
    std::this_thread::sleep_for(std::chrono::milliseconds(20));  // The sender may fall asleep.
    held.reset();
  });
  puppet.tell(1).unwrap();
  EXPECT_TRUE(eventually([&] { return second.is_entered(); }));
  second.open();
}

TEST_F(Process, MessagePastTheLimitIsRefusedAndHandedBack) {
  const auto puppet = spawn();
  auto sent = puppet.tell(std::string((std::size_t{64} << 20) + 1, 'x'));
  EXPECT_TRUE(fails_with(sent, ErrorKind::invalid_argument, "64"));
  EXPECT_EQ(sent.error().message.size(), (std::size_t{64} << 20) + 1);
  EXPECT_EQ(puppet.ask(1).get().unwrap(), 2);
}

TEST_F(Process, LargeReplyGetsThroughThoughThePoolIsTooSmallForIt) {
  const std::string text(std::size_t{1} << 20, 'x');
  EXPECT_TRUE(spawn({.pool_bytes = 4096}).ask(text).get().unwrap() == text);
}

struct Glazier {
  using Accepts = Messages<int>;

  [[nodiscard]] Fragile handle(int /*number*/) const {
    gate.pass();
    return reply;
  }

  Gate gate;
  Fragile reply;
};

TEST_F(Process, CodecThatThrowsForAReplyThatHadToWaitFailsThatRequestAlone) {
  const auto gate = Gate::make(node());
  const auto encodings = std::make_shared<std::atomic<int>>();
  const auto glazier = node().spawn<Glazier>(gate, Fragile{encodings}).unwrap();
  const auto asker = spawn({.mailbox = 1 << 20});
  const pid_t pid = pid_of(asker);
  using Access = detail::RefAccess;
  auto reply =
      asker.ask(Delegate{Access::make<Recipient<int, int>>(Access::strong_ref(glazier)), 1});
  ASSERT_TRUE(eventually([&] { return gate.is_entered(); }));

  suspend(pid);
  while (asker.try_tell(std::string(1024, 'x'))) {
  }
  gate.open();
  EXPECT_TRUE(eventually([&] { return *encodings == 2; }));
  resume(pid);
  EXPECT_TRUE(fails_with(reply.get(30s), ErrorKind::failed, "cannot reply: it broke"));
  EXPECT_EQ(asker.ask(2, 30s).get().unwrap(), 4);
  EXPECT_TRUE(glazier.join(0s).is_err());
}

struct Unhosted {
  using Accepts = Messages<>;
};

TEST_F(Process, EachWayOfFailingToStartNamesItself) {
  EXPECT_TRUE(fails_with(node().spawn_process<Unhosted>(), ErrorKind::not_found,
                         "Unhosted to the program's baton::host<"));
  EXPECT_TRUE(fails_with(node().spawn_process<Puppet>({.executable = "/no/such/program"}),
                         ErrorKind::not_found, "/no/such/program"));
  EXPECT_TRUE(fails_with(node().spawn_process<Puppet>({.executable = "false"}), ErrorKind::closed,
                         "exited with code 1 before its main had called Baton's `host`"));
  EXPECT_TRUE(fails_with(node().spawn_process<Fussy>(17), ErrorKind::type_mismatch, "argument 1"));
  EXPECT_TRUE(fails_with(node().spawn_process<Fussy>({.start_timeout = 300ms}, "hanging"),
                         ErrorKind::timed_out, "start_timeout"));
}

TEST_F(Process, ChildGetsTheEnvironmentThatWasAskedFor) {
  const auto puppet = spawn({.environment = {{"CHEESE", "brie"}}});
  EXPECT_THAT(read_file("/proc/" + std::to_string(pid_of(puppet)) + "/environ"),
              HasSubstr("CHEESE=brie"));
}

/// Sends `signal` to `root`, and expects all of `processes` to end.
void expect_all_to_follow(pid_t root, int signal, const std::vector<pid_t>& processes) {
  std::vector<pollfd> exits;
  exits.reserve(processes.size());
  for (const pid_t pid : processes) {
    exits.push_back({.fd = static_cast<int>(::syscall(SYS_pidfd_open, pid, 0)), .events = POLLIN});
  }
  ::kill(root, signal);
  for (pollfd& exit : exits) {
    EXPECT_EQ(::poll(&exit, 1, 30'000), 1);
    ::close(exit.fd);
  }
}

TEST_F(Process, EveryDescendantLeavesQuietlyWhenTheRootIsKilledThoughAllAreStuck) {
  std::signal(SIGINT, SIG_DFL);  // A shell's background job ignores it, and so would the root.
  ::testing::internal::CaptureStderr();
  for (const int signal : {SIGKILL, SIGINT}) {
    const auto root = node().spawn_process<Ancestor>({.dedicated_thread = true}).unwrap();
    const auto line = root.ask(4).get().unwrap();
    expect_all_to_follow(line.back(), signal, line);
  }
  EXPECT_EQ(::testing::internal::GetCapturedStderr(), "");
}

TEST_F(Process, ChildThatIsStillStartingLeavesWhenItsParentIsKilled) {
  // The first is killed as soon as its child exists, the second once that is in its constructor.
  for (const std::size_t threads : {1, 3}) {
    const auto root = node().spawn_process<Ancestor>({.dedicated_thread = true}).unwrap();
    const pid_t parent = pid_of(root);
    root.tell(std::string("hanging")).unwrap();
    pid_t child = 0;
    ASSERT_TRUE(eventually([&] {
      for (const auto& task : entries_of("/proc/" + std::to_string(parent) + "/task")) {
        std::ifstream(task + "/children") >> child;
      }
      return child != 0 && entries_of("/proc/" + std::to_string(child) + "/task").size() >= threads;
    }));
    expect_all_to_follow(parent, SIGKILL, {child});
  }
}

TEST_F(Process, ChildThatIsStuckInAnExitHandlerLeavesWhenItsParentIsKilled) {
  const auto root = node().spawn_process<Ancestor>({.dedicated_thread = true}).unwrap();
  const pid_t parent = pid_of(root);
  root.ask(std::string("exit")).get().unwrap().stop();
  pid_t child = 0;
  for (const auto& task : entries_of("/proc/" + std::to_string(parent) + "/task")) {
    std::ifstream(task + "/children") >> child;
  }
  const auto name = "/proc/" + std::to_string(child) + "/comm";
  ASSERT_TRUE(eventually([&] { return read_file(name) == "exiting\n"; }));
  expect_all_to_follow(parent, SIGKILL, {child});
}

TEST_F(Process, ThirtyRoundsLeaveTheSameDescriptorsMappingsAndThreads) {
  const auto census = [] {
    std::istringstream maps(read_file("/proc/self/maps"));
    std::size_t mappings = 0;
    for (std::string line; std::getline(maps, line);)
      mappings += line.find("baton-") != std::string::npos ? 1 : 0;
    return std::tuple(entries_of("/proc/self/fd").size(), mappings,
                      entries_of("/proc/self/task").size());
  };
  node();
  const auto before = census();
  for (int round = 0; round < 30; ++round) {
    const auto relay = node().spawn_process<Keeper>().unwrap();
    const auto consumer = node().spawn<Keeper>({.dedicated_thread = true}).unwrap();
    relay.ask(PassOn{consumer, {filled(node(), {8}, 1).freeze()}}).get().unwrap();
    relay.ask(Produce{relay, consumer, 8, 1}).get().unwrap();
    if (round % 2 == 0) relay.kill();
    EXPECT_THAT(read_file("/proc/self/maps"), ::testing::Not(HasSubstr("/dev/shm")));
  }
  EXPECT_TRUE(eventually([&] { return census() == before; })) << ::testing::PrintToString(census());
  EXPECT_EQ(node().stats().live_blocks, 0);
  EXPECT_EQ(node().stats().peers, 0);
}

}  // namespace
}  // namespace baton::test
