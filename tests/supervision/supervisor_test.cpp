#include <csignal>
#include <filesystem>
#include <mutex>

#include "tests/supervision/cast.hpp"
#include "tests/support/fails_with.hpp"
#include "tests/support/process.hpp"
#include "tests/support/support.hpp"

namespace baton::test {
namespace {

using namespace std::chrono_literals;
using baton::testing::eventually;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

bool is_running(pid_t pid) { return std::filesystem::exists("/proc/" + std::to_string(pid)); }

/// An inner node of a tree.
struct Branch {
  using Accepts = Messages<std::monostate>;

  Result<void> on_start(Context& context) {
    supervisor = BATON_TRY(Supervisor::start(context.node(), {.max_restarts = 0}));
    context.link(*supervisor);
    leaf = BATON_TRY(supervisor->spawn_process<Worker>("leaf", diary));
    return {};
  }
  ActorRef<Worker> handle(std::monostate /*leaf*/) { return *leaf; }

  ActorRef<Diary> diary;
  std::optional<Supervisor> supervisor;
  std::optional<ActorRef<Worker>> leaf;
};

/// Destroys a supervisor in a handler.
struct Owner {
  using Accepts = Messages<Do>;

  Result<void> handle(Do what) {
    if (what == Do::nothing) BATON_TRY(supervisor->spawn_process<Diary>());
    supervisor.reset();
    return {};
  }

  std::optional<Supervisor> supervisor;
};

class Supervised : public baton::testing::Test {
 protected:
  Supervisor& supervise(SupervisorOptions options = {}) {
    options.min_backoff = 0s;
    options.on_restart = [this](const Down& down) {
      const std::scoped_lock lock(mutex_);
      restarts_.push_back(down);
    };
    return supervisor_.emplace(Supervisor::start(node(), std::move(options)).unwrap());
  }

  ActorRef<Worker> spawn(const std::string& name, bool in_process, ChildOptions options = {}) {
    options.spawn.name = name;
    return (in_process ? supervisor_->spawn_process<Worker>(options, name, diary_)
                       : supervisor_->spawn<Worker>(options, name, diary_))
        .unwrap();
  }

  /// Waits until there have been `count` restarts.
  std::vector<Down> restarts(std::size_t count) {
    std::vector<Down> seen;
    EXPECT_TRUE(eventually([&] {
      const std::scoped_lock lock(mutex_);
      if (restarts_.size() >= count) seen = std::exchange(restarts_, {});
      return seen.size() >= count;
    }));
    EXPECT_EQ(seen.size(), count);
    seen.resize(count);
    return seen;
  }

  Lines lines() { return diary_.ask(TakeLines{}).get().unwrap(); }

  ActorRef<Diary> diary_ = node().spawn<Diary>().unwrap();

 private:
  std::mutex mutex_;
  std::vector<Down> restarts_;
  std::optional<Supervisor> supervisor_;
};

class AnyPlacement : public Supervised, public ::testing::WithParamInterface<bool> {
 protected:
  ActorRef<Worker> spawn(const std::string& name, ChildOptions options = {}) {
    return Supervised::spawn(name, GetParam(), std::move(options));
  }

