#include "python/src/tensor_gpu.hpp"

#include <bit>
#include <memory>

#include "gpu/src/gpu_storage.hpp"
#include "python/src/gil.hpp"

namespace baton::python {
namespace {

using detail::TensorAccess;

gpu::Stream stream_at(Device device, Address stream) {
  const Address handle = stream == kHiddenStream ? 0 : stream;
  return gpu::Stream::wrap(device, std::bit_cast<CUstream_st*>(handle)).unwrap();
}

/// Another library's memory, for the length of a copy or a collective operation.
class Borrowed final : public detail::GpuStorage {
 public:
  explicit Borrowed(const Array& array) {
    assign(std::bit_cast<std::byte*>(array.extent.start), array.extent.bytes(), array.device);
  }

  [[nodiscard]] std::shared_ptr<detail::Pool> pool() const override { return detail::gpu_heap(); }

 private:
  [[nodiscard]] bool is_exclusive() noexcept override { return false; }
};

}  // namespace

void OnStream::enter(Device device, Address stream) {
  guard_.emplace(stream_.emplace(stream_at(device, stream)));
}

void OnStream::follow(Address other) const {
  if (!stream_) return;
  const gpu::Stream theirs = stream_at(stream_->device(), other);
  if (theirs != *stream_) stream_->wait(theirs).unwrap();
}

void OnStream::lead(Address other) const {
  if (!stream_) return;
  if (other == kHiddenStream) {
    wait(Timeout::never(), [&](Timeout slice) { return stream_->synchronize(slice); }).unwrap();
    return;
  }
  const gpu::Stream theirs = stream_at(stream_->device(), other);
  if (theirs != *stream_) theirs.wait(*stream_).unwrap();
}

StorageRef borrow_memory(const Array& array) {
  return StorageRef(*std::make_unique<Borrowed>(array).release());
}

void copy_on_gpu(const Array& from, const StorageRef& block, std::uint64_t at) {
  const auto source = TensorAccess::make<Tensor>(borrow_memory(from), from.layout);
  Array to{.layout = Layout::contiguous(from.layout.dtype(), from.layout.shape()).unwrap()};
  to.place(block, at);
  auto target = TensorAccess::make<TensorMut>(block, to.layout);
  gpu::copy(source, target).unwrap();
}

}  // namespace baton::python
