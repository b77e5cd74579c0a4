// What becomes of an actor's messages when it ends: with a supervisor, and without.

#include <gmock/gmock.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <baton/baton.hpp>
#include <baton/testing.hpp>
#include <csignal>
#include <filesystem>
#include <numeric>

#include "tests/supervision/restart_cast.hpp"
#include "tests/support/closed_handle.hpp"
#include "tests/support/fails_with.hpp"
#include "tests/support/process.hpp"
#include "tests/support/support.hpp"

namespace baton::test {
namespace {

using namespace std::chrono_literals;
namespace fs = std::filesystem;
using baton::testing::eventually;
using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

std::vector<int> count_to(int end) {
  std::vector<int> numbers(end);
  std::iota(numbers.begin(), numbers.end(), 0);
  return numbers;
}

enum class Ending : std::uint8_t { thread_throws, process_throws, process_dies };

class Scribes : public baton::testing::Test {
 protected:
  ~Scribes() override {
    supervisor_.reset();
    fs::remove_all(folder_);
  }

  ActorRef<Scribe> supervised(bool in_process, SpawnOptions options = {}) {
    if (!supervisor_) supervise({});
    options.name = "Scribe";
    options.dedicated_thread = true;
    const ChildOptions child{.spawn = std::move(options)};
    return (in_process ? supervisor_->spawn_process<Scribe>(child, written_.sender)
                       : supervisor_->spawn<Scribe>(child, written_.sender))
        .unwrap();
  }
  ActorRef<Scribe> unsupervised(bool in_process) {
    const SpawnOptions options{.name = "Scribe", .dedicated_thread = true};
    return (in_process ? node().spawn_process<Scribe>(options, written_.sender)
                       : node().spawn<Scribe>(options, written_.sender))
        .unwrap();
  }
  ActorRef<Agent> agent_of(const ActorRef<Scribe>& scribe) {
    auto agent = node().spawn_process<Agent>({.dedicated_thread = true}).unwrap();
    agent.ask(scribe).get().unwrap();
    return agent;
  }
  Supervisor& supervise(SupervisorOptions options) {
    return supervisor_.emplace(Supervisor::start(node(), std::move(options)).unwrap());
  }

  /// Keeps it busy until `open`. With `asked`, that is the message's future.
  void hold(const ActorRef<Scribe>& scribe, Act then,
            std::optional<Future<std::int64_t>>* asked = nullptr) {
    auto started = node().channel<int>(1).unwrap();
    auto gate = node().channel<int>(1).unwrap();
    Hold message{std::move(started.sender), std::move(gate.receiver), then};
    if (asked != nullptr) {
      *asked = scribe.ask(std::move(message));
    } else {
      scribe.tell(std::move(message)).unwrap();
    }
    started.receiver.recv().unwrap();
    opener_ = std::move(gate.sender);
  }
  void open() { opener_.reset(); }

  static void tell_numbers(const ActorRef<Scribe>& scribe, int count) {
    for (const int number : count_to(count)) scribe.tell(number).unwrap();
  }
  std::vector<int> read(std::size_t count) {
    std::vector<int> numbers;
    while (numbers.size() < count) numbers.push_back(written_.receiver.recv(30s).unwrap());
    return numbers;
  }
  std::uint64_t lost() { return node().stats().messages_lost; }

  /// A copy of this program, which takes the place of the last.
  fs::path install_program() {
    fs::create_directories(folder_);
    fs::copy_file("/proc/self/exe", folder_ / "next");
    fs::rename(folder_ / "next", folder_ / "program");
    return folder_ / "program";
  }
  static std::int64_t inode_of(const fs::path& path) {
    struct stat file{};
    EXPECT_EQ(::stat(path.c_str(), &file), 0);
    return static_cast<std::int64_t>(file.st_ino);
  }

