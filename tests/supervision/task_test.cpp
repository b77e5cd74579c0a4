#include <gmock/gmock.h>

#include <baton/channel.hpp>
#include <baton/supervisor.hpp>
#include <baton/task.hpp>
#include <baton/testing.hpp>
#include <baton/testing/manual_node.hpp>
#include <stdexcept>

#include "tests/support/fails_with.hpp"

namespace baton::test {
namespace {

using namespace std::chrono_literals;
using ::testing::ElementsAre;

struct Sample {
  std::string label;
  Tensor tensor;
};
BATON_MESSAGE(Sample, label, tensor)

struct Measurer {
  using Accepts = Messages<Sample>;

  Result<std::int64_t> handle(const Sample& sample) {
    if (sample.label.empty()) return Error("no label");
    return sample.tensor.shape()[0];
  }
};

/// Sums the lengths that another actor reports for two copies of a sample.
struct Caller {
  using Accepts = Messages<Sample>;

  Task<Result<std::int64_t>> handle(const Sample& sample) {
    // An aggregate inside `co_await`: the case that GCC 12 destroys twice.
    auto first = co_await measurer.ask(Sample{sample.label, sample.tensor});
    if (first.is_err()) co_return first.error().context("first");
    co_return *first + co_await measure(Sample{sample.label, sample.tensor});
  }
  Task<std::int64_t> measure(Sample sample) {
    auto reply = measurer.ask(std::move(sample));
    co_return (co_await reply).unwrap();
  }

  ActorRef<Measurer> measurer;
};

using Script = std::function<Task<>(const Tensor&, Context&)>;

/// Runs a test's coroutine for each tensor, and notes each string.
struct Player {
  using Accepts = Messages<Tensor, std::string>;

  Task<> handle(const Tensor& tensor, Context& context) { return script(tensor, context); }
  void handle(std::string note) { notes->push_back(std::move(note)); }

  Script script;
  std::vector<std::string>* notes;
};

class TaskBetweenProcesses : public baton::testing::Test {};

TEST_F(TaskBetweenProcesses, HandlerThatAwaitsItsOwnReplyIsLoggedAsDeadlocked) {
  std::vector<std::string> notes;
  const Script script = [](const Tensor& /*tensor*/, Context& context) -> Task<> {
    auto reply = context.self<Player>().ask(std::string("me"));
    static_cast<void>(co_await reply);
  };
  const auto player = node().spawn<Player>({.name = "player"}, script, &notes).unwrap();
  player.tell(node().tensor<float>({1}).unwrap().freeze()).unwrap();
  EXPECT_TRUE(baton::testing::eventually([&] { return !log().empty(); }));
  EXPECT_THAT(log().at(0), ::testing::HasSubstr("waits for a reply from \"player\""));
  player.kill();
  player.join().unwrap();
}

TEST_F(TaskBetweenProcesses, AwaitsRepliesAndFreesEachTensorOnce) {
  const auto measurer = node().spawn_process<Measurer>().unwrap();
  for (const auto& caller :
       {node().spawn<Caller>(measurer).unwrap(), node().spawn_process<Caller>(measurer).unwrap()}) {
    const auto tensor = node().copy_of(std::vector<float>(21, 1), {21}).unwrap().freeze();
    const std::string label(100, 'x');
    for (int round = 0; round < 100; ++round) {
      ASSERT_EQ(caller.ask(Sample{label, tensor}).get().unwrap(), 42);
    }
    EXPECT_TRUE(
        fails_with(caller.ask(Sample{"", tensor}).get(), ErrorKind::failed, "first: no label"));
    EXPECT_EQ(caller.ask(Sample{label, tensor}).get().unwrap(), 42);
    EXPECT_GE(node().stats().live_blocks, 1);
  }
  EXPECT_TRUE(baton::testing::eventually([&] { return node().stats().live_blocks == 0; }));
}

/// Sends one number, and awaits the next from a future that nobody completes.
struct Starver {
  using Accepts = Messages<Sender<int>>;

  Task<> handle(Sender<int> to, Context& context) {
    to.send(1).unwrap();
    auto deferred = context.defer<int>();
    to.send((co_await deferred.future).unwrap()).unwrap();
  }
};

TEST_F(TaskBetweenProcesses, HandlerThatTheEndGivesUpCutsOffItsStream) {
  auto [sender, receiver] = node().channel<int>(2).unwrap();
  {
    const auto supervisor = Supervisor::start(node()).unwrap();
    supervisor.spawn<Starver>().unwrap().tell(std::move(sender)).unwrap();
  }
  EXPECT_EQ(receiver.next().unwrap(), 1);
  EXPECT_TRUE(fails_with(receiver.next(), ErrorKind::closed, "stopped waiting"));
}

class TaskHandler : public ::testing::Test {
 protected:
  Future<void> play(Script script) {
    player_ = node().spawn<Player>(std::move(script), &notes_).unwrap();
    auto reply = player_->ask(node().tensor<float>({7}).unwrap().freeze());
    manual_.run_until_idle();
    return reply;
  }
  Node& node() { return manual_.node(); }

