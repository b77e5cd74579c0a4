#include "patterns/src/batching/cutting.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "baton/detail/alias.hpp"
#include "baton/padded.hpp"
#include "patterns/src/batching/padding.hpp"
#include "patterns/src/nesting.hpp"

namespace baton::detail::batching {
namespace {

template <class... Ts>
std::optional<std::vector<std::int64_t>> integers_in(const Tensor& dense) {
  std::optional<std::vector<std::int64_t>> found;
  const auto read = [&]<class T>(const Result<std::span<const T>>& elements) {
    if (elements.is_ok()) found.emplace(elements->begin(), elements->end());
  };
  ((dense.dtype() == dtype_of<Ts> ? read(dense.span<Ts>()) : void()), ...);
  return found;
}

Result<std::vector<std::int64_t>> read_lengths(const Value& lengths) {
  Error unfit(ErrorKind::type_mismatch, "the lengths of a Padded are a vector of integers");
  const TensorBase* const tensor = nesting::tensor_in(without_labels(lengths));
  if (tensor == nullptr) {
    auto listed = lengths.to<std::vector<std::int64_t>>();
    return listed.is_ok() ? std::move(listed) : unfit;
  }
  if (tensor->rank() != 1) return unfit;
  const Tensor on_host = BATON_TRY(alias<Tensor>(*tensor).to(cpu()));
  auto found =
      integers_in<std::int64_t, std::int32_t, std::int16_t, std::int8_t, std::uint64_t,
                  std::uint32_t, std::uint16_t, std::uint8_t>(BATON_TRY(on_host.contiguous()));
  if (!found) return unfit;
  return *std::move(found);
}

template <class Kind>
void cut_if_held(Value& value, std::int64_t length, const SplitRules& rules) {
  const auto* const tensor = value.get_if<Kind>();
  if (tensor == nullptr) return;
  const std::int64_t width = tensor->shape()[*axis_in(tensor->rank(), rules.pad_axis)];
  const std::int64_t start = rules.is_padded_on_left ? width - length : 0;
  value = tensor->slice(rules.pad_axis, start, start + length).unwrap();
}

}  // namespace

const Value::Record* padded_in(const Value& value) {
  static const std::string kName = wire_name<Padded>();
  const auto* record = without_labels(value).get_if<Value::Record>();
  const bool is_padded = record != nullptr && record->name == kName && record->fields.size() == 2;
  return is_padded ? record : nullptr;
}

Result<std::vector<std::int64_t>> lengths_to_cut(Value& padded, std::int64_t rows,
                                                 const SplitRules& rules) {
  auto lengths = BATON_TRY(read_lengths(nesting::part_of(padded, 1)));
  if (std::ssize(lengths) != rows) {
    return Error(ErrorKind::type_mismatch,
                 fmt::format("the Padded has {} lengths for {} requests", lengths.size(), rows));
  }
  const auto range = std::ranges::minmax(lengths);
  bool has_tensor = false;
  BATON_TRY(
      nesting::walk(nesting::part_of(padded, 0), [&](const nesting::Part& part) -> Result<void> {
        const TensorBase* const tensor = nesting::tensor_in(part.value);
        if (tensor == nullptr) return {};
        has_tensor = true;
        const Shape shape = tensor->shape();
        const auto axis = shape.empty() ? std::nullopt : axis_in(shape.size() - 1, rules.pad_axis);
        if (axis && range.min >= 0 && range.max <= shape[*axis + 1]) return {};
        return Error(ErrorKind::type_mismatch,
                     fmt::format("rows of the shape {} cannot be cut to lengths from {} to {}",
                                 to_string(shape), range.min, range.max));
      }));
  if (has_tensor) return lengths;
  return Error(ErrorKind::type_mismatch, "the values of a Padded are a tensor, or hold some");
}

void cut(Value& row, std::int64_t length, const SplitRules& rules) {
  nesting::walk(row, [&](const nesting::Part& part) -> Result<void> {
    cut_if_held<Tensor>(part.value, length, rules);
    cut_if_held<SharedTensor>(part.value, length, rules);
    return {};
  }).unwrap();  // `lengths_to_cut` has checked the depth.
}

}  // namespace baton::detail::batching
