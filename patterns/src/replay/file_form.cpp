#include "patterns/src/replay/file_form.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <memory>
#include <string>

#include "baton/detail/names.hpp"
#include "baton/detail/text.hpp"
#include "patterns/src/replay/file_blocks.hpp"

namespace baton::detail::replay {
namespace {

/// In a message, the label is `prefix`, the name that the file has, and `suffix`.
struct StoredLabel {
  std::string_view word;
  std::string_view prefix;
  std::string_view suffix;
};

constexpr std::array<StoredLabel, 5> kStoredLabels = {{
    {"tuple", "#tuple", ""},
    {"class", "#class:", " -"},  // In the place of a definition, "-" forbids an import.
    {"mapping", "#mapping:", ""},
    {"enum", "#enum:", ""},
    {"numpy", "#numpy:", ""},
}};

/// Python would take a variant of such a name for a label or a pickle.
bool is_reserved_name(const std::string& name) {
  return name.starts_with('#') || name == "Python pickle";
}

template <class Named>
const std::string& full_name_of(const Named& named) {
  return named.scoped_name.empty() ? named.name : named.scoped_name;
}

template <class Named>
Named with_full_name(const std::string& name) {
  if (!has_scope(name)) return {.name = name};
  return {.name = without_scopes(name), .scoped_name = name};
}

Result<Value> variant_to_file(const Value::Alternative& variant) {
  Value held = variant.value ? BATON_TRY(form_to_file(*variant.value)) : Value();
  const auto* const label = std::ranges::find_if(
      kStoredLabels, [&](const StoredLabel& one) { return variant.name.starts_with(one.prefix); });
  Value::List stored;
  if (label != kStoredLabels.end()) {
    std::string name = variant.name.substr(label->prefix.size());
    if (!label->suffix.empty()) name = name.substr(0, name.find(' '));
    stored.emplace_back(std::string(label->word));
    stored.emplace_back(std::move(name));
  } else if (!is_reserved_name(variant.name)) {
    stored.emplace_back("variant");
    stored.emplace_back(full_name_of(variant));
  } else {
    return Error(
        ErrorKind::unsupported,
        fmt::format("the records have a {}, which a file cannot hold", in_quotes(variant.name)));
  }
  stored.push_back(std::move(held));
  return Value(std::move(stored));
}

Error bad_form() { return damaged_file("the form of its records is invalid"); }

/// Which has no NUL, since it may be sent as the name of a record, a field or a variant.
Result<std::string> name_from_file(const Value& stored) {
  const auto* name = stored.get_if<std::string>();
  if (name == nullptr || name->find('\0') != std::string::npos) return bad_form();
  return *name;
}

Result<Value> list_from_file(std::span<const Value> parts) {
  Value::List list;
  for (const Value& item : parts) list.push_back(BATON_TRY(form_from_file(item)));
  return Value(std::move(list));
}

Result<Value> map_from_file(std::span<const Value> parts) {
  if (parts.size() % 2 != 0) return bad_form();
  Value::Map map;
  for (; !parts.empty(); parts = parts.subspan(2)) {
    Value key = BATON_TRY(form_from_file(parts[0]));
    Value item = BATON_TRY(form_from_file(parts[1]));
    map.emplace_back(std::move(key), std::move(item));
  }
  return Value(std::move(map));
}

Result<Value> record_from_file(std::span<const Value> parts) {
  if (parts.size() % 2 != 1) return bad_form();
  auto record = with_full_name<Value::Record>(BATON_TRY(name_from_file(parts[0])));
  for (parts = parts.subspan(1); !parts.empty(); parts = parts.subspan(2)) {
    std::string name = BATON_TRY(name_from_file(parts[0]));
    Value item = BATON_TRY(form_from_file(parts[1]));
    record.fields.emplace_back(std::move(name), std::move(item));
  }
  return Value(std::move(record));
}

Result<Value> variant_from_file(std::string_view word, std::span<const Value> parts) {
  if (parts.size() != 2) return bad_form();
  const std::string name = BATON_TRY(name_from_file(parts[0]));
  Value::Alternative variant;
  if (const auto* label = std::ranges::find(kStoredLabels, word, &StoredLabel::word);
      label != kStoredLabels.end()) {
    if (!label->suffix.empty() && name.find(' ') != std::string::npos) return bad_form();
    variant.name = fmt::format("{}{}{}", label->prefix, name, label->suffix);
  } else {
    variant = with_full_name<Value::Alternative>(name);
    if (word != "variant" || is_reserved_name(name) || is_reserved_name(variant.name)) {
      return bad_form();
    }
  }
  variant.value = std::make_unique<Value>(BATON_TRY(form_from_file(parts[1])));
  return Value(std::move(variant));
}

/// A column's number, a map's key, or none.
Result<Value> copy_of_scalar(const Value& scalar) {
  if (scalar.is_none()) return Value();
  if (const auto* text = scalar.get_if<std::string>()) return Value(*text);
  if (const auto* integer = scalar.get_if<std::int64_t>()) return Value(*integer);
  if (const auto* natural = scalar.get_if<std::uint64_t>()) return Value(*natural);
  if (const auto* flag = scalar.get_if<bool>()) return Value(*flag);
  if (const auto* real = scalar.get_if<double>()) return Value(*real);
  if (const auto* bytes = scalar.get_if<Value::Bytes>()) return Value(*bytes);
  return bad_form();
}

}  // namespace

Result<Value> form_to_file(const Value& form) {
  if (const auto* variant = form.get_if<Value::Alternative>()) return variant_to_file(*variant);
  Value::List stored;
  if (const auto* list = form.get_if<Value::List>()) {
    stored.emplace_back("list");
    for (const Value& item : *list) stored.push_back(BATON_TRY(form_to_file(item)));
  } else if (const auto* map = form.get_if<Value::Map>()) {
    stored.emplace_back("map");
    for (const auto& [key, item] : *map) {
      stored.push_back(BATON_TRY(form_to_file(key)));
      stored.push_back(BATON_TRY(form_to_file(item)));
    }
  } else if (const auto* record = form.get_if<Value::Record>()) {
    stored.emplace_back("record");
    stored.emplace_back(full_name_of(*record));
    for (const auto& [name, item] : record->fields) {
      stored.emplace_back(name);
      stored.push_back(BATON_TRY(form_to_file(item)));
    }
  } else {
    return copy_of_scalar(form);
  }
  return Value(std::move(stored));
}

Result<Value> form_from_file(const Value& stored) {
  const auto* list = stored.get_if<Value::List>();
  if (list == nullptr) return copy_of_scalar(stored);
  if (list->empty()) return bad_form();
  const std::string word = BATON_TRY(name_from_file(list->front()));
  const auto parts = std::span(*list).subspan(1);
  if (word == "list") return list_from_file(parts);
  if (word == "map") return map_from_file(parts);
  if (word == "record") return record_from_file(parts);
  return variant_from_file(word, parts);
}

}  // namespace baton::detail::replay
