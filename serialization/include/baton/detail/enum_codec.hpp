#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <typeinfo>
#include <utility>
#include <vector>

#include "baton/detail/made_once.hpp"
#include "baton/detail/scalar_codecs.hpp"

// An enum travels as its number, under a label with the enumerator's name: "#enum:fast", or
// "#enum:read|write" for flags. C++20 cannot list enumerators, but the signature of a template
// spells each argument that is one by its name. So likely values are tried, many to a signature.

namespace baton::detail {

inline constexpr std::string_view kEnumLabel = "#enum:";

/// Every number below this is tried, which covers the status codes of HTTP.
inline constexpr std::uint64_t kSmallNumbers = 512;

/// Numbers to try. A negative one is extended by its sign.
struct EnumNumbers {
  constexpr void add(std::uint64_t number) { numbers[size++] = number; }

  // NOLINTNEXTLINE(modernize-avoid-c-arrays): a std::array is slower to evaluate when compiling.
  std::uint64_t numbers[2048] = {};
  std::size_t size = 0;
};

/// GCC gives "... [with auto ...Values = {a::fast, (a::Mode)1}]", and Clang
/// "... [Values = <a::fast, (a::Mode)1>]".
template <auto... Values>
consteval const char* spell() {
  return __PRETTY_FUNCTION__;
}

/// Goes through the values in a signature from `spell`.
class SpelledValues {
 public:
  constexpr explicit SpelledValues(const char* signature) : at_(signature) {
    while (*at_ != '=') ++at_;
    at_ += 3;
  }

  /// The next value's name, which is empty if it is no enumerator.
  constexpr std::string_view next() {
    const char* name = at_;
    for (int depth = 0;; ++at_) {
      const char c = *at_;
      if (c >= 'a' && c <= 'z') continue;
      const bool closes = c == ')' || c == '>' || c == '}';
      if (c == '\0' || (depth == 0 && (closes || c == ','))) break;
      if (c == '(' || c == '<' || c == '{') ++depth;
      if (closes) --depth;
      if (closes || c == ':' || c == ' ' || c == '-') name = at_ + 1;
    }
    const char* const end = *at_ == '\0' ? at_ : at_++;
    if (*name >= '0' && *name <= '9') return {};
    return {name, static_cast<std::size_t>(end - name)};
  }

