#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <span>
#include <vector>

#include "transport/src/os/shared_memory.hpp"

namespace baton::detail {

/// The bytes of a file from `begin` up to `end`.
struct ByteRange {
  std::uint64_t begin = 0;
  std::uint64_t end = 0;

  [[nodiscard]] bool empty() const noexcept { return begin >= end; }
  [[nodiscard]] std::uint64_t size() const noexcept { return empty() ? 0 : end - begin; }
  [[nodiscard]] bool overlaps(ByteRange other) const noexcept {
    return begin < other.end && other.begin < end;
  }
};

/// Pages of a file, as a bitmap that grows to the highest of them.
class PageSet {
 public:
  using Word = std::uint64_t;
  static constexpr std::uint64_t kPagesPerWord = 64;

  /// How long a bitmap has to be for the pages below `end`.
  static std::uint64_t words_below(std::uint64_t end) noexcept {
    return ((page_ceil(end) / page_size()) + kPagesPerWord - 1) / kPagesPerWord;
  }

  /// Calls `visit(index, bits)` for each word of a bitmap that has pages which `range` touches.
  template <class Visit>
  static void for_each_word(ByteRange range, Visit visit) {
    if (range.empty()) return;
    const auto end = page_ceil(range.end) / page_size();
    for (auto page = range.begin / page_size(); page < end;) {
      const auto shift = page % kPagesPerWord;
      const auto count = std::min(end - page, kPagesPerWord - shift);
      visit(page / kPagesPerWord, (~Word{0} >> (kPagesPerWord - count)) << shift);
      page += count;
    }
  }

  /// These two act on every page that `range` touches.
  void insert(ByteRange range) {
    words_.resize(std::max(words_.size(), words_below(range.end)));
    for_each_word(range, [&](auto index, Word bits) { set_word(index, words_[index] | bits); });
  }

  void erase(ByteRange range) noexcept {
    for_each_word(range, [&](auto index, Word bits) {
      if (index < words_.size()) set_word(index, words_[index] & ~bits);
    });
  }

  /// Adds the pages of another bitmap.
  void insert(std::span<const Word> bitmap) {
    words_.resize(std::max(words_.size(), bitmap.size()));
    for (std::size_t index = 0; index < bitmap.size(); ++index) {
      set_word(index, words_[index] | bitmap[index]);
    }
  }

  [[nodiscard]] std::uint64_t bytes() const noexcept { return bytes_; }

  /// The first run of pages, wholly `within`, that are in the set. Empty if there is none.
  [[nodiscard]] ByteRange first_run(ByteRange within) const noexcept { return run(within, true); }
  /// The same for pages that are not in it.
  [[nodiscard]] ByteRange first_gap(ByteRange within) const noexcept { return run(within, false); }

 private:
  void set_word(std::uint64_t index, Word bits) noexcept {
    if (words_[index] == bits) return;
    bytes_ -= static_cast<std::uint64_t>(std::popcount(words_[index])) * page_size();
    bytes_ += static_cast<std::uint64_t>(std::popcount(bits)) * page_size();
    words_[index] = bits;
  }

  [[nodiscard]] ByteRange run(ByteRange within, bool member) const noexcept {
    const auto end = within.end / page_size();
    const auto first = find(page_ceil(within.begin) / page_size(), end, member);
    return {first * page_size(), find(first, end, !member) * page_size()};
  }

  /// The first page from `page` on that is, or is not, a `member`. Otherwise `end`.
  [[nodiscard]] std::uint64_t find(std::uint64_t page, std::uint64_t end,
                                   bool member) const noexcept {
    while (page < end) {
      const auto index = page / kPagesPerWord;
      if (index >= words_.size()) return member ? end : page;
      const Word bits = (member ? words_[index] : ~words_[index]) >> (page % kPagesPerWord);
      if (bits != 0)
        return std::min(end, page + static_cast<std::uint64_t>(std::countr_zero(bits)));
      page = (index + 1) * kPagesPerWord;
    }
    return end;
  }

  std::vector<Word> words_;
  std::uint64_t bytes_ = 0;
};

}  // namespace baton::detail
