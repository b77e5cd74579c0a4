#include "transport/src/memory/ring.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <cstring>
#include <deque>
#include <memory>
#include <thread>

#include "tests/transport/property.hpp"

namespace baton::detail {
namespace {

using test::pick;

struct Ends {
  bool write(std::size_t bytes, int fill) {
    std::byte* place = writer.reserve(bytes);
    if (place == nullptr) return false;
    std::memset(place, fill, bytes);
    wakes += writer.publish(bytes) ? 1 : 0;
    return true;
  }

  /// Whether the next frame is that one.
  bool read(std::size_t bytes, int fill) {
    if (!reader.has_frame()) return false;
    const auto frame = reader.peek();
    const bool same = frame.size() == bytes && frame.front() == static_cast<std::byte>(fill) &&
                      std::memcmp(frame.data(), frame.data() + 1, bytes - 1) == 0;
    reader.pop();
    return same;
  }

  std::unique_ptr<Ring> ring = std::make_unique<Ring>();
  RingWriter writer{*ring};
  RingReader reader{*ring};
  int wakes = 0;
};

TEST(Ring, ShowsNoFrameUntilItIsPublished) {
  Ends ends;
  std::memset(ends.writer.reserve(64), 1, 64);
  EXPECT_FALSE(ends.reader.has_frame());
  static_cast<void>(ends.writer.publish(64));
  EXPECT_TRUE(ends.read(64, 1));
  EXPECT_FALSE(ends.reader.has_frame());
}

TEST(Ring, WakesTheReaderOnceEachTimeItArms) {
  Ends ends;
  for (int round = 1; round <= 3; ++round) {
    ends.reader.arm();
    for (int frame = 0; frame < 5; ++frame) ends.write(8, 1);
    EXPECT_EQ(ends.wakes, round);
  }
}

TEST(Ring, IsAQueueThatTellsAFullWriterOfRoom) {
  EXPECT_TRUE(rc::check([] {
    Ends ends;
    std::deque<std::pair<std::size_t, int>> queued;
    bool writer_waits = false;
    for (int round = 0; round < 20; ++round) {
      for (auto left = pick(0, 40); left != 0 && !writer_waits; --left) {
        const auto bytes = 8 * pick(1, Ring::kMaxFrameBytes / 8);
        const auto fill = static_cast<int>(pick(0, 255));
        writer_waits = !ends.write(bytes, fill);
        if (!writer_waits) queued.emplace_back(bytes, fill);
      }
      for (auto left = pick(0, 40); left != 0 && !queued.empty(); --left, queued.pop_front()) {
        RC_ASSERT(ends.read(queued.front().first, queued.front().second));
        if (ends.reader.release()) RC_ASSERT(std::exchange(writer_waits, false));
      }
      RC_ASSERT(ends.reader.has_frame() == !queued.empty());
      RC_ASSERT(!writer_waits || !queued.empty());
    }
  }));
}

TEST(Ring, CarriesFramesBetweenThreads) {
  constexpr int kFrames = 50'000;
  const auto size_of = [](int frame) { return static_cast<std::size_t>(8 * (1 + (frame % 61))); };
  Ends ends;
  const std::jthread writer([&] {
    for (int frame = 0; frame < kFrames; ++frame) {
      while (!ends.write(size_of(frame), frame)) std::this_thread::yield();
    }
  });
  int whole = 0;
  for (int frame = 0; frame < kFrames; ++frame) {
    while (!ends.reader.has_frame()) std::this_thread::yield();
    whole += ends.read(size_of(frame), frame) ? 1 : 0;
    static_cast<void>(ends.reader.release());
  }
  EXPECT_EQ(whole, kFrames);
}

TEST(Ring, ReaderRefusesImpossibleSizes) {
  for (const std::uint64_t size : {1UL, 7UL, Ring::kMaxFrameBytes + 8, ~7UL}) {
    Ends ends;
    ends.ring->words[0] = size;
    EXPECT_TRUE(ends.reader.peek().empty()) << size;
  }
}

TEST(Ring, ReaderRefusesAFrameThatRunsPastTheEnd) {
  Ends ends;
  for (std::size_t frame = 1; frame < Ring::kMaxFrames; ++frame) {
    ASSERT_TRUE(ends.write(8, 1) && ends.read(8, 1));
    static_cast<void>(ends.reader.release());
  }
  auto& size = ends.ring->words[(Ring::kBytes - kCacheLine) / 8];
  size = kCacheLine - 8;
  EXPECT_EQ(ends.reader.peek().size(), size);
  size = kCacheLine;
  EXPECT_TRUE(ends.reader.peek().empty());
}

TEST(Ring, WriterStaysInsideWhateverTheReaderClaims) {
  EXPECT_TRUE(rc::check([] {
    Ends ends;
    const auto memory = std::as_bytes(std::span(ends.ring->words));
    for (int frame = 0; frame < 100; ++frame) {
      ends.ring->consumed = pick(0, ~0UL >> pick(1, 50));
      const auto bytes = 8 * pick(1, Ring::kMaxFrameBytes / 8);
      const std::byte* place = ends.writer.reserve(bytes);
      if (place == nullptr) continue;
      RC_ASSERT(place >= memory.data() && place + bytes <= memory.data() + memory.size());
      static_cast<void>(ends.writer.publish(bytes));
    }
  }));
}

}  // namespace
}  // namespace baton::detail
