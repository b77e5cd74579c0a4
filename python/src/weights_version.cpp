#include "python/src/weights_version.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include "python/src/payload.hpp"
#include "python/src/tensor_torch.hpp"

namespace baton::python {
namespace {

using detail::TensorAccess;

bool has_same_steps(const Layout& first, const Layout& second) {
  for (std::size_t dim = 0; dim < first.rank(); ++dim) {
    if (first.shape()[dim] > 1 && first.strides()[dim] != second.strides()[dim]) return false;
  }
  return true;
}

/// Whether `array` is the very bytes of a block that begin at `start`, and nobody has written to
/// it.
bool is_unwritten_view_of(const Array& array, const std::byte* start) {
  const StorageRef found = Holding::find(array.extent.start, array.extent.bytes());
  if (!found) return false;
  const Holding& held = Holding::from(found);
  const std::byte* const in_block =
      held.block()->data() + held.start_in_block() + (array.extent.start - held.address());
  return in_block == start && held.rights() == Rights::frozen && held.can_lend(array.extent);
}

bool has_same_bits(const Array& array, const Tensor& tensor) {
  const Layout& layout = TensorAccess::layout(tensor);
  if (array.layout.dtype() != layout.dtype() || array.layout.shape() != layout.shape())
    return false;
  if (layout.numel() == 0) return true;
  if (array.device != tensor.device() || !has_same_steps(array.layout, layout)) return false;
  const std::byte* const start =
      TensorAccess::storage(tensor)->data() +
      ((layout.offset() - array.layout.offset()) * layout.element_size());
  if (is_unwritten_view_of(array, start)) return true;
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  const auto* const own = reinterpret_cast<const std::byte*>(array.extent.start);
  return array.device == cpu() && std::memcmp(own, start, array.extent.bytes()) == 0;
}

}  // namespace

HeldVersion::HeldVersion(WeightsVersion version) : version_(std::move(version)) {
  for (const auto& [name, tensor] : version_.tensors) {
    const StorageRef& block = TensorAccess::storage(tensor);
    if (block && block->is_block() && !holdings_.contains(block.get())) {
      holdings_.emplace(block.get(), Holding::without_arrays(block));
    }
  }
}

WeightsVersion HeldVersion::get() const {
  WeightsVersion version = version_;
  for (auto& [name, tensor] : version.tensors) {
    const auto held = holdings_.find(TensorAccess::storage(tensor).get());
    if (held == holdings_.end()) continue;
    tensor = TensorAccess::make<Tensor>(Holding::from(held->second).block(),
                                        TensorAccess::layout(tensor));
  }
  return version;
}

nb::object HeldVersion::arrays(bool as_torch) const {
  Value::Map arrays;
  for (auto& [name, tensor] : get().tensors) arrays.emplace_back(name, std::move(tensor));
  return decode(std::move(arrays), {.as_torch = as_torch});
}

bool HeldVersion::is_in(const nb::dict& state) const {
  const auto is_there = [&](const auto& entry) {
    const nb::object object =
        state.get(nb::str(entry.first.data(), entry.first.size()), nb::none());
    const auto read = is_torch(object) ? read_torch(object, false, Timeout::never()) : std::nullopt;
    return read && has_same_bits(read->array, entry.second);
  };
  return state.size() == version_.tensors.size() && std::ranges::all_of(version_.tensors, is_there);
}

}  // namespace baton::python