  /// What three children do when the second fails.
  Lines reaction(Strategy strategy, std::size_t restarted) {
    supervise({.strategy = strategy});
    const std::vector children = {spawn("a"), spawn("b"), spawn("c")};
    EXPECT_THAT(lines(), ElementsAre("+a", "+b", "+c"));
    children[1].tell(Do::fail).unwrap();
    for (const Down& down : restarts(restarted)) {
      EXPECT_EQ(down.reason.cause, down.name == "b" ? Cause::error : Cause::normal);
    }
    for (const auto& child : children) identify(child);
    return lines();
  }
};

INSTANTIATE_TEST_SUITE_P(Supervised, AnyPlacement, ::testing::Bool(),
                         [](const auto& each) { return each.param ? "Process" : "Thread"; });

TEST_P(AnyPlacement, OneForOneRestartsOnlyTheChildThatFailed) {
  EXPECT_THAT(reaction(Strategy::one_for_one, 1), ElementsAre("-b", "+b"));
}

TEST_P(AnyPlacement, OneForAllStopsTheOthersInReverseAndStartsAllInOrder) {
  EXPECT_THAT(reaction(Strategy::one_for_all, 3), ElementsAre("-b", "-c", "-a", "+a", "+b", "+c"));
}

TEST_P(AnyPlacement, RestForOneSparesTheEarlierChildren) {
  EXPECT_THAT(reaction(Strategy::rest_for_one, 2), ElementsAre("-b", "-c", "+b", "+c"));
}

TEST_P(AnyPlacement, RefSurvivesAndTheAskInFlightFailsWithTheCause) {
  supervise();
  const auto worker = spawn("a");
  const auto before = identify(worker);
  EXPECT_EQ(before.self, worker.id());
  auto end = node().monitor(worker);

  EXPECT_TRUE(fails_with(worker.ask(Do::fail).get(), ErrorKind::closed, "out of luck"));
  const auto down = restarts(1).front();
  EXPECT_EQ(down.actor, worker.id());
  EXPECT_EQ(down.reason.text, "out of luck");
  EXPECT_NE(identify(worker).incarnation, before.incarnation);
  EXPECT_FALSE(end.is_ready());
  EXPECT_THAT(log(), ::testing::Contains(HasSubstr("\"Supervisor\" restarts a child")));
}

TEST_P(AnyPlacement, RefSurvivesInAThirdProcessWithTheSameId) {
  supervise();
  const auto worker = spawn("a");
  const auto outsider = node().spawn_process<Outsider>(worker).unwrap();
  const auto first = outsider.ask(Do::nothing).get().unwrap();
  EXPECT_TRUE(fails_with(outsider.ask(Do::fail).get(), ErrorKind::closed, "out of luck"));
  restarts(1);
  const auto second = outsider.ask(Do::nothing).get().unwrap();
  EXPECT_NE(second.incarnation, first.incarnation);

  EXPECT_EQ(outsider.ask(std::monostate{}).get().unwrap(), worker.id());
  EXPECT_NE(outsider.ask(Do::nothing).get().unwrap().incarnation, second.incarnation);
  EXPECT_EQ(restarts(1).front().reason.cause, Cause::killed);
}

TEST_P(AnyPlacement, SpentBudgetStopsEveryChildAndNamesTheCause) {
  const auto& supervisor = supervise({.max_restarts = 2, .restart_period = 1h});
  const auto a = spawn("a");
  const auto b = spawn("b");
  const auto c = spawn("c");
  for (int round = 0; round < 2; ++round) {
    b.tell(Do::fail).unwrap();
    restarts(1);
  }
  lines();
  b.tell(Do::fail).unwrap();

  const std::string why =
      "the budget of 2 restarts in 3600 s is spent, and \"b\" failed: out of luck";
  const auto reason = supervisor.join().unwrap();
  EXPECT_EQ(reason.cause, Cause::error);
  EXPECT_EQ(reason.text, why);
  EXPECT_THAT(lines(), ::testing::UnorderedElementsAre("-b", "-c", "-a"));
  for (const auto& child : {a, b, c}) {
    EXPECT_EQ(child.join(0s).unwrap().text, why);
    EXPECT_TRUE(fails_with(child.ask(Do::nothing).get(), ErrorKind::closed, why));
  }
  EXPECT_TRUE(fails_with(supervisor.spawn<Diary>(), ErrorKind::closed, why));
}

TEST_P(AnyPlacement, FailedRestartsCountAgainstTheBudget) {
  const auto& supervisor = supervise({.max_restarts = 4, .restart_period = 1h});
  const auto worker = spawn("a");
  diary_.ask(RefuseStarts{2}).get().unwrap();
  worker.kill();
  identify(worker);
  EXPECT_EQ(restarts(1).front().reason.cause, Cause::killed);

  diary_.ask(RefuseStarts{1}).get().unwrap();
  worker.kill();
  EXPECT_TRUE(fails_with(worker.ask(Do::nothing).get(), ErrorKind::closed, "not today"));
  EXPECT_THAT(supervisor.join().unwrap().text, HasSubstr("\"a\" could not be restarted"));
}

TEST_P(AnyPlacement, PolicyDecidesWhichEndsAreFinal) {
  supervise();
  const auto on_failure = spawn("a");
  on_failure.tell(Do::quit).unwrap();
  EXPECT_TRUE(on_failure.join().unwrap().is_normal());

  const auto never = spawn("b", {.restart = Restart::never});
  never.tell(Do::fail).unwrap();
  EXPECT_EQ(never.join().unwrap().text, "out of luck");

  const auto always = spawn("c", {.restart = Restart::always});
  always.tell(Do::quit).unwrap();
  EXPECT_EQ(restarts(1).front().name, "c");
  always.stop();
  EXPECT_TRUE(always.join().unwrap().is_normal());
  EXPECT_THAT(lines(), ElementsAre("+a", "-a", "+b", "-b", "+c", "-c", "+c", "-c"));
}

TEST_P(AnyPlacement, ChildThatIsNeverRestartedEndsWithItsGroup) {
  supervise({.strategy = Strategy::one_for_all});
  const auto once = spawn("a", {.restart = Restart::never});
  spawn("b").kill();
  EXPECT_TRUE(once.join().unwrap().is_normal());
  EXPECT_EQ(restarts(1).front().name, "b");
}

TEST_P(AnyPlacement, DrainHandlesWhatWaitedForTheRestartAndThenEndsForGood) {
  supervise();
  const auto worker = spawn("a", {.restart = Restart::always, .spawn = {.mailbox = 3}});
  worker.kill();
  for (const std::string line : {"1", "2", "3"}) worker.tell(line).unwrap();
  worker.drain();
  EXPECT_EQ(worker.tell(Do::nothing).error().kind(), ErrorKind::closed);
  EXPECT_TRUE(worker.join().unwrap().is_normal());
  auto written = lines();
  written.erase(written.begin(), written.end() - std::min<long>(5, std::ssize(written)));
  EXPECT_THAT(written, ElementsAre("+a", "1", "2", "3", "-a"));
}

TEST_P(AnyPlacement, MailOutlastsABriefShortageOfDescriptors) {
  if (kSanitized) GTEST_SKIP() << "a sanitizer needs descriptors to check memory";
  supervise();
  const auto worker = spawn("a");
  // A new owner takes an introduction, and that a descriptor.
  const auto owner = Node::start({.threads = 1}).unwrap();
  const auto tensor = owner.tensor<float>({3}).unwrap().freeze();
  auto copy = [&] {
    const SoftLimit limit(0, RLIMIT_NOFILE, 1);
    return worker.ask(tensor);
  }();
  EXPECT_EQ(copy.get(30s).unwrap().numel(), 3);
}

TEST_P(AnyPlacement, StopEndsTheChildrenInReverseThoughNobodyHasTheirRefs) {
  const auto& supervisor = supervise({.strategy = Strategy::rest_for_one});
  for (const auto* name : {"a", "b", "c"}) spawn(name, {.restart = Restart::always});
  auto down = node().monitor(supervisor);
  supervisor.stop();
  EXPECT_TRUE(down.get().unwrap().reason.is_normal());
  EXPECT_THAT(lines(), ElementsAre("+a", "+b", "+c", "-c", "-b", "-a"));
}

TEST_P(AnyPlacement, KillingTheSupervisorKillsItsChildren) {
  const auto& supervisor = supervise();
  const auto worker = spawn("a");
  supervisor.kill();
  EXPECT_EQ(supervisor.join().unwrap().cause, Cause::killed);
  EXPECT_EQ(worker.join(0s).unwrap().cause, Cause::killed);
}

TEST_P(AnyPlacement, NodeShutdownEndsEverything) {
  const auto& supervisor = supervise();
  const auto running = spawn("a", {.restart = Restart::always});
  const auto restarting = spawn("b");
  restarting.kill();
  node().shutdown();
  EXPECT_TRUE(supervisor.join(0s).is_ok());
  EXPECT_TRUE(running.join(0s).unwrap().is_normal());
  EXPECT_TRUE(restarting.join(0s).is_ok());
}

TEST_F(Supervised, FirstStartThatFailsIsTheCallersError) {
  const auto& supervisor = supervise({.max_restarts = 0});
  diary_.ask(RefuseStarts{1}).get().unwrap();
  EXPECT_TRUE(fails_with(supervisor.spawn<Worker>("a", diary_), ErrorKind::failed, "not today"));
  identify(spawn("b", false));
}

TEST_F(Supervised, OptionsOutOfRangeAreRefused) {
  const auto refused = [&](SupervisorOptions options, const char* words) {
    return fails_with(Supervisor::start(node(), std::move(options)), ErrorKind::invalid_argument,
                      words);
  };
  EXPECT_TRUE(refused({.max_restarts = SupervisorOptions::kMaxRestarts + 1}, "max_restarts"));
  EXPECT_TRUE(refused({.restart_period = 0s}, "restart_period"));
  EXPECT_TRUE(refused({.min_backoff = 1min}, "max_backoff"));
  EXPECT_TRUE(refused({.name = std::string(201, 'x')}, "name"));
}

TEST_F(Supervised, CommandIsRunAgainWithCopiesOfBorrowedText) {
  const auto& supervisor = supervise();
  std::string name = "a";
  const auto worker =
      supervisor.spawn_command<ActorRef<Worker>>({"/proc/self/exe"}, {}, name.c_str(), diary_)
          .unwrap();
  name[0] = 'z';
  worker.kill();
  identify(worker);
  EXPECT_THAT(lines(), ElementsAre("+a", "+a"));
}

TEST_F(Supervised, StoppedOrStuckProcessIsRestarted) {
  supervise();
  const auto worker = spawn("a", true, {.spawn = {.kill_when_stalled_for = 500ms}});
  ::kill(identify(worker).pid, SIGSTOP);
  EXPECT_EQ(restarts(1).front().reason.cause, Cause::stalled);
  EXPECT_TRUE(fails_with(worker.ask(Do::never_return).get(), ErrorKind::closed, "stalled"));
  EXPECT_EQ(restarts(1).front().reason.cause, Cause::stalled);
  identify(worker);
}

TEST_F(Supervised, ProcessThatDoesNotStopInTimeIsKilled) {
  const auto& supervisor = supervise({.stop_timeout = 20ms});
  const auto worker = spawn("a", true);
  const auto pid = identify(worker).pid;
  worker.tell(Do::never_return).unwrap();
  supervisor.drain();
  EXPECT_TRUE(supervisor.join().unwrap().is_normal());
  EXPECT_EQ(worker.join(0s).unwrap().cause, Cause::killed);
  EXPECT_FALSE(is_running(pid));
}

TEST_F(Supervised, FailureClimbsATreeAndTheSubtreeIsBuiltAgain) {
  const auto& root = supervise();
  const auto branch = root.spawn<Branch>({.spawn = {.dedicated_thread = true}}, diary_).unwrap();
  const auto leaf = [&] { return branch.ask(std::monostate{}).get().unwrap(); };
  leaf().tell(Do::fail).unwrap();
  EXPECT_THAT(restarts(1).front().reason.text,
              HasSubstr("spent, and \"baton::test::Worker\" failed: out of luck"));

  const auto old = leaf();
  branch.kill();
  identify(leaf());
  EXPECT_TRUE(old.join(0s).is_ok());
  root.stop();
  root.join().unwrap();
  EXPECT_THAT(::testing::PrintToString(lines()), HasSubstr(R"("+leaf", "-leaf" })"));
}

TEST_F(Supervised, SharedWorkerNeverWaitsForASupervisor) {
  auto supervisor = Supervisor::start(node(), {.stop_timeout = Timeout::never()}).unwrap();
  const auto worker = supervisor.spawn_process<Worker>("a", diary_).unwrap();
  const auto pid = identify(worker).pid;
  suspend(pid);
  const AnyRef ref = supervisor;
  const auto owner = node().spawn<Owner>(std::move(supervisor)).unwrap();
  EXPECT_TRUE(fails_with(owner.ask(Do::nothing).get(), ErrorKind::would_block, "dedicated_thread"));
  owner.ask(Do::quit).get().unwrap();
  resume(pid);
  EXPECT_TRUE(ref.join().unwrap().is_normal());
  EXPECT_FALSE(is_running(pid));
}

}  // namespace
}  // namespace baton::test
