#include "transport/src/memory/allocator.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <iterator>
#include <map>

#include "tests/transport/property.hpp"
#include "transport/src/os/shared_memory.hpp"

namespace baton::detail {
namespace {

using test::pick;

constexpr std::uint64_t kBegin = 65'536;
constexpr std::uint64_t kMiB = 1 << 20;

/// An allocator beside a plain list of what it has handed out, which every call is checked against.
class Checked {
 public:
  explicit Checked(std::uint64_t size) : allocator_(kBegin, size), end_(kBegin + size) {}

  void allocate(std::uint64_t bytes) {
    const auto size = Allocator::extent_size(bytes);
    const auto alignment = bytes > 32 << 10 ? page_size() : 64;
    const auto offset = allocator_.allocate(size);
    if (!offset) {
      RC_ASSERT(longest_gap(alignment) < size);
      return;
    }
    RC_ASSERT(*offset % alignment == 0U);
    RC_ASSERT(size % alignment == 0U);
    const auto after = live_.lower_bound(*offset);
    RC_ASSERT(*offset + size <= (after == live_.end() ? end_ : after->first));
    RC_ASSERT(*offset >= (after == live_.begin() ? kBegin : end_of(*std::prev(after))));
    live_.emplace(*offset, size);
    high_water_ = std::max(high_water_, *offset + size - kBegin);
  }

  void free_any() {
    const auto extent = std::next(live_.begin(), static_cast<long>(pick(0, live_.size() - 1)));
    allocator_.free(extent->first, extent->second);
    live_.erase(extent);
  }

  /// Ends a period, and checks that no live extent loses a page.
  void end_period() {
    while (const auto found = allocator_.take_idle()) {
      for (const ByteRange idle : *found) {
        RC_ASSERT((idle.begin | idle.end) % page_size() == 0U);
        const auto after = live_.lower_bound(idle.end);
        RC_ASSERT(idle.begin >= (after == live_.begin() ? kBegin : end_of(*std::prev(after))));
      }
    }
    allocator_.begin_period();
  }

  [[nodiscard]] std::uint64_t live_page_bytes() const {
    PageSet pages;
    for (const auto& extent : live_) pages.insert(ByteRange{extent.first, end_of(extent)});
    return pages.bytes();
  }

  [[nodiscard]] std::uint64_t resident_bytes() const { return allocator_.resident_bytes(); }
  [[nodiscard]] std::size_t live() const { return live_.size(); }
  [[nodiscard]] std::uint64_t high_water() const { return high_water_; }

 private:
  using Extents = std::map<std::uint64_t, std::uint64_t>;

  static std::uint64_t end_of(const Extents::value_type& extent) {
    return extent.first + extent.second;
  }

  [[nodiscard]] std::uint64_t longest_gap(std::uint64_t alignment) const {
    std::uint64_t longest = 0;
    std::uint64_t from = kBegin;
    for (const auto& extent : live_) {
      longest = std::max(longest, extent.first - std::min(from, extent.first));
      from = (end_of(extent) + alignment - 1) / alignment * alignment;
    }
    return std::max(longest, end_ - std::min(from, end_));
  }