  std::vector<std::string> notes_;
  baton::testing::ManualNode manual_;
  std::optional<ActorRef<Player>> player_;
};

TEST_F(TaskHandler, SleepsByTheNodesClockAndKeepsItsMessageUntilItReplies) {
  auto reply = play([](const Tensor& tensor, Context&) -> Task<> {
    co_await sleep_for(1h);
    co_await sleep_for(0s);
    EXPECT_EQ(tensor.shape()[0], 7);
  });
  EXPECT_EQ(node().stats().live_blocks, 1);
  reply.get().unwrap();
  EXPECT_EQ(manual_.now(), 1h);
  EXPECT_EQ(node().stats().live_blocks, 0);
}

TEST_F(TaskHandler, RunsNothingElseWhileItWaits) {
  auto reply = play([this](const Tensor&, Context& context) -> Task<> {
    context.after(1s, [this] { notes_.emplace_back("timer"); });
    co_await sleep_for(2s);
    notes_.emplace_back("task");
  });
  player_->tell(std::string("message")).unwrap();
  manual_.advance(3s);
  EXPECT_THAT(notes_, ElementsAre("task", "message", "timer"));
}

TEST_F(TaskHandler, GetsTheErrorOfAnAskThatTimesOut) {
  auto reply = play([](const Tensor&, Context& context) -> Task<> {
    auto own = context.self<Player>().ask(std::string("too late"), 5s);
    EXPECT_TRUE(fails_with(co_await own, ErrorKind::timed_out, "Player"));
    EXPECT_TRUE(fails_with(co_await own, ErrorKind::invalid_argument, "has given its reply"));
  });
  reply.get().unwrap();
  EXPECT_EQ(manual_.now(), 5s);
}

Task<int> fail_after(Timeout delay) {
  if (delay.length() != 0s) co_await sleep_for(delay);
  throw std::runtime_error("out of luck");
}

TEST_F(TaskHandler, ExceptionEndsTheActorAndTellsTheAskerWhy) {
  for (const auto delay : {0s, 1s}) {
    auto reply = play([delay](const Tensor&, Context&) -> Task<> { co_await fail_after(delay); });
    EXPECT_TRUE(fails_with(reply.get(), ErrorKind::closed, "out of luck"));
    EXPECT_EQ(player_->join().unwrap().text, "out of luck");
    EXPECT_EQ(node().stats().live_blocks, 0);
  }
}

TEST_F(TaskHandler, CanCatchWhatAnotherTaskThrows) {
  auto reply = play([this](const Tensor&, Context&) -> Task<> {
    try {
      co_await fail_after(1s);
    } catch (const std::runtime_error& error) {
      notes_.emplace_back(error.what());
    }
  });
  reply.get().unwrap();
  EXPECT_THAT(notes_, ElementsAre("out of luck"));
}

struct Farewell {
  ~Farewell() { notes.emplace_back(note); }

  std::vector<std::string>& notes;
  const char* note;
};

Task<> wait_for_good(std::vector<std::string>& notes, Tensor /*held*/) {
  const Farewell inner{notes, "inner"};
  co_await sleep_for(Timeout::never());
}

TEST_F(TaskHandler, KillAndShutdownDestroyEachFrameOnce) {
  for (const bool killed : {true, false}) {
    auto reply = play([this](const Tensor& tensor, Context&) -> Task<> {
      const Farewell outer{notes_, "outer"};
      co_await wait_for_good(notes_, tensor);
      notes_.emplace_back("resumed");
    });
    killed ? player_->kill() : node().shutdown();
    EXPECT_TRUE(fails_with(reply.get(), ErrorKind::closed, killed ? "was killed" : "has ended"));
    EXPECT_THAT(std::exchange(notes_, {}), ElementsAre("inner", "outer"));
    EXPECT_EQ(node().stats().live_blocks, 0);
  }
}

TEST_F(TaskHandler, FinishesAfterAStopOrTheLossOfItsLastRef) {
  for (const bool stopped : {true, false}) {
    auto reply = play([](const Tensor&, Context&) -> Task<> { co_await sleep_for(1s); });
    auto down = node().monitor(*player_);
    stopped ? player_->stop() : player_.reset();
    reply.get().unwrap();
    EXPECT_TRUE(down.get().unwrap().reason.is_normal());
  }
}

Task<std::unique_ptr<int>> one() { co_return std::make_unique<int>(1); }

TEST_F(TaskHandler, AwaitsAMillionTasksWithoutGrowingTheStack) {
  auto reply = play([](const Tensor&, Context&) -> Task<> {
    int sum = 0;
    for (int round = 0; round < 1'000'000; ++round) sum += *co_await one();
    EXPECT_EQ(sum, 1'000'000);
  });
  reply.get().unwrap();
}

struct Checker {
  using Accepts = Messages<bool>;
  Task<Result<void>> handle(bool good) {
    co_await sleep_for(1s);
    if (!good) co_return Error("bad");
    co_return {};
  }
};

TEST_F(TaskHandler, RepliesWithSuccessOrAnErrorAndGoesOn) {
  const Recipient<bool> checker = node().spawn<Checker>().unwrap();
  EXPECT_TRUE(fails_with(checker.ask(false).get(), ErrorKind::failed, "bad"));
  EXPECT_TRUE(checker.ask(true).get().is_ok());
}

}  // namespace
}  // namespace baton::test

int main(int argc, char** argv) {
  return baton::testing::main<baton::test::Measurer, baton::test::Caller>(argc, argv);
}
