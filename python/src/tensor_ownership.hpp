#pragma once

#include <nanobind/nanobind.h>

#include <cstdint>
#include <optional>

#include "python/src/tensor_holding.hpp"

// When an array can be given away or frozen without a copy, and what that leaves of it. All of it
// needs the GIL.

namespace baton::python {

/// Whether it is what `baton.move` gives.
bool is_moved(nb::handle object);

/// The right of one message to give an array away. Python knows it as `_core.Claim`.
class Claim {
 public:
  /// Throws if the array of `moved` cannot be given away. A reference to that array which the
  /// caller holds meanwhile is taken for another library's.
  explicit Claim(nb::handle moved);

  /// What is sent in the place of `moved`.
  [[nodiscard]] nb::handle array() const;
  /// What the message may lend. Null if it has to copy the array.
  [[nodiscard]] Holding* holding() const noexcept { return use_ ? &use_->held() : nullptr; }

  /// Takes the array from its sender. Call it once the send has succeeded.
  void commit();

 private:
  nb::object moved_;
  std::optional<Holding::InUse> use_;
  StorageRef values_;  // What a small NumPy array keeps, copied before the receiver has it.
};

void bind_ownership(nb::module_& module);

}  // namespace baton::python
