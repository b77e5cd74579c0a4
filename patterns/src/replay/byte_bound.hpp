#pragma once

#include <cstdint>
#include <optional>

#include "baton/node.hpp"

namespace baton::detail::replay {

/// How many rows the fixed columns get. That is `capacity`, unless they would then leave less of
/// `max_bytes` than the varying ones need if their rows take `varying_bytes` a record.
Result<std::uint64_t> rows_within(std::uint64_t max_bytes, std::uint64_t capacity,
                                  std::uint64_t fixed_bytes, std::uint64_t varying_bytes);

/// The most that a replay's varying rows may take together.
class ByteBound {
 public:
  ByteBound() = default;
  /// Call it once the fixed columns have taken their `fixed_bytes`.
  ByteBound(const Node& node, std::optional<std::uint64_t> max_bytes, std::uint64_t fixed_bytes);

  [[nodiscard]] std::uint64_t limit() const noexcept { return limit_; }
  /// Whether the user has set it, and so has agreed that records make way.
  [[nodiscard]] bool is_given() const noexcept { return max_bytes_.has_value(); }

  /// Unless it was given, raises the limit to `wanted` if the pool can spare what that adds to
  /// `held`. So replays that share a pool leave room in it, whichever of them grows.
  void raise_to(const Node& node, std::uint64_t wanted, std::uint64_t held);

  /// Why rows of `bytes` do not fit.
  [[nodiscard]] Error refusal(std::uint64_t bytes, std::uint64_t held) const;

 private:
  std::optional<std::uint64_t> max_bytes_;
  std::uint64_t limit_ = 0;
  std::uint64_t left_free_ = 0;  // Of the pool, for batches and messages.
};

}  // namespace baton::detail::replay
