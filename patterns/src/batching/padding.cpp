#include "patterns/src/batching/padding.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <complex>
#include <cstring>
#include <limits>
#include <utility>
#include <vector>

#include "baton/detail/alias.hpp"
#include "baton/gpu/copy.hpp"
#include "baton/padded.hpp"
#include "patterns/src/nesting.hpp"

namespace baton::detail::batching {
namespace {

template <class T>
std::optional<T> exactly_or_rounded(double value) {
  if constexpr (std::integral<T>) {
    const double end = std::ldexp(1.0, std::numeric_limits<T>::digits);
    const bool is_held = value == std::trunc(value) && value < end &&
                         value >= static_cast<double>(std::numeric_limits<T>::min());
    return is_held ? std::optional(static_cast<T>(value)) : std::nullopt;
  } else if constexpr (OneOf<T, double, std::complex<double>>) {
    return T(value);
  } else {
    const T rounded(static_cast<float>(value));
    if constexpr (std::same_as<T, std::complex<float>>) {
      return rounded;
    } else {
      const bool overflows = std::isinf(static_cast<float>(rounded)) != std::isinf(value);
      return overflows ? std::nullopt : std::optional(rounded);
    }
  }
}

template <class... Ts>
bool store_pad_value(double value, DType dtype, std::byte* out) {
  const auto store = [&]<class T>(std::optional<T> element) {
    if (element) std::memcpy(out, &*element, sizeof(T));
    return element.has_value();
  };
  return ((dtype == dtype_of<Ts> && store(exactly_or_rounded<Ts>(value))) || ...);
}

template <class T, class ItemAt>
Result<void> pack_as(Value& list, std::size_t count, ItemAt item_at) {
  auto packed = BATON_TRY(TensorMut::on_heap<T>({static_cast<std::int64_t>(count)}));
  for (std::size_t index = 0; T & element : BATON_TRY(packed.template span<T>())) {
    element = item_at(index++).visit([]<class Held>(const Held& held) {
      if constexpr (std::is_arithmetic_v<Held>) {
        return static_cast<T>(held);
      } else {
        return T();
      }
    });
  }
  list = std::move(packed);
  return {};
}

template <class ItemAt>
Result<void> pack_items(Value& list, std::size_t count, ItemAt item_at) {
  bool are_booleans = count != 0;
  bool has_real = false;
  for (std::size_t index = 0; index < count; ++index) {
    const Value& item = item_at(index);
    if (!nesting::is_number(item)) return {};
    const auto* const large = item.get_if<std::uint64_t>();
    if (large != nullptr && !std::in_range<std::int64_t>(*large)) {
      return Error(ErrorKind::invalid_argument,
                   fmt::format("{} does not fit i64: send a tensor in place of the list", *large));
    }
    are_booleans = are_booleans && item.get_if<bool>() != nullptr;
    has_real = has_real || item.get_if<double>() != nullptr;
  }
  if (are_booleans) return pack_as<bool>(list, count, item_at);
  return has_real ? pack_as<double>(list, count, item_at)
                  : pack_as<std::int64_t>(list, count, item_at);
}

/// Contiguous, so that a copy of it to a GPU needs no kernel.
Result<Tensor> filler_of(double value, DType dtype, Shape shape) {
  const Tensor element = BATON_TRY(pad_element(value, dtype));
  auto filler = BATON_TRY(TensorMut::on_heap(dtype, shape));
  const auto bytes = BATON_TRY(filler.bytes());
  if (!bytes.empty()) std::ranges::copy(BATON_TRY(element.bytes()), bytes.begin());
  for (std::size_t done = size_of(dtype); done < bytes.size(); done *= 2) {
    std::memcpy(&bytes[done], bytes.data(), std::min(done, bytes.size() - done));
  }
  return std::move(filler).freeze();
}

Result<void> write_padded_row(const Value& source, const SharedTensor& row, int axis, PadSide side,
                              const Tensor& filler) {
  const TensorBase& tensor = *nesting::tensor_in(source);
  const std::int64_t length = tensor.shape()[static_cast<std::size_t>(axis)];
  const std::int64_t gap = row.shape()[static_cast<std::size_t>(axis)] - length;
  const std::int64_t start = side == PadSide::left ? gap : 0;
  const auto elements = BATON_TRY(row.slice(axis, start, start + length));
  // A copy to a GPU is waited for unless its source is known not to change.
  const bool may_change = source.get_if<SharedTensor>() != nullptr;
  BATON_TRY(may_change ? gpu::copy(tensor, elements) : gpu::copy(alias<Tensor>(tensor), elements));
  if (gap == 0) return {};
  const std::int64_t gap_start = side == PadSide::left ? 0 : length;
  const auto padding = BATON_TRY(row.slice(axis, gap_start, gap_start + gap));
  const Tensor fill = BATON_TRY(filler.slice(axis, 0, gap));
  return gpu::copy(fill, padding);
}

/// `tensor` under the labels of `like`.
Result<Value> labelled_like(const Value& like, TensorMut& tensor) {
  if (nesting::tensor_in(like) != nullptr) return Value(std::move(tensor));
  return nesting::with_parts_replaced(
      like, [&](const Value& held) { return labelled_like(held, tensor); });
}

}  // namespace

std::optional<std::size_t> axis_in(std::size_t rank, int axis) {
  const auto index = axis < 0 ? static_cast<std::int64_t>(rank) + axis : axis;
  if (index < 0 || std::cmp_greater_equal(index, rank)) return std::nullopt;
  return static_cast<std::size_t>(index);
}

Result<Tensor> pad_element(double value, DType dtype) {
  auto element = BATON_TRY(TensorMut::on_heap(dtype, {}));
  const auto bytes = BATON_TRY(element.bytes());
  std::ranges::fill(bytes, std::byte{0});
  if (value == 0 ||
      store_pad_value<bool, std::int8_t, std::int16_t, std::int32_t, std::int64_t, std::uint8_t,
                      std::uint16_t, std::uint32_t, std::uint64_t, Float16, BFloat16, float, double,
                      std::complex<float>, std::complex<double>>(value, dtype, bytes.data())) {
    return std::move(element).freeze();
  }
  return Error(ErrorKind::invalid_argument,
               fmt::format("{} cannot be padded with {}: send another dtype, or give this part a "
                           "pad value of its own",
                           to_string(dtype), value));
}

Result<void> pack_if_numbers(Value& value) {
  if (const auto* numbers = value.get_if<Value::Numbers>()) {
    return pack_items(value, numbers->size(), [&](std::size_t index) { return (*numbers)[index]; });
  }
  const auto* list = value.get_if<Value::List>();
  if (list == nullptr) return {};
  return pack_items(value, list->size(), [&](std::size_t index) -> const Value& {
    return without_labels((*list)[index]);
  });
}

Result<Value> pad(std::span<const VaryingPart* const> column, const Node& node,
                  const BatchOptions& options, Timeout patience) {
  const VaryingPart& first = *column.front();
  const TensorBase& like = *nesting::tensor_in(without_labels(first.value));
  const std::size_t axis = *axis_in(like.rank(), options.pad_axis);
  const auto [shortest, longest] = std::ranges::minmax(column, {}, &VaryingPart::length);

  std::vector<std::int64_t> shape(like.shape().begin(), like.shape().end());
  shape[axis] = longest->length;
  auto batch = BATON_TRY(node.tensor(like.dtype(), shape_of_rows(std::ssize(column), shape),
                                     options.device.value_or(like.device()), patience))
                   .share();
  auto lengths = BATON_TRY(node.tensor<std::int64_t>({std::ssize(column)}, patience));
  std::ranges::transform(column, BATON_TRY(lengths.span<std::int64_t>()).begin(),
                         &VaryingPart::length);

  shape[axis] -= shortest->length;
  const Tensor filler = BATON_TRY(filler_of(first.padding->value, like.dtype(), shape));
  for (std::int64_t index = 0; const VaryingPart* part : column) {
    BATON_TRY(write_padded_row(without_labels(part->value), BATON_TRY(batch.select(0, index++)),
                               static_cast<int>(axis), options.pad_side, filler));
  }
  auto values = BATON_TRY(std::move(batch).into_mut());
  Value::Record padded{.name = wire_name<Padded>()};
  padded.fields.emplace_back("values", BATON_TRY(labelled_like(first.value, values)));
  padded.fields.emplace_back("lengths",
                             BATON_TRY(std::move(lengths).to(options.device.value_or(cpu()))));
  return Value(std::move(padded));
}

}  // namespace baton::detail::batching
