#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <variant>

#include "baton/detail/codec.hpp"
#include "baton/detail/number.hpp"
#include "baton/error.hpp"

// The codecs of types that hold no other message.

namespace baton::detail {

template <Arithmetic T>
struct Codec<T> {
  static constexpr bool kUnique = false;

  static std::string name() { return std::string(to_string(number_of<T>())); }

  static void write(const Writer& writer, T value) {
    if constexpr (std::same_as<T, bool>) {
      writer.boolean(value);
    } else if constexpr (std::floating_point<T>) {
      writer.real(value);
    } else if constexpr (number_of<T>() <= Number::i64) {
      writer.integer(static_cast<std::make_signed_t<T>>(value));
    } else {
      writer.unsigned_integer(value);
    }
  }

  static Result<T> read(const Reader& reader) {
    T value{};
    BATON_TRY(reader.number(number_of<T>(), &value));
    return value;
  }
};

template <>
struct Codec<std::monostate> {
  static constexpr bool kUnique = false;

  static std::string name() { return "unit"; }
  static void write(const Writer& /*writer*/, std::monostate /*value*/) {}
  static Result<std::monostate> read(const Reader& reader) {
    if (reader.kind() != WireKind::none) return reader.mismatch("none");
    return std::monostate();
  }
};

template <>
struct Codec<std::string> {
  static constexpr bool kUnique = false;

  static std::string name() { return "string"; }
  static void write(const Writer& writer, std::string_view value) { writer.text(value); }
  static Result<std::string> read(const Reader& reader);
};

template <>
struct Codec<Error> {
  static constexpr bool kUnique = false;

  static std::string name() { return "Error"; }
  static void write(const Writer& writer, const Error& error);
  /// The error that was sent is the result's value.
  static Result<Error> read(const Reader& reader);
};

/// The length of a duration's tick, in seconds.
struct Period {
  std::int64_t numerator;
  std::int64_t denominator;
};

/// Writes a duration's period, and returns the place of its count unless a limit was passed.
std::optional<Writer> write_duration(const Writer& writer, Period period);

/// Stores at `count` how many of `period` a duration is, if a `type` holds that exactly.
Result<void> read_duration(const Reader& reader, Period period, Number type, void* count);

template <class Rep, class Ratio>
  requires Arithmetic<Rep> || std::floating_point<Rep>
struct Codec<std::chrono::duration<Rep, Ratio>> {
  using Duration = std::chrono::duration<Rep, Ratio>;
  using Count = std::conditional_t<Arithmetic<Rep>, Rep, double>;  // `1.5s` has a `long double`.
  static constexpr bool kUnique = false;

  static std::string name() { return "duration"; }

  static void write(const Writer& writer, Duration value) {
    if (const auto count = write_duration(writer, {Ratio::num, Ratio::den})) {
      Codec<Count>::write(*count, static_cast<Count>(value.count()));
    }
  }

  static Result<Duration> read(const Reader& reader) {
    Count count{};
    BATON_TRY(read_duration(reader, {Ratio::num, Ratio::den}, number_of<Count>(), &count));
    return Duration(count);
  }
};

}  // namespace baton::detail
