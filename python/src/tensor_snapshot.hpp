#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "baton/detail/function_ref.hpp"
#include "baton/detail/layout.hpp"
#include "baton/tensor.hpp"
#include "baton/time.hpp"
#include "python/src/tensor_holding.hpp"

// Copies of arrays in this node's pool. All of it needs the GIL, and lets go of it to wait.

namespace baton::python {

using detail::Layout;

/// Where an array's elements are. They may be unaligned, as in a mapped file, but a copy's are not.
struct Array {
  /// `first` is the address of the element whose indices are all zero.
  static Array at(Address first, DType dtype, Shape shape, Shape strides, Device device = cpu());
  static Array of_bytes(Extent extent, Device device);

  /// Whether each element is a multiple of its size from `origin`.
  [[nodiscard]] bool is_aligned_from(Address origin) const {
    return ((extent.start - origin) & (layout.element_size() - 1)) == 0;
  }
  [[nodiscard]] bool is_aligned() const { return is_aligned_from(0) || layout.numel() == 0; }

  /// Makes this a view of `to`, in which its lowest element is `bytes` from the start.
  void place(StorageRef to, std::uint64_t bytes);
  /// Makes this, which lies in `held`, a view of that one's block.
  void place_in_block_of(const Holding& held) {
    place(held.block(), held.start_in_block() + (extent.start - held.address()));
  }

  Layout layout;  ///< Counted from `extent.start`, or once it is placed from `block`'s start.
  Extent extent;  ///< From the lowest element to the end of the highest.
  Extent owner;   ///< The allocation that it is a view of, as far as that is known.
  Device device;
  Address stream = 0;  ///< On a GPU, the stream on which its library works.
  bool is_read_only = false;
  bool is_shared_by_torch = false;  ///< By its own means.
  bool is_stored = false;  ///< Its receiver only copies it, so a snapshot need not be in cache.
  StorageRef block;
};

/// Uninitialised memory. Waits for room up to `timeout`, and Ctrl-C ends that.
StorageRef allocate(std::uint64_t bytes, Device device, Timeout timeout);

/// What an array without elements has for a block.
inline StorageRef vacancy_on(Device device) {
  return device == cpu() ? StorageRef() : allocate(0, device, Timeout::never());
}

/// Adds to the node's count of bytes copied.
void count_snapshot(std::uint64_t bytes);

/// Whether copies of `arrays` can be aligned and still overlap as these do.
bool can_align(std::span<Array*> arrays);

/// Copies `arrays`, which have elements, and places each in its copy. Views of one allocation get
/// one block, and `on_block` is told of each such group.
void take_snapshots(std::span<Array*> arrays, Timeout timeout,
                    detail::FunctionRef<void(std::span<Array* const>)> on_block);

/// Copies the elements of each of `arrays`, which are on the host and have some, into a place of
/// its own. They are laid out by rows there, unless they were dense by columns.
void take_dense_copies(std::span<Array*> arrays, Timeout timeout);

/// A copy of one run of bytes.
StorageRef copy_of(Extent extent, Device device, Address stream, Timeout timeout);

/// The same of bytes on the host, for a message to carry.
Tensor tensor_of_bytes(std::string_view bytes, Timeout timeout);

}  // namespace baton::python
