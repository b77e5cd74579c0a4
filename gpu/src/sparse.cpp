// Sparse tensors across devices, in terms of dense ones.

#include <fmt/core.h>

#include "gpu/src/parts.hpp"

namespace baton {
namespace detail {
namespace {

Result<void> check_each(const std::vector<SparseTensor>& tensors, std::string_view noun) {
  for (std::size_t index = 0; index < tensors.size(); ++index) {
    const auto checked = tensors[index].check();
    if (checked.is_err()) return checked.error().context(nth(noun, index));
  }
  return {};
}

std::string type_of(const SparseTensor& tensor) {
  return fmt::format("{} with {} sparse dimensions",
                     describe_type(tensor.values.dtype(), tensor.shape), tensor.indices.shape()[0]);
}

Result<void> check_sparse_addends(const std::vector<SparseTensor>& inputs) {
  BATON_TRY(check_count(inputs.size(), "input"));
  BATON_TRY(check_each(inputs, "input"));
  const std::string model = type_of(inputs.front());
  for (std::size_t index = 1; index < inputs.size(); ++index) {
    if (const std::string type = type_of(inputs[index]); type != model) {
      return Error(ErrorKind::type_mismatch,
                   fmt::format("input {} is {}, but input 0 is {}", index, type, model));
    }
  }
  return {};
}

}  // namespace
}  // namespace detail

namespace gpu {

Result<std::vector<SparseTensor>> broadcast(const SparseTensor& tensor,
                                            const std::vector<Device>& devices) {
  BATON_TRY(tensor.check());
  auto lists = BATON_TRY(broadcast_coalesced(std::vector{tensor}, devices, 0));
  return detail::column(lists, 0);
}

Result<std::vector<std::vector<SparseTensor>>> broadcast_coalesced(
    const std::vector<SparseTensor>& tensors, const std::vector<Device>& devices,
    std::uint64_t buffer_bytes) {
  BATON_TRY(detail::check_each(tensors, "tensor"));
  std::vector<Tensor> halves;
  for (const SparseTensor& tensor : tensors)
    halves.insert(halves.end(), {tensor.indices, tensor.values});

  const auto lists = BATON_TRY(broadcast_coalesced(halves, devices, buffer_bytes));
  std::vector<std::vector<SparseTensor>> copies(lists.size(), tensors);
  for (std::size_t device = 0; device < lists.size(); ++device) {
    for (auto half = lists[device].begin(); SparseTensor & copied : copies[device]) {
      copied.indices = *half++;
      copied.values = *half++;
    }
  }
  return copies;
}

Result<SparseTensor> reduce_add(const std::vector<SparseTensor>& inputs, Device device) {
  BATON_TRY(detail::check_sparse_addends(inputs));
  std::vector<Tensor> indices;
  std::vector<Tensor> values;
  for (const SparseTensor& input : inputs) {
    indices.push_back(input.indices);
    values.push_back(input.values);
  }
  auto all_indices = BATON_TRY(gather(indices, device, 1));
  auto all_values = BATON_TRY(gather(values, device, 0));
  return SparseTensor{std::move(all_indices).freeze(), std::move(all_values).freeze(),
                      inputs.front().shape};
}

Result<std::vector<SparseTensor>> reduce_add_coalesced(
    const std::vector<std::vector<SparseTensor>>& inputs, Device device) {
  BATON_TRY(detail::check_lists(inputs));
  const std::size_t count = inputs.front().size();
  for (std::size_t index = 0; index < count; ++index) {
    const auto checked = detail::check_sparse_addends(detail::column(inputs, index));
    if (checked.is_err()) return checked.error().context(detail::nth("tensor", index));
  }
  std::vector<SparseTensor> sums;
  sums.reserve(count);
  for (std::size_t index = 0; index < count; ++index) {
    sums.push_back(BATON_TRY(reduce_add(detail::column(inputs, index), device)));
  }
  return sums;
}

}  // namespace gpu
}  // namespace baton
