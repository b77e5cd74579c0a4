#pragma once

#include <algorithm>
#include <cstdint>
#include <iterator>
#include <optional>
#include <span>
#include <utility>
#include <vector>

namespace baton::detail::replay {

/// The keys that callers see. A table numbers its rows without a gap, but a crash loses records
/// whose keys callers still hold. So after one, the public keys jump past all that were given out.
class PublicKeys {
 public:
  /// From the table's key `from` on, the public keys count from `to`.
  struct Jump {
    std::uint64_t from = 0;
    std::uint64_t to = 0;
  };

  /// Has the next record, which is `end` to the table, get at least the public key `least`.
  void jump(std::uint64_t end, std::uint64_t least) {
    if (least <= of(end)) return;
    if (!jumps_.empty() && jumps_.back().from == end) jumps_.pop_back();
    jumps_.push_back({.from = end, .to = least});
  }

  /// Jumps past `mark`, and from now on keeps that above every key that is given out.
  void resume(std::uint64_t end, std::uint64_t& mark) {
    jump(end, mark);
    mark_ = &mark;
    mark_given(end);
  }
  /// Call it before any caller learns of the rows up to `end`.
  void mark_given(std::uint64_t end) {
    if (mark_ != nullptr) *mark_ = of(end);
  }

  /// All that concern the table's keys from `oldest` on.
  [[nodiscard]] std::vector<Jump> jumps_since(std::uint64_t oldest) const {
    const auto later = std::ranges::upper_bound(jumps_, oldest, {}, &Jump::from);
    return {later == jumps_.begin() ? later : std::prev(later), jumps_.end()};
  }

  [[nodiscard]] std::uint64_t of(std::uint64_t key) const {
    const auto later = std::ranges::upper_bound(jumps_, key, {}, &Jump::from);
    if (later == jumps_.begin()) return key;
    return std::prev(later)->to + (key - std::prev(later)->from);
  }

  void make_public(std::span<std::uint64_t> keys) const {
    if (jumps_.empty()) return;
    for (std::uint64_t& key : keys) key = of(key);
  }

  /// The reverse, for an update. It drops the keys of lost records, with their priorities, and
  /// leaves what the selector will refuse.
  void make_private(std::vector<std::uint64_t>& keys, std::vector<double>& priorities,
                    std::uint64_t end) const {
    if (jumps_.empty() || keys.size() != priorities.size()) return;
    const std::uint64_t public_end = of(end);
    std::size_t kept = 0;
    for (std::size_t index = 0; index < keys.size(); ++index) {
      const auto key = keys[index] < public_end ? find(keys[index]) : keys[index];
      if (!key) continue;
      keys[kept] = *key;
      priorities[kept++] = priorities[index];
    }
    keys.resize(kept);
    priorities.resize(kept);
  }

 private:
  /// Empty if a jump has passed it.
  [[nodiscard]] std::optional<std::uint64_t> find(std::uint64_t given) const {
    const auto later = std::ranges::upper_bound(jumps_, given, {}, &Jump::to);
    const Jump last = later == jumps_.begin() ? Jump() : *std::prev(later);
    const std::uint64_t key = last.from + (given - last.to);
    if (later != jumps_.end() && key >= later->from) return std::nullopt;
    return key;
  }

  std::vector<Jump> jumps_;  // Both numbers grow along it.
  std::uint64_t* mark_ = nullptr;
};

}  // namespace baton::detail::replay
