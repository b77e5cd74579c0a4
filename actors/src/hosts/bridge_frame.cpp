#include "actors/src/hosts/bridge_frame.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <limits>

#include "actors/src/gpu/block_storage.hpp"
#include "actors/src/wire/wire_envelope.hpp"
#include "baton/detail/tracing.hpp"
#include "gpu/src/event_state.hpp"

namespace baton::detail::hosts {
namespace {

/// A tensor in a payload that this process has written.
class WrittenTensor {
 public:
  explicit WrittenTensor(Cell& cell) : cell_(cell) {}

  [[nodiscard]] std::uint32_t& storage() const { return cell_.size; }
  [[nodiscard]] std::int64_t element_size() const {
    return static_cast<std::int64_t>(size_of(static_cast<DType>(cell_.type)));
  }
  [[nodiscard]] std::size_t rank() const { return cell_.rank; }
  /// If not, it is row-major at offset 0.
  [[nodiscard]] bool has_strides() const { return cell_.extra() != 0; }
  [[nodiscard]] std::int64_t extent(std::size_t dim) const { return dims()[dim]; }
  [[nodiscard]] std::int64_t stride(std::size_t dim) const { return dims()[rank() + dim]; }
  [[nodiscard]] std::int64_t& offset() const { return dims()[2 * rank()]; }

 private:
  [[nodiscard]] std::int64_t* dims() const {
    return reinterpret_cast<std::int64_t*>(&cell_) + (cell_.distance() / kWordBytes);
  }

  Cell& cell_;
};

void for_each_tensor(Cell& cell, FunctionRef<void(WrittenTensor)> visit) {
  if (cell.kind == WireKind::tensor && cell.extra() != Cell::kInline) {
    return visit(WrittenTensor(cell));
  }
  if (cell.kind != WireKind::list && cell.kind != WireKind::map && cell.kind != WireKind::record &&
      cell.kind != WireKind::alternative) {
    return;
  }
  auto* const items =
      reinterpret_cast<Cell*>(reinterpret_cast<std::byte*>(&cell) + cell.distance());
  for (Cell& item : std::span(items, cell.size)) for_each_tensor(item, visit);
}

/// Bytes of a storage, from `begin` up to `end`.
struct Reach {
  std::int64_t begin = std::numeric_limits<std::int64_t>::max();
  std::int64_t end = 0;

