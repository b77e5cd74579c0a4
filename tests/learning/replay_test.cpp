#include <gmock/gmock.h>

#include <baton/testing.hpp>
#include <cmath>
#include <csignal>
#include <numeric>

#include "tests/learning/cast.hpp"
#include "tests/support/fails_with.hpp"
#include "tests/support/process.hpp"
#include "tests/support/support.hpp"

namespace baton::test {
namespace {

using namespace std::chrono_literals;
using ::testing::Each;
using ::testing::ElementsAre;
using testing::eventually;

InsertOptions briefly() { return {.timeout = 1ms}; }

class Replaying : public testing::Test {
 protected:
  Replay make(const ReplayOptions& options) { return Replay::create(node(), options).unwrap(); }
  ActorRef<Player> player(const Replay& replay) {
    return node().spawn_process<Player>({.dedicated_thread = true}, replay).unwrap();
  }
  void fill(const Replay& replay, int first, int count) {
    for (int stamp = first; stamp < first + count; ++stamp) {
      replay.insert(experience(node(), stamp)).unwrap();
    }
  }
};

struct EndlessWriter {
  using Accepts = Messages<Replay>;
  void handle(const Replay& replay) const {
    while (true) replay.insert(1.0).unwrap();
  }
};

TEST_F(Replaying, ShutdownGivesUpAnEndlessLoopOfInsertsByName) {
  std::string said;
  auto own = Node::start({.on_log = [&](LogLevel, std::string_view line) { said += line; },
                          .stop_timeout = std::chrono::seconds(1)})
                 .unwrap();
  const auto writer =
      own.spawn<EndlessWriter>({.name = "writer", .dedicated_thread = true}).unwrap();
  writer.tell(Replay::create(own, {.capacity = 8}).unwrap()).unwrap();
  own.shutdown();
  EXPECT_THAT(said, ::testing::HasSubstr("gave up waiting for \"writer\""));
  EXPECT_TRUE(writer.join().is_ok());
}

/// Passes if 40,000 draws fit `weights`, which are for the keys from `first` on. The bound is the
/// chi-squared quantile that a right sampler passes once in 10^9 times, by Wilson and Hilferty.
::testing::AssertionResult draws_follow(const Replay& replay, std::uint64_t first,
                                        const std::vector<double>& weights) {
  constexpr int kDraws = 40'000;
  const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
  const auto batch = replay.sample(kDraws).unwrap();
  const auto stored = batch.records.get_if<TensorMut>()->span<std::int64_t>().unwrap();
  std::vector<double> counts(weights.size());
  for (std::size_t draw = 0; draw < batch.keys.size(); ++draw) {
    const std::uint64_t key = batch.keys[draw];
    const double chance = weights.at(key - first) / total;
    if (chance == 0 || std::abs(batch.probabilities[draw] - chance) > 1e-12 ||
        std::cmp_not_equal(stored[draw], key)) {
      return ::testing::AssertionFailure()
             << "key " << key << " came as " << stored[draw] << " with the probability "
             << batch.probabilities[draw] << ", not " << chance;
    }
    ++counts[key - first];
  }
  double chi_squared = 0;
  double freedom = -1;
  for (std::size_t index = 0; index < weights.size(); ++index) {
    if (weights[index] == 0) continue;
    const double expected = kDraws * weights[index] / total;
    chi_squared += std::pow(counts[index] - expected, 2) / expected;
    ++freedom;
  }
  const double variance = 2 / (9 * freedom);
  const double bound = freedom * std::pow(1 - variance + (6 * std::sqrt(variance)), 3);
  if (chi_squared < bound) return ::testing::AssertionSuccess();
  return ::testing::AssertionFailure() << "chi-squared is " << chi_squared << ", over " << bound;
}

TEST_F(Replaying, UniformDrawsAreEvenOverTheNewestRecords) {
  const auto replay = make({.capacity = 37, .seed = seed()});
  for (int key = 0; key < 20; ++key) replay.insert(key).unwrap();
  EXPECT_TRUE(draws_follow(replay, 0, std::vector(20, 1.0)));
  for (int key = 20; key < 100; ++key) EXPECT_EQ(replay.insert(key).unwrap(), key);
  EXPECT_TRUE(draws_follow(replay, 63, std::vector(37, 1.0)));
}

TEST_F(Replaying, PrioritizedDrawsFollowThePrioritiesThroughUpdatesAndEvictions) {
  const auto replay = make(
      {.capacity = 7, .sampling = Sampling::prioritized, .priority_exponent = 0.5, .seed = seed()});
  for (int key = 0; key < 10; ++key) replay.insert(key, {.priorities = {1.0 * key * key}}).unwrap();
  EXPECT_TRUE(draws_follow(replay, 3, {3, 4, 5, 6, 7, 8, 9}));

  // The key 2 is gone, and 9 has its row.
  EXPECT_EQ(replay.update_priorities({4, 5, 2}, {0, 144, 1e6}).unwrap(), 2);
  replay.insert(10).unwrap();
  EXPECT_TRUE(draws_follow(replay, 4, {0, 12, 6, 7, 8, 9, 12}));

  for (const double bad : {-1.0, std::nan(""), 1e31}) {
    EXPECT_TRUE(fails_with(replay.update_priorities({4, 5}, {1, bad}), ErrorKind::invalid_argument,
                           "a priority is from 0"));
  }
  EXPECT_TRUE(fails_with(replay.update_priorities({4, 11}, {1, 1}), ErrorKind::invalid_argument,
                         "the key 11"));
  EXPECT_TRUE(fails_with(replay.insert(11, {.priorities = {1, 2}}), ErrorKind::invalid_argument,
                         "2 priorities for 1"));
  EXPECT_TRUE(draws_follow(replay, 4, {0, 12, 6, 7, 8, 9, 12}));

  replay.update_priorities({5, 6, 7, 8, 9, 10}, std::vector(6, 0.0)).unwrap();
  EXPECT_TRUE(draws_follow(replay, 4, std::vector(7, 1.0)));
}

TEST_F(Replaying, SeedDecidesTheDraws) {
  const auto draw = [&](std::uint64_t from) {
    const auto replay = make({.capacity = 8, .seed = from});
    replay.insert_batch(std::vector{0, 1, 2, 3, 4, 5, 6, 7}).unwrap();
    return replay.sample(64).unwrap().keys;
  };
  EXPECT_EQ(draw(1), draw(1));
  EXPECT_NE(draw(1), draw(2));
}

TEST_F(Replaying, FifoGivesEveryWritersRecordsOnceAndInOrder) {
  const auto replay = make({.capacity = 16, .sampling = Sampling::fifo});
  std::vector<ActorRef<Player>> writers;
  for (int index = 0; index < 4; ++index) {
    writers.push_back(player(replay));
    writers.back().tell(Errand{index * 1000, 100}).unwrap();
  }
  std::array<std::int64_t, 4> next = {0, 1000, 2000, 3000};
  for (int round = 0; round < 40; ++round) {
    for (const auto stamp : stamps_of(replay.sample(10, kLongEnough).unwrap())) {
      ASSERT_EQ(stamp, next.at(stamp / 1000)++);
    }
  }
  EXPECT_THAT(next, ElementsAre(100, 1100, 2100, 3100));
  EXPECT_EQ(replay.stats().unwrap().size, 0);
}

TEST_F(Replaying, BatchGoesInWholeAcrossTheLastRowOrNotAtAll) {
  const auto source = make({.capacity = 8, .sampling = Sampling::fifo});
  fill(source, 0, 7);
  const auto replay = make({.capacity = 5, .sampling = Sampling::fifo});
  EXPECT_EQ(replay.insert_batch(source.sample(3).unwrap().records).unwrap(), 0);
  const auto four = source.sample(4).unwrap().records.to<Experiences>().unwrap();
  EXPECT_TRUE(fails_with(replay.insert_batch(four, briefly()), ErrorKind::timed_out,
                         "room: it holds 3 of 5"));
  EXPECT_THAT(stamps_of(replay.sample(2).unwrap()), ElementsAre(0, 1));
  EXPECT_EQ(replay.insert_batch(four).unwrap(), 3);
  EXPECT_THAT(stamps_of(replay.sample(5).unwrap()), ElementsAre(2, 3, 4, 5, 6));
}

TEST_F(Replaying, NumberThatDoesNotFitItsColumnIsRefused) {
  const auto replay = make({.capacity = 4, .sampling = Sampling::fifo});
  const auto row = node().copy_of(std::vector{1.0F, 2.0F}, {2}).unwrap().freeze();
  replay.insert(std::pair(0, row)).unwrap();
  const auto refuses = [&](auto record) {
    return fails_with(replay.insert(std::move(record)), ErrorKind::type_mismatch, "does not fit");
  };
  EXPECT_TRUE(refuses(std::pair(1, std::vector{1.0, 1e300})));
  EXPECT_TRUE(refuses(std::pair(1, std::vector{1, (1 << 24) + 1})));
  EXPECT_TRUE(refuses(std::pair(UINT64_MAX, row)));
  EXPECT_EQ(replay.insert(std::pair(INT64_MAX, std::vector{0.1, -HUGE_VAL})).unwrap(), 1);
  EXPECT_TRUE(refuses(std::pair(0.5, row)));  // No `f64` holds that integer.
  const auto kept = std::move(replay.sample(2).unwrap().records[1]).to<Tensor>();
  EXPECT_THAT(kept->span<float>().unwrap(), ElementsAre(1, 2, 0.1F, -HUGE_VALF));
}

TEST_F(Replaying, WritersThatAreKilledLeaveWholeRecordsAndPinNothing) {
  std::mt19937_64 random(seed());
  const auto replay = make({.capacity = 64});
  for (int round = 0; round < scaled(10, 300); ++round) {
    const auto writer = player(replay);
    const std::uint64_t enough = replay.stats().unwrap().inserted + 1 + (random() % 40);
    writer.tell(Errand{round * 10'000, INT32_MAX / 2}).unwrap();
    while (replay.stats().unwrap().inserted < enough) stamps_of(replay.sample(32).unwrap());
    writer.kill();
    writer.join().unwrap();
    stamps_of(replay.sample(256).unwrap());
  }
  EXPECT_TRUE(eventually([&] {
    const Stats stats = node().stats();
    return stats.borrowed_blocks == 0 && stats.pinned_bytes == 0 &&
           stats.live_bytes == replay.stats().unwrap().bytes;
  }));
  EXPECT_EQ(replay.stats().unwrap().bytes, 64 * ((7 * sizeof(float)) + 16));
}

TEST_F(Replaying, CallersThatDieWhileTheyWaitLeaveAndTakeNothing) {
  const auto replay = make({.capacity = 2, .sampling = Sampling::fifo});
  const auto die_waiting = [&](Errand errand) {
    const auto caller = player(replay);
    auto done = caller.ask(errand);
    EXPECT_TRUE(fails_with(done.get(100ms), ErrorKind::timed_out, ""));
    caller.kill();
    caller.join().unwrap();
    static_cast<void>(replay.stats());  // It follows whatever the caller had sent.
  };
  die_waiting({.count = -2});
  fill(replay, 0, 2);
  die_waiting({.first = 7, .count = 1});
  EXPECT_TRUE(eventually([&] { return node().stats().borrowed_blocks == 0; }));
  EXPECT_THAT(stamps_of(replay.sample(2, kLongEnough).unwrap()), ElementsAre(0, 1));
  EXPECT_EQ(replay.stats().unwrap().inserted, 2);
}

TEST_F(Replaying, SideThatIsAheadOfSamplesPerInsertWaitsUntilItsDeadline) {
  const auto replay = make({.min_size = 3, .samples_per_insert = 2, .tolerance = 4});
  fill(replay, 0, 2);
  EXPECT_TRUE(fails_with(replay.sample(1, 1ms), ErrorKind::timed_out, "min_size records"));
  fill(replay, 2, 4);  // Which earns 6 samples.
  EXPECT_TRUE(fails_with(replay.insert(experience(node(), 6), briefly()), ErrorKind::timed_out,
                         "samplers to catch up"));
  replay.sample(10).unwrap();
  replay.sample(1).unwrap();
  EXPECT_TRUE(fails_with(replay.sample(1, 0s), ErrorKind::timed_out, "writers to catch up"));
  const ReplayStats stats = replay.stats().unwrap();
  EXPECT_EQ(std::tuple(stats.size, stats.inserted, stats.sampled), std::tuple(6, 6, 11));
}

TEST_F(Replaying, FastWritersKeepToSamplesPerInsertEvenWithNoTolerance) {
  const auto replay = make({.capacity = 50, .samples_per_insert = 4, .tolerance = 0});
  const std::array writers = {player(replay), player(replay)};
  for (const auto& writer : writers) writer.tell(Errand{0, INT32_MAX}).unwrap();
  for (int round = 0; round < 100; ++round) {
    replay.sample(7, kLongEnough).unwrap();
    const ReplayStats stats = replay.stats().unwrap();
    const auto surplus = static_cast<std::int64_t>((4 * (stats.inserted - 1)) - stats.sampled);
    ASSERT_GE(surplus, -7);
    ASSERT_LE(surplus, 4);
  }
  replay.close().unwrap();
}

TEST_F(Replaying, ClosingEndsEveryWaitAndFifoGivesWhatIsLeft) {
  const auto replay = make({.capacity = 3, .sampling = Sampling::fifo});
  auto writing = player(replay).ask(Errand{0, 4});
  EXPECT_TRUE(eventually([&] { return replay.stats().unwrap().size == 3; }));
  replay.close().unwrap();
  EXPECT_TRUE(fails_with(writing.get(), ErrorKind::closed, "has been closed"));
  EXPECT_THAT(stamps_of(replay.sample(2).unwrap()), ElementsAre(0, 1));
  EXPECT_THAT(stamps_of(replay.sample(2).unwrap()), ElementsAre(2));
  EXPECT_TRUE(fails_with(replay.sample(2), ErrorKind::closed, "has been closed"));
}

TEST_F(Replaying, StoppedReplayTimesOutAndDeadOneEndsTheWait) {
  const auto owner = player(make({}));
  const auto [replay, pid] = owner.ask(std::monostate{}).get().unwrap();
  const auto sampler = player(replay);
  auto sampling = sampler.ask(Errand{.count = -1});
  suspend(pid);
  EXPECT_TRUE(eventually([&, &far = replay] {
    return static_cast<bool>(fails_with(far.stats(0s), ErrorKind::timed_out, "may still act"));
  }));
  owner.kill();
  EXPECT_TRUE(fails_with(sampling.get(), ErrorKind::closed, "\"far\""));
}

TEST_F(Replaying, SharedWorkerIsRefusedBeforeAnythingIsInserted) {
  const auto replay = make({});
  EXPECT_TRUE(fails_with(node().spawn<Player>(replay).unwrap().ask(Errand{0, 1}).get(),
                         ErrorKind::would_block, "dedicated_thread"));
  EXPECT_EQ(replay.stats().unwrap().inserted, 0);
}

TEST_F(Replaying, RecordThatIsUnlikeTheFirstIsRefusedByNameAndOverwritesNothing) {
  const auto replay = make({.capacity = 1});
  EXPECT_TRUE(fails_with(replay.insert(1, {.priorities = {1}}), ErrorKind::invalid_argument,
                         "prioritized"));
  fill(replay, 5, 1);
  const auto refuses = [&](std::string_view words, void (*spoil)(Value&)) {
    auto record = Value::from(experience(node(), 6)).unwrap();
    spoil(record);
    EXPECT_TRUE(fails_with(replay.insert(std::move(record)), ErrorKind::type_mismatch, words));
  };
  refuses("record.reward is missing", [](Value& record) { record["reward"] = Value(); });
  refuses("record.reward is text", [](Value& record) { record["reward"] = "high"; });
  refuses("record.stamp does not fit i64", [](Value& record) { record["stamp"] = UINT64_MAX; });
  refuses("record.obs.image is f32[], not f32[3, 2]",
          [](Value& record) { record["obs"]["image"] = 1; });
  refuses(R"(record.obs["a\n"] is one too many)",
          [](Value& record) { record["obs"].get_if<Value::Map>()->emplace_back("a\n", 1); });
  auto uneven = replay.sample(1).unwrap().records.to<Experiences>().unwrap();
  uneven.reward = uneven.reward.expand({2}).unwrap();
  EXPECT_TRUE(fails_with(replay.insert_batch(uneven), ErrorKind::type_mismatch, "has 2 rows"));
  EXPECT_TRUE(fails_with(replay.insert_batch(replay.sample(2).unwrap().records),
                         ErrorKind::invalid_argument, "from 1 to 1 records, not 2"));
  EXPECT_THAT(stamps_of(replay.sample(1).unwrap()), ElementsAre(5));
}

TEST_F(Replaying, WhatThePoolCannotHoldIsAnErrorThatLosesNoRecord) {
  start_node({.pool_bytes = 1 << 20});
  const auto replay = make({.capacity = 3, .sampling = Sampling::fifo});
  const Tensor one = full(node(), {}, 2);
  EXPECT_TRUE(fails_with(replay.insert(one.expand({100'000}).unwrap()), ErrorKind::exhausted,
                         "room for 3 of record, which is f32[100000]"));
  replay.insert_batch(one.expand({3, 50'000}).unwrap()).unwrap();
  EXPECT_TRUE(fails_with(replay.sample(3), ErrorKind::exhausted, ""));
  const auto batch = replay.sample(1).unwrap();
  EXPECT_THAT(batch.keys, ElementsAre(0));
  EXPECT_THAT(elements_of(*batch.records.get_if<TensorMut>()), Each(2));
}

TEST_F(Replaying, OptionsAndCountsThatAreOutOfRangeAreNamed) {
  const auto refuses = [&](std::string_view words, const ReplayOptions& options) {
    EXPECT_TRUE(fails_with(Replay::create(node(), options), ErrorKind::invalid_argument, words));
  };
  refuses("capacity", {.capacity = 0});
  refuses("min_size", {.capacity = 2, .min_size = 3});
  refuses("priority_exponent", {.priority_exponent = std::nan("")});
  refuses("tolerance", {.tolerance = -1});
  refuses("each record once", {.sampling = Sampling::fifo, .samples_per_insert = 1});
  const auto replay = make({.capacity = 4, .sampling = Sampling::fifo});
  EXPECT_TRUE(fails_with(replay.sample(0), ErrorKind::invalid_argument, "not 0"));
  EXPECT_TRUE(fails_with(replay.sample(5), ErrorKind::invalid_argument, "from 1 to 4"));
  EXPECT_TRUE(fails_with(replay.insert(std::monostate{}), ErrorKind::invalid_argument, "from 1"));
}

}  // namespace
}  // namespace baton::test
