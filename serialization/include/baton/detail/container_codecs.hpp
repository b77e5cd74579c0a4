#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <tuple>
#include <unordered_map>
#include <utility>
#include <vector>

#include "baton/detail/codec.hpp"
#include "baton/detail/number.hpp"
#include "baton/detail/record_codec.hpp"

// The codecs of vectors, arrays, maps, pairs and tuples.

namespace baton::detail {

/// "map<string,f32>" from "map" and the names of the parameters.
std::string generic_name(std::string_view generic, std::initializer_list<std::string> parameters);

/// What vectors and arrays have in common. Either can be read as the other.
template <class Sequence, class T>
struct SequenceCodec {
  using Parts = TypeList<T>;
  static constexpr bool kUnique = holds_unique<Sequence>();

  static std::string name() {
    if constexpr (std::same_as<T, std::byte>) {
      return "bytes";
    } else {
      return generic_name("list", {Codec<T>::name()});
    }
  }

  static void write(const Writer& writer, const Sequence& values) {
    if constexpr (std::same_as<T, std::byte>) {
      writer.bytes(values);
    } else if constexpr (std::same_as<T, bool>) {
      auto value = values.begin();
      for (auto& byte : writer.numbers(Number::boolean, values.size())) byte = std::byte{*value++};
    } else if constexpr (Arithmetic<T>) {
      writer.packed({number_of<T>(), std::as_bytes(std::span(values))});
    } else if (auto slots = writer.list(values.size())) {
      std::size_t index = 0;
      for (const auto& value : values) Codec<T>::write(slots[index++], value);
    }
  }
};

template <Message T, class Allocator>
struct Codec<std::vector<T, Allocator>> : SequenceCodec<std::vector<T, Allocator>, T> {
  using Vector = std::vector<T, Allocator>;

  static Result<Vector> read(const Reader& reader, std::size_t count = Reader::kAnyCount) {
    if constexpr (std::same_as<T, std::byte>) {
      const auto bytes = BATON_TRY(reader.bytes(count));
      return Vector(bytes.begin(), bytes.end());
    } else if constexpr (std::same_as<T, bool>) {
      const auto bytes = BATON_TRY(read_numbers<std::vector<std::uint8_t>>(reader, count));
      return Vector(bytes.begin(), bytes.end());
    } else if constexpr (Arithmetic<T>) {
      return read_numbers<Vector>(reader, count);
    } else {
      return read_items(BATON_TRY(reader.list(count)));
    }
  }

 private:
  template <class Numbers>
  static Result<Numbers> read_numbers(const Reader& reader, std::size_t count) {
    Numbers numbers;
    BATON_TRY(reader.numbers(number_of<T>(), count, [&](std::size_t size) -> void* {
      numbers.resize(size);
      return numbers.data();
    }));
    return numbers;
  }

  static Result<Vector> read_items(const Items& items) {
    // A `T` may be far larger than an item, so beyond this the vector grows as items prove valid.
    constexpr std::size_t kReservedPerItem = 128;
    Vector values;
    values.reserve(std::min(items.size(), items.size() * kReservedPerItem / sizeof(T)));
    for (std::size_t i = 0; i < items.size(); ++i) {
      values.push_back(BATON_TRY(Codec<T>::read(items[i])));
    }
    return values;
  }
};

template <Message T, std::size_t N>
struct Codec<std::array<T, N>> : SequenceCodec<std::array<T, N>, T> {
  using Array = std::array<T, N>;

  static Result<Array> read(const Reader& reader) {
    if constexpr (Arithmetic<T>) {
      Array numbers{};
      BATON_TRY(reader.numbers(number_of<T>(), N, [&](std::size_t) { return numbers.data(); }));
      return numbers;
    } else {
      return to_array(BATON_TRY(Codec<std::vector<T>>::read(reader, N)));
    }
  }

 private:
  static Array to_array(std::vector<T> values) {
    if constexpr (std::is_default_constructible_v<T> && std::is_move_assignable_v<T>) {
      Array array{};
      std::move(values.begin(), values.end(), array.begin());
      return array;
    } else {
      return [&]<std::size_t... Is>(std::index_sequence<Is...>) {
        return Array{std::move(values[Is])...};
      }(std::make_index_sequence<N>{});
    }
  }
};

template <class Map, class Key, class Mapped>
struct MapCodec {
  using Parts = TypeList<Key, Mapped>;
  static constexpr bool kUnique = holds_unique<Map>();

  static std::string name() {
    return generic_name("map", {Codec<Key>::name(), Codec<Mapped>::name()});
  }

  static void write(const Writer& writer, const Map& map) {
    auto slots = writer.map(map.size());
    if (!slots) return;
    std::size_t index = 0;
    for (const auto& [key, value] : map) {
      Codec<Key>::write(slots[index++], key);
      Codec<Mapped>::write(slots[index++], value);
    }
  }

  static Result<Map> read(const Reader& reader) {
    const auto items = BATON_TRY(reader.map());
    Map map;
    for (std::size_t i = 0; i < items.size(); i += 2) {
      auto key = BATON_TRY(Codec<Key>::read(items[i]));
      auto value = BATON_TRY(Codec<Mapped>::read(items[i + 1]));
      map.emplace_hint(map.end(), std::move(key), std::move(value));
      if (map.size() == i / 2) {
        return items[i + 1].error(ErrorKind::type_mismatch, "the key occurs twice");
      }
    }
    return map;
  }
};

template <Message Key, Message Mapped, class... Rest>
struct Codec<std::map<Key, Mapped, Rest...>>
    : MapCodec<std::map<Key, Mapped, Rest...>, Key, Mapped> {};

template <Message Key, Message Mapped, class... Rest>
struct Codec<std::unordered_map<Key, Mapped, Rest...>>
    : MapCodec<std::unordered_map<Key, Mapped, Rest...>, Key, Mapped> {};

template <class Tuple, class... Ts>
struct TupleCodec {
  using Parts = TypeList<Ts...>;
  static constexpr bool kUnique = holds_unique<Tuple>();

  static std::string name() { return generic_name("tuple", {Codec<Ts>::name()...}); }

  static void write(const Writer& writer, const Tuple& tuple) {
    auto slots = writer.list(sizeof...(Ts));
    if (!slots) return;
    [&]<std::size_t... Is>(std::index_sequence<Is...>) {
      (Codec<Ts>::write(slots[Is], std::get<Is>(tuple)), ...);
    }(std::index_sequence_for<Ts...>{});
  }

  static Result<Tuple> read(const Reader& reader) {
    return read_items(BATON_TRY(reader.list(sizeof...(Ts))), std::index_sequence_for<Ts...>{});
  }

 private:
  template <std::size_t... Is>
  static Result<Tuple> read_items([[maybe_unused]] const Items& items,
                                  std::index_sequence<Is...> /*is*/) {
    [[maybe_unused]] std::tuple<std::optional<Ts>...> values;
    Result<void> status;
    if ((store(Codec<Ts>::read(items[Is]), std::get<Is>(values), status) && ...)) {
      return Tuple(*std::move(std::get<Is>(values))...);
    }
    return std::move(status).error();
  }
};

template <Message First, Message Second>
struct Codec<std::pair<First, Second>> : TupleCodec<std::pair<First, Second>, First, Second> {};

template <Message... Ts>
struct Codec<std::tuple<Ts...>> : TupleCodec<std::tuple<Ts...>, Ts...> {};

}  // namespace baton::detail