 private:
  const char* at_;
};

/// The round numbers from `kSmallNumbers` to `most`, each followed by the next: 2^n, and a digit
/// times 10^n.
consteval EnumNumbers round_numbers(std::uint64_t most) {
  EnumNumbers found;
  const auto add = [&](std::uint64_t number) {
    if (number < kSmallNumbers || number >= most) return;
    found.add(number);
    found.add(number + 1);
  };
  for (int shift = 8; shift < 64; ++shift) add(std::uint64_t{1} << shift);
  for (std::uint64_t power = 100; power <= 1'000'000'000; power *= 10) {
    for (std::uint64_t digit = 1; digit < 10; ++digit) add(digit * power);
  }
  return found;
}

/// The small numbers up to `most`, the round ones that `spelled` has names for, and the
/// runs that those begin.
template <class Integer>
consteval EnumNumbers likely_numbers(std::uint64_t most, const EnumNumbers& round,
                                     const char* spelled) {
  using Limits = std::numeric_limits<Integer>;
  constexpr std::uint64_t kRun = 100;
  constexpr std::size_t kRoomForRound = 128;
  const auto least = static_cast<std::int64_t>(Limits::is_signed ? ~most : 0);
  EnumNumbers found;
  const bool has_far_limits = sizeof(Integer) > 1 && most == +Limits::max();
  if (has_far_limits && least < 0) found.add(static_cast<std::uint64_t>(least));
  for (std::int64_t number = least < -128 ? -128 : least; number < 0; ++number) {
    found.add(static_cast<std::uint64_t>(number));
  }
  for (std::uint64_t number = 0; number < kSmallNumbers && number <= most; ++number) {
    found.add(number);
  }
  if (has_far_limits) found.add(most);
  SpelledValues values(spelled);
  for (std::size_t index = 0; index < round.size; index += 2) {
    const std::uint64_t start = round.numbers[index];
    if (!values.next().empty()) found.add(start);
    if (values.next().empty() || found.size + kRun + kRoomForRound > std::size(found.numbers)) {
      continue;
    }
    for (std::uint64_t step = 1; step <= kRun && step <= most - start; ++step) {
      found.add(start + step);
    }
  }
  return found;
}

// Numbers are tried that an enum without a fixed type has no bits for. GCC and Clang 19 warn of
// that, and later Clangs refuse it, which `HoldsNumber` finds out.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wconversion"
#ifdef __clang__
#pragma clang diagnostic ignored "-Wunknown-warning-option"
#pragma clang diagnostic ignored "-Wenum-constexpr-conversion"
#endif

template <class T, auto kNumber>
concept HoldsNumber = requires { typename std::integral_constant<T, static_cast<T>(kNumber)>; };

/// The largest number that is a constant of the enum `T`.
template <class T, auto kMost = +std::numeric_limits<std::underlying_type_t<T>>::max()>
consteval std::uint64_t most_of() {
  if constexpr (HoldsNumber<T, kMost>) {
    return kMost;
  } else {
    return most_of<T, kMost / 2>();
  }
}

template <class T, const EnumNumbers& kTried>
consteval const char* spell_all() {
  return []<std::size_t... Is>(std::index_sequence<Is...>) consteval {
    return spell<static_cast<T>(static_cast<std::underlying_type_t<T>>(kTried.numbers[Is]))...>();
  }(std::make_index_sequence<kTried.size>{});
}

#pragma GCC diagnostic pop

template <std::uint64_t kMost>
inline constexpr EnumNumbers kRoundNumbers = round_numbers(kMost);

template <class T, std::uint64_t kMost = most_of<T>()>
inline constexpr EnumNumbers kLikelyNumbers = likely_numbers<std::underlying_type_t<T>>(
    kMost, kRoundNumbers<kMost>, spell_all<T, kRoundNumbers<kMost>>());

/// The names of one enum's values.
class Enumerators {
 public:
  /// `spelled` is the signature for `numbers`.
  Enumerators(std::string_view type, std::span<const std::uint64_t> numbers, const char* spelled);

  /// The place for `number`, under its label if it has one. Empty after a failure.
  [[nodiscard]] std::optional<Writer> label(const Writer& writer, std::uint64_t number) const;

  /// This build's number for the names in the label. Empty if the value is to be read as a number.
  [[nodiscard]] Result<std::optional<std::uint64_t>> read(const Reader& reader) const;

 private:
  struct Enumerator {
    [[nodiscard]] std::string_view name() const noexcept {
      return std::string_view(label).substr(kEnumLabel.size());
    }

    std::uint64_t number;
    std::string label;
  };

  [[nodiscard]] const Enumerator* find(std::uint64_t number) const noexcept;
  [[nodiscard]] const Enumerator* find(std::string_view name) const noexcept;

  std::string type_;
  std::vector<Enumerator> by_number_;
  std::vector<Enumerator> by_name_;
  std::uint64_t named_bits_ = 0;  // Each enumerator that is one bit.
};

template <class T>
  requires std::is_enum_v<T>
struct Codec<T> {
  using Integer = std::underlying_type_t<T>;
  static constexpr bool kUnique = false;

  static std::string name() { return scoped_name_of(typeid(T)); }

  static void write(const Writer& writer, T value) {
    const auto number = static_cast<Integer>(value);
    if (const auto place = enumerators().label(writer, static_cast<std::uint64_t>(+number))) {
      Codec<Integer>::write(*place, number);
    }
  }

  static Result<T> read(const Reader& reader) {
    if (const auto number = BATON_TRY(enumerators().read(reader))) {
      return static_cast<T>(static_cast<Integer>(*number));
    }
    return static_cast<T>(BATON_TRY(Codec<Integer>::read(reader)));
  }

 private:
  static const Enumerators& enumerators() {
    constexpr std::size_t kCount = kLikelyNumbers<T>.size;
    static constexpr auto kNumbers = []() consteval {
      std::array<std::uint64_t, kCount> numbers{};
      std::copy_n(kLikelyNumbers<T>.numbers, kCount, numbers.begin());
      return numbers;
    }();
    return made_once(
        [] { return Enumerators{name(), kNumbers, spell_all<T, kLikelyNumbers<T>>()}; });
  }
};

}  // namespace baton::detail
