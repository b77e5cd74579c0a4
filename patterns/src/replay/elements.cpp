#include "patterns/src/replay/elements.hpp"

#include <fmt/core.h>

#include <array>
#include <cmath>
#include <complex>
#include <cstring>
#include <utility>

#include "patterns/src/nesting.hpp"
#include "patterns/src/replay/rows.hpp"

namespace baton::detail::replay {
namespace {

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

Elements elements_of_number(const Value& number, std::string_view label) {
  if (number.get_if<bool>() != nullptr) return {.dtype = DType::boolean};
  const bool is_real = number.get_if<double>() != nullptr;
  if (label.empty() && !is_real) return {.typing = Typing::plain_integers};
  for (const auto& [name, named] : kLabelledNumbers) {
    if (name == label) return {.dtype = named};
  }
  return {.dtype = is_real ? DType::f64 : DType::i64};
}

Result<Elements> elements_of_list(const Value::List& list, std::string_view path) {
  Elements all{.typing = Typing::undecided};
  for (const Value& item : list) {
    Elements more = BATON_TRY(elements_of(item, "", path));
    include_type(all, more);
    if (&item == list.data()) {
      all.shape = std::move(more.shape);
    } else if (more.shape != all.shape) {
      return Error(ErrorKind::type_mismatch,
                   fmt::format("{} has items of the shapes {} and {}: only its first dimension "
                               "can vary",
                               path, to_string(Shape(all.shape)), to_string(Shape(more.shape))));
    }
  }
  all.shape.insert(all.shape.begin(), std::ssize(list));
  return all;
}

Error does_not_fit(std::string_view path, DType wanted) {
  return {ErrorKind::type_mismatch,
          fmt::format("{} does not fit {}, which the first record decided: give that one a "
                      "wider type, or convert this one",
                      path, to_string(wanted))};
}

Result<void> append_tensor(const TensorBase& tensor, DType wanted, std::string_view path,
                           std::vector<std::byte>& out) {
  const Tensor dense = BATON_TRY(dense_on_host(tensor));
  const auto bytes = bytes_in(dense);
  const bool widens = tensor.dtype() == DType::i64 && wanted == DType::f64 && can_widen(bytes);
  if (tensor.dtype() != wanted && !widens) return does_not_fit(path, wanted);
  out.insert(out.end(), bytes.begin(), bytes.end());
  if (widens) widen(std::span(out).last(bytes.size()));
  return {};
}

std::int64_t integer_at(std::span<const std::byte> integers, std::size_t at) {
  std::int64_t integer = 0;
  std::memcpy(&integer, &integers[at], sizeof integer);
  return integer;
}

}  // namespace

Result<Elements> elements_of(const Value& value, std::string_view label, std::string_view path) {
  if (nesting::is_number(value)) return elements_of_number(value, label);
  if (const auto* tensor = nesting::tensor_in(value)) {
    const Shape shape = tensor->shape();
    return Elements{
        .dtype = tensor->dtype(), .shape = {shape.begin(), shape.end()}, .has_tensor = true};
  }
  if (const auto* packed = value.get_if<Value::Numbers>()) {
    Elements all = elements_of_number(packed->size() == 0 ? Value(0.0) : (*packed)[0], "");
    all.shape = {static_cast<std::int64_t>(packed->size())};
    return all;
  }
  if (const auto* list = value.get_if<Value::List>()) return elements_of_list(*list, path);
  if (const auto* inner = value.get_if<Value::Alternative>(); inner != nullptr && inner->value) {
    if (inner->name.starts_with('#')) return elements_of(*inner->value, inner->name, path);
  }
  return Error(ErrorKind::type_mismatch,
               fmt::format("{} holds what is no number or array. A list of varying length has "
                           "only those: give each field of its items an array of its own, or join "
                           "its strings into one",
                           path));
}

void include_type(Elements& all, const Elements& more) {
  if (more.typing == Typing::undecided) return;
  const auto breadth = [](const Elements& some) {
    const bool is_real = some.dtype == DType::f32 || some.dtype == DType::f64;
    return std::tuple(some.typing != Typing::undecided, some.has_tensor, is_real,
                      size_of(some.dtype), some.dtype != DType::boolean);
  };
  if (breadth(more) <= breadth(all)) return;
  all.dtype = more.dtype;
  all.typing = more.typing;
  all.has_tensor = more.has_tensor;
}

Result<void> append_elements(const Value& value, DType wanted, std::string_view path,
                             std::vector<std::byte>& out) {
  const Value& held = without_labels(value);
  if (const auto* tensor = nesting::tensor_in(held)) {
    return tensor->numel() == 0 ? Result<void>() : append_tensor(*tensor, wanted, path, out);
  }
  if (const auto* list = held.get_if<Value::List>()) {
    for (const Value& item : *list) BATON_TRY(append_elements(item, wanted, path, out));
    return {};
  }
  const auto* packed = held.get_if<Value::Numbers>();
  const std::size_t start = out.size();
  out.resize(start + (size_of(wanted) * (packed != nullptr ? packed->size() : 1)));
  if (store_numbers<std::int64_t, double, bool, float, std::int8_t, std::int16_t, std::int32_t,
                    std::uint8_t, std::uint16_t, std::uint32_t, std::uint64_t, Float16, BFloat16,
                    std::complex<float>, std::complex<double>>(held, wanted, out.data() + start)) {
    return {};
  }
  return does_not_fit(path, wanted);
}

bool can_widen(std::span<const std::byte> integers) {
  for (std::size_t at = 0; at < integers.size(); at += sizeof(std::int64_t)) {
    if (!fits<double>(integer_at(integers, at))) return false;
  }
  return true;
}

void widen(std::span<std::byte> integers) {
  for (std::size_t at = 0; at < integers.size(); at += sizeof(std::int64_t)) {
    const auto real = static_cast<double>(integer_at(integers, at));
    std::memcpy(&integers[at], &real, sizeof real);
  }
}

}  // namespace baton::detail::replay
