#pragma once

#include <array>
#include <atomic>
#include <bit>
#include <cstdint>

namespace baton::detail {

/// The devices whose slabs a node can map. It lies in that node's pool. Finding them out is slow
/// and has side effects, so the node does it only once a peer has asked, and woken it.
class VisibleGpus {
 public:
  static constexpr std::size_t kMaxDevices = 64;

  using Uuid = std::array<std::uint8_t, 16>;
  /// A set of kinds of slab, as bits.
  using Kinds = std::uint32_t;

  void ask() noexcept { asked_ = 1; }
  [[nodiscard]] bool is_asked() const noexcept { return asked_ != 0; }

  void enter(std::size_t index, const Uuid& device, Kinds kinds) noexcept {
    const auto halves = std::bit_cast<Halves>(device);
    entries_[index].low = halves[0];
    entries_[index].high = halves[1];
    entries_[index].kinds = kinds;
  }
  void complete() noexcept { complete_ = 1; }

  [[nodiscard]] bool is_complete() const noexcept { return complete_ != 0; }

  /// None for a device that the node cannot see.
  [[nodiscard]] Kinds kinds_for(const Uuid& device) const noexcept {
    for (const Entry& entry : entries_) {
      if (Halves{entry.low, entry.high} == std::bit_cast<Halves>(device)) return entry.kinds;
    }
    return 0;
  }

 private:
  using Halves = std::array<std::uint64_t, 2>;

  struct Entry {
    std::atomic<std::uint64_t> low;
    std::atomic<std::uint64_t> high;
    std::atomic<Kinds> kinds;
  };

  std::atomic<std::uint32_t> asked_;
  std::atomic<std::uint32_t> complete_;
  std::array<Entry, kMaxDevices> entries_;
};

}  // namespace baton::detail