  [[nodiscard]] bool is_empty() const noexcept { return end == 0; }
};

Reach reach_of(WrittenTensor tensor) {
  std::int64_t first = tensor.has_strides() ? tensor.offset() : 0;
  std::int64_t last = first;
  std::int64_t packed = 1;
  for (std::size_t dim = tensor.rank(); dim-- > 0; packed *= tensor.extent(dim)) {
    if (tensor.extent(dim) == 0) return {};
    const auto step =
        (tensor.extent(dim) - 1) * (tensor.has_strides() ? tensor.stride(dim) : packed);
    (step < 0 ? first : last) += step;
  }
  return {first * tensor.element_size(), (last + 1) * tensor.element_size()};
}

/// Cuts each storage down to what the payload's tensors reach, and has them name those extents.
std::vector<Extent> crop(OutFrame& frame) {
  const auto& storages = frame.table().storages;
  Cell& root = *reinterpret_cast<Cell*>(frame.table().payload.data());
  std::vector<Reach> reaches(storages.size());
  for_each_tensor(root, [&](WrittenTensor tensor) {
    const Reach own = reach_of(tensor);
    if (own.is_empty()) {
      tensor.storage() = Cell::kNoStorage;
      return;
    }
    Reach& all = reaches[tensor.storage()];
    all = {std::min(all.begin, own.begin), std::max(all.end, own.end)};
  });

  std::vector<Extent> extents;
  std::vector<std::uint32_t> new_indices(storages.size());
  for (std::size_t index = 0; index < storages.size(); ++index) {
    if (reaches[index].is_empty()) continue;
    const auto begin = reaches[index].begin / Pool::kAlignment * Pool::kAlignment;
    Storage& storage = *storages[index].storage;
    new_indices[index] = static_cast<std::uint32_t>(extents.size());
    extents.push_back(
        {StorageRef(storage), begin, reaches[index].end - begin, storage.is_device_storage()});
  }

  for_each_tensor(root, [&](WrittenTensor tensor) {
    if (tensor.storage() == Cell::kNoStorage) return;
    tensor.storage() = new_indices[tensor.storage()];
    const auto begin = static_cast<std::int64_t>(extents[tensor.storage()].begin);
    if (begin != 0) tensor.offset() -= begin / tensor.element_size();
  });
  return extents;
}

Result<void> check_can_leave(const Storage& storage) {
  const auto* lent = dynamic_cast<const Lent*>(&storage);
  if (lent != nullptr && lent->block().inherited()) return Generation::error();
  const bool is_event = lent != nullptr ? lent->parts().role == Role::anchor
                                        : dynamic_cast<const EventAnchor*>(&storage) != nullptr;
  if (!is_event) return {};
  return Error(ErrorKind::invalid_argument, "a GPU event cannot be sent to another host");
}

Result<void> check_can_fit(const std::vector<Extent>& extents, std::uint64_t pool_bytes) {
  std::uint64_t total = 0;
  for (const Extent& extent : extents) total += Allocator::extent_size(extent.size);
  if (total <= pool_bytes) return {};
  return Error(ErrorKind::exhausted,
               fmt::format("tensors of {} can never fit in the other host's pool of {}: raise "
                           "pool_bytes there",
                           format_bytes(total), format_bytes(pool_bytes)));
}

/// Memory that is no block may change once the send has returned, and has a user's deleter.
Result<void> take_snapshot(Runtime& runtime, Extent& extent) {
  Storage& storage = *extent.storage;
  if (extent.awaits_gpu || lendable_of(storage) != nullptr) return {};
  auto copy = BATON_TRY(heap_pool()->allocate(extent.size, cpu()));
  const tracing::CopyTimer timer;
  std::memcpy(copy->data(), storage.data() + extent.begin, extent.size);
  runtime.transport().count_copy(extent.size, CopyReason::foreign);
  extent = {.storage = std::move(copy), .size = extent.size};
  return {};
}

void describe_extents(OutFrame& frame, const std::vector<Extent>& extents) {
  for (const Extent& extent : extents) frame.loans.push_back({.size = extent.size});
  const auto is_staged = [](const Extent& extent) { return extent.storage->device() != cpu(); };
  const auto count = static_cast<unsigned>(std::ranges::count_if(extents, is_staged));
  if (count == 0) return;
  auto places = frame.details().initPlaces(count);
  for (unsigned index = 0, next = 0; index < extents.size(); ++index) {
    if (!is_staged(extents[index])) continue;
    auto place = places[next++];
    place.setLoan(index);
    place.setRole(static_cast<std::uint8_t>(Role::staged));
  }
}

}  // namespace

BridgeFrame::~BridgeFrame() {
  if (responder) responder.fail(to->refusal());
  if (!is_unsent_tell) return;
  to->runtime().losses().add(to->profile().name, to->refusal().message(), std::move(credit));
}

Result<void> BridgeFrame::pack(Runtime& runtime, Envelope& envelope, std::uint64_t pool_bytes) {
  envelope.write(frame.payload());
  envelope.is_unwritable = frame.table().error.has_value();
  if (envelope.is_unwritable) return *frame.table().error;
  if (frame.table().storages.empty()) return {};
  BATON_TRY(check_none_is_shared(frame.table()));
  for (const auto& entry : frame.table().storages) BATON_TRY(check_can_leave(*entry.storage));
  extents = crop(frame);
  BATON_TRY(check_can_fit(extents, pool_bytes));
  for (Extent& extent : extents) BATON_TRY(take_snapshot(runtime, extent));
  describe_extents(frame, extents);
  return {};
}

}  // namespace baton::detail::hosts
