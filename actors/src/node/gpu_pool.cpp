#include "baton/gpu_pool.hpp"

#include "actors/src/gpu/block_storage.hpp"
#include "actors/src/node/core.hpp"
#include "gpu/src/completions.hpp"
#include "gpu/src/event_state.hpp"
#include "gpu/src/scratch.hpp"

namespace baton {
namespace detail {
namespace {

/// A pool with its journals read, so that it counts nothing that has been dropped.
Result<std::shared_ptr<SlabPool>> settled_pool(const Node& node, Device device) {
  Core& core = NodeAccess::core(node);
  auto pool = BATON_TRY(core.pools().gpus().pool(device));
  core.transport().ledger().read_journals();
  return pool;
}

/// An event as it travels. While a process holds the anchor, the event's maker keeps the event.
struct SentEvent {
  std::vector<std::byte> ticket;
  Tensor anchor;
};
BATON_MESSAGE_NAMED(SentEvent, "gpu::Event", ticket, anchor)

}  // namespace

Result<StorageRef> lend_in_place(const Node& node, const StorageRef& foreign) {
  Core& core = NodeAccess::core(node);
  if (core.inherited()) return Generation::error();
  if (!foreign || foreign->size() == 0 || dynamic_cast<Lent*>(foreign.get()) != nullptr) {
    return foreign;
  }
  const Gpu& gpu = *BATON_TRY(Gpu::open(foreign->device()));
  const SlabTicket ticket{SlabKind::classic, gpu.uuid,
                          BATON_TRY(ClassicTicket::of(gpu, foreign->data()))};
  auto segment = BATON_TRY(ClassicSegment::open(gpu, ticket.classic));
  const auto offset = static_cast<std::uint64_t>(foreign->data() - segment->data());
  auto slab = BATON_TRY(core.transport().add_slab(ticket.classic.size, ticket.to_bytes(), {}));
  slab->view<SlabView>().adopt(std::move(segment), gpu.device);

  // The ledger ends every lease before the transport that it is a part of goes.
  Ledger::Lease lease = [&transport = core.transport(), id = slab->id(),
                         kept = std::make_shared<StorageRef>(foreign)](Ledger::Fate fate) mutable {
    if (fate == Ledger::Fate::abandoned) return keep_for_good(std::move(kept));
    transport.retire_slab(id);
    run_later([dropped = std::move(kept)] {});
  };
  auto lent = BATON_TRY(BlockStorage::open(BATON_TRY(core.transport().ledger().enter(
      std::move(slab), offset, foreign->size(), std::move(lease)))));
  // The current stream waits for the memory's users so far, and its users from now on for that.
  foreign->use(true);
  lent->use(true);
  return lent;
}

Result<void> use_on(const TensorBase& tensor, const gpu::Stream& stream, bool writes) {
  if (tensor.numel() == 0) return {};
  auto* storage = GpuStorage::from(TensorAccess::storage(tensor).get());
  if (storage == nullptr) {
    return Error(ErrorKind::invalid_argument,
                 "the tensor is in ordinary host memory: make it with gpu::pinned_tensor");
  }
  BATON_TRY(storage->pin(stream.device()));
  return storage->use_on(stream, writes);
}

void Codec<gpu::Event>::write(const Writer& writer, const gpu::Event& event) {
  auto ticket = event.to_bytes();
  if (ticket.is_err()) return writer.fail(std::move(ticket).error());
  const StorageRef& anchor = EventAccess::state(event).anchor;
  auto layout = Layout::contiguous(DType::u8, {anchor ? 1 : 0}).unwrap();
  Codec<SentEvent>::write(
      writer, {*std::move(ticket), TensorAccess::make<Tensor>(anchor, std::move(layout))});
}

Result<gpu::Event> Codec<gpu::Event>::read(const Reader& reader) {
  auto sent = BATON_TRY(Codec<SentEvent>::read(reader));
  return EventAccess::import(sent.ticket, TensorAccess::take_storage(sent.anchor));
}

}  // namespace detail

namespace gpu {

Result<PoolStats> pool_stats(const Node& node, Device device) {
  return BATON_TRY(detail::settled_pool(node, device))->stats();
}

Result<std::vector<SlabSnapshot>> pool_snapshot(const Node& node, Device device) {
  return BATON_TRY(detail::settled_pool(node, device))->snapshot();
}

Result<void> reset_peaks(const Node& node, Device device) {
  BATON_TRY(detail::settled_pool(node, device))->reset_peaks();
  return {};
}

Result<void> empty_cache(const Node& node, Device device) {
  BATON_TRY(detail::settled_pool(node, device))->empty_cache();
  if (device != cpu()) detail::Scratch::free_idle(device);
  return {};
}

Result<TensorMut> pinned_tensor(const Node& node, DType dtype, Shape shape, Timeout timeout) {
  auto layout = BATON_TRY(detail::Layout::contiguous(dtype, shape));
  detail::StorageRef storage;
  if (layout.numel() != 0) {
    storage = BATON_TRY(
        detail::NodeAccess::core(node).pools().allocate_in_slab(layout.nbytes(), cpu(), timeout));
  }
  return detail::TensorAccess::make<TensorMut>(std::move(storage), std::move(layout));
}

}  // namespace gpu
}  // namespace baton
