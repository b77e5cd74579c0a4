#include "actors/src/gpu/received_storage.hpp"

#include <algorithm>

#include "actors/src/gpu/block_storage.hpp"
#include "gpu/src/copy.hpp"
#include "serialization/src/frame.hpp"
#include "transport/src/ledger/transport.hpp"

namespace baton::detail {
namespace {

/// A block as it came from another process. The first tensor that is read from it opens it, and the
/// others of its message share the result.
class ReceivedStorage final : public Lent {
 public:
  ReceivedStorage(Parts parts, std::shared_ptr<Transport> transport)
      : Lent(std::move(parts)), transport_(std::move(transport)) {
    if (this->parts().role == Role::anchor) {
      assign(&anchor_, sizeof anchor_);
    } else {
      assign(nullptr, block().size());
    }
  }

  Result<Storage*> open() override {
    if (parts().role == Role::anchor) return this;
    if (block().inherited()) return Generation::error();
    const std::scoped_lock lock(open_mutex_);
    if (!opened_) opened_ = BATON_TRY(make());
    return opened_.get();
  }

 private:
  /// The host, if this process cannot see the GPU.
  [[nodiscard]] Device home() const {
    const auto cuda = Driver::load();
    const Gpu* gpu = cuda.is_ok() ? (*cuda)->find(*parts().gpu) : nullptr;
    return gpu != nullptr ? gpu->device : cpu();
  }

  Result<StorageRef> make() {
    if (parts().role == Role::vacant) return make_vacancy(home(), pool());
    auto storage = BATON_TRY(BlockStorage::open(parts().block));
    if (storage->device() == cpu() && block().offset() % Pool::kAlignment != 0) {
      return malformed("a block of pinned memory is not aligned");
    }
    if (parts().role == Role::bytes) return storage;
    if (storage->device() != cpu()) return malformed("a staged tensor is not in host memory");

    transport_->count_staged(size());
    const Device device = home();
    if (device == cpu()) return storage;
    auto uploaded = BATON_TRY(pool()->allocate(size(), device));
    BATON_TRY(copy_storage(*storage, *uploaded, BATON_TRY(gpu::Stream::current(device))));
    transport_->count_copy(size(), CopyReason::staged);
    return uploaded;
  }

  std::shared_ptr<Transport> transport_;
  std::mutex open_mutex_;
  StorageRef opened_;
  std::byte anchor_{};
};

Result<Lent::Parts> read_place(schema::Place::Reader place, StorageRef& block) {
  Lent::Parts parts{.role = static_cast<Role>(place.getRole())};
  const auto gpu = place.getGpu();
  if (gpu.size() == sizeof(cu::Uuid)) std::ranges::copy(gpu, parts.gpu.emplace().begin());
  if (parts.role > Role::anchor || !block || !block->is_block()) {
    return malformed("a frame gives a place to what can have none");
  }
  const Lendable& lent = Lendable::from(*block);
  const bool is_token = parts.role == Role::vacant || parts.role == Role::anchor;
  const bool needs_gpu = parts.role == Role::vacant || parts.role == Role::staged;
  const bool fits = is_token ? lent.is_token() : lent.slab() != nullptr;
  if (!fits || (needs_gpu && !parts.gpu)) return malformed("a block does not fit its place");
  parts.block = std::move(block);
  return parts;
}

}  // namespace

[[gnu::noinline]] Result<void> wrap_gpu_blocks(InFrame& frame, Transport& transport) {
  auto& storages = frame.table().storages;
  for (const auto place : frame.details().getPlaces()) {
    if (place.getLoan() >= storages.size()) return malformed("a place is of no loan");
    StorageRef& storage = storages[place.getLoan()];
    auto received = std::make_unique<ReceivedStorage>(BATON_TRY(read_place(place, storage)),
                                                      transport.shared_from_this());
    storage = StorageRef(*received.release());
  }
  return {};
}

}  // namespace baton::detail
