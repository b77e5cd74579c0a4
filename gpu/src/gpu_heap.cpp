// GPU storage that is in no node's pool.

#include "gpu/src/gpu_storage.hpp"
#include "gpu/src/segment.hpp"
#include "gpu/src/unpooled_storage.hpp"

namespace baton::detail {
namespace {

class Vacancy final : public GpuStorage {
 public:
  Vacancy(Device device, std::weak_ptr<Pool> pool) noexcept : pool_(std::move(pool)) {
    assign(nullptr, 0, device);
  }

  [[nodiscard]] std::shared_ptr<Pool> pool() const override {
    auto pool = pool_.lock();
    return pool ? pool : gpu_heap();
  }

 private:
  [[nodiscard]] bool is_exclusive() noexcept override { return true; }

  std::weak_ptr<Pool> pool_;
};

class GpuHeap final : public Pool {
 public:
  Result<StorageRef> allocate(std::uint64_t size, Device device) override {
    if (device == cpu()) return heap_pool()->allocate(size, device);
    const Gpu& gpu = *BATON_TRY(Gpu::open(device));
    if (size == 0) return make_vacancy(device, {});
    auto segment = BATON_TRY(ClassicSegment::create(gpu, size));
    const std::span bytes(segment->data(), size);
    auto storage =
        std::make_unique<UnpooledStorage>(device, bytes, std::move(segment), /*exclusive=*/true);
    return StorageRef(*storage.release());
  }

  void count_copy(std::uint64_t /*bytes*/) noexcept override {}
};

}  // namespace

StorageRef make_vacancy(Device device, std::weak_ptr<Pool> pool) {
  return StorageRef(*std::make_unique<Vacancy>(device, std::move(pool)).release());
}

std::shared_ptr<Pool> gpu_heap() {
  static GpuHeap& immortal = *std::make_unique<GpuHeap>().release();
  return {std::shared_ptr<Pool>(), &immortal};
}

}  // namespace baton::detail
