#include "patterns/src/replay/leaves.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <string>

#include "baton/detail/alias.hpp"
#include "baton/detail/text.hpp"
#include "baton/padded.hpp"
#include "patterns/src/nesting.hpp"
#include "patterns/src/replay/packed_strings.hpp"

namespace baton::detail::replay {
namespace {

constexpr std::size_t kMaxLeaves = 4096;
constexpr std::size_t kMaxRecordDepth = 32;
constexpr std::string_view kRootName = "record";

void append_name(std::string& path, const std::string& name) {
  const bool is_word = !name.empty() && std::ranges::all_of(name, [](char c) {
    return c == '_' || (c >= '0' && c <= '9') || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
  });
  if (is_word) {
    (path += '.') += name;
  } else {
    ((path += '[') += in_quotes(name)) += ']';
  }
}

void append_index(std::string& path, std::int64_t index) {
  ((path += '[') += std::to_string(index)) += ']';
}

Result<void> append_key(std::string& path, const Value& key) {
  if (const auto* text = key.get_if<std::string>()) {
    append_name(path, *text);
  } else if (const auto* number = key.get_if<std::int64_t>()) {
    append_index(path, *number);
  } else if (const auto name = key.to<std::string>()) {
    append_name(path, *name);
  } else if (const auto index = key.to<std::int64_t>()) {
    append_index(path, *index);
  } else {
    return Error(ErrorKind::type_mismatch, path + " has a key that is no string or integer");
  }
  return {};
}

/// Makes the path of `whole` that of its part `index`.
Result<void> append_step(std::string& path, Value& whole, std::size_t index) {
  if (const auto* map = whole.get_if<Value::Map>()) return append_key(path, (*map)[index].first);
  if (const auto* record = whole.get_if<Value::Record>()) {
    append_name(path, record->fields[index].first);
  } else if (const auto* choice = whole.get_if<Value::Alternative>()) {
    if (nesting::label_in(whole) == nullptr) append_name(path, choice->name);
  } else {
    append_index(path, static_cast<std::int64_t>(index));
  }
  return {};
}

/// `record.obs["a/b"][0]` as `.obs.a/b.0`, whether or not it begins with the root's name.
std::string dotted(std::string_view path) {
  std::string plain = path.starts_with('[') ? "" : ".";
  for (const char c : path) {
    if (c != ']' && c != '"') plain += c == '[' ? '.' : c;
  }
  return plain;
}

Error past_a_limit() {
  return {ErrorKind::invalid_argument,
          fmt::format("a record has from 1 to {} tensors, numbers and strings, nested at most {} "
                      "deep: put a long list in one tensor, or name it in `varying`",
                      kMaxLeaves, kMaxRecordDepth)};
}

void pad_tensors(Value& part, const TensorBase& lengths) {
  if (nesting::tensor_in(part) != nullptr) {
    part = padded_of(std::move(part), alias<Tensor>(lengths));
  } else if (!kind_of_string(part)) {
    for (std::size_t index = 0; index < nesting::part_count(part); ++index) {
      pad_tensors(nesting::part_of(part, index), lengths);
    }
  }
}

/// Turns a `Padded` whose values are a mapping, as trajectories in a TensorDict are sampled, into a
/// mapping with a `Padded` for each tensor.
void pad_each_field(Value& padded) {
  const Value& values = without_labels(padded["values"]);
  const TensorBase* const lengths = nesting::tensor_in(without_labels(padded["lengths"]));
  if (values.get_if<Value::Map>() == nullptr || lengths == nullptr) return;
  Value fields = std::move(padded["values"]);
  pad_tensors(fields, *lengths);
  padded = std::move(fields);
}

class LeafWalk {
 public:
  LeafWalk(bool is_stacked, Varies varies, FunctionRef<Result<void>(const Leaf&)> visit)
      : is_stacked_(is_stacked), varies_(varies), visit_(visit) {}

  Result<void> from_root(Value& record) {
    BATON_TRY(from(record, {}));
    if (count_ == 0) return past_a_limit();
    return {};
  }

 private:
  struct Place {
    std::string_view label;
    std::size_t depth = 0;
    bool is_in_list = false;
  };

