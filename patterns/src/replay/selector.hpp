#pragma once

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <numeric>
#include <random>
#include <span>
#include <vector>

#include "baton/replay.hpp"
#include "patterns/src/replay/row_set.hpp"
#include "patterns/src/replay/sum_tree.hpp"

namespace baton::detail::replay {

/// Which records a replay holds, and which of them are sampled. It knows them only by key.
///
/// With episodes, a record is held from `add` on, but drawn only between `admit` and `bar`.
class Selector {
 public:
  explicit Selector(const ReplayOptions& options)
      : capacity_(options.capacity),
        sampling_(options.sampling),
        exponent_(options.priority_exponent),
        random_(options.seed ? *options.seed : std::random_device()()) {
    if (sampling_ == Sampling::prioritized) weights_.emplace(capacity_);
    if (options.episodes) admitted_rows_.emplace(capacity_);
    if (options.episodes && weights_) given_weights_.resize(capacity_);
  }

  [[nodiscard]] std::uint64_t size() const noexcept { return end_ - oldest_; }
  [[nodiscard]] std::uint64_t oldest() const noexcept { return oldest_; }
  /// The next record's key.
  [[nodiscard]] std::uint64_t end() const noexcept { return end_; }
  /// How many records can be drawn now.
  [[nodiscard]] std::uint64_t drawable() const noexcept {
    return admitted_rows_ ? admitted_rows_->size() : size();
  }
  /// How many ever could.
  [[nodiscard]] std::uint64_t admitted() const noexcept {
    return admitted_rows_ ? admitted_ : end_;
  }
  void set_admitted(std::uint64_t count) noexcept { admitted_ = count; }

  void admit(std::uint64_t key) {
    const std::uint64_t row = key % capacity_;
    admitted_rows_->set(row, true);
    if (weights_) weights_->set(row, given_weights_[row]);
    ++admitted_;
  }

  void bar(std::uint64_t key) {
    const std::uint64_t row = key % capacity_;
    if (admitted_rows_ && !admitted_rows_->contains(row)) return;
    if (admitted_rows_) admitted_rows_->set(row, false);
    if (weights_) weights_->set(row, 0);
  }

  /// Its priority to the exponent, admitted or not. These two are for prioritized sampling.
  [[nodiscard]] double weight(std::uint64_t key) const {
    return admitted_rows_ ? given_weights_[key % capacity_] : weights_->weight(key % capacity_);
  }
  void set_weight(std::uint64_t key, double weight) {
    const std::uint64_t row = key % capacity_;
    if (admitted_rows_) given_weights_[row] = weight;
    if (!admitted_rows_ || admitted_rows_->contains(row)) weights_->set(row, weight);
  }

  Result<void> check(std::span<const double> priorities, std::uint64_t count) const {
    const auto refuse = [](std::string why) {
      return Error(ErrorKind::invalid_argument, std::move(why));
    };
    if (!weights_) return refuse("only a replay whose sampling is prioritized takes priorities");
    if (priorities.size() != count) {
      return refuse(
          fmt::format("there are {} priorities for {} records", priorities.size(), count));
    }
    for (const double priority : priorities) {
      const bool is_in_range = priority >= 0 && priority <= InsertOptions::kMaxPriority;
      if (!is_in_range)
        return refuse(fmt::format("a priority is from 0 to 1e30, not {}", priority));
    }
    return {};
  }

  void add(std::uint64_t count, std::span<const double> priorities) {
    for (std::uint64_t index = 0; weights_ && index < count; ++index) {
      set_priority(end_ + index, priorities.empty() ? highest_priority_ : priorities[index]);
    }
    end_ += count;
  }

