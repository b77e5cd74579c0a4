#include "patterns/src/replay/byte_bound.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "baton/detail/text.hpp"

namespace baton::detail::replay {
namespace {

std::uint64_t free_in_pool(const Node& node) {
  const Stats stats = node.stats();
  return stats.pool_bytes - std::min(stats.live_bytes, stats.pool_bytes);
}

}  // namespace

Result<std::uint64_t> rows_within(std::uint64_t max_bytes, std::uint64_t capacity,
                                  std::uint64_t fixed_bytes, std::uint64_t varying_bytes) {
  const std::uint64_t record = fixed_bytes + varying_bytes;
  if (record > max_bytes) {
    return Error(ErrorKind::exhausted, fmt::format("a record of {} does not fit max_bytes of {}",
                                                   format_bytes(record), format_bytes(max_bytes)));
  }
  if (fixed_bytes == 0) return capacity;
  if (varying_bytes == 0) return std::min(capacity, max_bytes / fixed_bytes);
  // One record says little of the rest, so neither side is left without a share.
  const std::uint64_t least = std::min(max_bytes / 2, max_bytes - varying_bytes) / fixed_bytes;
  const std::uint64_t most = std::max(least, (max_bytes - (max_bytes / 16)) / fixed_bytes);
  return std::clamp<std::uint64_t>(std::clamp(max_bytes / record, least, most), 1, capacity);
}

ByteBound::ByteBound(const Node& node, std::optional<std::uint64_t> max_bytes,
                     std::uint64_t fixed_bytes)
    : max_bytes_(max_bytes),
      limit_(max_bytes ? *max_bytes - std::min(*max_bytes, fixed_bytes) : 0),
      left_free_(free_in_pool(node) / 4) {}

void ByteBound::raise_to(const Node& node, std::uint64_t wanted, std::uint64_t held) {
  if (max_bytes_ || wanted <= limit_) return;
  if (wanted + left_free_ <= held + free_in_pool(node)) limit_ = wanted;
}

Error ByteBound::refusal(std::uint64_t bytes, std::uint64_t held) const {
  if (max_bytes_) {
    return {ErrorKind::exhausted,
            fmt::format("this insert has {} in fields of varying length, and max_bytes of {} "
                        "leaves {} for all of those",
                        format_bytes(bytes), format_bytes(*max_bytes_), format_bytes(limit_))};
  }
  return {
      ErrorKind::exhausted,
      fmt::format("the replay has {} in fields of varying length, and its pool cannot spare {} "
                  "more: set max_bytes, so that the oldest records make way, or raise pool_bytes",
                  format_bytes(held), format_bytes(bytes))};
}

}  // namespace baton::detail::replay