  Channel<int> written_ = node().channel<int>(100'000).unwrap();
  std::optional<Supervisor> supervisor_;

 private:
  fs::path folder_ = fs::temp_directory_path() / ("baton-restart-" + std::to_string(::getpid()));
  std::optional<Sender<int>> opener_;
};

class AnyEnding : public Scribes, public ::testing::WithParamInterface<Ending> {
 protected:
  static bool in_process() { return GetParam() != Ending::thread_throws; }
  static Act end() { return GetParam() == Ending::process_dies ? Act::die : Act::fail; }
  static const char* cause() { return end() == Act::die ? "signal 9" : "out of luck"; }
};

std::string name_of(const ::testing::TestParamInfo<Ending>& each) {
  constexpr std::array kNames{"Thread", "Process", "Killed"};
  return kNames.at(static_cast<std::size_t>(each.param));
}

INSTANTIATE_TEST_SUITE_P(Scribes, AnyEnding,
                         ::testing::Values(Ending::thread_throws, Ending::process_throws,
                                           Ending::process_dies),
                         name_of);

TEST_P(AnyEnding, RestartKeepsTheMailboxAndOnlyTheMessageInHandFails) {
  for (const auto overflow : {Overflow::wait, Overflow::refuse, Overflow::drop_oldest}) {
    const auto scribe = supervised(in_process(), {.mailbox = 64, .overflow = overflow});
    std::optional<Future<std::int64_t>> in_hand;
    hold(scribe, end(), &in_hand);
    tell_numbers(scribe, 50);
    auto queued = scribe.ask(50);
    open();
    EXPECT_TRUE(fails_with(in_hand->get(), ErrorKind::closed, cause()));
    EXPECT_EQ(queued.get().unwrap(), 50);
    EXPECT_EQ(read(51), count_to(51));
  }
  EXPECT_EQ(lost(), 0);
  EXPECT_EQ(node().stats().restarts, 3);
}

TEST_P(AnyEnding, EachBadTellAmongManyIsReportedOnceAndTheRestKeepTheirOrder) {
  supervise({.max_restarts = 10});
  const auto scribe = supervised(in_process(), {.mailbox = 8});
  for (const int number : count_to(100)) {
    if (number % 20 == 3) scribe.tell(end()).unwrap();
    scribe.tell(number).unwrap();
  }
  EXPECT_EQ(read(100), count_to(100));
  EXPECT_EQ(lost(), 5);
  EXPECT_THAT(log(), Contains(::testing::AllOf(HasSubstr("1 message to \"Scribe\" was lost: "),
                                               HasSubstr(cause()))));
}

TEST_P(AnyEnding, MovedTensorsAndReceiversOutlastARestartUncopied) {
  const auto scribe = supervised(in_process());
  hold(scribe, end());
  auto tensor = node().tensor<float>({1 << 16}).unwrap();
  float* first = tensor.span<float>().unwrap().data();
  *first = 1;
  auto moved = scribe.ask(std::move(tensor));
  auto is_unique = scribe.ask(node().tensor<float>({8}).unwrap().freeze());
  auto [sender, receiver] = node().channel<int>(1).unwrap();
  sender.send(7).unwrap();
  auto received = scribe.ask(std::move(receiver));
  open();

  auto back = moved.get().unwrap();
  EXPECT_EQ(back.span<float>().unwrap().data(), first);
  EXPECT_EQ(*first, 2);
  EXPECT_TRUE(is_unique.get().unwrap());
  EXPECT_EQ(received.get().unwrap(), 7);
  EXPECT_EQ(node().stats().bytes_copied, 0);
}

TEST_P(AnyEnding, WhatAChildTellsItselfAlwaysFitsAndOutlastsARestart) {
  const auto scribe = supervised(in_process(), {.mailbox = 2});
  scribe.tell(Act::tell_self).unwrap();
  EXPECT_EQ(read(kSelfTells), count_to(kSelfTells));
}

TEST_P(AnyEnding, DrainGoesOnThroughARestart) {
  const auto scribe = supervised(in_process());
  hold(scribe, end());
  tell_numbers(scribe, 3);
  scribe.drain();
  open();
  EXPECT_TRUE(scribe.join().unwrap().is_normal());
  EXPECT_THAT(read(4), ElementsAre(0, 1, 2, kStopped));
}

TEST_P(AnyEnding, SiblingThatIsStoppedForAnotherKeepsItsMailbox) {
  supervise({.strategy = Strategy::one_for_all});
  const auto failing = supervised(in_process());
  const auto sibling = supervised(in_process(), {.mailbox = 2000});
  tell_numbers(sibling, 1000);
  failing.tell(end()).unwrap();
  for (int number = 1000; number < 2000; ++number) sibling.tell(number).unwrap();
  auto numbers = read(2001);
  std::erase(numbers, kStopped);
  EXPECT_EQ(numbers, count_to(2000));
}

/// A scribe that is about to end, and a later sibling that is waiting for it.
class WaitingSibling : public AnyEnding {
 protected:
  void start(Strategy strategy, Feed how) {
    supervise({.strategy = strategy, .max_restarts = 1, .stop_timeout = 1h});
    const auto scribe = supervised(in_process(), {.mailbox = 8});
    auto begun = node().channel<int>(1).unwrap();
    const ChildOptions child{.spawn = {.dedicated_thread = true}};
    feeder_ = (in_process() ? supervisor_->spawn_process<Feeder>(child, scribe, begun.sender)
                            : supervisor_->spawn<Feeder>(child, scribe, begun.sender))
                  .unwrap();
    hold(scribe, end(), &in_hand_);
    fed_ = feeder_->ask(how);
    begun.receiver.recv().unwrap();
    open();
    EXPECT_TRUE(in_hand_->get().is_err());
  }
  ~WaitingSibling() override {
    if (HasFailure()) supervisor_->kill();
  }
  bool has_restarted() {
    const auto restarts = node().stats().restarts;
    return restarts != 0 && restarts % 2 == 0;
  }

