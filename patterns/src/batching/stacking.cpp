#include "patterns/src/batching/stacking.hpp"

#include <algorithm>
#include <concepts>
#include <utility>
#include <vector>

#include "baton/gpu/copy.hpp"
#include "patterns/src/nesting.hpp"

namespace baton::detail::batching {
namespace {

using nesting::is_number;
using nesting::tensor_in;

using Column = std::span<Value* const>;

/// False for all but numbers and strings, which may be enumerators.
bool are_equal_keys(const Value& left, const Value& right) {
  return left.visit([&]<class T>(const T& key) {
    if constexpr (std::is_arithmetic_v<T> || std::same_as<T, std::string>) {
      return right.get_if<T>() != nullptr && *right.get_if<T>() == key;
    } else if constexpr (std::same_as<T, Value::Alternative>) {
      const auto* other = right.get_if<T>();
      return key.name.starts_with('#') && key.value && other != nullptr && other->value &&
             other->name == key.name && are_equal_keys(*key.value, *other->value);
    } else {
      return false;
    }
  });
}

/// Empty if nothing is.
std::string_view what_is_unfit(const Value& value) {
  if (value.get_if<Value::Bytes>() != nullptr) return "bytes";
  if (value.get_if<Value::Numbers>() != nullptr) return "a vector of numbers";
  if (value.get_if<Value::Reference>() != nullptr) return "a ref or a channel end";
  if (nesting::is_sparse(value)) return "a sparse tensor";
  const auto* map = value.get_if<Value::Map>();
  const auto is_plain = [](const auto& entry) { return are_equal_keys(entry.first, entry.first); };
  if (map != nullptr && !std::ranges::all_of(*map, is_plain)) {
    return "a map with keys other than strings and numbers";
  }
  return "";
}

/// Enums and NumPy's scalars have labels, and a tensor of them is neither.
void unlabel_number(Value& value) {
  auto* label = nesting::label_in(value);
  if (label != nullptr && is_number(*label->value)) value = Value(std::move(*label->value));
}

/// For records or alternatives of one name. Python's have no namespace, and go with any.
template <class T>
bool are_of_one_namespace(const T& left, const T& right) {
  return left.scoped_name == right.scoped_name || left.scoped_name.empty() ||
         right.scoped_name.empty();
}

template <class T>
bool are_alike_as(const T& left, const T& right) {
  if constexpr (std::same_as<T, Value::List>) {
    return std::ranges::equal(left, right, are_alike);
  } else if constexpr (std::same_as<T, Value::Map>) {
    return std::ranges::equal(left, right, [](const auto& one, const auto& other) {
      return are_equal_keys(one.first, other.first) && are_alike(one.second, other.second);
    });
  } else if constexpr (std::same_as<T, Value::Record>) {
    return left.name == right.name && are_of_one_namespace(left, right) &&
           std::ranges::equal(left.fields, right.fields, [](const auto& one, const auto& other) {
             return one.first == other.first && are_alike(one.second, other.second);
           });
  } else if constexpr (std::same_as<T, Value::Alternative>) {
    // The batch has the first request's variants, which must not vouch for another host's bytes.
    if (left.from_another_host != right.from_another_host) return false;
    if (left.name != right.name || !are_of_one_namespace(left, right)) return false;
    return left.value && right.value ? are_alike(*left.value, *right.value)
                                     : left.value == right.value;
  } else if constexpr (std::same_as<T, std::string>) {
    return left == right;
  } else {
    return true;
  }
}

Result<TensorMut> stack_tensors(Column column, const Node& node, std::optional<Device> device) {
  const TensorBase& first = *tensor_in(*column.front());
  const auto shape = shape_of_rows(std::ssize(column), first.shape());
  auto batch =
      BATON_TRY(node.tensor(first.dtype(), shape, device.value_or(first.device()))).share();
  for (std::int64_t index = 0; const Value* source : column) {
    const auto row = BATON_TRY(batch.select(0, index++));
    // A copy to a GPU is waited for unless its source is known to be frozen.
    const auto* frozen = source->get_if<Tensor>();
    BATON_TRY(frozen != nullptr ? gpu::copy(*frozen, row) : gpu::copy(*tensor_in(*source), row));
  }
  return std::move(batch).into_mut();
}

template <class T>
Result<TensorMut> stack_numbers(Column column, const Node& node, std::optional<Device> device) {
  auto batch = BATON_TRY(node.tensor<T>({std::ssize(column)}));
  std::ranges::transform(column, BATON_TRY(batch.template span<T>()).begin(),
                         [](const Value* number) { return *number->get_if<T>(); });
  return std::move(batch).to(device.value_or(cpu()));
}

/// Leaves the result in the first of `column`.
Result<void> stack_in_place(Column column, const Node& node, std::optional<Device> device) {
  Value& first = *column.front();
  if (tensor_in(first) != nullptr || is_number(first)) {
    first = BATON_TRY(first.visit([&]<class T>(const T& /*held*/) {
      if constexpr (std::is_arithmetic_v<T>) {
        return stack_numbers<T>(column, node, device);
      } else {
        return stack_tensors(column, node, device);
      }
    }));
    return {};
  }
  std::vector<Value*> parts(column.size());
  for (std::size_t index = 0; index < nesting::part_count(first); ++index) {
    std::ranges::transform(column, parts.begin(),
                           [&](Value* whole) { return &nesting::part_of(*whole, index); });
    BATON_TRY(stack_in_place(parts, node, device));
  }
  return {};
}

}  // namespace

Result<bool> prepare_to_stack(Value& request) {
  bool has_rows = false;
  BATON_TRY(nesting::walk(request, [&](const nesting::Part& part) -> Result<void> {
    Value& value = part.value;
    if (const auto unfit = what_is_unfit(value); !unfit.empty()) {
      return part.at_fault(
          {ErrorKind::invalid_argument,
           std::string(unfit) +
               " cannot be stacked: send dense tensors and numbers, or use as_list"});
    }
    unlabel_number(value);
    nesting::freeze(value);
    has_rows = has_rows || tensor_in(value) != nullptr || is_number(value);
    return {};
  }));
  return has_rows;
}

bool are_alike(const Value& left, const Value& right) {
  if (const TensorBase* one = tensor_in(left)) {
    const TensorBase* other = tensor_in(right);
    return other != nullptr && one->dtype() == other->dtype() && one->shape() == other->shape() &&
           one->device() == other->device();
  }
  return left.visit([&]<class T>(const T& held) {
    return right.get_if<T>() != nullptr && are_alike_as(held, *right.get_if<T>());
  });
}

Result<Value> stack(std::span<Value* const> requests, const Node& node,
                    std::optional<Device> device) {
  BATON_TRY(stack_in_place(requests, node, device));
  return std::move(*requests.front());
}

}  // namespace baton::detail::batching
