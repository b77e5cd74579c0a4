#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <unordered_map>
#include <utility>
#include <vector>

#include "transport/src/memory/page_set.hpp"

namespace baton::detail {

/// Shares out a range of offsets. It touches no memory, so no peer can corrupt it.
///
/// Pages that were used before fill many times faster than fresh ones, so it prefers, in order: a
/// freed extent of the very size, the best fit among merged free extents, and fresh space.
///
/// It also finds the pages to give back to the system. Its user divides time into periods, and a
/// page is *idle* if it has been free since the current period began.
class Allocator {
 public:
  /// A larger extent starts on a page boundary and owns its last page, so it can be mapped alone.
  static constexpr std::uint64_t kMaxUnalignedBytes = std::uint64_t{32} << 10;

  Allocator(std::uint64_t begin, std::uint64_t size)
      : begin_(begin), top_(begin), end_(begin + size) {}

  /// What a request for `bytes` really takes: whole cache lines, or whole pages if it is large.
  /// The other functions take only such sizes.
  static std::uint64_t extent_size(std::uint64_t bytes) noexcept;

  /// The most recently freed extent of exactly `size`, if there is one at hand.
  std::optional<std::uint64_t> reuse(std::uint64_t size);

  /// What the last `reuse` would have given next, or 0. Only a hint.
  [[nodiscard]] std::uint64_t upcoming() const noexcept { return upcoming_; }

  /// Empty when no free range is that long.
  std::optional<std::uint64_t> allocate(std::uint64_t size);

  void free(std::uint64_t offset, std::uint64_t size);

  [[nodiscard]] std::uint64_t capacity() const noexcept { return end_ - begin_; }
  [[nodiscard]] bool contains(std::uint64_t offset) const noexcept {
    return begin_ <= offset && offset < end_;
  }

  /// The pages that have been handed out, and not taken by `take_idle` since.
  [[nodiscard]] std::uint64_t resident_bytes() const noexcept { return resident_.bytes(); }

  /// Does a bounded part of the search for idle pages, and returns those found, in order. They stay
  /// free, and no longer count as resident. Nothing once the search of this period is complete.
  std::optional<std::vector<ByteRange>> take_idle();
  void begin_period();

 private:
  using Gaps = std::map<std::uint64_t, std::uint64_t>;

  /// The freed extents of one size, oldest first.
  struct Recent {
    std::vector<std::uint64_t> offsets;
    std::size_t idle = 0;  // How many of them are.
  };

  Recent& recent_of(std::uint64_t size);
  void look_up_recent(std::uint64_t size);
  std::optional<std::uint64_t> allocate_small(std::uint64_t size);
  std::optional<std::uint64_t> find_space(std::uint64_t size);
  std::optional<std::uint64_t> best_fit(std::uint64_t size);
  std::optional<std::uint64_t> grow(std::uint64_t size);
  bool merge_idle();
  void end_run(ByteRange& run);
  void merge_recent();
  void add_gap(std::uint64_t offset, std::uint64_t size);
  void remove_gap(Gaps::iterator gap);

  std::uint64_t begin_;
  std::uint64_t top_;  // Nothing at or above it is in use.
  std::uint64_t end_;
  std::unordered_map<std::uint64_t, Recent> recent_;  // By size.
  std::uint64_t last_size_ = 0;                       // Of `last_recent_`, or 0.
  Recent* last_recent_ = nullptr;
  std::uint64_t recent_bytes_ = 0;
  std::uint64_t upcoming_ = 0;
  Gaps gaps_;                                                // Sizes, by offset.
  std::set<std::pair<std::uint64_t, std::uint64_t>> sizes_;  // The same: (usable size, offset).
  std::array<ByteRange, 8> runs_{};  // Space set aside for small extents, by power of two.
  PageSet resident_;
  PageSet unused_;  // Resident when the period began, and part of no extent that was merged since.
  std::uint64_t searched_ = 0;  // How far `take_idle` has come.
};

}  // namespace baton::detail
