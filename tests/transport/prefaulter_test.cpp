// What is committed ahead of a writer, and that nothing else is.

#include "transport/src/memory/prefaulter.hpp"

#include <gtest/gtest.h>

#include <chrono>
#include <cstring>
#include <thread>

#include "transport/src/ledger/transport.hpp"

namespace baton::detail {
namespace {

constexpr std::uint64_t kMiB = std::uint64_t{1} << 20;

bool eventually(const auto& condition) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(30);
  while (!condition() && std::chrono::steady_clock::now() < deadline) std::this_thread::yield();
  return condition();
}

class Prefaulting : public ::testing::Test {
 protected:
  static constexpr std::uint64_t kSize = 512 * kMiB;

  void write(std::uint64_t offset, std::uint64_t size) const {
    std::memset(mapping_.data() + offset, 1, size);
  }
  [[nodiscard]] std::uint64_t resident() const { return resident_size(file_); }

  /// Starts a fill at `offset`, and waits for its stretch. By then all earlier blocks have been
  /// seen.
  void fill_and_wait(std::uint64_t offset) {
    const auto expected = resident() + kMiB + Prefaulter::kLeastBytes;
    write(offset, kMiB);
    prefaulter_.watch(file_, {offset, offset + (64 * kMiB)});
    ASSERT_TRUE(eventually([&] { return resident() >= expected; }));
  }

  Fd file_ = create_shared_memory("test", kSize).unwrap();
  Mapping mapping_ = Mapping::map(file_, kSize).unwrap();
  Prefaulter prefaulter_;
};

TEST_F(Prefaulting, CommitsAStretchAfterAFillAndTheNextOnceThatIsReached) {
  fill_and_wait(0);
  write(10 * kMiB, 1);
  EXPECT_TRUE(eventually([&] { return resident() > 32 * kMiB; }));
  prefaulter_.stop();
  EXPECT_LT(resident(), 48 * kMiB);
}

TEST_F(Prefaulting, CommitsNothingForScatteredWritesOrAForgottenBlock) {
  prefaulter_.watch(file_, {0, 256 * kMiB});
  prefaulter_.watch(file_, {256 * kMiB, 320 * kMiB});
  prefaulter_.forget({300 * kMiB, 301 * kMiB});
  for (const std::uint64_t at : {0, 100, 255}) write(at * kMiB, 8);
  write(256 * kMiB, kMiB);
  const auto before = resident();
  fill_and_wait(320 * kMiB);
  prefaulter_.stop();
  EXPECT_LE(resident(), before + (2 * kMiB) + Prefaulter::kLeastBytes);
}

TEST_F(Prefaulting, LosesNoWriteAndStaysWithinTheBlock) {
  const ByteRange block{kMiB + page_size(), 41 * kMiB};
  prefaulter_.watch(file_, block);
  write(block.begin, block.size());
  prefaulter_.stop();
  const std::span bytes(mapping_.data() + block.begin, block.size());
  EXPECT_EQ(std::memchr(bytes.data(), 0, bytes.size()), nullptr);
  EXPECT_LE(resident(), block.size() + (2 * kMiB));
}

TEST(PrefaultedPool, GivesBackWhatWasCommittedAhead) {
  const auto owner = Transport::create(256 * kMiB).unwrap();
  const Fd& pool = owner->self()->pool().fd();
  auto block = owner->ledger().try_allocate(128 * kMiB).unwrap();
  std::memset(block->data(), 1, kMiB);
  EXPECT_TRUE(eventually([&] { return resident_size(pool) > 4 * kMiB; }));
  block = {};
  while (owner->ledger().give_back() != Ledger::GiveBack::done) {
  }
  EXPECT_LT(resident_size(pool), kMiB);
  owner->close();
}

}  // namespace
}  // namespace baton::detail
