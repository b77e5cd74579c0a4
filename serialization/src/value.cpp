#include "baton/value.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "baton/detail/text.hpp"
#include "serialization/src/numbers.hpp"

namespace baton {
namespace {

/// Looks no deeper than a message can nest: writing refuses the rest.
bool holds_tensor_mut(const Value& value, std::size_t depth) {
  if (depth > detail::kMaxNesting) return false;
  const auto holds = [&](const Value& inner) { return holds_tensor_mut(inner, depth + 1); };
  if (const auto* list = value.get_if<Value::List>()) return std::ranges::any_of(*list, holds);
  if (const auto* map = value.get_if<Value::Map>()) {
    return std::ranges::any_of(
        *map, [&](const auto& entry) { return holds(entry.first) || holds(entry.second); });
  }
  if (const auto* record = value.get_if<Value::Record>()) {
    return std::ranges::any_of(record->fields,
                               [&](const auto& field) { return holds(field.second); });
  }
  if (const auto* alternative = value.get_if<Value::Alternative>()) {
    return alternative->value && holds(*alternative->value);
  }
  return value.get_if<TensorMut>() != nullptr;
}

Error no_element(std::size_t index, std::size_t size) {
  return {ErrorKind::not_found, fmt::format("there is no element {} among {}", index, size)};
}

}  // namespace

const Value& detail::without_labels(const Value& value) {
  const Value* held = &value;
  while (const auto* label = held->get_if<Value::Alternative>()) {
    if (!label->value || !label->name.starts_with('#')) break;
    held = label->value.get();
  }
  return *held;
}

std::size_t Value::Numbers::size() const noexcept { return bytes_.size() / size_of(type_); }

Value Value::Numbers::operator[](std::size_t index) const {
  if (index >= size()) throw no_element(index, size());
  return detail::with_type(
      type_, [&]<class T>(T /*type*/) { return Value(detail::load_widened<T>(bytes_, index)); });
}

Value::Value() noexcept = default;
Value::Value(Value&& other) noexcept = default;
Value::~Value() = default;

Value& Value::operator=(Value&& other) noexcept {
  auto held = std::move(other.held_);  // `other` may be a part of this value.
  held_ = std::move(held);
  return *this;
}

const Value* Value::find(std::string_view name) const noexcept {
  const Value& whole = detail::without_labels(*this);
  if (const auto* record = whole.get_if<Record>()) {
    for (const auto& [field, value] : record->fields) {
      if (field == name) return &value;
    }
  } else if (const auto* map = whole.get_if<Map>()) {
    for (const auto& [key, value] : *map) {
      const auto* text = key.get_if<std::string>();
      if (text != nullptr && *text == name) return &value;
    }
  }
  return nullptr;
}

Value* Value::find(std::string_view name) noexcept {
  return const_cast<Value*>(std::as_const(*this).find(name));
}

const Value& Value::operator[](std::string_view name) const {
  if (const Value* found = find(name)) return *found;
  throw Error(ErrorKind::not_found,
              fmt::format("the value has no field or key {}", detail::in_quotes(name)));
}

Value& Value::operator[](std::string_view name) {
  return const_cast<Value&>(std::as_const(*this)[name]);
}

const Value& Value::operator[](std::size_t index) const {
  const auto* list = detail::without_labels(*this).get_if<List>();
  if (list == nullptr) throw Error(ErrorKind::not_found, "the value is not a Value::List");
  if (index >= list->size()) throw no_element(index, list->size());
  return (*list)[index];
}

Value& Value::operator[](std::size_t index) {
  return const_cast<Value&>(std::as_const(*this)[index]);
}

Result<void> Value::check_copyable() const {
  if (!holds_tensor_mut(*this, 0)) return {};
  return Error(ErrorKind::invalid_argument,
               "the value holds a TensorMut, which has one owner: use std::move(value).to<T>()");
}

}  // namespace baton