  Result<std::uint64_t> update(std::span<const std::uint64_t> keys,
                               std::span<const double> priorities) {
    BATON_TRY(check(priorities, keys.size()));
    if (!keys.empty() && std::ranges::max(keys) >= end_) {
      return Error(ErrorKind::invalid_argument,
                   fmt::format("no record has had the key {}", std::ranges::max(keys)));
    }
    std::uint64_t count = 0;
    for (std::size_t index = 0; index < keys.size(); ++index) {
      if (keys[index] < oldest_) continue;
      set_priority(keys[index], priorities[index]);
      ++count;
    }
    return count;
  }

  /// A batch without its records.
  ReplayBatch choose(std::uint64_t count) {
    if (weights_ && weights_->total() > 0) return choose_by_weight(count);
    ReplayBatch batch{.keys = std::vector<std::uint64_t>(count)};
    if (sampling_ == Sampling::fifo) {
      std::iota(batch.keys.begin(), batch.keys.end(), oldest_);
      batch.probabilities.assign(count, 1);
    } else {
      for (std::uint64_t& key : batch.keys) key = any_drawable_key();
      batch.probabilities.assign(count, 1 / static_cast<double>(drawable()));
    }
    return batch;
  }

  void forget_oldest(std::uint64_t count) {
    for (; count != 0; --count, ++oldest_) bar(oldest_);
  }

  /// Undoes that, for `fifo`.
  void recall(std::uint64_t count) noexcept { oldest_ -= count; }

  // For a file. `restore` begins an empty selector at the key `first`.
  [[nodiscard]] double highest_priority() const noexcept { return highest_priority_; }
  [[nodiscard]] const std::mt19937_64& random() const noexcept { return random_; }
  void restore(std::uint64_t first, double highest_priority, const std::mt19937_64& random) {
    oldest_ = end_ = first;
    highest_priority_ = highest_priority;
    random_ = random;
  }
  void restore_rows(std::uint64_t count, std::span<const double> weights) {
    for (std::size_t row = 0; row < weights.size(); ++row) set_weight(end_ + row, weights[row]);
    end_ += count;
  }

 private:
  [[nodiscard]] std::uint64_t key_in(std::uint64_t row) const noexcept {
    const std::uint64_t oldest_row = oldest_ % capacity_;
    return oldest_ - oldest_row + row + (row < oldest_row ? capacity_ : 0);
  }

  /// Each of the two ways is uniform over the admitted records, and the first is quicker.
  std::uint64_t any_drawable_key() {
    using Between = std::uniform_int_distribution<std::uint64_t>;
    const std::uint64_t key = Between(oldest_, end_ - 1)(random_);
    if (!admitted_rows_ || admitted_rows_->contains(key % capacity_)) return key;
    return key_in(admitted_rows_->nth(Between(0, drawable() - 1)(random_)));
  }

  ReplayBatch choose_by_weight(std::uint64_t count) {
    const double total = weights_->total();
    std::vector<double> points(count);
    for (double& point : points) point = std::uniform_real_distribution(0.0, total)(random_);
    ReplayBatch batch{.keys = weights_->find(std::move(points))};
    batch.probabilities.reserve(count);
    for (std::uint64_t& key : batch.keys) {
      const std::uint64_t row = key;
      batch.probabilities.push_back(weights_->weight(row) / total);
      key = key_in(row);
    }
    return batch;
  }

  void set_priority(std::uint64_t key, double priority) {
    highest_priority_ = std::max(highest_priority_, priority);
    set_weight(key, priority == 0 ? 0 : std::pow(priority, exponent_));
  }

  std::uint64_t capacity_;
  Sampling sampling_;
  double exponent_;
  std::mt19937_64 random_;
  std::optional<SumTree> weights_;       // By row, if sampling is prioritized.
  std::optional<RowSet> admitted_rows_;  // With episodes.
  std::vector<double> given_weights_;    // With both: `weights_` has 0 for a row that is barred.
  std::uint64_t admitted_ = 0;
  double highest_priority_ = 1;
  std::uint64_t oldest_ = 0;
  std::uint64_t end_ = 0;
};

}  // namespace baton::detail::replay
