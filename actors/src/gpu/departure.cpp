#include "actors/src/gpu/departure.hpp"

#include <fmt/core.h>

#include <map>
#include <set>

#include "actors/src/core.hpp"
#include "actors/src/gpu/block_storage.hpp"
#include "actors/src/gpu/slab_pool.hpp"
#include "gpu/src/completions.hpp"
#include "gpu/src/copy.hpp"
#include "gpu/src/event_state.hpp"
#include "serialization/src/frame.hpp"
#include "transport/src/crash_point.hpp"

namespace baton::detail {
namespace {

/// What one message keeps between attempts.
struct Passage final : Clearance {
  [[nodiscard]] bool is_pending() override { return pending; }

  std::shared_ptr<Fence> fence = std::make_shared<Fence>();
  bool is_watched = false;
  bool has_knocked = false;
  bool pending = false;
  /// The storages that had other handles when the fence was marked, which may have queued more.
  std::set<const Storage*> shared_here;
  NodeId copies_for = 0;
  std::map<std::size_t, StorageRef> copies;  // By index in the table.
};

Error not_yet() { return {ErrorKind::full, "the GPU has not finished with the message's tensors"}; }

/// Decides, for each device storage of a message, what is lent in its place.
class Customs {
 public:
  Customs(const Departure& departure, Passage& passage) : trip_(departure), passage_(passage) {}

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

    if (!passage_.copies.contains(index)) {
      passage_.copies.emplace(index, BATON_TRY(start_copy(source, gpu)));
    }
    const StorageRef& copy = passage_.copies.at(index);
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
    Census& census = trip_.peer.pool().census();
    if (census.is_complete()) return (census.kinds_for(gpu) & bit_of(kind)) != 0;
    census.ask();
    BATON_CRASH_POINT(slab_census_asked);
    // Every asker knocks, since the first may have died or been stopped just here.
    if (!std::exchange(passage_.has_knocked, true)) static_cast<void>(trip_.peer.knock());
    trip_.core.transport().retry_soon();
    passage_.pending = true;
    return not_yet();
  }

  Lent::Parts lend(GpuStorage& storage, const Lent::Parts& parts) {
    // The block has one handle, which is the storage's. A second says that the storage has more.
    if (passage_.shared_here.contains(&storage) || !storage.is_sole()) {
      trip_.kept.push_back(parts.block);
    }
    return parts;
  }

  Result<StorageRef> token(std::shared_ptr<const void> to_keep) const {
    return trip_.core.transport().ledger().enter(
        nullptr, 0, 0, [kept = std::move(to_keep)](Ledger::Fate fate) mutable {
          if (!kept) return;
          if (fate == Ledger::Fate::abandoned) return keep_for_good(std::move(kept));
          run_later([dropped = std::move(kept)] {});
        });
  }

  /// Into the node's pool on the same GPU if the peer can map that, or else into pinned memory.
  Result<StorageRef> start_copy(GpuStorage& source, const Gpu& gpu) {
    Gpus& gpus = trip_.core.gpus();
    auto pool = BATON_TRY(gpus.pool(gpu.device));
    const bool stages = !BATON_TRY(peer_can_map(pool->kind(), gpu.uuid));
    if (stages) pool = BATON_TRY(gpus.pool(cpu()));
    auto copy = BATON_TRY(pool->try_allocate(source.size(), SlabPool::Caller::sender));
    if (!copy) {
      trip_.lacking = {source.size(), stages ? cpu() : gpu.device, true};
      return no_room(source.size());
    }

    const auto stream = BATON_TRY(gpus.copy_stream(gpu.device));
    BATON_TRY(copy_storage(source, *copy, stream));
    passage_.fence->add(stream);
    passage_.is_watched = false;
    trip_.core.transport().count_copy(source.size(),
                                      stages ? CopyReason::staged : CopyReason::foreign);
    if (stages) trip_.core.transport().count_staged(source.size());
    return copy;
  }

  [[nodiscard]] Error no_room(std::uint64_t bytes) const {
    if (!trip_.is_reply) trip_.core.transport().retry_soon();
    return {
        trip_.is_reply ? ErrorKind::exhausted : ErrorKind::full,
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

  const Departure& trip_;
  Passage& passage_;
};

/// The first attempt marks the work to wait for.
Passage& passage_of(Envelope& envelope, const OutTable& table) {
  if (envelope.clearance) return static_cast<Passage&>(*envelope.clearance);
  auto passage = std::make_unique<Passage>();
  for (const auto& entry : table.storages) {
    auto* storage = GpuStorage::from(entry.storage);
    if (storage == nullptr || Driver::is_forked()) continue;
    if (!storage->is_sole()) passage->shared_here.insert(storage);
    storage->add_users(*passage->fence);
  }
  Passage& made = *passage;
  envelope.clearance = std::move(passage);
  return made;
}

Result<void> await_fence(Core& core, Passage& passage) {
  if (BATON_TRY(passage.fence->is_passed())) return {};
  passage.pending = true;
  if (std::exchange(passage.is_watched, true)) return not_yet();
  after_fence(passage.fence, [weak = core.weak_from_this()](bool /*passed*/) {
    const auto node = weak.lock();
    if (!node) return;
    // Sending runs users' codecs and may wait for the completion thread, which this is.
    node->timers().soon([&remotes = node->remotes()] {
      remotes.flush();
      remotes.notify_room();
    });
  });
  return not_yet();
}

}  // namespace

Error not_ready_to_leave(const Envelope& envelope) {
  if (static_cast<const Passage&>(*envelope.clearance).copies.empty()) {
    return {
        ErrorKind::full,
        "the message's GPU tensors are not ready to leave: try again, or use tell, which waits"};
  }
  // Trying again would begin the copy again.
  return {ErrorKind::would_block,
          "a GPU tensor of the message has to be copied first: use tell, which waits for that"};
}

Result<void> Departure::clear(OutFrame& frame) {
  auto& entries = frame.table().storages;
  Passage& passage = passage_of(envelope, frame.table());
  passage.pending = false;
  if (std::exchange(passage.copies_for, peer.id()) != peer.id()) {
    passage.copies.clear();
    passage.has_knocked = false;
  }

  Customs customs(*this, passage);
  std::vector<std::pair<std::size_t, Lent::Parts>> placed;
  for (std::size_t index = 0; index < entries.size(); ++index) {
    if (!entries[index].storage->is_device_storage()) continue;
    placed.emplace_back(index, BATON_TRY(customs.parts_of(index, entries[index])));
  }
  BATON_TRY(await_fence(core, passage));

  auto places = frame.root().initPlaces(static_cast<unsigned>(placed.size()));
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
