#include "patterns/src/replay/leaves.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <complex>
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

std::string path_to(const std::string& parent, const std::string& name) {
  const bool is_word = !name.empty() && std::ranges::all_of(name, [](char c) {
    return c == '_' || (c >= '0' && c <= '9') || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
  });
  return is_word ? parent + '.' + name : parent + '[' + in_quotes(name) + ']';
}

Result<std::string> path_to(const std::string& parent, const Value& key) {
  if (const auto* name = key.get_if<std::string>()) return path_to(parent, *name);
  if (const auto name = key.to<std::string>()) return path_to(parent, *name);
  if (const auto index = key.to<std::int64_t>()) return fmt::format("{}[{}]", parent, *index);
  return Error(ErrorKind::type_mismatch, parent + " has a key that is no string or integer");
}

Result<std::string> path_to(const std::string& parent, Value& whole, std::size_t index) {
  if (nesting::label_in(whole) != nullptr) return parent;
  if (const auto* record = whole.get_if<Value::Record>()) {
    return path_to(parent, record->fields[index].first);
  }
  if (const auto* map = whole.get_if<Value::Map>()) return path_to(parent, (*map)[index].first);
  if (const auto* choice = whole.get_if<Value::Alternative>()) return path_to(parent, choice->name);
  return fmt::format("{}[{}]", parent, index);
}

Leaf leaf_at(const nesting::Part& part, std::string path) {
  Leaf leaf{.path = std::move(path), .value = &part.value, .labelled = &part.value};
  for (const auto* outer = part.whole; outer != nullptr; outer = outer->whole) {
    const auto* label = nesting::label_in(outer->value);
    if (label == nullptr) break;
    if (leaf.label.empty()) leaf.label = label->name;
    leaf.labelled = &outer->value;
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
bool store_number(const Value& number, T& out) {
  return number.visit([&]<class Held>(const Held& held) {
    if constexpr (std::is_arithmetic_v<Held>) {
      return store_element(held, out);
    } else {
      return false;
    }
  });
}

/// False unless `out` holds `T`s, and each of the numbers fits one.
template <class T>
bool store_numbers_as(const Value& numbers, TensorMut& out) {
  if (out.dtype() != dtype_of<T>) return false;
  const std::span<T> elements = out.span<T>().unwrap();
  const auto* packed = numbers.get_if<Value::Numbers>();
  if (packed == nullptr) return store_number(numbers, elements[0]);
  for (std::size_t index = 0; index < elements.size(); ++index) {
    if (!store_number((*packed)[index], elements[index])) return false;
  }
  return true;
}

template <class... Ts>
bool store_numbers(const Value& numbers, TensorMut& out) {
  return (store_numbers_as<Ts>(numbers, out) || ...);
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

Result<HeldTensor> Leaf::as_tensor(DType wanted) const {
  if (const auto* tensor = value->get_if<Tensor>()) return HeldTensor(*tensor);
  if (const auto* tensor = value->get_if<SharedTensor>()) return HeldTensor(*tensor);

  std::vector<std::int64_t> shape;
  if (const auto* packed = value->get_if<Value::Numbers>()) {
    shape.push_back(static_cast<std::int64_t>(packed->size()));
  }
  auto tensor = BATON_TRY(TensorMut::on_heap(wanted, shape));
  if (store_numbers<bool, float, double, std::int8_t, std::int16_t, std::int32_t, std::int64_t,
                    std::uint8_t, std::uint16_t, std::uint32_t, std::uint64_t, Float16, BFloat16,
                    std::complex<float>, std::complex<double>>(*value, tensor)) {
    return HeldTensor(std::move(tensor).freeze());
  }
  return Error(ErrorKind::type_mismatch,
               fmt::format("{} does not fit {}, which the first record decided: give that one a "
                           "wider type, or convert this one",
                           path, to_string(wanted)));
}

Result<std::vector<Leaf>> leaves_of(Value& record) {
  std::vector<Leaf> leaves;
  std::array<std::string, kMaxRecordDepth + 1> paths = {"record"};  // By depth.
  BATON_TRY(nesting::walk(record, [&](const nesting::Part& part) -> Result<void> {
    if (part.depth > kMaxRecordDepth) return past_a_limit();
    std::string& path = paths.at(part.depth);
    if (part.whole != nullptr) {
      path = BATON_TRY(path_to(paths.at(part.depth - 1), part.whole->value, part.index));
    }
    nesting::freeze(part.value);
    if (!nesting::is_number(part.value) &&
        !holds_one_of<Tensor, SharedTensor, Value::Numbers>(part.value)) {
      return check_is_fit(part.value, path);
    }
    if (leaves.size() == kMaxLeaves) return past_a_limit();
    leaves.push_back(leaf_at(part, std::move(path)));
    return {};
  }));
  if (leaves.empty()) return past_a_limit();
  return leaves;
}

}  // namespace baton::detail::replay
