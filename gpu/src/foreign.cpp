#include "baton/gpu/foreign.hpp"

#include <fmt/core.h>

#include "gpu/src/driver.hpp"
#include "gpu/src/unpooled_storage.hpp"

namespace baton {
namespace detail {
namespace {

/// A kernel that strays ruins the GPU for this process, so both ends are checked.
Result<void> check_is_on(const Gpu& gpu, std::span<const std::byte> bytes) {
  const ContextScope scope(gpu);
  for (const auto pointer : {to_pointer(bytes.data()), to_pointer(&bytes.back())}) {
    cu::Ordinal ordinal = -1;
    const auto code = driver().pointer_attribute(&ordinal, cu::kPointerDevice, pointer);
    if (code != cu::Code::invalid_value) BATON_TRY(check(code, "identify GPU memory"));
    if (ordinal != gpu.ordinal) {
      return Error(ErrorKind::invalid_argument,
                   fmt::format("the DLPack tensor claims to be on {}, but not all of it is",
                               to_string(gpu.device)));
    }
  }
  return {};
}

}  // namespace

Result<StorageRef> wrap_gpu_memory(Device device, std::span<std::byte> bytes,
                                   std::shared_ptr<const void> owner) {
  const Gpu& gpu = *BATON_TRY(Gpu::open(device));
  if (bytes.empty()) return make_vacancy(device, {});
  BATON_TRY(check_is_on(gpu, bytes));
  auto storage = std::make_unique<UnpooledStorage>(device, bytes, std::move(owner));
  // As a writer, even for a `Tensor`: what fills it may still be on that stream.
  BATON_TRY(storage->use_on(BATON_TRY(gpu::Stream::current(device)), true));
  return StorageRef(*storage.release());
}

}  // namespace detail

Result<TensorMut> gpu::allocate(DType dtype, Shape shape, Device device) {
  return detail::allocate_tensor(*detail::gpu_heap(), dtype, shape, device);
}

}  // namespace baton