  Allocator allocator_;
  std::uint64_t end_;
  Extents live_;
  std::uint64_t high_water_ = 0;
};

TEST(Allocator, RoundsUpToCacheLinesAndThenToPages) {
  EXPECT_EQ(Allocator::extent_size(1), 64U);
  EXPECT_EQ(Allocator::extent_size(64), 64U);
  EXPECT_EQ(Allocator::extent_size(4097), 4160U);
  EXPECT_EQ(Allocator::extent_size(16'385), 20'480U);
  EXPECT_EQ(Allocator::extent_size((5UL << 30) + 1), (5UL << 30) + page_size());
}

TEST(Allocator, ReusesTheLastExtentFreedOfTheSameSize) {
  Allocator allocator(kBegin, kMiB);
  const auto first = allocator.allocate(128).value();
  const auto second = allocator.allocate(128).value();
  EXPECT_FALSE(allocator.reuse(128));
  allocator.free(first, 128);
  allocator.free(second, 128);
  EXPECT_FALSE(allocator.reuse(64));
  EXPECT_EQ(allocator.allocate(128), second);
  EXPECT_EQ(allocator.reuse(128), first);
}

TEST(Allocator, NeverOverlapsAndRefusesOnlyWhatNoGapHolds) {
  EXPECT_TRUE(rc::check([] {
    const auto capacity = 4096 * pick(1, 1024);
    Checked allocator(capacity);
    for (int step = 0; step < 300; ++step) {
      if (allocator.live() != 0 && pick(0, 9) < 4) {
        allocator.free_any();
      } else {
        allocator.allocate(pick(1, capacity >> pick(0, 10)));
      }
    }
    while (allocator.live() != 0) allocator.free_any();
    allocator.allocate(capacity);
    RC_ASSERT(allocator.live() == 1U);
  }));
}

TEST(Allocator, TouchesLittleMoreThanIsHeldWhateverTheSizes) {
  EXPECT_TRUE(rc::check([] {
    constexpr std::uint64_t kLargest = kMiB / 4;
    const auto held = pick(1, 16);
    Checked allocator(std::uint64_t{1} << 40);
    for (int step = 0; step < 500; ++step) {
      if (allocator.live() == held) allocator.free_any();
      allocator.allocate(pick(1, kLargest));
    }
    // A gap too short to use may lie before each extent, and a MiB may wait to be merged.
    RC_ASSERT(allocator.high_water() <= (2 * held * kLargest) + kMiB);
  }));
}

std::uint64_t end_period(Allocator& allocator) {
  const auto before = allocator.resident_bytes();
  while (allocator.take_idle()) {
  }
  allocator.begin_period();
  return before - allocator.resident_bytes();
}

TEST(Allocator, FindsEveryIdlePageAndNoOther) {
  EXPECT_TRUE(rc::check([] {
    const auto capacity = kMiB * pick(1, 64);
    Checked allocator(capacity);
    for (int step = 0; step < 300; ++step) {
      const auto choice = pick(0, 19);
      if (choice == 0) {
        allocator.end_period();
      } else if (allocator.live() != 0 && choice < 9) {
        allocator.free_any();
      } else {
        allocator.allocate(pick(1, capacity >> pick(2, 18)));
      }
    }
    allocator.end_period();
    allocator.end_period();
    RC_ASSERT(allocator.resident_bytes() >= allocator.live_page_bytes());
    // Each of the six runs for small extents may lie in pages that were used before.
    const auto runs = 6 * (Allocator::kMaxUnalignedBytes + (2 * page_size()));
    RC_ASSERT(allocator.resident_bytes() <= allocator.live_page_bytes() + runs);
  }));
}

TEST(Allocator, PagesThatAreUsedInEveryPeriodAreNeverIdle) {
  Allocator allocator(kBegin, 64 * kMiB);
  allocator.free(allocator.allocate(32 * kMiB).value(), 32 * kMiB);
  EXPECT_EQ(end_period(allocator), 0U);
  // A new size merges what was freed, and the same size reuses it.
  for (const auto size : {7 * kMiB, 8 * kMiB, 8 * kMiB, 8 * kMiB}) {
    allocator.free(allocator.allocate(size).value(), size);
    end_period(allocator);
    EXPECT_EQ(allocator.resident_bytes(), size);
  }
  end_period(allocator);
  EXPECT_EQ(allocator.resident_bytes(), 0U);
}

TEST(Allocator, SmallExtentsThatOutliveLargerOnesShareTheirPages) {
  constexpr std::uint64_t kCount = 20'000;
  for (const std::uint64_t brief : {2048, 20'480}) {
    Allocator allocator(kBegin, 1024 * kMiB);
    std::vector<std::uint64_t> offsets;
    while (offsets.size() < kCount) {
      offsets.push_back(allocator.allocate(brief).value());
      allocator.allocate(64).value();
    }
    for (const auto offset : offsets) allocator.free(offset, brief);
    end_period(allocator);
    end_period(allocator);
    EXPECT_LE(allocator.resident_bytes(), (2 * 64 * kCount) + (16 * kMiB)) << brief;
  }
}

}  // namespace
}  // namespace baton::detail
