#include "baton/gpu_messages.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <string>
#include <tuple>

#include "baton/detail/alias.hpp"
#include "baton/detail/text.hpp"
#include "baton/sparse.hpp"
#include "gpu/src/parts.hpp"

namespace baton::detail {
namespace {

/// A value that holds a tensor, and the way to it: `message.steps[2]["obs"]`.
struct TensorSlot {
  std::string path;
  std::size_t index;  ///< Tells apart two paths that read the same.
  Value* value;
  const TensorBase* tensor;
};

const TensorBase* tensor_in(const Value& value) {
  if (const auto* frozen = value.get_if<Tensor>()) return frozen;
  if (const auto* unique = value.get_if<TensorMut>()) return unique;
  return value.get_if<SharedTensor>();
}

/// `tensor` as the kind that `model` holds.
Value as_kind_of(const Value& model, TensorBase& tensor) {
  if (model.get_if<Tensor>() != nullptr) return TensorAccess::convert<Tensor>(tensor);
  if (model.get_if<TensorMut>() != nullptr) return TensorAccess::convert<TensorMut>(tensor);
  return TensorAccess::convert<SharedTensor>(tensor);
}

std::string key_label(const Value& key, std::size_t position) {
  if (const auto* text = key.get_if<std::string>()) return fmt::format("[{}]", in_quotes(*text));
  if (const auto* number = key.get_if<std::int64_t>()) return fmt::format("[{}]", *number);
  if (const auto* number = key.get_if<std::uint64_t>()) return fmt::format("[{}]", *number);
  return fmt::format("[entry {}]", position);
}

Result<void> find_slots(Value& value, const std::string& path, std::vector<TensorSlot>& slots) {
  if (const TensorBase* tensor = tensor_in(value)) {
    slots.push_back({path, slots.size(), &value, tensor});
  } else if (auto* list = value.get_if<Value::List>()) {
    for (std::size_t index = 0; Value & item : *list) {
      BATON_TRY(find_slots(item, fmt::format("{}[{}]", path, index++), slots));
    }
  } else if (auto* map = value.get_if<Value::Map>()) {
    for (std::size_t index = 0; auto& [key, item] : *map) {
      BATON_TRY(find_slots(item, path + key_label(key, index++), slots));
    }
  } else if (auto* record = value.get_if<Value::Record>()) {
    if (record->name == wire_name<SparseTensor>()) {
      return Error(ErrorKind::invalid_argument,
                   path + " is sparse, and so has no pieces: broadcast or reduce it apart");
    }
    for (auto& [name, item] : record->fields) {
      BATON_TRY(find_slots(item, path + '.' + printable(name), slots));
    }
  } else if (auto* choice = value.get_if<Value::Alternative>();
             choice != nullptr && choice->value) {
    return find_slots(*choice->value, fmt::format("{}<{}>", path, printable(choice->name)), slots);
  }
  return {};
}

/// In the order of their paths, because two maps may have their keys in different orders.
Result<std::vector<TensorSlot>> slots_of(Value& value) {
  std::vector<TensorSlot> found;
  BATON_TRY(find_slots(value, "message", found));
  std::ranges::sort(found, {},
                    [](const TensorSlot& slot) { return std::tie(slot.path, slot.index); });
  return found;
}

Result<void> check_same_paths(const std::vector<TensorSlot>& slots, std::size_t index,
                              const std::vector<TensorSlot>& model) {
  const auto [own, wanted] =
      std::ranges::mismatch(slots, model, {}, &TensorSlot::path, &TensorSlot::path);
  if (own == slots.end() && wanted == model.end()) return {};
  const bool is_extra = wanted == model.end() || (own != slots.end() && own->path < wanted->path);
  return Error(ErrorKind::type_mismatch,
               fmt::format("input {} has {} tensor at {}, unlike input 0", index,
                           is_extra ? "a" : "no", (is_extra ? *own : *wanted).path));
}

/// Sets each of `slots` to a piece of `whole`.
template <class Kind>
Result<void> deal(const Value& whole, const std::vector<TensorSlot>& slots,
                  const std::vector<Device>& devices, int dim) {
  auto pieces = gpu::scatter(alias<Kind>(*tensor_in(whole)), devices, dim);
  if (pieces.is_err()) return pieces.error().context(slots.front().path);
  for (std::size_t index = 0; index < slots.size(); ++index) {
    *slots[index].value = as_kind_of(whole, (*pieces)[index]);
  }
  return {};
}

template <class Kind>
Result<TensorMut> join(const std::vector<TensorSlot>& slots, Device device, int dim) {
  std::vector<Kind> parts;
  parts.reserve(slots.size());
  for (const TensorSlot& slot : slots) parts.push_back(alias<Kind>(*slot.tensor));
  return gpu::gather(parts, device, dim);
}

/// Only the holders of a `SharedTensor` can change it while it is being copied.
bool may_change(const Value& value) { return value.get_if<SharedTensor>() != nullptr; }

}  // namespace

Result<std::vector<Value>> scatter_value(Value value, const std::vector<Device>& devices, int dim) {
  BATON_TRY(check_devices(devices));
  // What is left once the tensors have made way for empty ones can be copied.
  const auto slots = BATON_TRY(slots_of(value));
  std::vector<Value> wholes;
  wholes.reserve(slots.size());
  for (const TensorSlot& slot : slots) wholes.push_back(std::exchange(*slot.value, Tensor()));

  std::vector<Value> copies(devices.size());
  std::vector<std::vector<TensorSlot>> places;
  for (Value& copy : copies) {
    copy = BATON_TRY(value.to<Value>());
    places.push_back(BATON_TRY(slots_of(copy)));
  }
  for (std::size_t index = 0; index < wholes.size(); ++index) {
    const auto how = may_change(wholes[index]) ? deal<SharedTensor> : deal<Tensor>;
    BATON_TRY(how(wholes[index], column(places, index), devices, dim));
  }
  return copies;
}

Result<Value> gather_values(std::vector<Value> values, Device device, int dim) {
  BATON_TRY(check_count(values.size(), "input"));
  std::vector<std::vector<TensorSlot>> places;
  for (Value& value : values) {
    auto slots = slots_of(value);
    if (slots.is_err()) return slots.error().context(nth("input", places.size()));
    if (!places.empty()) BATON_TRY(check_same_paths(*slots, places.size(), places.front()));
    places.push_back(std::move(*slots));
  }
  for (std::size_t index = 0; index < places.front().size(); ++index) {
    const auto slots = column(places, index);
    const bool is_shared =
        std::ranges::any_of(slots, [](const TensorSlot& slot) { return may_change(*slot.value); });
    auto whole = (is_shared ? join<SharedTensor> : join<Tensor>)(slots, device, dim);
    if (whole.is_err()) return whole.error().context(slots.front().path);
    *slots.front().value = as_kind_of(*slots.front().value, *whole);
  }
  return std::move(values.front());
}

}  // namespace baton::detail
