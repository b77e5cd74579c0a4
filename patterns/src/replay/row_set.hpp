#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <vector>

namespace baton::detail::replay {

/// A set of row numbers that finds its nth in logarithmic time, in under two bits for each row.
class RowSet {
 public:
  explicit RowSet(std::size_t rows)
      : words_(std::bit_ceil((rows / kBits) + 1)), counts_(words_.size() + 1) {}

  [[nodiscard]] std::uint64_t size() const noexcept { return counts_.back(); }
  [[nodiscard]] bool contains(std::uint64_t row) const {
    return ((words_[row / kBits] >> (row % kBits)) & 1) != 0;
  }

  void set(std::uint64_t row, bool is_in) {
    if (contains(row) == is_in) return;
    words_[row / kBits] ^= std::uint64_t{1} << (row % kBits);
    for (std::size_t at = (row / kBits) + 1; at < counts_.size(); at += at & -at) {
      counts_[at] = is_in ? counts_[at] + 1 : counts_[at] - 1;
    }
  }

  /// `rank` is less than `size`.
  [[nodiscard]] std::uint64_t nth(std::uint64_t rank) const {
    std::size_t word = 0;
    for (std::size_t step = words_.size() / 2; step != 0; step /= 2) {
      if (counts_[word + step] > rank) continue;
      word += step;
      rank -= counts_[word];
    }
    std::uint64_t bits = words_[word];
    for (; rank != 0; --rank) bits &= bits - 1;
    return (word * kBits) + std::countr_zero(bits);
  }

 private:
  static constexpr std::size_t kBits = 64;

  std::vector<std::uint64_t> words_;
  std::vector<std::uint32_t> counts_;  // A Fenwick tree of the bits that each word has, from 1.
};

}  // namespace baton::detail::replay
