// Tensors that are exported as classic IPC handles.

#include <bit>
#include <map>
#include <mutex>

#include "baton/gpu/foreign.hpp"
#include "gpu/src/memory_ticket.hpp"
#include "gpu/src/unpooled_storage.hpp"
#include "tensor/src/foreign.hpp"

namespace baton {
namespace detail {

struct IpcExportState {
  static Result<gpu::IpcExport> make(const TensorBase& tensor, bool is_writable, Timeout timeout);

  IpcExportState(StorageRef held, MemoryTicket described);
  IpcExportState(const IpcExportState&) = delete;
  IpcExportState& operator=(const IpcExportState&) = delete;
  ~IpcExportState();

  StorageRef storage;
  MemoryTicket ticket;
  std::vector<std::byte> bytes;
};

namespace {

/// A storage, and a layout within it.
using Placed = std::pair<StorageRef, Layout>;

/// This process's exports, because the driver lets no process open its own.
class OwnExports {
 public:
  static OwnExports& get() {
    static OwnExports& immortal = *std::make_unique<OwnExports>().release();
    return immortal;
  }

  void add(const IpcExportState& state) {
    const std::scoped_lock lock(mutex_);
    exports_.emplace(state.ticket.allocation.handle, &state);
  }

  void remove(const IpcExportState& state) {
    const std::scoped_lock lock(mutex_);
    auto entry = exports_.lower_bound(state.ticket.allocation.handle);
    while (entry->second != &state) ++entry;
    exports_.erase(entry);
  }

  /// Another library may have made several storages of one allocation.
  Result<Placed> find(const MemoryTicket& ticket) {
    const std::byte* start = to_address(ticket.allocation.base + ticket.start);
    const std::scoped_lock lock(mutex_);
    for (auto [entry, end] = exports_.equal_range(ticket.allocation.handle); entry != end;
         ++entry) {
      const StorageRef& storage = entry->second->storage;
      const auto layout = place_within(*storage, start, ticket.layout);
      if (layout.is_ok()) return Placed(storage, *layout);
    }
    return Error(ErrorKind::not_found, "the export has been destroyed");
  }

 private:
  std::mutex mutex_;
  std::multimap<cu::IpcHandle, const IpcExportState*> exports_;
};

/// It keeps its ticket to pass on, because the driver exports nothing that it has opened.
class ImportedStorage final : public UnpooledStorage {
 public:
  ImportedStorage(Device device, const std::shared_ptr<Segment>& segment,
                  const MemoryTicket& ticket)
      : UnpooledStorage(device, {segment->data() + ticket.start, ticket.layout.storage_bytes()},
                        segment),
        allocation_(ticket.allocation),
        base_(to_pointer(segment->data())) {}

  [[nodiscard]] const ClassicTicket& allocation() const noexcept { return allocation_; }
  [[nodiscard]] cu::Pointer base() const noexcept { return base_; }

 private:
  ClassicTicket allocation_;
  cu::Pointer base_;
};

Result<MemoryTicket> describe(const Gpu& gpu, const TensorBase& tensor, bool is_writable) {
  MemoryTicket ticket{
      .uuid = gpu.uuid,
      .layout = BATON_TRY(Layout::spanning(tensor.dtype(), tensor.shape(), tensor.strides())),
      .is_writable = is_writable};
  if (tensor.numel() == 0) return ticket;

  const Storage& storage = *TensorAccess::storage(tensor);
  const std::byte* lowest =
      storage.data() + ((tensor.offset() - ticket.layout.offset()) * size_of(tensor.dtype()));
  const auto* imported = dynamic_cast<const ImportedStorage*>(&storage);
  if (imported != nullptr) {
    ticket.allocation = imported->allocation();
  } else {
    ticket.allocation = BATON_TRY(ClassicTicket::of(gpu, lowest));
  }
  ticket.start =
      to_pointer(lowest) - (imported != nullptr ? imported->base() : ticket.allocation.base);
  return ticket;
}

Result<Placed> open(const MemoryTicket& ticket) {
  const Gpu& gpu = *BATON_TRY(Gpu::open(ticket.uuid, "the tensor"));
  if (ticket.layout.numel() == 0) return Placed(make_vacancy(gpu.device, {}), ticket.layout);
  if (ticket.allocation.process == driver().process()) return OwnExports::get().find(ticket);

  const auto segment = BATON_TRY(ClassicSegment::open(gpu, ticket.allocation));
  auto storage = std::make_unique<ImportedStorage>(gpu.device, segment, ticket);
  return Placed(StorageRef(*storage.release()), ticket.layout);
}

}  // namespace

IpcExportState::IpcExportState(StorageRef held, MemoryTicket described)
    : storage(std::move(held)), ticket(std::move(described)), bytes(ticket.to_bytes()) {
  OwnExports::get().add(*this);
}

IpcExportState::~IpcExportState() {
  if (!Driver::is_forked()) OwnExports::get().remove(*this);
}

Result<gpu::IpcExport> IpcExportState::make(const TensorBase& tensor, bool is_writable,
                                            Timeout timeout) {
  const Gpu& gpu = *BATON_TRY(Gpu::open(tensor.device()));
  auto ticket = BATON_TRY(describe(gpu, tensor, is_writable));
  const StorageRef& storage = TensorAccess::storage(tensor);
  Fence fence;
  GpuStorage::from(storage.get())->add_users(fence);
  BATON_TRY(poll_until([&] { return fence.is_passed(); }, timeout));
  return gpu::IpcExport(std::make_shared<IpcExportState>(storage, std::move(ticket)));
}

}  // namespace detail

namespace gpu {

std::span<const std::byte> IpcExport::bytes() const& noexcept { return state_->bytes; }

std::array<std::byte, 64> IpcExport::handle() const noexcept {
  return std::bit_cast<std::array<std::byte, 64>>(state_->ticket.allocation.handle);
}

std::uint64_t IpcExport::offset() const noexcept {
  const detail::MemoryTicket& ticket = state_->ticket;
  return ticket.start + (ticket.layout.offset() * ticket.layout.element_size());
}

Result<IpcExport> export_ipc(const Tensor& tensor, Timeout timeout) {
  return detail::IpcExportState::make(tensor, false, timeout);
}

Result<IpcExport> export_ipc(const SharedTensor& tensor, Timeout timeout) {
  return detail::IpcExportState::make(tensor, true, timeout);
}

template <detail::Importable Kind>
Result<Kind> import_ipc(std::span<const std::byte> bytes) {
  const auto ticket = BATON_TRY(detail::MemoryTicket::from_bytes(bytes));
  if (std::same_as<Kind, SharedTensor> && !ticket.is_writable) {
    return Error(ErrorKind::invalid_argument, "the export is read-only; import it as a Tensor");
  }
  auto [storage, layout] = BATON_TRY(detail::open(ticket));
  return detail::TensorAccess::make<Kind>(std::move(storage), std::move(layout));
}

template Result<Tensor> import_ipc(std::span<const std::byte>);
template Result<SharedTensor> import_ipc(std::span<const std::byte>);

}  // namespace gpu
}  // namespace baton