  Result<void> from(Value& value, const Place& place) {
    if (place.depth > kMaxRecordDepth) return past_a_limit();
    if (is_stacked_ && value.get_if<Value::Record>() != nullptr && is_padded(value)) {
      pad_each_field(value);
    }
    if (is_leaf(value, place)) {
      if (++count_ > kMaxLeaves) return past_a_limit();
      return visit_({.path = path_, .value = &value, .label = place.label});
    }
    if (nesting::is_sparse(value)) {
      return Error(ErrorKind::type_mismatch, path_ + " is sparse: a record holds dense tensors");
    }
    if (value.get_if<Value::Reference>() != nullptr) {
      return Error(ErrorKind::type_mismatch,
                   path_ + " is a ref: a record holds only tensors, numbers, text and bytes");
    }
    Place inner{.depth = place.depth + 1, .is_in_list = value.get_if<Value::List>() != nullptr};
    if (const auto* label = nesting::label_in(value)) {
      inner.label = label->name;
      inner.is_in_list = place.is_in_list;
    }
    const std::size_t length = path_.size();
    for (std::size_t index = 0; index < nesting::part_count(value); ++index) {
      BATON_TRY(append_step(path_, value, index));
      BATON_TRY(from(nesting::part_of(value, index), inner));
      path_.erase(length);
    }
    return {};
  }

  [[nodiscard]] bool is_leaf(const Value& value, const Place& place) const {
    if (nesting::is_number(value) || nesting::tensor_in(value) != nullptr) return true;
    if (value.get_if<Value::Numbers>() != nullptr || kind_of_string(value)) return true;
    const auto* list = value.get_if<Value::List>();
    if (list == nullptr) {
      return is_stacked_ && is_padded(value) &&
             (value.get_if<Value::Map>() == nullptr || varies_(path_));
    }
    if (varies_(path_)) return true;
    if (!is_stacked_ || list->empty()) return false;
    // Lists of numbers in a list could be its records as well as its fields.
    const Value& first = without_labels(list->front());
    return bytes_of_string(first) || (nesting::is_number(first) && !place.is_in_list);
  }

  bool is_stacked_;
  Varies varies_;
  FunctionRef<Result<void>(const Leaf&)> visit_;
  std::string path_{kRootName};
  std::size_t count_ = 0;
};

}  // namespace

Value padded_of(Value values, Value lengths) {
  Value::Record padded{.name = wire_name<Padded>()};
  padded.fields.emplace_back("values", std::move(values));
  padded.fields.emplace_back("lengths", std::move(lengths));
  return padded;
}

bool is_padded(const Value& value) {
  if (nesting::part_count(value) != 2) return false;
  const auto* record = value.get_if<Value::Record>();
  return (record == nullptr || record->name == wire_name<Padded>()) &&
         value.find("values") != nullptr && value.find("lengths") != nullptr;
}

Match match_name(std::string_view path, std::string_view name) {
  const std::string whole = dotted(path);
  const std::string part = dotted(name);
  for (const auto from :
       {std::string_view(whole).substr(std::min(1 + kRootName.size(), whole.size())),
        std::string_view(whole)}) {
    if (from == part) return Match::itself;
    if (from.starts_with(part) && from[part.size()] == '.') return Match::below;
  }
  return Match::none;
}

Result<void> for_each_leaf(Value& record, bool is_stacked, Varies varies,
                           FunctionRef<Result<void>(const Leaf&)> visit) {
  return LeafWalk(is_stacked, varies, visit).from_root(record);
}

Result<Value> form_of(const Value& record, const std::map<const Value*, std::size_t>& leaves) {
  for (const Value* held = &record;; held = held->get_if<Value::Alternative>()->value.get()) {
    if (const auto leaf = leaves.find(held); leaf != leaves.end()) {
      return Value(static_cast<std::int64_t>(leaf->second));
    }
    if (held == &without_labels(record)) break;
  }
  return nesting::with_parts_replaced(record,
                                      [&](const Value& part) { return form_of(part, leaves); });
}

}  // namespace baton::detail::replay
