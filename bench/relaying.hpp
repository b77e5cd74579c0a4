#pragma once

#include <baton/baton.hpp>
#include <cstdint>
#include <optional>
#include <span>

#include "bench/report.hpp"

// A producer, a relay and a consumer in three processes.

namespace baton::bench {

// Every contender writes and reads through these two.
void fill(std::span<std::int64_t> values, std::int64_t value);
std::int64_t sum(std::span<const std::int64_t> values);

/// Fills the nth tensor with n.
struct Filler {
  std::optional<Tensor> produce(Context& context) {
    if (made == count) return std::nullopt;
    auto tensor = context.node().tensor<std::int64_t>({elements}).unwrap();
    fill(tensor.span<std::int64_t>().unwrap(), made++);
    return std::move(tensor).freeze();
  }

  std::int64_t elements = 0;
  std::int64_t count = 0;
  std::int64_t made = 0;
};

struct Passer {
  static Tensor relay(Tensor tensor) { return tensor; }
};

/// Times the items of a round where they end, apart from the first quarter, which meets cold pages
/// and empty queues. Every contender is timed by it.
class RoundTimer {
 public:
  static constexpr std::int64_t kItems = 2'000;

  /// How many items have ended, and so the number of the next.
  [[nodiscard]] std::int64_t ended() const { return ended_; }
  void end_item() {
    ++ended_;
    if (ended_ == kUntimed) start_ = Clock::now();
    if (ended_ == kItems) each_ = (Clock::now() - start_) / (kItems - kUntimed);
  }
  /// Once all have ended.
  [[nodiscard]] Clock::duration each() const { return each_; }

 private:
  static constexpr std::int64_t kUntimed = kItems / 4;

  std::int64_t ended_ = 0;
  Clock::time_point start_;
  Clock::duration each_{};
};

/// Gives the microseconds for each tensor.
struct Adder {
  Result<void> consume(const Tensor& tensor) {
    if (sum(tensor.span<std::int64_t>().unwrap()) != timer.ended() * tensor.numel()) {
      return Error("a tensor came with the wrong values");
    }
    timer.end_item();
    return {};
  }
  [[nodiscard]] double finish() const { return microseconds(timer.each()); }

  RoundTimer timer;
};

}  // namespace baton::bench
