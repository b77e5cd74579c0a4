#include <fmt/core.h>

#include <utility>

#include "baton/detail/text.hpp"
#include "baton/value.hpp"
#include "serialization/src/compact_forms.hpp"
#include "serialization/src/wire_access.hpp"

namespace baton::detail {
namespace {

/// For a record or an alternative.
template <class Named>
const std::string& name_to_send(const Named& named) {
  const bool is_scoped = !named.scoped_name.empty() && names_match(named.scoped_name, named.name);
  return is_scoped ? named.scoped_name : named.name;
}

template <class Named>
Named with_name(std::string_view name) {
  if (!has_scope(name) || name.starts_with('#')) return {.name = std::string(name)};
  return {.name = without_scopes(name), .scoped_name = std::string(name)};
}

template <Message T>
void write_held(const Writer& writer, const T& held) {
  Codec<T>::write(writer, held);
}

void write_held(const Writer& writer, const Value::Map& map) {
  MapCodec<Value::Map, Value, Value>::write(writer, map);
}

void write_held(const Writer& writer, const Value::Record& record) {
  std::string names;
  const auto add_name = [&](const std::string& name) {
    if (name.find('\0') != std::string::npos) {
      writer.fail({ErrorKind::invalid_argument,
                   fmt::format("the name {} has a NUL in it: use a map instead of a record",
                               in_quotes(name))});
    }
    names.append(name).push_back('\0');
  };
  add_name(name_to_send(record));
  for (const auto& field : record.fields) add_name(field.first);

  auto slots = writer.record(names, record.fields.size());
  for (std::size_t i = 0; slots && i < record.fields.size(); ++i) {
    Codec<Value>::write(slots[i], record.fields[i].second);
  }
}

void write_held(const Writer& writer, const Value::Alternative& alternative) {
  writer.table().from_another_host |= alternative.from_another_host;
  const auto inner = writer.alternative(name_to_send(alternative));
  if (inner && alternative.value) Codec<Value>::write(*inner, *alternative.value);
}

template <class T>
Result<Value> read_held(const Reader& reader) {
  return Value(BATON_TRY(Codec<T>::read(reader)));
}

Result<Value> read_map(const Reader& reader) {
  const auto items = BATON_TRY(reader.map());
  Value::Map map;
  map.reserve(items.size() / 2);
  for (std::size_t i = 0; i < items.size(); i += 2) {
    auto key = BATON_TRY(Codec<Value>::read(items[i]));
    map.emplace_back(std::move(key), BATON_TRY(Codec<Value>::read(items[i + 1])));
  }
  return Value(std::move(map));
}

Result<Value> read_record(const Reader& reader) {
  const auto items = BATON_TRY(reader.record());
  auto names = items.names();
  auto record = with_name<Value::Record>(take_name(names));
  record.fields.reserve(items.size());
  for (std::size_t i = 0; i < items.size(); ++i) {
    record.fields.emplace_back(take_name(names), BATON_TRY(Codec<Value>::read(items[i])));
  }
  return Value(std::move(record));
}

Result<Value> read_alternative(const Reader& reader) {
  const auto choice = BATON_TRY(reader.alternative());
  if (choice.name == kTextLabel) return read_held<std::string>(reader);
  if (choice.name == kBytesLabel) return read_held<Value::Bytes>(reader);
  auto alternative = with_name<Value::Alternative>(choice.name);
  alternative.value = std::make_unique<Value>(BATON_TRY(Codec<Value>::read(choice.value)));
  alternative.from_another_host = WireAccess::table(reader).from_another_host;
  return Value(std::move(alternative));
}

Result<Value> read_tensor(const Reader& reader) {
  const Rights rights = rights_of(reader);
  if (rights == Rights::unique) return read_held<TensorMut>(reader);
  return rights == Rights::shared ? read_held<SharedTensor>(reader) : read_held<Tensor>(reader);
}

}  // namespace

void Codec<Value>::write(const Writer& writer, const Value& value) {
  value.visit([&]<class T>(const T& held) {
    if constexpr (std::same_as<T, Value::Numbers>) {
      writer.packed({held.type_, held.bytes_});
    } else if constexpr (std::same_as<T, Value::Reference>) {
      writer.reference(held.attachment_);
    } else {
      write_held(writer, held);
    }
  });
}

Result<Value> Codec<Value>::read(const Reader& reader) {
  switch (reader.kind()) {
    case WireKind::none:
      return Value();
    case WireKind::boolean:
      return read_held<bool>(reader);
    case WireKind::integer:
      return read_held<std::int64_t>(reader);
    case WireKind::unsigned_integer:
      return read_held<std::uint64_t>(reader);
    case WireKind::real:
      return read_held<double>(reader);
    case WireKind::text:
      return read_held<std::string>(reader);
    case WireKind::bytes:
      return read_held<Value::Bytes>(reader);
    case WireKind::list:
      return read_held<Value::List>(reader);
    case WireKind::numbers:
      if (is_packed_list(reader)) return read_held<Value::List>(reader);
      return Value(Value::Numbers(BATON_TRY(reader.packed())));
    case WireKind::map:
      return read_map(reader);
    case WireKind::record:
      return read_record(reader);
    case WireKind::alternative:
      return read_alternative(reader);
    case WireKind::tensor:
      return read_tensor(reader);
    case WireKind::reference:
      return Value(Value::Reference(BATON_TRY(reader.reference())));
    case WireKind::unknown:
      break;
  }
  return reader.mismatch("a value that this version knows");
}

}  // namespace baton::detail
