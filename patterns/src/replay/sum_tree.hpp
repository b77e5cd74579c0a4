#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace baton::detail::replay {

/// Weights that are set, and drawn from in proportion, in logarithmic time.
class SumTree {
 public:
  explicit SumTree(std::size_t size) : size_(size), sums_(2 * size) {}

  [[nodiscard]] double total() const { return sums_[1]; }
  [[nodiscard]] double weight(std::size_t index) const { return sums_[size_ + index]; }

  /// Each sum is made afresh, so that rounding never builds up.
  void set(std::size_t index, double weight) {
    std::size_t at = size_ + index;
    sums_[at] = weight;
    for (double sum = weight; at > 1; at /= 2) sums_[at / 2] = sum += sums_[at ^ 1];
  }

  /// The indices that `points`, each from 0 to `total`, fall on. However they round, those have
  /// weights. All descend together and without a branch, so that their cache misses overlap.
  [[nodiscard]] std::vector<std::uint64_t> find(std::vector<double> points) const {
    std::vector<std::uint64_t> nodes(points.size(), 1);
    for (std::size_t level = 1; level < size_; level *= 2) {
      for (std::size_t index = 0; index < points.size(); ++index) {
        if (nodes[index] >= size_) continue;
        const std::size_t left = 2 * nodes[index];
        const int is_right =
            static_cast<int>(points[index] >= sums_[left]) & static_cast<int>(sums_[left + 1] > 0);
        points[index] -= sums_[left] * is_right;
        nodes[index] = left + is_right;
      }
    }
    for (std::uint64_t& node : nodes) node -= size_;
    return nodes;
  }

 private:
  std::size_t size_;
  std::vector<double> sums_;  // The children of `n` are `2n` and `2n + 1`, and the root is 1.
};

}  // namespace baton::detail::replay
