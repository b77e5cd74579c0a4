#pragma once

#include <nanobind/nanobind.h>

#include <optional>

#include "baton/detail/small_vector.hpp"
#include "python/src/tensor_snapshot.hpp"

namespace baton::python {

/// Elements in Baton's memory, from which any library can make an array of its own: by DLPack, or
/// from the buffer of the whole block. Python knows it as `_core.View`.
struct View {
  /// New memory in the pool for a contiguous `layout`. `timeout` is Python's, for the wait for
  /// room.
  static View empty(Layout layout, Device device, nb::handle timeout);
  /// Every byte of `holding`.
  static View whole(StorageRef holding);

  [[nodiscard]] Holding& held() const;
  [[nodiscard]] bool is_writable() const { return !holding || held().rights() != Rights::frozen; }
  /// Whether a library that takes the first element for the start of a storage gets the block.
  [[nodiscard]] bool spans_block() const {
    return holding && layout.offset() == 0 && layout.storage_bytes() == holding->size();
  }
  [[nodiscard]] Array array() const;

  StorageRef holding;  ///< None without elements.
  Layout layout;
  Device device;
};

/// A GPU's index, or -1 for the host, as the Python side names a device.
inline Device device_at(int index) { return index < 0 ? cpu() : cuda(index); }
inline int index_of(Device device) { return device == cpu() ? -1 : device.index; }

using Dims = detail::SmallVector<std::int64_t, Layout::kInlineRank>;

Dims to_dims(nb::handle tuple);
nb::tuple to_tuple(Shape dims, std::int64_t factor = 1);

/// The dtype that `dtype` is in `dtypes`, a library's own objects in the order of Baton's numbers.
/// `None` is there for each that the library lacks.
inline std::optional<DType> find_dtype(const nb::tuple& dtypes, nb::handle dtype) {
  constexpr int kMostUsed = static_cast<int>(DType::c128);
  for (int step = 0; step < detail::kDTypeCount; ++step) {
    const int code = step <= kMostUsed ? kMostUsed - step : step;  // The wide floats come first.
    if (dtype.is(PyTuple_GET_ITEM(dtypes.ptr(), code))) {
      return dtype.is_none() ? std::nullopt : std::optional(static_cast<DType>(code));
    }
  }
  return std::nullopt;
}

void bind_view(nb::module_& module);
void bind_empty(nb::module_& module);

}  // namespace baton::python
