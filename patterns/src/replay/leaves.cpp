#include "patterns/src/replay/leaves.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <complex>
#include <cstring>
#include <string>
#include <utility>

#include "baton/detail/text.hpp"
#include "patterns/src/nesting.hpp"

namespace baton::detail::replay {
namespace {

constexpr std::size_t kMaxLeaves = 4096;
constexpr std::size_t kMaxRecordDepth = 32;

constexpr std::array<std::pair<std::string_view, DType>, 9> kLabelledNumbers = {{
    {"#numpy:int8", DType::i8},
    {"#numpy:int16", DType::i16},
    {"#numpy:int32", DType::i32},
    {"#numpy:uint8", DType::u8},
    {"#numpy:uint16", DType::u16},
    {"#numpy:uint32", DType::u32},
    {"#numpy:uint64", DType::u64},
    {"#numpy:float16", DType::f32},
    {"#numpy:float32", DType::f32},
}};

template <class... Ts>
bool holds_one_of(const Value& value) {
  return ((value.get_if<Ts>() != nullptr) || ...);
}

bool is_leaf(const Value& value) {
  return holds_one_of<bool, std::int64_t, std::uint64_t, double, Tensor, TensorMut, SharedTensor,
                      Value::Numbers>(value);
}

void append_name(std::string& path, const std::string& name) {
  const bool is_word = !name.empty() && std::ranges::all_of(name, [](char c) {
    return c == '_' || (c >= '0' && c <= '9') || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
  });
  if (is_word) {
    (path += '.') += name;
  } else {
    ((path += '[') += in_quotes(name)) += ']';
  }
}

void append_index(std::string& path, std::int64_t index) {
  ((path += '[') += std::to_string(index)) += ']';
}

Result<void> append_key(std::string& path, const Value& key) {
  if (const auto* text = key.get_if<std::string>()) {
    append_name(path, *text);
  } else if (const auto* number = key.get_if<std::int64_t>()) {
    append_index(path, *number);
  } else if (const auto name = key.to<std::string>()) {
    append_name(path, *name);
  } else if (const auto index = key.to<std::int64_t>()) {
    append_index(path, *index);
  } else {
    return Error(ErrorKind::type_mismatch, path + " has a key that is no string or integer");
  }
  return {};
}

/// Makes the path of `whole` that of its part `index`.
Result<void> append_step(std::string& path, Value& whole, std::size_t index) {
  if (const auto* map = whole.get_if<Value::Map>()) return append_key(path, (*map)[index].first);
  if (const auto* record = whole.get_if<Value::Record>()) {
    append_name(path, record->fields[index].first);
  } else if (const auto* choice = whole.get_if<Value::Alternative>()) {
    if (nesting::label_in(whole) == nullptr) append_name(path, choice->name);
  } else {
    append_index(path, static_cast<std::int64_t>(index));
  }
  return {};
}

Leaf leaf_at(const nesting::Part& part, std::string_view path) {
  Leaf leaf{.path = path, .value = &part.value};
  if (const auto* label = part.whole != nullptr ? nesting::label_in(part.whole->value) : nullptr) {
    leaf.label = label->name;
  }
  if (const auto* packed = part.value.get_if<Value::Numbers>()) {
    leaf.length = static_cast<std::int64_t>(packed->size());
  }
  return leaf;
}

Result<void> check_is_fit(const Value& value, const std::string& path) {
  if (nesting::is_sparse(value)) {
    return Error(ErrorKind::type_mismatch, path + " is sparse: a record holds dense tensors");
  }
  if (!holds_one_of<std::string, Value::Bytes, Value::Reference>(value)) return {};
  return Error(ErrorKind::type_mismatch,
               path + " is text, bytes or a ref: a record holds only tensors and numbers");
}

Error past_a_limit() {
  return {ErrorKind::invalid_argument,
          fmt::format("a record has from 1 to {} tensors and numbers, nested at most {} deep: "
                      "put a long list in one tensor",
                      kMaxLeaves, kMaxRecordDepth)};
}

/// As `fits` has it. An integer that a `float` holds must also survive the second rounding.
template <class T, class Held>
bool store_element(Held held, T& out) {
  if constexpr (Arithmetic<T>) {
    if (!fits<T>(held)) return false;
    out = static_cast<T>(held);
    return true;
  } else if constexpr (OneOf<T, Float16, BFloat16>) {
    float wide = 0;
    if (!store_element(held, wide)) return false;
    out = T(wide);
    const auto kept = static_cast<float>(out);
    return std::floating_point<Held> ? std::isinf(kept) == std::isinf(wide) : kept == wide;
  } else {
    typename T::value_type real = 0;
    if (!store_element(held, real)) return false;
    out = real;
    return true;
  }
}

template <class T>
bool store_number(const Value& number, std::byte* out) {
  T element{};
  const bool is_stored = number.visit([&]<class Held>(const Held& held) {
    if constexpr (std::is_arithmetic_v<Held>) {
      return store_element(held, element);
    } else {
      return false;
    }
  });
  std::memcpy(out, &element, sizeof element);
  return is_stored;
}

/// False unless `dtype` is that of `T`, and each of the numbers fits one.
template <class T>
bool store_numbers_as(const Value& numbers, DType dtype, std::byte* out) {
  if (dtype != dtype_of<T>) return false;
  const auto* packed = numbers.get_if<Value::Numbers>();
  if (packed == nullptr) return store_number<T>(numbers, out);
  for (std::size_t index = 0, count = packed->size(); index < count; ++index) {
    if (!store_number<T>((*packed)[index], out + (index * sizeof(T)))) return false;
  }
  return true;
}

template <class... Ts>
bool store_numbers(const Value& numbers, DType dtype, std::byte* out) {
  return (store_numbers_as<Ts>(numbers, dtype, out) || ...);
}

DType widest_dtype_of(const Value& number) {
  if (holds_one_of<bool>(number)) return DType::boolean;
  return holds_one_of<double>(number) ? DType::f64 : DType::i64;
}

}  // namespace

DType Leaf::dtype() const {
  if (const auto* tensor = nesting::tensor_in(*value)) return tensor->dtype();
  if (const auto* packed = value->get_if<Value::Numbers>()) {
    return packed->size() == 0 ? DType::f64 : widest_dtype_of((*packed)[0]);
  }
  for (const auto& [name, named] : kLabelledNumbers) {
    if (name == label) return named;
  }
  return widest_dtype_of(*value);
}

Shape Leaf::shape() const {
  if (const auto* tensor = nesting::tensor_in(*value)) return tensor->shape();
  return std::span(&length, holds_one_of<Value::Numbers>(*value) ? 1 : 0);
}

Result<void> Leaf::append_numbers(DType wanted, std::vector<std::byte>& out) const {
  const std::size_t start = out.size();
  out.resize(start + (size_of(wanted) * (holds_one_of<Value::Numbers>(*value) ? length : 1)));
  if (store_numbers<bool, float, double, std::int8_t, std::int16_t, std::int32_t, std::int64_t,
                    std::uint8_t, std::uint16_t, std::uint32_t, std::uint64_t, Float16, BFloat16,
                    std::complex<float>, std::complex<double>>(*value, wanted,
                                                               out.data() + start)) {
    return {};
  }
  return Error(ErrorKind::type_mismatch,
               fmt::format("{} does not fit {}, which the first record decided: give that one a "
                           "wider type, or convert this one",
                           path, to_string(wanted)));
}

Result<void> for_each_leaf(Value& record, FunctionRef<Result<void>(const Leaf&)> visit) {
  std::size_t count = 0;
  std::string path = "record";
  std::array<std::size_t, kMaxRecordDepth + 1> lengths = {path.size()};  // Of the path, by depth.
  BATON_TRY(nesting::walk(record, [&](const nesting::Part& part) -> Result<void> {
    if (part.depth > kMaxRecordDepth) return past_a_limit();
    if (part.whole != nullptr) {
      path.erase(lengths.at(part.depth - 1));
      BATON_TRY(append_step(path, part.whole->value, part.index));
      lengths.at(part.depth) = path.size();
    }
    if (!is_leaf(part.value)) return check_is_fit(part.value, path);
    if (++count > kMaxLeaves) return past_a_limit();
    return visit(leaf_at(part, path));
  }));
  if (count == 0) return past_a_limit();
  return {};
}

Result<Value> with_leaves_replaced(const Value& record, FunctionRef<Result<Value>()> replace) {
  if (is_leaf(without_labels(record))) return replace();
  return nesting::with_parts_replaced(
      record, [&](const Value& part) { return with_leaves_replaced(part, replace); });
}

}  // namespace baton::detail::replay
