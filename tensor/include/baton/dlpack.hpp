#pragma once

#include <concepts>
#include <memory>
#include <span>

#include "baton/result.hpp"
#include "baton/tensor.hpp"

namespace baton {
namespace detail {

template <class Kind>
concept Importable = std::same_as<Kind, Tensor> || std::same_as<Kind, SharedTensor>;

/// A storage for `bytes` of `device`, which may be none. It holds `owner` while it needs them.
using WrapGpuMemory = Result<StorageRef> (*)(Device device, std::span<std::byte> bytes,
                                             std::shared_ptr<const void> owner);

/// Without `wrap` it refuses GPU memory.
template <class Kind, class Managed>
Result<Kind> import_dlpack(Managed* pointer, WrapGpuMemory wrap = nullptr);

}  // namespace detail

/// Wraps another library's host memory without a copy. As a `Tensor`, it is your promise that
/// nobody writes to it from now on; as a `SharedTensor`, anybody may. It is copied if it is sent to
/// another process, unless it came from `to_dlpack`: then it is the original storage again.
///
/// Always takes ownership of `managed`. The deleter is called exactly once: on the thread that
/// drops the last handle, or before this returns if it fails or has no need of the memory.
///
/// Fails with `unsupported` for another device, major version or element type, and with
/// `invalid_argument` for a bad shape, misaligned data, or read-only memory as a `SharedTensor`.
template <detail::Importable Kind = Tensor>
Result<Kind> from_dlpack(DLManagedTensor* managed) {
  return detail::import_dlpack<Kind>(managed);
}

template <detail::Importable Kind = Tensor>
Result<Kind> from_dlpack(DLManagedTensorVersioned* managed) {
  return detail::import_dlpack<Kind>(managed);
}

}  // namespace baton
