#pragma once

#include "baton/detail/fd.hpp"

namespace baton::detail {

/// Tells a spinning thread how the machine's other cores are doing.
class CpuLoad {
 public:
  CpuLoad();

  /// Whether more threads can run than there are cores; false if that is unknown. A system call.
  [[nodiscard]] bool are_oversubscribed() const noexcept;

 private:
  Fd load_;
  unsigned online_;
};

}  // namespace baton::detail
