#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "baton/gpu/multi_device.hpp"
#include "gpu/src/driver.hpp"
#include "gpu/src/gpu_storage.hpp"
#include "gpu/src/walk.hpp"

// What the operations across devices share: their checks, and where their results go.

namespace baton::detail {

/// "input 2".
inline std::string nth(std::string_view noun, std::size_t index) {
  return fmt::format("{} {}", noun, index);
}

/// Fails unless there are from 1 to `kMaxParts` of `noun`.
inline Result<void> check_count(std::size_t count, std::string_view noun) {
  if (count != 0 && count <= gpu::kMaxParts) return {};
  return Error(ErrorKind::invalid_argument,
               fmt::format("there must be from 1 to {} {}s, not {}", gpu::kMaxParts, noun, count));
}

/// The same for devices, each of which has to exist.
inline Result<void> check_devices(const std::vector<Device>& devices) {
  BATON_TRY(check_count(devices.size(), "device"));
  for (std::size_t index = 0; index < devices.size(); ++index) {
    if (devices[index] == cpu()) continue;
    const auto opened = Gpu::open(devices[index]);
    if (opened.is_err()) return opened.error().context(nth("device", index));
  }
  return {};
}

/// Fails unless there are from 1 to `kMaxParts` of `inputs`, all of one length.
template <class T>
Result<void> check_lists(const std::vector<std::vector<T>>& inputs) {
  BATON_TRY(check_count(inputs.size(), "input"));
  for (std::size_t index = 1; index < inputs.size(); ++index) {
    if (inputs[index].size() != inputs.front().size()) {
      return Error(ErrorKind::invalid_argument,
                   nth("input", index) + " has " + std::to_string(inputs[index].size()) +
                       " tensors, but input 0 has " + std::to_string(inputs.front().size()));
    }
  }
  return {};
}

/// Element `index` of every one of `lists`.
template <class T>
std::vector<T> column(const std::vector<std::vector<T>>& lists, std::size_t index) {
  std::vector<T> elements;
  elements.reserve(lists.size());
  for (const auto& list : lists) elements.push_back(list[index]);
  return elements;
}

/// Fails, calling the two by those names, unless they have one dtype and, apart from the extent of
/// `free_dim`, one shape.
inline Result<void> check_alike(const TensorBase& tensor, std::string_view name,
                                const TensorBase& model, std::string_view model_name,
                                std::optional<std::size_t> free_dim = {}) {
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

/// The extents of `shape` in `order`.
inline std::vector<std::int64_t> in_order(Shape shape, Shape order) {
  std::vector<std::int64_t> extents;
  extents.reserve(order.size());
  for (const std::int64_t dim : order) extents.push_back(shape[dim]);
  return extents;
}

/// `dense`, whose dimensions are in `order`, with each back in its own place.
inline Result<Layout> undo_order(const Layout& dense, Shape order) {
  std::vector<std::int64_t> inverse(order.size());
  for (std::int64_t place = 0; const std::int64_t dim : order) inverse[dim] = place++;
  return dense.permute(inverse);
}

/// Uninitialised, with the dtype of `source`, from its pool, and with the dimensions in memory in
/// `order`.
inline Result<TensorMut> allocate_from(const TensorBase& source, Shape shape, Shape order,
                                       Device device) {
  const StorageRef& storage = TensorAccess::storage(source);
  auto pool = storage ? storage->pool() : heap_pool();
  if (pool == heap_pool()) pool = gpu_heap();
  auto dense = BATON_TRY(allocate_tensor(*pool, source.dtype(), in_order(shape, order), device));
  auto layout = BATON_TRY(undo_order(TensorAccess::layout(dense), order));
  return TensorAccess::make<TensorMut>(TensorAccess::take_storage(dense), std::move(layout));
}

/// The same with the shape of `source`, and the order of its memory.
inline Result<TensorMut> allocate_like(const TensorBase& source, Device device) {
  return allocate_from(source, source.shape(), memory_order(TensorAccess::layout(source)), device);
}

/// `tensor` if it is on `device`, and otherwise a copy there.
template <class Kind>
Result<Kind> bring_to(const Kind& tensor, Device device) {
  if (tensor.device() == device) return tensor;
  auto copy = BATON_TRY(allocate_like(tensor, device));
  BATON_TRY(gpu::copy(tensor, copy));
  return TensorAccess::convert<Kind>(copy);
}

}  // namespace baton::detail
