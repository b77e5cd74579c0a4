#include <mutex>
#include <random>

#include "actors/src/node/core.hpp"
#include "tests/pipeline/roles.hpp"
#include "tests/support/process.hpp"

namespace baton::test {

void cut_link(const Gauge& order, Context& context) {
  const Number node = (*order).exchange(0);
  if (node != 0) detail::NodeAccess::core(context.node()).remotes().cut(node, "it was told to");
}

namespace {

using namespace std::chrono_literals;

class PipelineFailure : public Placed {};
INSTANTIATE_TEST_SUITE_P(In, PipelineFailure, ::testing::Bool(), placement_name);

TEST_P(PipelineFailure, KillingAnyRoleFailsJoinAndEndsTheOthers) {
  const std::array names = {R"(the producer "baton::test::Counter" )",
                            R"(the relay "baton::test::Forwarder" )",
                            R"(the consumer "baton::test::Collector" )"};
  for (std::size_t victim = 0; victim < names.size(); ++victim) {
    {
      const auto count = gauge();
      std::vector<Down> downs;
      auto running = Pipeline(node(), {.on_down = [&](const Down& down) { downs.push_back(down); }})
                         .producer<Counter>(victim == 0 ? placed() : StageOptions{}, kEndless)
                         .relay<Forwarder>(placed())
                         .consumer<Collector>(placed(), count)
                         .start()
                         .unwrap();
      ASSERT_TRUE(count.reaches(100));
      const auto stages = running.stages();
      kill(stages[victim]);
      EXPECT_TRUE(fails_with(running.join(), ErrorKind::closed, names.at(victim) + killed()));
      ASSERT_EQ(downs.size(), 1);
      EXPECT_EQ(downs[0].actor, stages[victim].ref.id());
      for (const Stage& stage : stages) EXPECT_TRUE(stage.ref.join(0s).is_ok());
    }
    EXPECT_TRUE(testing::eventually([&] { return node().stats().live_blocks == 0; }));
  }
}

TEST_P(PipelineFailure, ARolesErrorOrExceptionNamesTheStage) {
  const auto outcome = [&](Mishap mishap, bool lossless) {
    return Pipeline(node())
        .producer<Counter>(placed(), kEndless)
        .lossless(lossless)
        .relay<Saboteur>({.own_process = GetParam(), .spawn = {.name = "it"}}, 50, mishap)
        .consumer<Summer>(placed())
        .start()
        .unwrap()
        .join();
  };
  EXPECT_TRUE(fails_with(outcome(Mishap::error, true), ErrorKind::malformed,
                         R"(the relay "it" failed: a bad item)"));
  EXPECT_TRUE(fails_with(outcome(Mishap::timeout, false), ErrorKind::failed, "a slow disk"));
  EXPECT_TRUE(fails_with(outcome(Mishap::exception, false), ErrorKind::closed,
                         R"(the relay "it" failed: a bug)"));
}

TEST_P(PipelineFailure, ShuttingTheNodeDownFailsJoin) {
  auto running = Pipeline(node())
                     .producer<Counter>(placed(), kEndless)
                     .lossless()
                     .relay<Forwarder>(placed())
                     .consumer<Summer>(placed())
                     .start()
                     .unwrap();
  node().shutdown();
  EXPECT_TRUE(fails_with(running.join(), ErrorKind::closed, ""));
}

class LosslessPipeline : public Placed {};
INSTANTIATE_TEST_SUITE_P(In, LosslessPipeline, ::testing::Bool(), placement_name);

TEST_P(LosslessPipeline, KillingRelaysAtRandomLosesRepeatsAndReordersNothing) {
  std::mt19937_64 random(seed());
  const auto count = gauge();
  std::atomic<std::uint32_t> downs = 0;
  auto running = Pipeline(node(), {.depth = 16,
                                   .max_restarts = 1000,
                                   .on_down = [&](const Down& /*down*/) { ++downs; }})
                     .producer<Counter>(placed(), kEndless)
                     .lossless()
                     .relay<Forwarder>(placed())
                     .relay<Cloner>(placed(2))
                     .relay<Forwarder>(placed())
                     .consumer<Collector>(placed(), count)
                     .consumer<Collector>(placed(2))
                     .start()
                     .unwrap();

  // Only a relay whose predecessor's death has been seen is killed, so no pid is ever stale.
  std::array<std::uint32_t, 5> kills{};
  for (Number round = scaled(12, 300); round > 0; --round) {
    if (random() % 2 == 0) {
      ASSERT_TRUE(count.reaches(*count + 20));
    }
    for (std::size_t relay = 1; relay < kills.size(); ++relay) {
      if (random() % 2 == 0) continue;
      ASSERT_TRUE(testing::eventually([&] {
        const Stage stage = running.stages()[relay];
        return stage.restarts == kills.at(relay) && stage.pid != 0;
      }));
      kill(running.stages()[relay]);
      ++kills.at(relay);
    }
  }
  ASSERT_TRUE(count.reaches(*count + 100));
  running.stop();

  const auto seen = running.join_all().unwrap();
  EXPECT_EQ(seen[0], numbers_below(*count));
  Numbers merged;
  std::ranges::merge(seen[1], seen[2], std::back_inserter(merged));
  EXPECT_EQ(merged, seen[0]);
  EXPECT_EQ(downs, std::accumulate(kills.begin(), kills.end(), 0U));
  EXPECT_EQ(running.stages()[0].stats.value().live_blocks, 1 - Number{GetParam()});  // The gauge.
}

TEST_P(LosslessPipeline, ItemsAreSentAgainWhileTheProducerIsBlocked) {
  const auto count = gauge();
  std::vector<Stage> restarted;
  auto running =
      Pipeline(node(), {.on_restart = [&](const Stage& stage) { restarted.push_back(stage); }})
          .producer<Stuck>(placed(), 5)
          .lossless()
          .relay<Saboteur>(placed(), 4, Mishap::exception, gauge(2))
          .consumer<Collector>(placed(), count)
          .start()
          .unwrap();
  ASSERT_TRUE(count.reaches(5));
  running.stop();
  EXPECT_EQ(running.join().unwrap(), numbers_below(5));
  ASSERT_EQ(restarted.size(), 2);
  EXPECT_EQ(restarted[1].restarts, 2);
  EXPECT_EQ(restarted[1].ref, running.stages()[1].ref);
}

TEST_P(LosslessPipeline, TheLastItemSurvivesACrashAfterTheStreamHasEnded) {
  auto running = Pipeline(node(), {.ordered = false})
                     .producer<Counter>(placed(), 10)
                     .lossless()
                     .relay<Saboteur>(placed(2), 4, Mishap::exception, gauge(1))
                     .consumer<Collector>(placed())
                     .start()
                     .unwrap();
  EXPECT_THAT(running.join().unwrap(), ::testing::UnorderedElementsAreArray(numbers_below(10)));
}

TEST_P(LosslessPipeline, KeptItemsDoNotStallAPoolSmallerThanTheDepth) {
  constexpr std::uint64_t kPool = 64 << 10;
  start_node({.pool_bytes = kPool});
  auto running =
      Pipeline(node(), {.depth = 100'000})
          .producer<Counter>({.own_process = GetParam(), .spawn = {.pool_bytes = kPool}}, 5000)
          .lossless()
          .relay<Forwarder>(placed())
          .consumer<Summer>(placed())
          .start()
          .unwrap();
  EXPECT_EQ(running.join(60s).unwrap(), 5000 * 4999 / 2);
}

TEST_P(LosslessPipeline, AnItemThatAlwaysCrashesTheRelayFailsThePipeline) {
  const auto outcome = [&](Timeout period) {
    return Pipeline(node(), {.max_restarts = 2, .restart_period = period})
        .producer<Counter>(placed(), kEndless)
        .lossless()
        .relay<Saboteur>(placed(), 50, Mishap::exception)
        .consumer<Summer>(placed())
        .start()
        .unwrap()
        .join();
  };
  EXPECT_TRUE(fails_with(outcome(1h), ErrorKind::closed, "a bug, and has used up its 2 restarts"));
  EXPECT_TRUE(
      fails_with(outcome(0s), ErrorKind::closed, "a bug, and one item has not got through"));
}

TEST_P(LosslessPipeline, ACallbackThatThrowsFailsThePipeline) {
  auto running = Pipeline(node(), {.on_down = [](const Down& /*down*/) { throw Error("no"); }})
                     .producer<Counter>(placed(), kEndless)
                     .lossless()
                     .relay<Saboteur>(placed(), 5, Mishap::exception)
                     .consumer<Summer>(placed())
                     .start()
                     .unwrap();
  EXPECT_TRUE(fails_with(running.join(), ErrorKind::failed, "on_down threw: no"));
}

class PipelineOfProcesses : public Placed {
 protected:
  /// A lossless one whose relay has just been killed.
  auto after_a_kill(const Gauge& starts, Number doomed, const Gauge& allowed) {
    const auto count = gauge();
    // With this period the budget is never used up.
    auto running = Pipeline(node(), {.max_restarts = 3, .restart_period = 0s})
                       .producer<Counter>(placed(), kEndless)
                       .lossless()
                       .relay<Phoenix>(placed(), starts, doomed, allowed)
                       .consumer<Collector>({}, count)
                       .start()
                       .unwrap();
    EXPECT_TRUE(count.reaches(10));
    kill(running.stages()[1]);
    return running;
  }
};
INSTANTIATE_TEST_SUITE_P(In, PipelineOfProcesses, ::testing::Values(true), placement_name);

TEST_P(PipelineOfProcesses, ALinkThatIsCutBetweenLiveStagesFailsJoin) {
  const std::array names = {R"(the producer "a")", R"(the relay "b")", R"(the relay "c")",
                            R"(the consumer "d")"};
  const auto named = [](const char* name) {
    return StageOptions{.own_process = true, .spawn = {.name = name}};
  };
  struct Cut {
    std::size_t from, to, by;
    bool to_was_restarted = false;
  };
  for (const Cut cut : {Cut{0, 1, 1}, Cut{1, 2, 1}, Cut{2, 3, 3}, Cut{3, 0, 3}, Cut{0, 1, 1, true},
                        Cut{1, 2, 2, true}}) {
    const std::array orders = {gauge(), gauge(), gauge(), gauge()};
    const auto count = gauge();
    auto running = Pipeline(node())
                       .producer<Counter>(named("a"), kEndless)
                       .lossless()
                       .relay<CuttingRelay>(named("b"), orders[1])
                       .relay<CuttingRelay>(named("c"), orders[2])
                       .consumer<CuttingConsumer>(named("d"), orders[3], count)
                       .start()
                       .unwrap();
    if (cut.to_was_restarted) {
      kill(running.stages()[cut.to]);
      ASSERT_TRUE(testing::eventually([&] { return running.stages()[cut.to].restarts == 1; }));
    }
    ASSERT_TRUE(count.reaches(*count + 100));
    const auto other_end = running.stages()[cut.from + cut.to - cut.by].ref;
    *orders.at(cut.by) = static_cast<Number>(other_end.id().node);
    const auto words = std::string(names.at(cut.from)) + " lost its link to " + names.at(cut.to);
    EXPECT_TRUE(fails_with(running.join(10s), ErrorKind::closed, words));
  }
}

TEST_P(PipelineOfProcesses, ARelayThatDiesAsItRestartsIsTriedAgainButNotForEver) {
  auto starts = gauge();
  auto running = after_a_kill(starts, 2, gauge(kEndless));
  ASSERT_TRUE(starts.reaches(4));
  running.stop();
  const auto seen = running.join(30s).unwrap();
  EXPECT_EQ(seen, numbers_below(std::ssize(seen)));

  starts = gauge();
  EXPECT_TRUE(fails_with(after_a_kill(starts, 3, gauge(kEndless)).join(10s), ErrorKind::closed,
                         "has used up its 3 restarts"));
  EXPECT_EQ(*starts, 4);
}

TEST_P(PipelineOfProcesses, AStageThatCannotBeToldOfTheNewRelayFailsJoin) {
  const auto starts = gauge();
  const auto allowed = gauge(1);
  auto running = after_a_kill(starts, 0, allowed);
  ASSERT_TRUE(starts.reaches(2));
  const auto outcome = [&] {
    const SoftLimit limit(0, RLIMIT_FSIZE, 0);  // The introduction needs a journal.
    ++*allowed;
    return running.join(10s);
  }();
  ASSERT_TRUE(fails_with(outcome, ErrorKind::exhausted, "ulimit -f"));
  EXPECT_THAT(outcome.error().message(), ::testing::HasSubstr("died of signal 9 (Killed): "));
}

}  // namespace
}  // namespace baton::test
