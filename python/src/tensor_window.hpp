#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>

#include "actors/src/binding/binding.hpp"
#include "python/src/copied_pages.hpp"

namespace baton::python {

/// Whole pages of a pool at an address that nothing else in this process uses. So they can be
/// copied on write, from the start or from a fork on, and no other holder notices.
///
/// Mapping costs far more than a message, and a process has only 65,530 mappings. So the pages lie
/// in a large *window* on the pool, which has room for other blocks too and is kept for the next.
/// A second holder of the same pages gets another window.
///
/// The caller keeps each to one thread at a time, and what is not `const` for all of them together.
class PoolPages {
 public:
  using Writes = detail::Mapping::Writes;

  /// The pages of `size` bytes at `offset`. Empty if the process can spare no mapping.
  static std::optional<PoolPages> open(detail::PoolMemory& pool, std::uint64_t offset,
                                       std::uint64_t size, Writes writes);

  PoolPages(PoolPages&&) noexcept = default;
  PoolPages& operator=(PoolPages&&) = delete;
  /// Call `discard_writes` first, or the next holder sees them.
  ~PoolPages();

  /// Where the byte at `offset` in the pool is.
  [[nodiscard]] std::byte* at(std::uint64_t offset) const noexcept;

  [[nodiscard]] bool is_copied_on_write() const noexcept;
  /// False only if `bytes`, which are among these pages, are known to be the pool's still.
  [[nodiscard]] bool may_have_copied(std::span<const std::byte> bytes) const;
  void discard_writes() const;

  /// Writes go to the pool, whatever becomes of the window, until `stop_sharing`. Not for pages
  /// that are copied on write.
  void keep_shared() noexcept { entry_->second.is_kept_shared = true; }

  /// Before a fork: these pages, and all others of their window that are not kept shared, are
  /// copied on write from now on. It fails only if the process has no mapping left.
  Result<void> stop_sharing();

  /// In a forked child: replaces the pages with zeros that have nothing to do with the pool.
  Result<void> detach();

 private:
  struct Window;
  struct Use {
    std::uint64_t end = 0;
    bool is_kept_shared = false;
  };
  using Uses = std::map<std::uint64_t, Use>;  // By where they begin in the pool.

  static std::shared_ptr<Window> find_window(detail::PoolMemory& pool, std::uint64_t begin,
                                             std::uint64_t end, Writes writes);

  PoolPages(std::shared_ptr<Window> window, std::uint64_t begin, std::uint64_t end);

  [[nodiscard]] std::span<std::byte> all() const noexcept {
    return {at(entry_->first), at(entry_->second.end)};
  }

  std::shared_ptr<Window> window_;
  Uses::iterator entry_;
  mutable std::optional<FaultCount> uncopied_at_;  // When none of many pages had been copied.
};

}  // namespace baton::python
