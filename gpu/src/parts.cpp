#include "gpu/src/parts.hpp"

#include <fmt/core.h>

#include "gpu/src/driver.hpp"
#include "gpu/src/gpu_storage.hpp"
#include "gpu/src/walk.hpp"

namespace baton::detail {

std::string nth(std::string_view noun, std::size_t index) {
  return fmt::format("{} {}", noun, index);
}

Result<void> check_count(std::size_t count, std::string_view noun) {
  if (count != 0 && count <= gpu::kMaxParts) return {};
  return Error(ErrorKind::invalid_argument,
               fmt::format("there must be from 1 to {} {}s, not {}", gpu::kMaxParts, noun, count));
}

Result<void> check_devices(const std::vector<Device>& devices) {
  BATON_TRY(check_count(devices.size(), "device"));
  for (std::size_t index = 0; index < devices.size(); ++index) {
    if (devices[index] == cpu()) continue;
    const auto opened = Gpu::open(devices[index]);
    if (opened.is_err()) return opened.error().context(nth("device", index));
  }
  return {};
}

Result<void> check_alike(const TensorBase& tensor, std::string_view name, const TensorBase& model,
                         std::string_view model_name, std::optional<std::size_t> free_dim) {
  bool is_alike = tensor.dtype() == model.dtype() && tensor.rank() == model.rank();
  for (std::size_t dim = 0; is_alike && dim < model.rank(); ++dim) {
    is_alike = dim == free_dim || tensor.shape()[dim] == model.shape()[dim];
  }
  if (is_alike) return {};
  return Error(
      ErrorKind::type_mismatch,
      fmt::format("{} is {}, but {} is {}{}", name, describe_type(tensor), model_name,
                  describe_type(model),
                  free_dim ? fmt::format("; only dimension {} may differ", *free_dim) : ""));
}

Result<TensorMut> allocate_from(const TensorBase& source, Shape shape, Shape order, Device device) {
  const StorageRef& storage = TensorAccess::storage(source);
  auto pool = storage ? storage->pool() : heap_pool();
  if (pool == heap_pool()) pool = gpu_heap();
  auto dense = BATON_TRY(allocate_tensor(*pool, source.dtype(), in_order(shape, order), device));
  auto layout = BATON_TRY(undo_order(TensorAccess::layout(dense), order));
  return TensorAccess::make<TensorMut>(TensorAccess::take_storage(dense), std::move(layout));
}

Result<TensorMut> allocate_like(const TensorBase& source, Device device) {
  return allocate_from(source, source.shape(), memory_order(TensorAccess::layout(source)), device);
}

Result<Layout> undo_order(const Layout& dense, Shape order) {
  std::vector<std::int64_t> inverse(order.size());
  for (std::int64_t place = 0; const std::int64_t dim : order) inverse[dim] = place++;
  return dense.permute(inverse);
}

std::vector<std::int64_t> in_order(Shape shape, Shape order) {
  std::vector<std::int64_t> extents;
  extents.reserve(order.size());
  for (const std::int64_t dim : order) extents.push_back(shape[dim]);
  return extents;
}

}  // namespace baton::detail
