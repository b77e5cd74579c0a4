// What is committed ahead of a writer, and that nothing else is.

#include "transport/src/memory/prefaulter.hpp"

#include <gtest/gtest.h>

#include <chrono>
#include <cstring>
#include <thread>

#include "transport/src/ledger/transport.hpp"

namespace baton::detail {
namespace {

constexpr std::uint64_t kMebibyte = std::uint64_t{1} << 20;

bool eventually(const auto& condition) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(30);
  while (!condition() && std::chrono::steady_clock::now() < deadline) std::this_thread::yield();
  return condition();
}

class Prefaulting : public ::testing::Test {
 protected:
  static constexpr std::uint64_t kSize = 512 * kMebibyte;

  void write(std::uint64_t offset, std::uint64_t size) const {
    std::memset(mapping_.data() + offset, 1, size);
  }
  [[nodiscard]] std::uint64_t resident() const { return resident_size(file_); }

  /// Starts a fill at `offset`, and waits for its stretch. By then all earlier blocks have been
  /// seen.
  void fill_and_wait(std::uint64_t offset) {
    const auto expected = resident() + kMebibyte + Prefaulter::kLeastBytes;
    write(offset, kMebibyte);
    prefaulter_.watch(file_, {offset, offset + (64 * kMebibyte)});
    ASSERT_TRUE(eventually([&] { return resident() >= expected; }));
  }

  Fd file_ = create_shared_memory("test", kSize).unwrap();
  Mapping mapping_ = Mapping::map(file_, kSize).unwrap();
  Prefaulter prefaulter_;
};

TEST_F(Prefaulting, CommitsAStretchAfterAFillAndTheNextOnceThatIsReached) {
  fill_and_wait(0);
  write(10 * kMebibyte, 1);
  EXPECT_TRUE(eventually([&] { return resident() > 32 * kMebibyte; }));
  prefaulter_.stop();
  EXPECT_LT(resident(), 48 * kMebibyte);
}

TEST_F(Prefaulting, CommitsNothingForScatteredWritesOrAForgottenBlock) {
  prefaulter_.watch(file_, {0, 256 * kMebibyte});
  prefaulter_.watch(file_, {256 * kMebibyte, 320 * kMebibyte});
  prefaulter_.forget({300 * kMebibyte, 301 * kMebibyte});
  for (const std::uint64_t at : {0, 100, 255}) write(at * kMebibyte, 8);
  write(256 * kMebibyte, kMebibyte);
  const auto before = resident();
  fill_and_wait(320 * kMebibyte);
  prefaulter_.stop();
  EXPECT_LE(resident(), before + (2 * kMebibyte) + Prefaulter::kLeastBytes);
}

TEST_F(Prefaulting, LosesNoWriteAndStaysWithinTheBlock) {
  const ByteRange block{kMebibyte + page_size(), 41 * kMebibyte};
  prefaulter_.watch(file_, block);
  write(block.begin, block.size());
  prefaulter_.stop();
  const std::span bytes(mapping_.data() + block.begin, block.size());
  EXPECT_EQ(std::memchr(bytes.data(), 0, bytes.size()), nullptr);
  EXPECT_LE(resident(), block.size() + (2 * kMebibyte));
}

TEST(PrefaultedPool, GivesBackWhatWasCommittedAhead) {
  const auto owner = Transport::create(256 * kMebibyte).unwrap();
  const Fd& pool = owner->self()->pool().fd();
  auto block = owner->ledger().try_allocate(128 * kMebibyte).unwrap();
  std::memset(block->data(), 1, kMebibyte);
  EXPECT_TRUE(eventually([&] { return resident_size(pool) > 4 * kMebibyte; }));
  block = {};
  while (owner->ledger().give_back() != Ledger::GiveBack::done) {
  }
  EXPECT_LT(resident_size(pool), kMebibyte);
  owner->close();
}

}  // namespace
}  // namespace baton::detail
