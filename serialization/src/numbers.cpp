// Reads numbers of one type as another.

#include <fmt/core.h>

#include <array>

#include "serialization/src/compact_forms.hpp"
#include "serialization/src/numbers.hpp"
#include "serialization/src/wire_access.hpp"

namespace baton::detail {
namespace {

enum class Fit : std::uint8_t { stored, wrong_kind, out_of_range };

template <class To, class From>
Fit store_as(From from, void* out) {
  if constexpr (std::same_as<To, bool> != std::same_as<From, bool> ||
                (std::integral<To> && std::floating_point<From>)) {
    return Fit::wrong_kind;
  } else {
    if (!fits<To>(from)) return Fit::out_of_range;
    const auto value = static_cast<To>(from);
    std::memcpy(out, &value, sizeof(value));
    return Fit::stored;
  }
}

template <class From>
Fit store(From from, Number type, void* out) {
  return with_type(type, [&]<class To>(To /*type*/) { return store_as<To>(from, out); });
}

std::string_view describe(Number type) {
  if (type == Number::boolean) return "a bool";
  return type == Number::f32 || type == Number::f64 ? "a number" : "an integer";
}

template <class From>
[[gnu::cold]] Error out_of_range(const Reader& reader, From from, Number type) {
  if (std::integral<From> && type >= Number::f32) {
    return reader.error(
        ErrorKind::type_mismatch,
        fmt::format("{} has no exact {}: send a float to have it rounded", from, to_string(type)));
  }
  return reader.error(ErrorKind::type_mismatch,
                      fmt::format("{} is out of range for {}", from, to_string(type)));
}

template <class From>
Result<void> read_scalar(const Reader& reader, From from, Number type, void* out) {
  const Fit fit = store(from, type, out);
  if (fit == Fit::stored) [[likely]] {
    return {};
  }
  return fit == Fit::wrong_kind ? reader.mismatch(describe(type))
                                : out_of_range(reader, from, type);
}

Result<void> read_packed(const Reader& reader, PackedNumbers from, Number type, std::byte* out) {
  // A byte other than 0 and 1 is no `bool`, so those are never copied as they are.
  if (from.type == type && type != Number::boolean) {
    if (!from.bytes.empty()) std::memcpy(out, from.bytes.data(), from.bytes.size());
    return {};
  }
  return with_type(from.type, [&]<class From>(From /*type*/) -> Result<void> {
    for (std::size_t i = 0; i < from.bytes.size() / sizeof(From); ++i) {
      const auto value = load_widened<From>(from.bytes, i);
      const Fit fit = store(value, type, out + i * size_of(type));
      if (fit == Fit::out_of_range) return out_of_range(reader, value, type);
      if (fit == Fit::wrong_kind) {
        return reader.error(ErrorKind::type_mismatch,
                            fmt::format("expected list<{}>, found list<{}>", to_string(type),
                                        to_string(from.type)));
      }
    }
    return {};
  });
}

}  // namespace

std::string_view to_string(Number type) noexcept {
  static constexpr std::array<std::string_view, 11> kNames = {
      "bool", "i8", "i16", "i32", "i64", "u8", "u16", "u32", "u64", "f32", "f64"};
  return kNames.at(static_cast<std::size_t>(type));
}

std::size_t size_of(Number type) noexcept {
  return with_type(type, [](auto value) { return sizeof(value); });
}

Result<void> Reader::number(Number type, void* out) const {
  const std::uint64_t word = cell_->word;
  switch (kind()) {
    case WireKind::integer:
      return read_scalar(*this, static_cast<std::int64_t>(word), type, out);
    case WireKind::unsigned_integer:
      return read_scalar(*this, word, type, out);
    case WireKind::real:
      return read_scalar(*this, std::bit_cast<double>(word), type, out);
    case WireKind::boolean:
      return read_scalar(*this, word != 0, type, out);
    default:
      break;
  }
  const auto inner = under_label(*this);
  return inner ? inner->number(type, out) : mismatch(describe(type));
}

Result<PackedNumbers> Reader::packed() const {
  if (kind() != WireKind::numbers) return mismatch("packed numbers");
  const auto type = static_cast<Number>(cell_->type);
  if (type > Number::f64) {
    return error(ErrorKind::malformed, fmt::format("{} is no type of number", cell_->type));
  }
  const std::byte* const contents = find_contents(*this, cell_->size);
  if (contents == nullptr) return missing_contents(*this);
  const std::span bytes(contents, cell_->size);
  if (bytes.size() % size_of(type) != 0) {
    return error(ErrorKind::malformed, fmt::format("{} bytes are not a whole number of {}",
                                                   bytes.size(), to_string(type)));
  }
  return PackedNumbers{type, bytes};
}

Result<void> Reader::numbers(Number type, std::size_t count,
                             FunctionRef<void*(std::size_t)> allocate) const {
  if (kind() == WireKind::numbers) {
    const auto from = BATON_TRY(packed());
    const std::size_t size = from.bytes.size() / size_of(from.type);
    if (count != kAnyCount && size != count) return wrong_count(*this, count, size);
    auto read = read_packed(*this, from, type, static_cast<std::byte*>(allocate(size)));
    if (read.is_ok() || !is_packed_list(*this)) return read;
    // The error of a list names the item.
  }
  const auto items = BATON_TRY(list(count));
  auto* const out = static_cast<std::byte*>(allocate(items.size()));
  for (std::size_t i = 0; i < items.size(); ++i) {
    BATON_TRY(items[i].number(type, out + i * size_of(type)));
  }
  return {};
}

}  // namespace baton::detail
