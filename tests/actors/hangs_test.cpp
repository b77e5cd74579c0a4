#include <baton/channel.hpp>
#include <baton/supervisor.hpp>
#include <baton/testing/manual_node.hpp>

#include "tests/actors/cast.hpp"

namespace baton::test {
namespace {

using ::testing::AllOf;
using ::testing::IsEmpty;

using FullCycles = Placed;
BATON_TEST_EVERY_PLACEMENT(FullCycles);

TEST_P(FullCycles, RingOfFullMailboxesDeliversEverythingInOrder) {
  const std::array ring{spawn({.mailbox = 2}), spawn({.mailbox = 2}), spawn({.mailbox = 2})};
  {
    const Held first(node(), ring[0]);
    const Held second(node(), ring[1]);
    const Held third(node(), ring[2]);
    for (std::size_t at = 0; at < ring.size(); ++at) {
      ring.at(at).tell(Recite{ring.at((at + 1) % ring.size()), 2000}).unwrap();
    }
  }
  for (const auto& puppet : ring) EXPECT_EQ(diary_of(puppet, 2000), numbers_below(2000));
  EXPECT_TRUE(eventually([&] { return node().stats().blocked_actors == 0; }));
  EXPECT_EQ(node().stats().deadlocks, 0);
  EXPECT_THAT(log_of_actors(), IsEmpty());
}

struct Job {
  Recipient<int> back;
};
BATON_MESSAGE(Job, back)

struct HandOut {
  int jobs = 0;
};
BATON_MESSAGE(HandOut, jobs)

struct Tally {
  std::atomic<int> handed_out = 0;
  std::atomic<int> done = 0;
  std::atomic<int> taken = 0;
  std::atomic<int> most_unfinished = 0;  // Handed out, and not taken back.
  std::atomic<int> most_untaken = 0;     // Done, and not taken back.
};

struct Labourer {
  using Accepts = Messages<Job>;

  void handle(const Job& job, Context& context) const {
    tally->most_untaken = std::max(tally->most_untaken.load(), ++tally->done - tally->taken);
    blocks ? job.back.tell(0).unwrap() : context.tell(job.back, 0);
  }

  Tally* tally;
  bool blocks;
};

struct Foreman {
  using Accepts = Messages<HandOut, int>;

  void handle(HandOut order, Context& context) const {
    tally->handed_out += order.jobs;
    tally->most_unfinished =
        std::max(tally->most_unfinished.load(), tally->handed_out - tally->taken);
    for (int count = 0; count < order.jobs; ++count) {
      Job job{context.self<Foreman>()};
      blocks ? labourer.tell(std::move(job)).unwrap() : context.tell(labourer, std::move(job));
    }
  }
  void handle(int /*result*/) const { ++tally->taken; }

