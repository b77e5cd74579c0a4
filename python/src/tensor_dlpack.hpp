#pragma once

#include <nanobind/nanobind.h>

#include <optional>

#include "python/src/tensor_view.hpp"

// DLPack's Python protocol: its capsules, and the C functions that spare them.

namespace baton::python {

/// A capsule for work on `stream`, which on a GPU first waits for the elements' earlier users.
nb::object to_capsule(const View& view, Address stream, bool is_versioned = false);

/// `__dlpack__` and `__dlpack_device__`.
nb::object export_dlpack(const View& view, nb::handle stream, nb::handle max_version,
                         nb::handle device, nb::handle copy);
nb::tuple dlpack_device(Device device);

/// The array in another library's `capsule`, which is not consumed and has to outlive the result.
/// Empty if Baton cannot express it.
std::optional<Array> read_capsule(nb::handle capsule);

/// The C functions by which a library's tensors pass to and from DLPack with no Python call and no
/// capsule. They order no GPU work, so they are used for the host alone.
class Exchange {
 public:
  /// Empty unless `type` has them, in the major version that Baton knows.
  static std::optional<Exchange> of(nb::handle type);

  /// Where the elements of `tensor` are. Empty if it is not on the host, or DLPack cannot say.
  /// DLPack's own dtype is ignored, since PyTorch gives its narrow integers as bytes.
  [[nodiscard]] std::optional<Array> read(nb::handle tensor, DType dtype) const;

  /// A tensor of the library's that holds `view`, which has elements.
  [[nodiscard]] nb::object make(const View& view) const;

 private:
  struct Table;

  explicit Exchange(const Table& table) : table_(&table) {}

  const Table* table_;
};

}  // namespace baton::python
