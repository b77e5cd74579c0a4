#include "actors/src/gpu/gpu_send.hpp"

#include <fmt/core.h>

#include <map>
#include <set>

#include "actors/src/gpu/block_storage.hpp"
#include "actors/src/gpu/gpus.hpp"
#include "actors/src/gpu/slab_pool.hpp"
#include "gpu/src/completions.hpp"
#include "gpu/src/copy.hpp"
#include "gpu/src/event_state.hpp"
#include "serialization/src/frame.hpp"
#include "transport/src/os/crash_point.hpp"

namespace baton::detail {
namespace {

/// What one message keeps between attempts.
struct SendProgress final : GpuWait {
  [[nodiscard]] bool is_pending() override { return pending; }
  [[nodiscard]] Error not_ready_error() const override {
    if (copies.empty()) {
      return {
          ErrorKind::full,
          "the message's GPU tensors are not ready to leave: try again, or use tell, which waits"};
    }
    // Trying again would begin the copy again.
    return {ErrorKind::would_block,
            "a GPU tensor of the message has to be copied first: use tell, which waits for that"};
  }

  std::shared_ptr<Fence> fence = std::make_shared<Fence>();
  bool is_watched = false;
  bool has_woken_peer = false;
  bool pending = false;
  /// The storages that had other handles when the fence was marked, which may have queued more.
  std::set<const Storage*> shared_here;
  NodeId copies_for = 0;
  std::map<std::size_t, StorageRef> copies;  // By index in the table.
};

Error not_yet() { return {ErrorKind::full, "the GPU has not finished with the message's tensors"}; }

/// Decides, for each device storage of a message, what is lent in its place.
class LoanChooser {
 public:
  LoanChooser(const GpuSend& gpu_send, SendProgress& progress)
      : send_(gpu_send), progress_(progress) {}

  Result<Lent::Parts> parts_of(std::size_t index, const OutTable::Entry& entry) {
    auto& storage = *GpuStorage::from(entry.storage);
    if (const auto* lent = dynamic_cast<const Lent*>(&storage)) {
      if (lent->block().inherited()) return Generation::error();
      if (BATON_TRY(can_be_lent(*lent))) return lend(storage, lent->parts());
    } else if (const auto* anchor = dynamic_cast<const EventAnchor*>(&storage)) {
      return Lent::Parts{BATON_TRY(token(anchor->event.lock())), Role::anchor};
    }
    auto& source = *GpuStorage::from(BATON_TRY(storage.open()));
    const Gpu& gpu = *BATON_TRY(Gpu::open(source.device()));
    if (source.size() == 0) return Lent::Parts{BATON_TRY(token(nullptr)), Role::vacant, gpu.uuid};
    if (entry.shared) return cannot_share(storage, gpu);

    if (!progress_.copies.contains(index)) {
      progress_.copies.emplace(index, BATON_TRY(start_copy(source, gpu)));
    }
    const StorageRef& copy = progress_.copies.at(index);
    return Lent::Parts{static_cast<Lent&>(*copy).parts().block,
                       copy->device() == cpu() ? Role::staged : Role::bytes, gpu.uuid};
  }

 private:
  Result<bool> can_be_lent(const Lent& lent) {
    if (lent.parts().role != Role::bytes) return true;
    const SlabTicket& ticket = *BATON_TRY(lent.view().ticket());
    if (ticket.kind == SlabKind::pinned) return true;
    return peer_can_map(ticket.kind, ticket.gpu);
  }

  Result<bool> peer_can_map(SlabKind kind, const cu::Uuid& gpu) {
    if (kind == SlabKind::unshared) return false;
    VisibleGpus& visible_gpus = send_.peer.pool().visible_gpus();
    if (visible_gpus.is_complete()) return (visible_gpus.kinds_for(gpu) & bit_of(kind)) != 0;
    visible_gpus.ask();
    BATON_CRASH_POINT(slab_gpus_asked);
    // Every asker wakes the peer, since the first may have died or been stopped just here.
    if (!std::exchange(progress_.has_woken_peer, true))
      static_cast<void>(send_.peer.send_wake_packet());
    send_.gpus.transport().retry_soon();
    progress_.pending = true;
    return not_yet();
  }

  Lent::Parts lend(GpuStorage& storage, const Lent::Parts& parts) {
    // The block has one handle, which is the storage's. A second says that the storage has more.
    if (progress_.shared_here.contains(&storage) || !storage.is_sole()) {
      send_.kept.push_back(parts.block);
    }
    return parts;
  }

  Result<StorageRef> token(std::shared_ptr<const void> to_keep) const {
    return send_.gpus.transport().ledger().enter(
        nullptr, 0, 0, [kept = std::move(to_keep)](Ledger::Fate fate) mutable {
          if (!kept) return;
          if (fate == Ledger::Fate::abandoned) return keep_for_good(std::move(kept));
          run_later([dropped = std::move(kept)] {});
        });
  }