  Tally* tally;
  bool blocks;
  ActorRef<Labourer> labourer;
};

/// Whether the foreman, and the labourer, wait in their handlers for room.
class TellingBack : public baton::testing::Test,
                    public ::testing::WithParamInterface<std::tuple<bool, bool>> {
 protected:
  ActorRef<Foreman> hire() {
    const auto [foreman_blocks, labourer_blocks] = GetParam();
    const auto labourer = node().spawn<Labourer>(
        {.mailbox = 16, .dedicated_thread = labourer_blocks}, &tally_, labourer_blocks);
    return node()
        .spawn<Foreman>({.mailbox = 16, .dedicated_thread = foreman_blocks}, &tally_,
                        foreman_blocks, labourer.unwrap())
        .unwrap();
  }

  Tally tally_;
};
INSTANTIATE_TEST_SUITE_P(Every, TellingBack,
                         ::testing::Combine(::testing::Bool(), ::testing::Bool()));

TEST_P(TellingBack, FinishesAndFewResultsPileUp) {
  const auto foreman = hire();
  foreman.tell(HandOut{100'000}).unwrap();
  ASSERT_TRUE(eventually([&] { return tally_.taken == 100'000; }));
  EXPECT_LT(tally_.most_untaken, 2000);
  EXPECT_THAT(log(), IsEmpty());
}

TEST_P(TellingBack, HoldsBackAProducerOutsideTheCycle) {
  const auto foreman = hire();
  for (int round = 0; round < 100; ++round) foreman.tell(HandOut{500}).unwrap();
  ASSERT_TRUE(eventually([&] { return tally_.taken == 50'000; }));
  EXPECT_LT(tally_.most_unfinished, 5000);
}

TEST(FullCycleOnAManualNode, IsBrokenWithoutMovingTheClock) {
  baton::testing::ManualNode manual;
  Tally tally;
  const auto labourer = manual.node().spawn<Labourer>({}, &tally, false).unwrap();
  const auto foreman = manual.node().spawn<Foreman>({}, &tally, false, labourer).unwrap();
  foreman.tell(HandOut{5000}).unwrap();
  manual.run_until_idle();
  EXPECT_EQ(tally.taken, 5000);
  EXPECT_EQ(manual.now(), 0s);
}

class Hanging : public baton::testing::Test {
 protected:
  /// Runs `play` in a handler of an actor with a thread of its own.
  ActorRef<Script> run(std::string name, std::function<void(Context&)> play) {
    auto script =
        node().spawn<Script>({.name = std::move(name), .dedicated_thread = true}, std::move(play));
    script->tell(Recall{}).unwrap();
    return std::move(script).unwrap();
  }

  std::string await_line(std::string_view part) {
    std::string found;
    EXPECT_TRUE(eventually([&] {
      for (const auto& line : log()) {
        if (line.find(part) != std::string::npos) found = line;
      }
      return !found.empty();
    })) << ::testing::PrintToString(log());
    return found;
  }
};

TEST_F(Hanging, OutboxDrainsWhileItsHandlerWaits) {
  const auto receiver = node().spawn<Puppet>({.mailbox = 1}).unwrap();
  auto [sender, until] = node().channel<int>(1).unwrap();
  const auto script = run("sender", [&](Context& context) {
    for (int number = 0; number < 100; ++number) context.tell(receiver, number);
    until.recv().unwrap();
  });
  EXPECT_EQ(diary_of(receiver, 100), numbers_below(100));
  sender.send(0).unwrap();
  script.drain();
  script.join().unwrap();
}

TEST_F(Hanging, ActorThatAsksItselfIsLoggedAndCounted) {
  const auto script = run("narcissus", [](Context& context) {
    static_cast<void>(context.self<Script>().ask(Recall{}).get());
  });
  EXPECT_THAT(await_line("deadlock: "),
              ::testing::ContainsRegex(R"("narcissus" .* waits for a reply from "narcissus")"));
  EXPECT_EQ(node().stats().deadlocks, 1);
  script.kill();
}

TEST_F(Hanging, ActorsThatJoinEachOtherAreCountedWithoutALog) {
  const auto quiet = Node::start().unwrap();
  std::array<std::optional<AnyRef>, 2> both;
  const auto spawn_joining = [&](std::size_t other) {
    const auto play = [&both, other](Context& /*context*/) {
      static_cast<void>(both.at(other)->join());
    };
    return quiet.spawn<Script>({.dedicated_thread = true}, play).unwrap();
  };
  const std::array scripts{spawn_joining(1), spawn_joining(0)};
  both = {scripts[0], scripts[1]};
  for (const auto& script : scripts) script.tell(Recall{}).unwrap();
  EXPECT_TRUE(eventually([&] { return quiet.stats().deadlocks != 0; }));
  scripts[0].kill();
  scripts[1].drain();
  scripts[1].join().unwrap();
  EXPECT_EQ(quiet.stats().deadlocks, 1);
}

TEST_F(Hanging, ThreadThatFillsItsOwnChannelIsLogged) {
  start_node({.stall_after = 50ms});
  std::optional<Receiver<int>> reader;
  std::atomic<bool> is_made = false;
  const std::jthread filler([&] {
    auto [sender, receiver] = node().channel<int>(1).unwrap();
    reader.emplace(std::move(receiver));
    is_made = true;
    for (int number = 0; number < 2; ++number) sender.send(number).unwrap();
  });
  EXPECT_THAT(await_line("likely deadlock: "),
              HasSubstr("waits for room in a channel, which is to be read by that thread"));
  ASSERT_TRUE(eventually([&] { return is_made.load(); }));
  EXPECT_EQ(reader->recv().unwrap(), 0);
}

TEST_F(Hanging, ThreadActorAndSupervisedChildrenStallLikeAProcess) {
  start_node({.stall_after = 200ms});
  const auto supervisor = Supervisor::start(node()).unwrap();
  const auto watcher = node().spawn<Puppet>().unwrap();
  const auto options = [](std::string name) {
    return SpawnOptions{.name = std::move(name), .dedicated_thread = true};
  };
  const std::array stuck{node().spawn<Puppet>(options("plain")).unwrap(),
                         supervisor.spawn<Puppet>({.spawn = options("thread")}).unwrap(),
                         supervisor.spawn_process<Puppet>({.spawn = options("process")}).unwrap()};
  for (const auto& puppet : stuck) {
    watcher.ask(Observe{puppet}).get().unwrap();
    const Held held(node(), puppet);
    await_line('"' + puppet.name() + "\" has stalled");
    EXPECT_TRUE(eventually(
        [&] { return std::ranges::count(diary_of(watcher), puppet.name() + " stalled") != 0; }));
    EXPECT_TRUE(eventually([&] { return node().stats().stalled_actors == 1; }));
  }
  EXPECT_TRUE(eventually([&] { return node().stats().stalled_actors == 0; }));
}

TEST_F(Hanging, FullPoolNamesItsHoldersInATimeoutAndInTheLog) {
  start_node({.pool_bytes = 1 << 20});
  const auto hoarder = node().spawn_process<Keeper>({.name = "a hoarder of tensors"}).unwrap();
  hoarder.ask(Keep{{filled(node(), {1 << 18}, 1).freeze()}}).get().unwrap();
  const auto holding =
      AllOf(HasSubstr("in a pool of 1.0 MiB"), HasSubstr("raise pool_bytes"),
            ::testing::ContainsRegex(R"("a hoarder of tensors" .* holds 1.0 MiB)"));
  EXPECT_THAT(node().tensor<float>({1024}, cpu(), 1ms).error().message(), holding);

  const auto script =
      run("maker", [](Context& context) { context.node().tensor<float>({1024}).unwrap(); });
  EXPECT_THAT(await_line("the pool is full: \"maker\""), holding);
  hoarder.tell(Keep{}).unwrap();
  script.drain();
  EXPECT_TRUE(script.join().unwrap().is_normal());
}

TEST_F(Hanging, MessageThatWaitsForThePoolNamesItsHolders) {
  start_node({.pool_bytes = 1 << 20});
  const auto receiver = node().spawn_process<Puppet>({.name = "receiver"}).unwrap();
  std::optional all = filled(node(), {1 << 18}, 1);
  const std::string text(100'000, 'x');  // Too large for the ring.
  EXPECT_TRUE(
      fails_with(receiver.tell(std::string(text), 1ms), ErrorKind::timed_out, "holds 1.0 MiB"));
  const auto script =
      run("sender", [&](Context& context) { context.tell(receiver, std::string(text)); });
  EXPECT_THAT(await_line("the pool is full: a message to \"receiver\""),
              HasSubstr("the pool's owner) holds 1.0 MiB"));
  all.reset();
  script.drain();
  EXPECT_TRUE(script.join().unwrap().is_normal());
}

}  // namespace
}  // namespace baton::test
