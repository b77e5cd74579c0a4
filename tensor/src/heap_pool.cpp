#include <cerrno>
#include <limits>
#include <memory>
#include <new>
#include <utility>

#include "baton/detail/immortal.hpp"
#include "baton/detail/storage.hpp"
#include "baton/detail/text.hpp"

namespace baton::detail {

/// The layer above defines it, in every program that has a node or calls anything in `baton::gpu`.
[[gnu::weak]] std::shared_ptr<Pool> gpu_heap();

namespace {

struct Free {
  void operator()(std::byte* bytes) const noexcept { ::operator delete(bytes); }
};
using Bytes = std::unique_ptr<std::byte, Free>;

/// With room to align them, which is several times faster than asking for aligned memory.
Bytes try_allocate(std::uint64_t size) noexcept {
  // Adding to a larger size could wrap around.
  if (size > std::numeric_limits<std::ptrdiff_t>::max()) return nullptr;
  return Bytes(static_cast<std::byte*>(::operator new(size + Pool::kAlignment - 1, std::nothrow)));
}

class HeapStorage final : public Storage {
 public:
  HeapStorage(Bytes bytes, std::uint64_t size) noexcept : bytes_(std::move(bytes)) {
    const auto address = reinterpret_cast<std::uintptr_t>(bytes_.get());
    assign(bytes_.get() + (-address % Pool::kAlignment), size);
  }

  [[nodiscard]] std::shared_ptr<Pool> pool() const override { return heap_pool(); }

 private:
  [[nodiscard]] bool is_exclusive() noexcept override { return true; }
  void release() noexcept override { std::default_delete<HeapStorage>()(this); }

  Bytes bytes_;
};

class HeapPool final : public Pool {
 public:
  Result<StorageRef> allocate(std::uint64_t size, Device device) override {
    if (device != cpu()) {
      if (&gpu_heap != nullptr) return gpu_heap()->allocate(size, device);
      return Error(ErrorKind::unsupported, "nothing that is linked into this program reaches " +
                                               to_string(device) +
                                               ": use node.copy_of or gpu::allocate");
    }
    auto bytes = try_allocate(size);
    if (!bytes) return system_error("allocate " + format_bytes(size) + " on the heap", ENOMEM);
    return StorageRef(*std::make_unique<HeapStorage>(std::move(bytes), size).release());
  }

  void count_copy(std::uint64_t /*bytes*/) noexcept override {}
};

}  // namespace

std::shared_ptr<Pool> heap_pool() {
  // Never destroyed, so that the destructors of other statics can still copy tensors.
  static Immortal<HeapPool> immortal;
  return {std::shared_ptr<Pool>(), &immortal.value};
}

}  // namespace baton::detail
