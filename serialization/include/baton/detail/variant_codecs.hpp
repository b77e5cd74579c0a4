#pragma once

#include <array>
#include <cstddef>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "baton/detail/codec.hpp"
#include "baton/detail/container_codecs.hpp"
#include "baton/detail/made_once.hpp"
#include "baton/detail/record_codec.hpp"

// The codecs of optionals and variants.

namespace baton {
class Value;
}  // namespace baton

namespace baton::detail {

/// Empty is none, and a `T` is written as it is, so a field can become optional later. Only a `T`
/// that can itself be none is wrapped, as the alternative "some".
template <Message T>
struct Codec<std::optional<T>> {
  using Optional = std::optional<T>;
  using Parts = TypeList<T>;
  static constexpr bool kUnique = holds_unique<Optional>();

  static std::string name() { return generic_name("optional", {Codec<T>::name()}); }

  static void write(const Writer& writer, const Optional& value) {
    if (!value) return;
    if constexpr (!kWrapped) {
      Codec<T>::write(writer, *value);
    } else if (auto inner = writer.alternative("some")) {
      Codec<T>::write(*inner, *value);
    }
  }

  static Result<Optional> read(const Reader& reader) {
    if (reader.kind() == WireKind::none) return Optional();
    if (kWrapped && reader.kind() == WireKind::alternative) {
      const auto choice = BATON_TRY(reader.alternative());
      if (choice.name == "some") return read_present(choice.value);
    }
    return read_present(reader);
  }

 private:
  static Result<Optional> read_present(const Reader& reader) {
    return Optional(std::in_place, BATON_TRY(Codec<T>::read(reader)));
  }

  static constexpr bool kWrapped =
      kIsOptional<T> || std::same_as<T, std::monostate> || std::same_as<T, Value>;
};

/// The names of a variant's alternatives: their scoped names, with "#2" and so on after a wire
/// name that repeats.
class AlternativeNames {
 public:
  explicit AlternativeNames(const std::vector<std::string>& scoped_names);

  const std::string& operator[](std::size_t index) const { return names_[index]; }

  /// The index of `choice`. Fails with the names that would do.
  [[nodiscard]] Result<std::size_t> find(const Choice& choice) const;

 private:
  std::vector<std::string> names_;
};

template <Message... Ts>
struct Codec<std::variant<Ts...>> {
  using Variant = std::variant<Ts...>;
  using Parts = TypeList<Ts...>;
  static constexpr bool kUnique = holds_unique<Variant>();

  static std::string name() { return generic_name("variant", {Codec<Ts>::name()...}); }

  static void write(const Writer& writer, const Variant& variant) {
    if (variant.valueless_by_exception()) {
      writer.fail({ErrorKind::invalid_argument, "a variant lost its value to an exception"});
    } else if (auto inner = writer.alternative(names()[variant.index()])) {
      std::visit([&]<class T>(const T& value) { Codec<T>::write(*inner, value); }, variant);
    }
  }

  static Result<Variant> read(const Reader& reader) {
    static constexpr auto kReaders = []<std::size_t... Is>(std::index_sequence<Is...>) {
      return std::array{&read_alternative<Is, Ts>...};
    }(std::index_sequence_for<Ts...>{});
    const auto choice = BATON_TRY(reader.alternative());
    const auto index = BATON_TRY(names().find(choice));
    return kReaders[index](choice.value);
  }

 private:
  static const AlternativeNames& names() {
    return made_once(
        [] { return AlternativeNames(std::vector<std::string>{Codec<Ts>::name()...}); });
  }

  template <std::size_t I, class T>
  static Result<Variant> read_alternative(const Reader& reader) {
    return Variant(std::in_place_index<I>, BATON_TRY(Codec<T>::read(reader)));
  }
};

}  // namespace baton::detail