  std::optional<ActorRef<Feeder>> feeder_;
  std::optional<Future<std::int64_t>> in_hand_;
  std::optional<Future<void>> fed_;
};

INSTANTIATE_TEST_SUITE_P(Scribes, WaitingSibling,
                         ::testing::Values(Ending::thread_throws, Ending::process_throws,
                                           Ending::process_dies),
                         name_of);

TEST_P(WaitingSibling, FinishesItsTellsPastTheBoundAndLosesNone) {
  for (const Feed how : {Feed::tell, Feed::outbox, Feed::on_stop}) {
    start(how == Feed::tell ? Strategy::one_for_all : Strategy::rest_for_one, how);
    ASSERT_TRUE(fed_->get(30s).is_ok());
    EXPECT_EQ(read(kFed), count_to(kFed));
    supervisor_.reset();
    EXPECT_THAT(read(1), ElementsAre(kStopped));
  }
  EXPECT_EQ(lost(), 0);
}

TEST_P(WaitingSibling, HasItsAskFailWithTheCauseAndNeverRun) {
  start(Strategy::one_for_all, Feed::ask);
  ASSERT_TRUE(fails_with(fed_->get(30s), ErrorKind::closed, cause()));
  ASSERT_TRUE(eventually([&] { return has_restarted(); }));
  supervisor_.reset();
  EXPECT_THAT(read(1), ElementsAre(kStopped));
}

TEST_P(WaitingSibling, HasAnEndlessLoopOfTellsCut) {
  if (kSanitized) GTEST_SKIP() << "it piles up a quarter of a million messages";
  start(Strategy::one_for_all, Feed::endless);
  EXPECT_TRUE(fails_with(fed_->get(60s), ErrorKind::closed, "stopped waiting for room"));
  supervisor_->kill();
}

TEST_P(WaitingSibling, HasAWaitInWhichNothingHappensCut) {
  start(Strategy::one_for_all, Feed::receive);
  ASSERT_TRUE(fails_with(fed_->get(30s), ErrorKind::closed, "stopped waiting"));
  EXPECT_TRUE(eventually([&] { return has_restarted(); }));
}

TEST_F(Scribes, ParentReportsTheOutboxOfAProcessThatIsKilled) {
  constexpr int kRoom = 8;
  const auto scribe =
      node()
          .spawn<Scribe>({.name = "Scribe", .mailbox = kRoom, .dedicated_thread = true},
                         written_.sender)
          .unwrap();
  const auto feeder =
      node().spawn_process<Feeder>({.dedicated_thread = true}, scribe, written_.sender).unwrap();
  feeder.ask(Feed::outbox).get().unwrap();
  read(1 + kFed);
  hold(scribe, Act::pid);
  feeder.ask(Feed::outbox).get().unwrap();
  feeder.kill();
  feeder.join().unwrap();
  open();
  EXPECT_EQ(lost(), kFed - kRoom);
  EXPECT_THAT(log(), Contains(HasSubstr("992 messages to \"Scribe\" were lost: ")));
}

TEST_P(AnyEnding, SupervisorThatGivesUpReportsWhatWasKept) {
  const auto& supervisor = supervise({.max_restarts = 0});
  const auto scribe = supervised(in_process(), {.mailbox = 8});
  hold(scribe, end());
  tell_numbers(scribe, 15);
  auto queued = scribe.ask(15);
  open();
  EXPECT_TRUE(fails_with(queued.get(), ErrorKind::closed, "budget"));
  supervisor.join().unwrap();
  EXPECT_EQ(lost(), 16);
}

TEST_P(AnyEnding, TellsThatAnUnsupervisedActorLeavesAreReportedByItsEnd) {
  const auto scribe = unsupervised(in_process());
  tell_numbers(scribe, 5);
  hold(scribe, end());
  tell_numbers(scribe, 7);
  auto queued = scribe.ask(0);
  open();
  scribe.join().unwrap();
  EXPECT_TRUE(fails_with(queued.get(), ErrorKind::closed, cause()));
  EXPECT_EQ(lost(), 8);
  EXPECT_THAT(log(), Contains(HasSubstr("messages to \"Scribe\" were lost: ")));
}

TEST_P(AnyEnding, TellsFromAThirdProcessAreReportedOnce) {
  const auto scribe = unsupervised(in_process());
  const auto agent = agent_of(scribe);
  hold(scribe, end());
  agent.ask(7).get().unwrap();
  open();
  scribe.join().unwrap();
  EXPECT_TRUE(eventually([&] { return lost() >= 8; }));
  agent.stop();
  agent.join().unwrap();
  EXPECT_EQ(lost(), 8);
}

TEST_P(AnyEnding, TellsThatRaceWithAnEndAreHandledOrReported) {
  const auto scribe = unsupervised(in_process());
  std::uint64_t sent = 1;
  scribe.tell(end()).unwrap();
  while (scribe.tell(0).is_ok()) ++sent;
  scribe.join().unwrap();
  EXPECT_EQ(lost(), sent);
}

TEST_P(AnyEnding, StopReportsWhatWasQueued) {
  for (const auto& scribe : {unsupervised(in_process()), supervised(in_process())}) {
    const auto before = lost();
    hold(scribe, Act::pid);
    tell_numbers(scribe, 4);
    scribe.stop();
    open();
    scribe.join().unwrap();
    std::uint64_t handled = 0;
    while (read(1).front() != kStopped) ++handled;
    EXPECT_EQ(handled + lost() - before, 4);
  }
}

TEST_P(AnyEnding, GracefulRestartFinishesTheMessageInHandSpendsNoBudgetAndSparesSiblings) {
  std::vector<Down> restarts;
  const auto& supervisor =
      supervise({.strategy = Strategy::one_for_all,
                 .max_restarts = 0,
                 .min_backoff = 1h,
                 .max_backoff = 1h,
                 .stop_timeout = 1h,
                 .on_restart = [&](const Down& down) { restarts.push_back(down); }});
  const auto sibling = supervised(in_process());
  const auto scribe = supervised(in_process());
  std::optional<Future<std::int64_t>> in_hand;
  hold(scribe, Act::pid, &in_hand);
  tell_numbers(scribe, 100);
  auto restarted = supervisor.restart(scribe);
  open();
  restarted.get().unwrap();

  const auto old_pid = in_hand->get().unwrap();
  EXPECT_EQ(scribe.ask(Act::pid).get().unwrap() != old_pid, in_process());
  auto numbers = read(101);
  EXPECT_EQ(std::erase(numbers, kStopped), 1);
  EXPECT_EQ(numbers, count_to(100));
  ASSERT_EQ(restarts.size(), 1);
  EXPECT_EQ(restarts.front().actor, scribe.id());
  EXPECT_TRUE(restarts.front().reason.is_normal());
  EXPECT_EQ(lost(), 0);
}

TEST_F(Scribes, TellsWhoseSenderHasLeftAreReportedByTheParentUnlessHandled) {
  for (const Act then : {Act::die, Act::pid}) {
    const auto scribe = unsupervised(true);
    const auto pid = static_cast<pid_t>(scribe.ask(Act::pid).get().unwrap());
    const auto agent = agent_of(scribe);
    const auto before = lost();
    hold(scribe, then);
    agent.ask(7).get().unwrap();
    ASSERT_TRUE(eventually([&] { return Footprint::of(pid).pools == 3; }));
    agent.stop();
    agent.join().unwrap();
    ASSERT_TRUE(eventually([&] { return Footprint::of(pid).pools == 2; }));
    open();
    if (then == Act::pid) scribe.tell(Act::die).unwrap();
    scribe.join().unwrap();
    EXPECT_EQ(lost() - before, then == Act::die ? 8 : 1);
  }
}

TEST_F(Scribes, LinkThatALiveReceiverCutsLosesOnlyTheTellsThatItHadNotRead) {
  if (kSanitized) GTEST_SKIP() << "a sanitizer needs descriptors to check memory";
  const auto scribe = unsupervised(true);
  const auto pid = static_cast<pid_t>(scribe.ask(Act::pid).get().unwrap());
  const auto agent = agent_of(scribe);
  agent.ask(1).get().unwrap();
  read(1);
  hold(scribe, Act::pid);
  agent.ask(5).get().unwrap();
  {
    const SoftLimit limit(pid, RLIMIT_NOFILE, 1);
    agent.ask(node().tensor<float>({8}).unwrap().freeze()).get().unwrap();
    EXPECT_TRUE(eventually([&] { return lost() != 0; }));
  }
  open();
  EXPECT_EQ(read(5), count_to(5));
  EXPECT_EQ(lost(), 1);
}

TEST_F(Scribes, TellThatTheActorDoesNotAcceptIsReported) {
  for (const auto& scribe : {unsupervised(false), supervised(true)}) {
    const auto before = lost();
    detail::TypedEnvelope<std::string> stray("no such message");
    detail::send(detail::RefAccess::strong_ref(scribe), stray, Timeout::never()).unwrap();
    scribe.ask(0).get().unwrap();
    EXPECT_EQ(lost() - before, 1);
  }
}

TEST_F(Scribes, MessageWithAClosedHandleFailsAlone) {
  const auto scribe = supervised(true);
  scribe.tell(ClosedHandle{}).unwrap();
  EXPECT_TRUE(fails_with(scribe.ask(ClosedHandle{}).get(5s), ErrorKind::invalid_argument,
                         "the handle has been closed"));
  EXPECT_EQ(scribe.ask(7).get(5s).unwrap(), 7);
  EXPECT_TRUE(eventually([&] { return lost() == 1; }));
}

TEST_F(Scribes, GracefulRestartIsRefusedForAStrangerAndForAChildThatHasEnded) {
  const auto scribe = supervised(false);
  EXPECT_TRUE(fails_with(supervisor_->restart(unsupervised(false)).get(), ErrorKind::not_found,
                         "no child"));
  scribe.stop();
  EXPECT_TRUE(fails_with(supervisor_->restart(scribe).get(), ErrorKind::closed, "Scribe"));
}

TEST_F(Scribes, EndWaitsForTheMailThatAProcessHasYetToGiveBack) {
  const auto scribe = supervised(true);
  hold(scribe, Act::delay_exit);
  scribe.tell(0).unwrap();
  auto restarted = supervisor_->restart(scribe);
  // Its answer shows that the supervisor has ordered the restart.
  EXPECT_TRUE(supervisor_->restart(unsupervised(false)).get().is_err());
  open();
  supervisor_.reset();
  EXPECT_THAT(read(4), Contains(0));
  EXPECT_EQ(lost(), 0);
}

TEST_F(Scribes, GracefulRestartKillsAProcessThatOverstays) {
  const auto& supervisor = supervise({.max_restarts = 0, .stop_timeout = 20ms});
  const auto scribe = supervised(true);
  hold(scribe, Act::pid);
  tell_numbers(scribe, 3);
  supervisor.restart(scribe).get().unwrap();
  EXPECT_EQ(read(3), count_to(3));
  EXPECT_EQ(lost(), 1);
}

TEST_F(Scribes, GracefulRestartTakesTheMailboxOfAThreadThatIsStuck) {
  const auto stage = std::make_shared<std::atomic<int>>();
  const auto& supervisor = supervise({.stop_timeout = 20ms});
  const auto stubborn =
      supervisor.spawn<Stubborn>({.spawn = {.dedicated_thread = true}}, stage).unwrap();
  stubborn.tell(true).unwrap();
  auto queued = stubborn.ask(false);
  ASSERT_TRUE(eventually([&] { return *stage == 1; }));
  EXPECT_TRUE(supervisor.restart(stubborn).get(30s).is_ok());
  EXPECT_TRUE(queued.get(30s).is_ok());
  stage->store(2);
  stage->notify_all();
}

TEST_F(Scribes, GracefulRestartRunsAReplacedExecutableOrSaysWhyItCannot) {
  const auto& supervisor = supervise({.restart_period = 1ms, .min_backoff = 20ms});
  const auto program = install_program();
  const auto scribe = supervised(true, {.executable = program});

  fs::remove(program);
  EXPECT_TRUE(
      fails_with(supervisor.restart(scribe).get(), ErrorKind::not_found, "could not be restarted"));
  auto queued = scribe.ask(Act::inode);
  install_program();
  EXPECT_EQ(queued.get().unwrap(), inode_of(program));

  install_program();
  supervisor.restart(scribe).get().unwrap();
  EXPECT_EQ(scribe.ask(Act::inode).get().unwrap(), inode_of(program));
}

TEST_F(Scribes, OwnExecutableIsTheRunningFileUntilAGracefulRestart) {
  const auto program = install_program();
  const auto old_inode = inode_of(program);
  const auto agent =
      node().spawn_process<Agent>({.dedicated_thread = true, .executable = program}).unwrap();
  const auto scribe = agent.ask(written_.sender).get().unwrap();
  const auto inode_after_a_crash = [&] {
    scribe.tell(Act::die).unwrap();
    return scribe.ask(Act::inode).get().unwrap();
  };
  install_program();
  EXPECT_EQ(inode_after_a_crash(), old_inode);
  agent.ask(std::monostate{}).get().unwrap();
  EXPECT_EQ(scribe.ask(Act::inode).get().unwrap(), inode_of(program));
  EXPECT_EQ(inode_after_a_crash(), inode_of(program));
}

TEST_F(Scribes, SupervisorLetsGoOfATensorThoughNoOtherMessageComes) {
  const auto scribe = supervised(true);
  scribe.ask(Act::pid).get().unwrap();
  const auto before = node().stats().live_bytes;
  scribe.ask(node().tensor<float>({1 << 16}).unwrap().freeze()).get().unwrap();
  EXPECT_EQ(node().stats().live_bytes, before);
  scribe.tell(node().tensor<float>({1 << 16}).unwrap().freeze()).unwrap();
  EXPECT_TRUE(eventually([&] { return node().stats().live_bytes == before; }));
}

TEST_F(Scribes, ProcessThatIsKilledForStallingKeepsItsMailbox) {
  const auto scribe = supervised(true, {.kill_when_stalled_for = 1s});
  hold(scribe, Act::pid);
  tell_numbers(scribe, 10);
  EXPECT_EQ(read(10), count_to(10));
}

TEST_F(Scribes, RandomKillsRunNoTellTwiceAndLoseNoneInSilence) {
  std::mt19937_64 random(seed());
  const int kills = static_cast<int>(scaled(15, 300));
  supervise({.max_restarts = 1000, .min_backoff = 0s, .max_backoff = 0s});
  const auto scribe = supervised(true, {.mailbox = 32});
  int sent = 0;
  int last = -1;
  std::uint64_t handled = 0;
  for (int round = 0; round < kills; ++round) {
    const auto pid = static_cast<pid_t>(scribe.ask(Act::pid).get().unwrap());
    for (auto count = random() % 500; count != 0; --count) scribe.tell(sent++).unwrap();
    ::kill(pid, SIGKILL);
    ASSERT_TRUE(
        eventually([&] { return node().stats().restarts > static_cast<std::uint64_t>(round); }));
  }
  scribe.ask(sent).get().unwrap();
  for (int number = 0; (number = read(1).front()) != sent; ++handled) {
    EXPECT_GT(number, std::exchange(last, number));
  }
  EXPECT_LE(lost(), kills);
  EXPECT_GE(handled + lost(), sent);
}

TEST_F(Scribes, MailWaitsForADescriptorForAsLongAsItTakes) {
  if (kSanitized) GTEST_SKIP() << "a sanitizer needs descriptors to check memory";
  const auto scribe = supervised(true);
  // A new owner takes an introduction, and that a descriptor.
  const auto owner = Node::start({.threads = 1}).unwrap();
  const auto tensor = owner.tensor<float>({3}).unwrap().freeze();
  std::optional<SoftLimit> limit(std::in_place, 0, RLIMIT_NOFILE, 1);
  auto reply = scribe.ask(tensor);
  EXPECT_TRUE(
      eventually([&] { return ::testing::Value(log(), Contains(HasSubstr("have to wait"))); }));
  limit.reset();
  EXPECT_TRUE(reply.get().is_ok());
}

TEST_F(Scribes, CommandWithNoNameIsKnownByTheTypeThatItHosts) {
  const auto scribe = supervise({})
                          .spawn_command<ActorRef<Scribe>>({"/proc/self/exe"}, {}, written_.sender)
                          .unwrap();
  EXPECT_EQ(scribe.name(), "baton::test::Scribe");
}

}  // namespace
}  // namespace baton::test
