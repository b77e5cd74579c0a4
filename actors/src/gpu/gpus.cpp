#include "actors/src/gpu/gpus.hpp"

#include "actors/src/gpu/slab_pool.hpp"
#include "baton/detail/thread.hpp"
#include "baton/gpu/stream.hpp"
#include "transport/src/os/shut_down.hpp"

namespace baton::detail {
namespace {

static_assert(kMaxGpus <= VisibleGpus::kMaxDevices);

/// A classic handle exposes all of the 2 MiB pages that its allocation touches.
constexpr std::uint64_t kLargePage = std::uint64_t{2} << 20;

SlabKind kind_for(const Gpu& gpu, GpuSharing sharing) {
  if (sharing == GpuSharing::best && gpu.has_virtual_memory) return SlabKind::virtual_memory;
  if (sharing != GpuSharing::staging && gpu.has_classic_ipc) return SlabKind::classic;
  return SlabKind::unshared;
}

}  // namespace

Result<std::shared_ptr<SlabPool>> Gpus::pool(Device device) {
  if (transport_->inherited()) return Generation::error();
  const bool is_pinned = device == cpu();
  if (!is_pinned) BATON_TRY(Gpu::open(device));  // It may take a second, so it is not locked.
  const std::scoped_lock lock(mutex_);
  if (closed_) return shut_down();
  const auto key = is_pinned ? -1 : device.index;
  if (const auto found = pools_.find(key); found != pools_.end()) return found->second;
  return pools_.emplace(key, BATON_TRY(make_pool(device))).first->second;
}

std::vector<std::shared_ptr<SlabPool>> Gpus::pools_at_hand() {
  std::vector<std::shared_ptr<SlabPool>> all;
  if (const std::unique_lock lock(mutex_, std::try_to_lock); lock) {
    for (const auto& [index, pool] : pools_) all.push_back(pool);
  }
  return all;
}

Result<std::shared_ptr<SlabPool>> Gpus::make_pool(Device device) {
  const Gpu& gpu =
      *BATON_TRY(Gpu::open(device == cpu() ? BATON_TRY(gpu::current_device()) : device));
  list_visible_gpus();
  SlabPool::Parts parts{.transport = transport_,
                        .gpu = gpu,
                        .granularity = kLargePage,
                        .budget = transport_->ledger().budget()};
  if (device != cpu()) {
    parts.kind = kind_for(gpu, options_.sharing);
    parts.budget = BATON_TRY(gpu::device_info(device)).total_bytes;
    if (options_.pool_bytes != 0) parts.budget = std::min(parts.budget, options_.pool_bytes);
  }
  if (parts.kind == SlabKind::virtual_memory) {
    parts.granularity = BATON_TRY(VirtualSegment::granularity(gpu));
  }
  return std::make_shared<SlabPool>(std::move(parts));
}

Result<gpu::Stream> Gpus::copy_stream(Device device) {
  const std::scoped_lock lock(mutex_);
  if (closed_) return shut_down();
  auto& stream = copy_streams_[device.index];
  if (!stream) stream = std::make_shared<gpu::Stream>(BATON_TRY(gpu::Stream::create(device)));
  return *stream;
}

void Gpus::answer_gpu_query() {
  const VisibleGpus& visible_gpus = transport_->self()->pool().visible_gpus();
  if (!visible_gpus.is_asked() || visible_gpus.is_complete() || gpu_lister_.joinable()) return;
  // Starting the driver can take seconds, for which no death may go unnoticed.
  auto started = start_thread("baton-gpu-list", [this] { list_visible_gpus(); });
  if (started.is_err()) return transport_->retry_soon();
  gpu_lister_ = *std::move(started);
}

void Gpus::list_visible_gpus() {
  VisibleGpus& visible_gpus = transport_->self()->pool().visible_gpus();
  if (const auto cuda = Driver::load()) {
    for (std::size_t index = 0; const Gpu& gpu : (*cuda)->gpus()) {
      visible_gpus.enter(index++, gpu.uuid,
                         (gpu.has_virtual_memory ? bit_of(SlabKind::virtual_memory) : 0) |
                             (gpu.has_classic_ipc ? bit_of(SlabKind::classic) : 0));
    }
  }
  visible_gpus.complete();
}

void Gpus::close() {
  if (gpu_lister_.joinable()) gpu_lister_.join();
  std::unique_lock lock(mutex_);
  closed_ = true;
  copy_streams_.clear();
  const auto pools = std::exchange(pools_, {});
  lock.unlock();
  for (const auto& [index, pool] : pools) pool->close();
}

}  // namespace baton::detail