  /// Into the node's pool on the same GPU if the peer can map that, or else into pinned memory.
  Result<StorageRef> start_copy(GpuStorage& source, const Gpu& gpu) {
    Gpus& gpus = send_.gpus;
    auto pool = BATON_TRY(gpus.pool(gpu.device));
    const bool stages = !BATON_TRY(peer_can_map(pool->kind(), gpu.uuid));
    if (stages) pool = BATON_TRY(gpus.pool(cpu()));
    auto copy = BATON_TRY(pool->try_allocate(source.size(), SlabPool::Caller::sender));
    if (!copy) {
      send_.lacking = {source.size(), stages ? cpu() : gpu.device, true};
      return no_room(source.size());
    }

    const auto stream = BATON_TRY(gpus.copy_stream(gpu.device));
    BATON_TRY(copy_storage(source, *copy, stream));
    progress_.fence->add(stream);
    progress_.is_watched = false;
    send_.gpus.transport().count_copy(source.size(),
                                      stages ? CopyReason::staged : CopyReason::foreign);
    if (stages) send_.gpus.transport().count_staged(source.size());
    return copy;
  }

  [[nodiscard]] Error no_room(std::uint64_t bytes) const {
    if (!send_.is_reply) send_.gpus.transport().retry_soon();
    return {
        send_.is_reply ? ErrorKind::exhausted : ErrorKind::full,
        fmt::format("no room for a copy of {} of a GPU tensor: drop tensors or raise pool_bytes",
                    format_bytes(bytes))};
  }

  static Error cannot_share(const GpuStorage& storage, const Gpu& gpu) {
    if (dynamic_cast<const Lent*>(&storage) == nullptr) {
      return {ErrorKind::invalid_argument,
              "a SharedTensor outside a node's pool cannot be shared with another process: make it "
              "with node.tensor, node.copy_of or gpu::lend_in_place"};
    }
    return {ErrorKind::unsupported,
            fmt::format("a shared tensor on {} cannot be shared with a process that cannot map it: "
                        "add {} to its CUDA_VISIBLE_DEVICES, or send a frozen one, which is staged",
                        to_string(gpu.device), format_uuid(gpu.uuid))};
  }

  const GpuSend& send_;
  SendProgress& progress_;
};

/// The first attempt marks the work to wait for.
SendProgress& progress_of(Envelope& envelope, const OutTable& table) {
  if (envelope.gpu_wait) return static_cast<SendProgress&>(*envelope.gpu_wait);
  auto progress = std::make_unique<SendProgress>();
  for (const auto& entry : table.storages) {
    auto* storage = GpuStorage::from(entry.storage);
    if (storage == nullptr || Driver::is_forked()) continue;
    if (!storage->is_sole()) progress->shared_here.insert(storage);
    storage->add_users(*progress->fence);
  }
  SendProgress& made = *progress;
  envelope.gpu_wait = std::move(progress);
  return made;
}

Result<void> await_fence(const Gpus& gpus, SendProgress& progress) {
  if (BATON_TRY(progress.fence->is_passed())) return {};
  progress.pending = true;
  if (std::exchange(progress.is_watched, true)) return not_yet();
  after_fence(progress.fence, [resume = gpus.on_work_done](bool /*passed*/) { resume(); });
  return not_yet();
}

}  // namespace

[[gnu::noinline]] Result<void> GpuSend::clear(OutFrame& frame) {
  auto& entries = frame.table().storages;
  SendProgress& progress = progress_of(envelope, frame.table());
  progress.pending = false;
  if (std::exchange(progress.copies_for, peer.id()) != peer.id()) {
    progress.copies.clear();
    progress.has_woken_peer = false;
  }

  LoanChooser chooser(*this, progress);
  std::vector<std::pair<std::size_t, Lent::Parts>> placed;
  for (std::size_t index = 0; index < entries.size(); ++index) {
    if (!entries[index].storage->is_device_storage()) continue;
    placed.emplace_back(index, BATON_TRY(chooser.parts_of(index, entries[index])));
  }
  BATON_TRY(await_fence(gpus, progress));

  auto places = frame.details().initPlaces(static_cast<unsigned>(placed.size()));
  for (unsigned next = 0; auto& [index, parts] : placed) {
    const Lendable& block = Lendable::from(*parts.block);
    auto place = places[next++];
    place.setLoan(static_cast<std::uint32_t>(index));
    place.setSlab(block.slab() ? block.slab()->id() : 0);
    place.setRole(static_cast<std::uint8_t>(parts.role));
    if (parts.gpu) place.setGpu(kj::arrayPtr(parts.gpu->data(), parts.gpu->size()));
    entries[index].storage = parts.block.get();
    if (block.is_token()) kept.push_back(std::move(parts.block));
  }
  return {};
}

}  // namespace baton::detail
