#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <utility>

#include "baton/dlpack.hpp"
#include "baton/tensor.hpp"
#include "baton/time.hpp"

// GPU memory that is in no node's pool, and so is copied if it is sent to another process.

namespace baton {
namespace detail {

struct IpcExportState;

Result<StorageRef> wrap_gpu_memory(Device device, std::span<std::byte> bytes,
                                   std::shared_ptr<const void> owner);

}  // namespace detail

namespace gpu {

/// Uninitialised memory straight from the driver, or from the heap for `cpu()`. Freeing it may hold
/// up the whole GPU, so take what is short-lived from a node. Fails with `invalid_argument` on a
/// bad shape, and with `exhausted` if there is no memory.
Result<TensorMut> allocate(DType dtype, Shape shape, Device device);
template <Element T>
Result<TensorMut> allocate(Shape shape, Device device) {
  return allocate(dtype_of<T>, shape, device);
}

/// As `baton::from_dlpack`, and for CUDA memory too. Whatever still writes that has to be ordered
/// on the current stream of its GPU, which is the stream to give to `__dlpack__`.
///
/// Its deleter is called on a thread of Baton's that holds no lock, once the last handle is gone
/// and the streams that used the tensor have done their work. If that work fails, it never is.
template <detail::Importable Kind = Tensor>
Result<Kind> from_dlpack(DLManagedTensor* managed) {
  return detail::import_dlpack<Kind>(managed, detail::wrap_gpu_memory);
}

template <detail::Importable Kind = Tensor>
Result<Kind> from_dlpack(DLManagedTensorVersioned* managed) {
  return detail::import_dlpack<Kind>(managed, detail::wrap_gpu_memory);
}

/// Holds a tensor that other processes may open by its classic CUDA IPC handle. Nothing counts
/// them: keep this, and the process, until they have all dropped it. Copies are the same export.
class IpcExport {
 public:
  // Copied even when it is moved, so that there is no empty export.
  IpcExport(const IpcExport&) = default;
  IpcExport& operator=(const IpcExport&) = default;
  ~IpcExport() = default;

  /// For `import_ipc`. They can travel by any means, and are valid while this lives.
  [[nodiscard]] std::span<const std::byte> bytes() const& noexcept;
  void bytes() const&& = delete;  // The export would end at once: name it first.

  /// For a program that is not Baton's: the `cudaIpcMemHandle_t` of the whole allocation, and how
  /// many bytes into it the tensor's `data()` is. Both are zero for a tensor without elements.
  [[nodiscard]] std::array<std::byte, 64> handle() const noexcept;
  [[nodiscard]] std::uint64_t offset() const noexcept;

 private:
  friend detail::IpcExportState;
  explicit IpcExport(std::shared_ptr<const detail::IpcExportState> state) noexcept
      : state_(std::move(state)) {}

  std::shared_ptr<const detail::IpcExportState> state_;
};

/// Waits for the streams that have used `tensor`, and exports it. Importers can reach all of its
/// allocation. Fails with `timed_out`, and with `unsupported` for memory that neither `allocate`
/// nor `cudaMalloc` gave.
Result<IpcExport> export_ipc(const Tensor& tensor, Timeout timeout = Timeout::never());
Result<IpcExport> export_ipc(const SharedTensor& tensor, Timeout timeout = Timeout::never());

/// The tensor that an `IpcExport` holds, in this process or another. Fails with `malformed` for
/// other bytes, with `unsupported` if this process cannot see its GPU, and with `invalid_argument`
/// for a `Tensor` as a `SharedTensor`.
template <detail::Importable Kind = Tensor>
Result<Kind> import_ipc(std::span<const std::byte> bytes);

}  // namespace gpu
}  // namespace baton
