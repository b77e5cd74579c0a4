#include "patterns/src/nesting.hpp"

#include <fmt/core.h>

#include <type_traits>
#include <utility>

#include "baton/detail/text.hpp"
#include "baton/sparse.hpp"

namespace baton::detail::nesting {
namespace {

Result<void> walk_from(const Part& part, FunctionRef<Result<void>(const Part&)> visit) {
  if (part.depth > kMaxNesting) {
    return Error(ErrorKind::invalid_argument,
                 fmt::format("it nests more than {} levels deep", kMaxNesting));
  }
  BATON_TRY(visit(part));
  for (std::size_t index = 0; index < part_count(part.value); ++index) {
    const Part inner{.value = part_of(part.value, index),
                     .whole = &part,
                     .index = index,
                     .depth = part.depth + 1};
    BATON_TRY(walk_from(inner, visit));
  }
  return {};
}

/// Empty if it has no field or key that is a string.
std::string_view name_in(const Value& whole, std::size_t index) {
  if (const auto* record = whole.get_if<Value::Record>()) return record->fields[index].first;
  const auto* map = whole.get_if<Value::Map>();
  const auto* key = map != nullptr ? (*map)[index].first.get_if<std::string>() : nullptr;
  return key != nullptr ? std::string_view(*key) : "";
}

using Replace = FunctionRef<Result<Value>(const Value&)>;

Result<Value> replace_items(const Value::List& list, Replace replace) {
  Value::List made;
  made.reserve(list.size());
  for (const Value& item : list) made.push_back(BATON_TRY(replace(item)));
  return Value(std::move(made));
}

Result<Value> replace_entries(const Value::Map& map, Replace replace) {
  Value::Map made;
  made.reserve(map.size());
  for (const auto& [key, item] : map) {
    const auto* name = key.get_if<std::string>();
    Value copy = name != nullptr ? Value(*name) : BATON_TRY(key.to<Value>());
    Value replacement = BATON_TRY(replace(item));
    made.emplace_back(std::move(copy), std::move(replacement));
  }
  return Value(std::move(made));
}

Result<Value> replace_fields(const Value::Record& record, Replace replace) {
  Value::Record made{.name = record.name, .scoped_name = record.scoped_name};
  made.fields.reserve(record.fields.size());
  for (const auto& [name, item] : record.fields) {
    made.fields.emplace_back(name, BATON_TRY(replace(item)));
  }
  return Value(std::move(made));
}

}  // namespace

Error Part::at_fault(Error error) const {
  for (const Part* part = this; part->whole != nullptr; part = part->whole) {
    const auto name = name_in(part->whole->value, part->index);
    if (!name.empty()) return error.context(in_quotes(name));
  }
  return error;
}

Result<void> walk(Value& root, FunctionRef<Result<void>(const Part&)> visit) {
  return walk_from({.value = root}, visit);
}

std::size_t part_count(const Value& whole) noexcept {
  if (const auto* list = whole.get_if<Value::List>()) return list->size();
  if (const auto* map = whole.get_if<Value::Map>()) return map->size();
  if (const auto* record = whole.get_if<Value::Record>()) return record->fields.size();
  const auto* variant = whole.get_if<Value::Alternative>();
  return variant != nullptr && variant->value ? 1 : 0;
}

Value& part_of(Value& whole, std::size_t index) {
  if (auto* map = whole.get_if<Value::Map>()) return (*map)[index].second;
  if (auto* record = whole.get_if<Value::Record>()) return record->fields[index].second;
  if (auto* variant = whole.get_if<Value::Alternative>()) return *variant->value;
  return whole[index];
}

Result<Value> with_parts_replaced(const Value& whole,
                                  FunctionRef<Result<Value>(const Value&)> replace) {
  if (const auto* list = whole.get_if<Value::List>()) return replace_items(*list, replace);
  if (const auto* map = whole.get_if<Value::Map>()) return replace_entries(*map, replace);
  if (const auto* record = whole.get_if<Value::Record>()) return replace_fields(*record, replace);
  const auto* variant = whole.get_if<Value::Alternative>();
  if (variant == nullptr) return Value();
  auto held = variant->value ? BATON_TRY(replace(*variant->value)) : Value();
  return Value(Value::Alternative{variant->name, std::make_unique<Value>(std::move(held)),
                                  variant->from_another_host, variant->scoped_name});
}

Value::Alternative* label_in(Value& value) noexcept {
  auto* variant = value.get_if<Value::Alternative>();
  return variant != nullptr && variant->value && variant->name.starts_with('#') ? variant : nullptr;
}

const TensorBase* tensor_in(const Value& value) noexcept {
  if (const auto* frozen = value.get_if<Tensor>()) return frozen;
  if (const auto* unique = value.get_if<TensorMut>()) return unique;
  return value.get_if<SharedTensor>();
}

bool is_number(const Value& value) {
  return value.visit([]<class T>(const T& /*held*/) { return std::is_arithmetic_v<T>; });
}

bool is_sparse(const Value& value) {
  const auto* record = value.get_if<Value::Record>();
  return record != nullptr && record->name == wire_name<SparseTensor>();
}

bool is_subscription(const Value& value) {
  const auto* list = value.get_if<Value::List>();
  return list != nullptr && list->size() == 2 &&
         list->front().get_if<Value::Reference>() != nullptr &&
         list->back().get_if<std::uint64_t>() != nullptr;
}

void freeze(Value& value) noexcept {
  if (auto* unique = value.get_if<TensorMut>()) value = std::move(*unique).freeze();
}

}  // namespace baton::detail::nesting
