#include <baton/batcher.hpp>
#include <baton/episode_writer.hpp>
#include <baton/episodes.hpp>
#include <baton/group.hpp>
#include <baton/padded.hpp>
#include <baton/reduction.hpp>
#include <baton/replay.hpp>
#include <baton/testing/ranks.hpp>
#include <baton/weights.hpp>
#include <cstdlib>

#include "tests/surface/surface.hpp"

namespace surface {

using baton::Reduction;

static_assert(count_from_zero({Reduction::sum, Reduction::product, Reduction::min, Reduction::max,
                               Reduction::mean}));
static_assert(count_from_zero({baton::GroupBackend::shared_memory, baton::GroupBackend::gloo,
                               baton::GroupBackend::nccl}));
static_assert(count_from_zero({baton::Sampling::fifo, baton::Sampling::uniform,
                               baton::Sampling::prioritized}));
static_assert(baton::GroupOptions::kMaxSize >= 256 && baton::Group::kMaxStarted >= 4096);
static_assert(baton::ReplayOptions::kMaxCapacity >= 1 << 28 && baton::Replay::kMaxBatch >= 1 << 20);
static_assert(baton::BatchOptions::kMaxOpenBatches >= 64);
static_assert(baton::Message<baton::Replay> && baton::Message<baton::WeightsPublisher> &&
              baton::Message<baton::WeightsReader>);

TEST_F(Surface, Batchers) {
  const baton::BatchOptions options{
      .max_size = baton::BatchOptions::kMaxSize, .max_delay = 1h, .device = baton::cpu()};
  play(node(), [&](baton::Context& context) {
    baton::Batcher<Tensor> batcher(options, [](Tensor batch) {
      CHECK(batch.shape() == Shape({2, 3}));
      return batch.select(1, 2);
    });
    auto first = batcher.add(counted({3}).freeze(), context);
    const auto second = batcher.add(counted({3}).freeze(), context);
    CHECK(!first.is_ready());
    batcher.flush(context);
    CHECK(floats_of(*first.get()) == Floats{2} && second.is_ready());
    return context.node().spawn<Adder>(0)->ask(0);
  });
}

TEST_F(Surface, PaddingBatchers) {
  const baton::BatchOptions options{.pad = {baton::Padding{.path = "", .value = -1}},
                                    .pad_side = baton::PadSide::left,
                                    .pad_axis = 0,
                                    .max_length = 3,
                                    .result_side = baton::PadSide::right,
                                    .as_list = {}};
  play(node(), [&](baton::Context& context) {
    baton::Batcher<baton::Padded> batcher(options, [](baton::Padded batch) { return batch; });
    auto shorter = batcher.add(counted({2}).freeze(), context);
    const auto longer = batcher.add(counted({3}).freeze(), context);
    batcher.flush(context);
    const baton::Padded row = shorter.get().unwrap();
    CHECK(floats_of(row.values) == Floats{-1, 0} && row.lengths.rank() == 0 && longer.is_ready());
    return context.node().spawn<Adder>(0)->ask(0);
  });
}

/// What each of two ranks does.
void use_a_group(baton::testing::Rank& rank) {
  const baton::GroupOptions options{.meeting = rank.argument<std::string>(),
                                    .rank = rank.number(),
                                    .size = rank.size(),
                                    .backend = baton::GroupBackend::shared_memory,
                                    .timeout = 60s,
                                    .address = "",
                                    .device = std::nullopt};
  const auto group = baton::Group::join(rank.node(), options).unwrap();
  CHECK(group.rank() == rank.number() && group.size() == 2);
  const auto own = static_cast<float>(group.rank());
  const auto make = [&](const Floats& values) {
    return rank.node().copy_of(values, {std::ssize(values)}).unwrap().share();
  };

  for (const bool start : {false, true}) {
    const SharedTensor part = make({own + 1});
    const SharedTensor whole = make({0, 0});
    CHECK(start ? group.start_barrier().get() : group.barrier());
    CHECK(start ? group.start_all_gather(part, whole).get() : group.all_gather(part, whole));
    CHECK(floats_of(whole) == Floats{1, 2});
    CHECK(start ? group.start_all_reduce(whole, Reduction::product).get()
                : group.all_reduce(whole, Reduction::product));
    CHECK(start ? group.start_reduce(whole, 0, Reduction::sum).get()
                : group.reduce(whole, 0, Reduction::sum));
    CHECK(start ? group.start_broadcast(whole, 0).get() : group.broadcast(whole, 0));
    CHECK(floats_of(whole) == Floats{2, 8});
    CHECK(start ? group.start_reduce_scatter(whole, part, Reduction::sum).get()
                : group.reduce_scatter(whole, part, Reduction::sum));
    CHECK(start ? group.start_gather(part, whole, 1).get() : group.gather(part, whole, 1));
    CHECK(start ? group.start_all_to_all(whole, whole).get() : group.all_to_all(whole, whole));
    CHECK(start ? group.start_scatter(whole, part, 1).get() : group.scatter(whole, part, 1));
    CHECK(floats_of(part) == Floats{own == 0 ? 8.0F : 16.0F});
  }

  auto indices = rank.node().tensor<std::int64_t>({1, 1}).unwrap();
  *indices.at<std::int64_t>({0, 0}).unwrap() = 3;
  const baton::SparseTensor sparse{std::move(indices).freeze(), counted({1, 2}).freeze(), {5, 2}};
  CHECK(floats_of(group.all_reduce_sparse(sparse)->values) == Floats{0, 2});

  rank.barrier();
  if (group.rank() == 1) return group.leave();
  CHECK(fails(group.barrier(), ErrorKind::closed) && group.regroup() && group.size() == 1);
}

TEST_F(Surface, Groups) {
  baton::testing::run_on_ranks({.size = 2}, use_a_group, "file:" + path("meeting"));
}

TEST_F(Surface, GroupOptionsFromALauncher) {
  ::setenv("RANK", "1", 1);
  ::setenv("WORLD_SIZE", "2", 1);
  ::setenv("MASTER_ADDR", "127.0.0.1", 1);
  ::setenv("MASTER_PORT", "29500", 1);
  const auto options = baton::GroupOptions::from_environment().unwrap();
  CHECK(options.rank == 1 && options.size == 2);
}

TEST_F(Surface, ReplayFiles) {
  const auto supervisor = baton::Supervisor::start(node()).unwrap();
  const baton::ReplayFile file{.path = path("replay"), .save_every = 60s};
  const auto replay =
      baton::Replay::supervise(supervisor, {.capacity = 8}, file, baton::ChildOptions()).unwrap();
  CHECK(replay.insert(1.0) && replay.save(file.path, 60s));
  CHECK(replay.save_async(file.path, 60s).unwrap().get().is_ok());
  CHECK(baton::Replay::load(node(), file.path, baton::cpu())->stats()->size == 1);
}

TEST_F(Surface, Replays) {
  const baton::ReplayOptions options{.capacity = 8,
                                     .sampling = baton::Sampling::prioritized,
                                     .priority_exponent = 1,
                                     .min_size = 1,
                                     .samples_per_insert = 1,
                                     .tolerance = 100,
                                     .device = baton::cpu(),
                                     .seed = 1,
                                     .name = "memory",
                                     .max_bytes = 1024,
                                     .varying = {}};
  const auto replay = baton::Replay::create(node(), options).unwrap();
  const baton::InsertOptions urgent{.priorities = {baton::InsertOptions::kMaxPriority},
                                    .timeout = 60s};
  CHECK(replay.insert(counted({2}).freeze(), urgent).unwrap() == 0);
  CHECK(replay.insert_batch(counted({2, 2}).freeze()).unwrap() == 1);
  CHECK(replay.update_priorities({0, 1, 2}, {0, 0, 1}, 60s).unwrap() == 3);

  const baton::ReplayBatch batch = replay.sample(1, 60s).unwrap();
  CHECK(floats_of(*batch.records.get_if<TensorMut>()) == Floats{2, 3});
  CHECK(batch.keys.at(0) == 2 && batch.probabilities.at(0) == 1);
  const baton::ReplayStats stats = replay.stats(60s).unwrap();
  CHECK(stats.size == 3 && stats.inserted == 3 && stats.sampled == 1 && stats.bytes == 64);
  CHECK(replay.close(60s) && fails(replay.insert(counted({2}).freeze()), ErrorKind::closed));
}

TEST_F(Surface, Episodes) {
  static_assert(count_from_zero({baton::StackPadding::repeat, baton::StackPadding::zeros}));
  static_assert(count_from_zero({baton::Ending::truncated, baton::Ending::terminated}));
  static_assert(baton::Episodes::kMaxSteps >= 1 << 16);
  const baton::Episodes episodes{.stack = {{"obs", 2}},
                                 .next = {"obs"},
                                 .n_steps = 2,
                                 .discount = 0.5,
                                 .reward = "gain",
                                 .padding = baton::StackPadding::zeros,
                                 .sequence_length = 2,
                                 .stride = 2,
                                 .pad_sequences = false};
  const auto replay =
      baton::Replay::create(node(), {.capacity = 16, .episodes = episodes}).unwrap();
  using Fields = std::map<std::string, Tensor>;
  const auto steps = [&](Shape shape) {
    return Fields{{"obs", counted(shape).freeze()}, {"gain", counted(shape).freeze()}};
  };
  baton::EpisodeWriter writer(replay);
  CHECK(writer.append(steps({})).unwrap() == 0 && writer.abandon());
  CHECK(writer.append_batch(steps({2}), {.timeout = 60s}).unwrap() == 1);
  CHECK(writer.end(Fields(), baton::Ending::terminated, 60s));
  const auto batch = replay.sample(1).unwrap();
  CHECK(floats_of(*batch.records["gain"].get_if<TensorMut>()) == Floats{0.5, 1});

  auto several = baton::VectorWriter::create(replay, 2).unwrap();
  std::vector<baton::EpisodeEnd> ends;
  ends.push_back({.environment = 1, .last = {}, .ending = baton::Ending::terminated});
  CHECK(several.append(steps({2}), {0, 1}, std::move(ends)).unwrap() == 4);
  CHECK(several.abandon({0}) && fails(several.abandon({2}), ErrorKind::invalid_argument));
}

TEST_F(Surface, Weights) {
  const baton::WeightsOptions options{.name = "policy",
                                      .first_version = baton::WeightsOptions::kMaxFirstVersion};
  const baton::Weights weights = baton::Weights::create(node(), options).unwrap();
  const baton::WeightsPublisher& publisher = weights.publisher;
  baton::WeightsReader reader = weights.reader;
  CHECK(!reader.poll()->has_value());

  const baton::PublishOptions noted{.metadata = {{"step", "7"}}, .timeout = 60s};
  const auto number = publisher.publish({{"w", counted({2}).freeze()}}, noted).get().unwrap();
  CHECK(number == options.first_version && reader.wait_for(number, 60s));
  CHECK(baton::save_weights(path("file"), reader.latest(60s).unwrap()));
  const baton::WeightsVersion version =
      baton::load_weights(path("file"), node(), {{"", baton::cpu()}}).unwrap();
  CHECK(version.number == number && version.metadata.at("step") == "7");
  CHECK(floats_of(version.tensors.at("w")) == Floats{0, 1});

  const baton::PolicyLag lag = publisher.measure_lag({number, number - 2}, 60s).get().unwrap();
  CHECK(lag.count == 2 && lag.mean == 1 && lag.max == 2);
  CHECK(publisher.total_lag(60s).get()->count == 2);
}

}  // namespace surface
