#pragma once

#include <fmt/core.h>

#include <algorithm>
#include <concepts>
#include <cstring>
#include <map>
#include <optional>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "baton/value.hpp"
#include "patterns/src/replay/file_blocks.hpp"

// Turns structs into what CBOR can hold, and back. The codecs of messages would tie the file to the
// wire, which may change. Each struct and enum has a `FileNames` instead.

namespace baton::detail::replay {

/// For a struct, `of(whole, visit)` calls `visit(name, field)` for each field. For an enum, `all()`
/// gives the names by number.
template <class T>
struct FileNames;

template <class T>
concept StoredAsItIs = OneOf<T, bool, double, std::string, Value::Bytes>;

/// A vector of them is stored as its bytes.
template <class T>
concept Packable = std::is_arithmetic_v<T>;

/// `write` takes the contents out of its argument. `read` does that to `stored`, and is false if
/// that has the wrong type.
template <class T>
struct FileField;

template <class T>
Value write_field(T& field) {
  return FileField<T>::write(field);
}

template <class T>
bool read_field(Value& stored, T& field) {
  return FileField<T>::read(stored, field);
}

/// Fails with `malformed`, naming the field, if one is missing or has the wrong type.
template <class Struct>
Result<Struct> read_struct(Value& stored) {
  Struct whole;
  const char* bad = nullptr;
  FileNames<Struct>::of(whole, [&](const char* name, auto& field) {
    Value* const found = stored.find(name);
    if (found == nullptr || !read_field(*found, field)) bad = name;
  });
  if (bad == nullptr) return whole;
  return damaged_file(fmt::format("its field \"{}\" is missing or invalid", bad));
}

template <class Struct>
struct FileField {
  static Value write(Struct& whole) {
    Value::Map map;
    FileNames<Struct>::of(
        whole, [&](const char* name, auto& field) { map.emplace_back(name, write_field(field)); });
    return map;
  }
  static bool read(Value& stored, Struct& whole) {
    auto made = read_struct<Struct>(stored);
    if (made.is_err()) return false;
    whole = *std::move(made);
    return true;
  }
};

template <>
struct FileField<Value> {
  static Value write(Value& field) { return std::move(field); }
  static bool read(Value& stored, Value& field) {
    field = std::move(stored);
    return true;
  }
};

template <StoredAsItIs T>
struct FileField<T> {
  static Value write(T& field) { return std::move(field); }
  static bool read(Value& stored, T& field) {
    T* const held = stored.get_if<T>();
    if (held != nullptr) field = std::move(*held);
    return held != nullptr;
  }
};

template <OneOf<std::int32_t, std::uint64_t> T>
struct FileField<T> {
  static Value write(T field) { return field; }
  static bool read(const Value& stored, T& field) {
    const auto take = [&](const auto* held) {
      if (held == nullptr || !std::in_range<T>(*held)) return false;
      field = static_cast<T>(*held);
      return true;
    };
    return take(stored.get_if<std::int64_t>()) || take(stored.get_if<std::uint64_t>());
  }
};

template <class Enum>
  requires std::is_enum_v<Enum>
struct FileField<Enum> {
  static Value write(Enum field) {
    return std::string(FileNames<Enum>::all().at(static_cast<std::size_t>(field)));
  }
  static bool read(const Value& stored, Enum& field) {
    const auto* name = stored.get_if<std::string>();
    if (name == nullptr) return false;
    const auto names = FileNames<Enum>::all();
    const auto found = std::ranges::find(names, *name);
    if (found != names.end()) field = static_cast<Enum>(found - names.begin());
    return found != names.end();
  }
};

template <class T>
struct FileField<std::optional<T>> {
  static Value write(std::optional<T>& field) { return field ? write_field(*field) : Value(); }
  static bool read(Value& stored, std::optional<T>& field) {
    field.reset();
    return stored.is_none() || read_field(stored, field.emplace());
  }
};

template <class T>
  requires(!Packable<T> && !std::same_as<T, std::byte>)
struct FileField<std::vector<T>> {
  static Value write(std::vector<T>& field) {
    Value::List list;
    for (T& item : field) list.push_back(write_field(item));
    return list;
  }
  static bool read(Value& stored, std::vector<T>& field) {
    auto* const list = stored.get_if<Value::List>();
    return list != nullptr && std::ranges::all_of(*list, [&](Value& item) {
             return read_field(item, field.emplace_back());
           });
  }
};

template <Packable T>
struct FileField<std::vector<T>> {
  static Value write(const std::vector<T>& field) {
    const auto bytes = std::as_bytes(std::span(field));
    return Value::Bytes(bytes.begin(), bytes.end());
  }
  static bool read(const Value& stored, std::vector<T>& field) {
    const auto* bytes = stored.get_if<Value::Bytes>();
    if (bytes == nullptr || bytes->size() % sizeof(T) != 0) return false;
    field.resize(bytes->size() / sizeof(T));
    std::ranges::copy(*bytes, std::as_writable_bytes(std::span(field)).begin());
    return true;
  }
};

template <class T>
struct FileField<std::map<std::string, T>> {
  static Value write(std::map<std::string, T>& field) {
    Value::Map map;
    for (auto& [name, item] : field) map.emplace_back(name, write_field(item));
    return map;
  }
  static bool read(Value& stored, std::map<std::string, T>& field) {
    auto* const map = stored.get_if<Value::Map>();
    return map != nullptr && std::ranges::all_of(*map, [&](auto& entry) {
             std::string name;
             return read_field(entry.first, name) && read_field(entry.second, field[name]);
           });
  }
};

}  // namespace baton::detail::replay
