#pragma once

#include <cstdint>
#include <random>
#include <span>

#include "baton/replay.hpp"
#include "patterns/src/replay/sum_tree.hpp"

namespace baton::detail::replay {

/// Which records a replay holds, and which of them are sampled. It knows them only by key.
class Selector {
 public:
  explicit Selector(const ReplayOptions& options);

  [[nodiscard]] std::uint64_t size() const noexcept { return end_ - oldest_; }
  [[nodiscard]] std::uint64_t oldest() const noexcept { return oldest_; }
  /// The next record's key.
  [[nodiscard]] std::uint64_t end() const noexcept { return end_; }

  Result<void> check(std::span<const double> priorities, std::uint64_t count) const;

  /// Forgets as many of the oldest records as `count` new ones will take the rows of.
  void make_room(std::uint64_t count);
  void add(std::uint64_t count, std::span<const double> priorities);
  Result<std::uint64_t> update(std::span<const std::uint64_t> keys,
                               std::span<const double> priorities);

  /// A batch without its records.
  ReplayBatch choose(std::uint64_t count);
  void forget_oldest(std::uint64_t count);
  /// Undoes that, for `fifo`.
  void recall(std::uint64_t count) noexcept { oldest_ -= count; }

 private:
  void set_priority(std::uint64_t key, double priority);

  std::uint64_t capacity_;
  Sampling sampling_;
  double exponent_;
  std::mt19937_64 random_;
  std::optional<SumTree> weights_;  // By row, if sampling is prioritized.
  double highest_priority_ = 1;
  std::uint64_t oldest_ = 0;
  std::uint64_t end_ = 0;
};

}  // namespace baton::detail::replay
