#include "actors/src/hosts/bridge_frame.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <limits>

#include "actors/src/gpu/block_storage.hpp"
#include "actors/src/wire/wire_envelope.hpp"
#include "gpu/src/event_state.hpp"

namespace baton::detail::hosts {
namespace {

using TensorBuilder = schema::Value::Tensor::Builder;

void for_each_tensor(schema::Value::Builder value, FunctionRef<void(TensorBuilder)> visit) {
  const auto descend = [&](capnp::List<schema::Value>::Builder items) {
    for (auto item : items) for_each_tensor(item, visit);
  };
  switch (value.which()) {
    case schema::Value::TENSOR:
      return visit(value.getTensor());
    case schema::Value::LIST:
      return descend(value.getList());
    case schema::Value::MAP:
      return descend(value.getMap());
    case schema::Value::RECORD:
      return descend(value.getRecord().getFields());
    case schema::Value::ALTERNATIVE:
      return for_each_tensor(value.getAlternative().getValue(), visit);
    default:
      return;
  }
}

std::int64_t element_size_of(TensorBuilder tensor) {
  return static_cast<std::int64_t>(size_of(static_cast<DType>(tensor.getDtype())));
}

/// Bytes of a storage, from `begin` up to `end`.
struct Reach {
  std::int64_t begin = std::numeric_limits<std::int64_t>::max();
  std::int64_t end = 0;

  [[nodiscard]] bool is_empty() const noexcept { return end == 0; }
};

Reach reach_of(TensorBuilder tensor) {
  const auto shape = tensor.getShape().asReader();
  const auto strides = tensor.asReader().getStrides();
  std::int64_t first = tensor.getOffset();
  std::int64_t last = first;
  std::int64_t packed = 1;
  for (unsigned dim = shape.size(); dim-- > 0; packed *= shape[dim]) {
    if (shape[dim] == 0) return {};
    const auto step = (shape[dim] - 1) * (tensor.hasStrides() ? strides[dim] : packed);
    (step < 0 ? first : last) += step;
  }
  return {first * element_size_of(tensor), (last + 1) * element_size_of(tensor)};
}

/// Cuts each storage down to what the payload's tensors reach, and has them name those extents.
std::vector<Extent> crop(OutFrame& frame) {
  const auto& storages = frame.table().storages;
  std::vector<Reach> reaches(storages.size());
  for_each_tensor(frame.root().getPayload(), [&](TensorBuilder tensor) {
    const Reach own = reach_of(tensor);
    if (own.is_empty()) return tensor.setStorage(schema::NO_STORAGE);
    Reach& all = reaches[tensor.getStorage()];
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

  for_each_tensor(frame.root().getPayload(), [&](TensorBuilder tensor) {
    if (tensor.getStorage() == schema::NO_STORAGE) return;
    tensor.setStorage(new_indices[tensor.getStorage()]);
    const auto begin = static_cast<std::int64_t>(extents[tensor.getStorage()].begin);
    tensor.setOffset(tensor.getOffset() - (begin / element_size_of(tensor)));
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
  std::memcpy(copy->data(), storage.data() + extent.begin, extent.size);
  runtime.transport().count_copy(extent.size, CopyReason::foreign);
  extent = {.storage = std::move(copy), .size = extent.size};
  return {};
}

void describe_extents(schema::Frame::Builder& root, const std::vector<Extent>& extents) {
  const auto is_staged = [](const Extent& extent) { return extent.storage->device() != cpu(); };
  auto loans = root.initLoans(static_cast<unsigned>(extents.size()));
  auto places = root.initPlaces(static_cast<unsigned>(std::ranges::count_if(extents, is_staged)));
  for (unsigned index = 0, next = 0; index < extents.size(); ++index) {
    loans[index].setSize(extents[index].size);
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
  describe_extents(frame.root(), extents);
  return {};
}

}  // namespace baton::detail::hosts
