#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "baton/detail/fork.hpp"

namespace baton::python {

enum class CopiedPages : std::uint8_t { none, some, unknown };

/// Whether the kernel has copied pages of `bytes`, which are in a private mapping of a file, as it
/// does when they are written or locked. Any thread may call it.
CopiedPages find_copied_pages(std::span<const std::byte> bytes);

/// A moment, and whether the kernel can have copied any page of this process since. That takes one
/// short call, where `find_copied_pages` takes time for each page.
class FaultCount {
 public:
  [[nodiscard]] bool has_risen() const noexcept {
    return generation_.inherited() || count_ == 0 || count_ != current();
  }

 private:
  /// Zero where the kernel does not count.
  static long current() noexcept;

  long count_ = current();
  detail::Generation generation_;
};

}  // namespace baton::python
