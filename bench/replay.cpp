// A replay beside its floor: the same copies, to and from an array that only one thread uses.

#include <fmt/core.h>

#include <algorithm>
#include <baton/episode_writer.hpp>
#include <baton/replay.hpp>
#include <cstring>
#include <random>
#include <stdexcept>

#include "bench/learning.hpp"

namespace baton::bench {
namespace {

struct Transition {
  TensorMut obs;
  std::int64_t action;
};
BATON_MESSAGE(Transition, obs, action)

struct ReplayShape {
  const char* name;
  std::int64_t bytes;
  std::uint64_t capacity;
  std::uint64_t batch;
};

class PrivateRows {
 public:
  explicit PrivateRows(const ReplayShape& shape)
      : shape_(shape), rows_(shape.capacity * shape.bytes), batch_(shape.batch * shape.bytes) {}

  void insert() {
    std::memset(batch_.data(), static_cast<int>(next_), shape_.bytes);
    std::memcpy(&rows_[next_++ % shape_.capacity * shape_.bytes], batch_.data(), shape_.bytes);
  }

  void sample() {
    for (std::uint64_t index = 0; index < shape_.batch; ++index) {
      std::memcpy(&batch_[index * shape_.bytes], &rows_[random_() % shape_.capacity * shape_.bytes],
                  shape_.bytes);
    }
  }

 private:
  ReplayShape shape_;
  std::vector<std::uint8_t> rows_;
  std::vector<std::uint8_t> batch_;
  std::uint64_t next_ = 0;
  std::mt19937_64 random_{std::random_device()()};
};

/// A record's elements and its action are the low byte of its key.
ReplayBatch checked_sample(const Replay& replay, std::uint64_t count) {
  auto batch = replay.sample(count).unwrap();
  const auto obs = batch.records["obs"].get_if<TensorMut>()->span<std::uint8_t>().unwrap();
  const auto actions = batch.records["action"].get_if<TensorMut>()->span<std::int64_t>().unwrap();
  const auto stamp = static_cast<std::uint8_t>(batch.keys.back());
  if (std::cmp_not_equal(obs.back(), stamp) || std::cmp_not_equal(actions.back(), stamp))
    throw std::runtime_error("a record is wrong");
  return batch;
}

void time_replay(const Node& node, const ReplayShape& shape) {
  std::uint8_t stamp = 0;
  const auto insert_into = [&](const Replay& replay) {
    auto obs = node.tensor<std::uint8_t>({shape.bytes}).unwrap();
    std::memset(obs.data(), stamp, shape.bytes);
    replay.insert(Transition{std::move(obs), stamp++}).unwrap();
  };
  const auto filled = [&](Sampling sampling) {
    auto replay = Replay::create(node, {.capacity = shape.capacity, .sampling = sampling}).unwrap();
    stamp = 0;
    for (std::uint64_t key = 0; key < shape.capacity; ++key) insert_into(replay);
    return replay;
  };
  const Replay prioritized = filled(Sampling::prioritized);
  const Replay uniform = filled(Sampling::uniform);
  PrivateRows floor(shape);
  const auto learn = [&] {
    auto batch = checked_sample(prioritized, shape.batch);
    prioritized.update_priorities(std::move(batch.keys), std::move(batch.probabilities)).unwrap();
  };

  const auto samples = interleave(
      7, {[&] { return time_on_average(1000, [&] { insert_into(uniform); }); },
          [&] { return time_on_average(1000, [&] { floor.insert(); }); },
          [&] { return time_on_average(100, [&] { checked_sample(uniform, shape.batch); }); },
          [&] { return time_on_average(100, [&] { floor.sample(); }); },
          [&] { return time_on_average(100, learn); }});
  Report::heading(
      fmt::format("Replay of records with {}, in batches of {}", shape.name, shape.batch));
  for (std::size_t index = 0; const char* name : {"Insert", "Its copies alone", "Sample",
                                                  "Its copies alone", "By priority, with update"}) {
    Report::line(name, samples[index++].describe("us"));
  }
}

struct AtariStep {
  TensorMut obs;
  std::int64_t action;
  float reward;
};
BATON_MESSAGE(AtariStep, obs, action, reward)

void time_episodes(const Node& node) {
  // A record has 8 frames, of which the floor copies as many.
  const ReplayShape frames{"", 84L * 84, 50'000, 32UL * 8};
  const Episodes episodes{.stack = {{"obs", 4}}, .next = {"obs"}, .n_steps = 3};
  const auto replay =
      Replay::create(node, {.capacity = frames.capacity, .episodes = episodes}).unwrap();
  EpisodeWriter writer(replay);
  std::int64_t steps = 0;
  const auto append = [&] {
    auto obs = node.tensor<std::uint8_t>({84, 84}).unwrap();
    std::memset(obs.data(), static_cast<int>(steps), frames.bytes);
    writer.append(AtariStep{std::move(obs), steps++, 1}).unwrap();
    if (steps % 1000 == 0) writer.end(Value(), Ending::terminated).unwrap();
  };
  const auto sample = [&] {
    auto batch = replay.sample(32).unwrap();
    const auto obs = batch.records["obs"].get_if<TensorMut>()->span<std::uint8_t>().unwrap();
    const auto actions = batch.records["action"].get_if<TensorMut>()->span<std::int64_t>().unwrap();
    if (obs.back() != static_cast<std::uint8_t>(actions.back()))
      throw std::runtime_error("a record is wrong");
  };
  for (std::uint64_t step = 0; step < frames.capacity; ++step) append();
  PrivateRows floor(frames);

  const auto samples =
      interleave(7, {[&] { return time_on_average(1000, append); },
                     [&] { return time_on_average(1000, [&] { floor.insert(); }); },
                     [&] { return time_on_average(100, sample); },
                     [&] { return time_on_average(100, [&] { floor.sample(); }); }});
  Report::heading("Replay of Atari episodes: stacks of 4, next_obs and 3 steps, in batches of 32");
  for (std::size_t index = 0;
       const char* name : {"Append", "Its copies alone", "Sample", "Its copies alone"}) {
    Report::line(name, samples[index++].describe("us"));
  }
  const ReplayStats stats = replay.stats().unwrap();
  Report::line("Pool, for each transition", fmt::format("{:8} bytes", stats.bytes / stats.size));
}

}  // namespace

void replay(Report& /*report*/) {
  const auto node = Node::start().unwrap();
  time_replay(node, {"68 bytes", 68, 100'000, 256});
  time_replay(node, {"a 4x84x84 frame", 4L * 84 * 84, 4'000, 32});
  time_episodes(node);
}

}  // namespace baton::bench
