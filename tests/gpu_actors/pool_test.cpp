// A node's pool on a GPU: its counters, its cache and its limits.

#include <numeric>

#include "tests/gpu_actors/hand.hpp"

namespace baton::test {
namespace {

using gpu::BlockState;

class GpuPool : public GpuActors {
 protected:
  TensorMut take(std::int64_t bytes) {
    return node().try_tensor<std::uint8_t>({bytes}, cuda(0)).unwrap();
  }

  void expect_snapshot_to_add_up() {
    gpu::PoolStats sum;
    for (const auto& slab : gpu::pool_snapshot(node(), cuda(0)).unwrap()) {
      std::uint64_t end = 0;
      for (const auto& block : slab.blocks) {
        ASSERT_EQ(block.offset, end);
        end += block.bytes;
        if (block.state == BlockState::allocated) sum.allocated.current += block.bytes;
        if (block.state != BlockState::free) sum.active.current += block.bytes;
        sum.requested.current += block.requested_bytes;
      }
      ASSERT_EQ(end, slab.bytes);
      sum.reserved.current += slab.bytes;
    }
    const auto stats = pool();
    EXPECT_EQ(sum.allocated.current, stats.allocated.current);
    EXPECT_EQ(sum.active.current, stats.active.current);
    EXPECT_EQ(sum.requested.current, stats.requested.current);
    EXPECT_EQ(sum.reserved.current, stats.reserved.current);
  }
};

TEST_F(GpuPool, CountsBytesAndTheirPeaks) {
  auto small = take(100);
  auto large = take(3 * kMiB);
  auto stats = pool();
  EXPECT_EQ(stats.requested.current, 100 + (3 * kMiB));
  EXPECT_EQ(stats.allocated.current, 512 + (3 * kMiB));
  EXPECT_EQ(stats.reserved.current, 18 * kMiB);
  EXPECT_EQ(stats.budget_bytes, gpu::device_info(cuda(0))->total_bytes);

  const auto hand = hire();
  run(hand, keep, kit_of(std::move(small).freeze()));
  large = {};
  stats = pool();
  EXPECT_EQ(stats.allocated.current, 0);
  EXPECT_EQ(stats.active.current, 512);
  EXPECT_EQ(stats.active.peak, 512 + (3 * kMiB));
  expect_snapshot_to_add_up();

  gpu::empty_cache(node(), cuda(0)).unwrap();
  EXPECT_EQ(pool().reserved.current, 2 * kMiB);
  EXPECT_EQ(pool().reserved.peak, 18 * kMiB);
  gpu::reset_peaks(node(), cuda(0)).unwrap();
  stats = pool();
  EXPECT_THAT((std::array{stats.allocated.peak, stats.active.peak, stats.requested.peak,
                          stats.reserved.peak}),
              ElementsAre(0, 512, 100, 2 * kMiB));
}

TEST_F(GpuPool, EmptyTensorCostsNothingAndKeepsItsDevice) {
  const auto empty = node().tensor<float>({3, 0}, cuda(0)).unwrap().freeze();
  const auto back = run(hire(), [](Hand&, Kit&) {}, kit_of(empty));
  EXPECT_EQ(back.frozen.at(0).device(), cuda(0));
  EXPECT_EQ(empty.clone()->device(), cuda(0));
  EXPECT_EQ(empty.to(cpu())->device(), cpu());
  EXPECT_EQ(node().tensor<float>({0}).unwrap().to(cuda(0))->device(), cuda(0));
  EXPECT_EQ(empty.data(), nullptr);
  EXPECT_EQ(pool().reserved.peak, 0);
  EXPECT_EQ(node().stats().live_blocks, 0);
}

TEST_F(GpuPool, RandomUseNeverOverlapsAndAlwaysAddsUp) {
  std::mt19937_64 random(seed());
  std::map<const std::byte*, TensorMut> held;
  for (int step = 0; step < scaled(400, 20'000); ++step) {
    if (held.size() > random() % 40) {
      held.erase(std::next(held.begin(), static_cast<int>(random() % held.size())));
      continue;
    }
    auto tensor = take(1 + static_cast<std::int64_t>(random() % (1U << (random() % 24))));
    const auto* start = detail::TensorAccess::storage(tensor)->data();
    EXPECT_EQ(std::bit_cast<std::uintptr_t>(start) % 512, 0);
    const auto after = held.lower_bound(start);
    ASSERT_TRUE(after == held.end() || start + tensor.nbytes() <= after->first);
    ASSERT_TRUE(after == held.begin() ||
                std::prev(after)->first + std::prev(after)->second.nbytes() <= start);
    held.emplace(start, std::move(tensor));
    if (step % 50 == 0) expect_snapshot_to_add_up();
  }
}

TEST_F(GpuPool, ManyTensorsTakeFewSlabs) {
  std::vector<TensorMut> held;
  for (int count = 0; count < 2000; ++count) held.push_back(take(100'000));
  EXPECT_LE(gpu::pool_snapshot(node(), cuda(0))->size(), 8);
}

TEST_F(GpuPool, FullPoolMakesRoomFromItsCacheOrSaysWhatToRaise) {
  start_node({.gpu = {.pool_bytes = 8 * kMiB}});
  EXPECT_TRUE(
      fails_with(node().tensor<std::uint8_t>({9 * kMiB}, cuda(0)), ErrorKind::exhausted,
                 "can never fit in a pool of 8.0 MiB of cuda:0: raise the GPU's pool_bytes"));
  static_cast<void>(take(1));
  static_cast<void>(take(4 * kMiB));
  const auto all = take(8 * kMiB);
  EXPECT_TRUE(fails_with(node().tensor<float>({1}, cuda(0), std::chrono::milliseconds(5)),
                         ErrorKind::timed_out, "of which 8.0 MiB is in use on cuda:0"));
}

TEST_F(GpuPool, GpuThatOthersHaveFilledIsAnErrorAndNoWait) {
  const auto total = static_cast<std::int64_t>(gpu::device_info(cuda(0))->total_bytes);
  const auto other = Node::start().unwrap();
  const auto theirs = other.tensor<std::uint8_t>({64 * kMiB}, cuda(0)).unwrap();
  EXPECT_TRUE(fails_with(node().tensor<std::uint8_t>({total - (16 * kMiB)}, cuda(0)),
                         ErrorKind::exhausted, "CUDA_ERROR_OUT_OF_MEMORY"));
}

TEST_F(GpuPool, HostCannotReadAGpuTensorByMistake) {
  auto tensor = node().tensor<float>({2}, cuda(0)).unwrap();
  EXPECT_TRUE(fails_with(tensor.span<float>(), ErrorKind::invalid_argument, "is on cuda:0"));
  EXPECT_TRUE(fails_with(tensor.bytes(), ErrorKind::invalid_argument, "is on cuda:0"));
  EXPECT_TRUE(fails_with(tensor.at<float>({0}), ErrorKind::invalid_argument, "is on cuda:0"));
}

}  // namespace
}  // namespace baton::test
