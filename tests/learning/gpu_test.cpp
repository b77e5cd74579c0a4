#include "tests/gpu_support/gpu_test.hpp"

#include <gmock/gmock.h>

#include <baton/episode_writer.hpp>
#include <baton/gpu_pool.hpp>

#include "tests/learning/cast.hpp"

namespace baton::test {
namespace {

using ::testing::AnyOf;
using ::testing::Each;
using ::testing::ElementsAre;

using GpuLearning = GpuTest;

TEST_F(GpuLearning, ReadersSeeWeightsOnlyAfterTheKernelThatWritesThemAndTakeNoCopy) {
  constexpr std::int64_t kElements = 1024;
  auto [publisher, reader] = Weights::create(node()).unwrap();
  std::vector<ActorRef<Subscriber>> readers;
  for (int index = 0; index < 3; ++index) {
    readers.push_back(
        node().spawn_process<Subscriber>({.dedicated_thread = true}, reader).unwrap());
  }
  for (std::uint64_t number = 1; number <= 3; ++number) {
    auto tensor = node().tensor<float>({kElements}, cuda(0)).unwrap();
    fill(tensor, 0);
    slow_add(tensor, static_cast<float>(number));
    publisher.publish({{"w", std::move(tensor).freeze()}}).get().unwrap();
    for (const auto& each : readers) {
      EXPECT_EQ(each.ask(number).get().unwrap().sum, static_cast<double>(number * kElements));
    }
  }
  EXPECT_EQ(reader.latest().unwrap().tensors.at("w").device(), cuda(0));
  EXPECT_EQ(node().stats().bytes_copied, 0);
  EXPECT_TRUE(testing::eventually([&] {
    return gpu::pool_stats(node(), cuda(0)).unwrap().active.current == kElements * sizeof(float);
  }));
}

TEST_F(GpuLearning, ReplayKeepsEachTensorWhereTheFirstRecordHadIt) {
  const auto replay = Replay::create(node(), {.capacity = 4, .sampling = Sampling::fifo}).unwrap();
  const auto writer = node().spawn_process<Player>({.dedicated_thread = true}, replay).unwrap();
  writer.ask(Errand{.first = 0, .count = 3, .on_gpu = true}).get().unwrap();
  EXPECT_THAT(stamps_of(replay.sample(2).unwrap()), ElementsAre(0, 1));
  writer.ask(Errand{.first = 3, .count = 3}).get().unwrap();
  writer.kill();

  auto batch = replay.sample(4).unwrap();
  EXPECT_EQ(batch.records["obs"]["image"].get_if<TensorMut>()->device(), cuda(0));
  EXPECT_EQ(batch.records["obs"]["speed"].get_if<TensorMut>()->device(), cpu());
  EXPECT_THAT(stamps_of(std::move(batch)), ElementsAre(2, 3, 4, 5));
  EXPECT_TRUE(testing::eventually([&] { return node().stats().borrowed_blocks == 0; }));
}

TEST_F(GpuLearning, ReplayOnAGpuTakesRecordsFromTheHost) {
  const auto replay = Replay::create(node(), {.capacity = 2, .device = cuda(0)}).unwrap();
  for (int stamp = 0; stamp < 5; ++stamp) replay.insert(experience(node(), stamp)).unwrap();
  auto batch = replay.sample(16).unwrap();
  EXPECT_EQ(batch.records["reward"].get_if<TensorMut>()->device(), cuda(0));
  const auto keys = batch.keys;
  EXPECT_THAT(keys, Each(AnyOf(3, 4)));
  EXPECT_THAT(stamps_of(std::move(batch)), ::testing::ElementsAreArray(keys));
  EXPECT_EQ(Replay::create(node(), {.device = cuda(63)}).error().kind(), ErrorKind::unsupported);
}

TEST_F(GpuLearning, RecordsOfEpisodesAreMadeOnTheGpu) {
  using NamedTensors = std::map<std::string, Tensor>;
  const Episodes episodes{.stack = {{"obs", 2}},
                          .next = {"obs"},
                          .n_steps = 2,
                          .discount = 0.5,
                          .padding = StackPadding::zeros,
                          .sequence_length = 3};
  const auto replay =
      Replay::create(node(), {.capacity = 8, .device = cuda(0), .episodes = episodes}).unwrap();
  EpisodeWriter writer(replay);
  for (const float stamp : {1.0F, 2.0F}) {
    const auto obs = full(node(), {}, stamp).to(cuda(0)).unwrap();
    const auto reward = node().copy_of(std::vector<double>{stamp}, {}).unwrap().freeze();
    writer.append(NamedTensors{{"obs", obs}, {"reward", reward.to(cuda(0)).unwrap()}}).unwrap();
  }
  writer.end(NamedTensors(), Ending::terminated).unwrap();
  const auto records = replay.sample(1).unwrap().records.to<NamedTensors>().unwrap();
  for (const auto& [name, tensor] : records) EXPECT_EQ(tensor.device(), cuda(0)) << name;
  EXPECT_THAT(elements_of(records.at("obs")), ElementsAre(0, 1, 1, 2, 0, 0));
  EXPECT_THAT(elements_of(records.at("next_obs")), ElementsAre(2, 0, 2, 0, 0, 0));
  EXPECT_THAT(elements_of(records.at("reward")), ElementsAre(2, 2, 0));
}

TEST_F(GpuLearning, ReplayGivesRowsOfVaryingLengthOnTheGpuThatTheyCameFrom) {
  const auto replay =
      Replay::create(node(), {.capacity = 2, .sampling = Sampling::fifo, .varying = {"record"}})
          .unwrap();
  replay.insert(node().copy_of(full(node(), {1}, 5), cuda(0)).unwrap()).unwrap();
  replay.insert(std::vector{1, 2}).unwrap();
  replay.insert_batch(replay.sample(2).unwrap().records).unwrap();
  const auto rows = replay.sample(2).unwrap().records.to<Padded>().unwrap();
  EXPECT_EQ(rows.values.device(), cuda(0));
  EXPECT_THAT(elements_of(rows.values), ElementsAre(5, 0, 1, 2));
  EXPECT_THAT(elements_of<std::int64_t>(rows.lengths), ElementsAre(1, 2));
}

TEST_F(GpuLearning, ReplayWidensIntegersOnAGpu) {
  const auto replay =
      Replay::create(node(), {.capacity = 2, .sampling = Sampling::fifo, .device = cuda(0)})
          .unwrap();
  replay.insert(3).unwrap();
  replay.insert(0.5).unwrap();
  EXPECT_THAT(elements_of<double>(replay.sample(2).unwrap().records.to<Tensor>().unwrap()),
              ElementsAre(3, 0.5));
}

}  // namespace
}  // namespace baton::test

int main(int argc, char** argv) {
  using namespace baton::test;  // NOLINT(google-build-using-namespace)
  return gpu_main<Subscriber, Player>(argc, argv);
}
