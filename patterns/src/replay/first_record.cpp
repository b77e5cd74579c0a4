#include "patterns/src/replay/first_record.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "baton/detail/text.hpp"
#include "patterns/src/nesting.hpp"
#include "patterns/src/replay/leaves.hpp"
#include "patterns/src/replay/packed_strings.hpp"

namespace baton::detail::replay {
namespace {

/// Such a list could also be one record's parts, stacked. Taking it so would mix up the records.
bool is_list_of_records(const Value& value) {
  const auto* const items = value.get_if<Value::List>();
  return items != nullptr && !items->empty() && std::ranges::all_of(*items, [](const Value& item) {
           const Value& bare = without_labels(item);
           return bare.get_if<Value::Map>() != nullptr || bare.get_if<Value::Record>() != nullptr;
         });
}

Match match_any(std::string_view path, const std::vector<std::string>& names) {
  Match best = Match::none;
  for (const std::string& name : names) {
    best = std::max(best, match_name(path, name));
  }
  return best;
}

/// Where the first tensor in `value` is.
Device device_in(Value& value) {
  if (const auto* tensor = nesting::tensor_in(value)) return tensor->device();
  return nesting::part_count(value) == 0 ? cpu() : device_in(nesting::part_of(value, 0));
}

std::optional<Kind> kind_of_strings(const Value& value, bool is_stacked) {
  const auto* list = value.get_if<Value::List>();
  if (list == nullptr || list->empty() || !is_stacked) return kind_of_string(value);
  return kind_of_string(without_labels(list->front()));
}

/// A number among the fields of a dict that varies has no length, and so is fixed.
bool has_a_length(const Value& value, bool is_stacked) {
  if (const auto* tensor = nesting::tensor_in(value)) {
    return tensor->shape().size() > (is_stacked ? 1 : 0);
  }
  if (!is_stacked) return !nesting::is_number(value);
  const auto* list = value.get_if<Value::List>();
  return list != nullptr && (list->empty() || !nesting::is_number(without_labels(list->front())));
}

Result<ColumnSpec> spec_of(const Leaf& leaf, bool is_stacked, const ReplayOptions& options) {
  ColumnSpec spec{.path = std::string(leaf.path)};
  if (const auto kind = kind_of_strings(*leaf.value, is_stacked)) {
    spec.kind = *kind;
    return spec;
  }
  spec.device = options.device.value_or(device_in(*leaf.value));
  const Match match = match_any(leaf.path, options.varying);
  if (match == Match::itself || is_padded(*leaf.value) ||
      (match == Match::below && has_a_length(*leaf.value, is_stacked))) {
    spec.kind = Kind::array;
    spec.dtype = DType::i64;
    spec.typing = Typing::undecided;  // Until the record is written.
    return spec;
  }
  const Elements elements = BATON_TRY(elements_of(*leaf.value, leaf.label, leaf.path));
  const Shape row = BATON_TRY(shape_of_a_row(elements.shape, is_stacked, leaf.path));
  spec.dtype = elements.dtype;
  spec.row.assign(row.begin(), row.end());
  spec.typing = elements.typing;
  return spec;
}

Result<void> check_names_a_field(const std::string& name, const std::vector<ColumnSpec>& specs) {
  std::string fields;
  for (const ColumnSpec& spec : specs) {
    if (match_name(spec.path, name) != Match::none) return {};
    if (fields.size() < 256) (fields += fields.empty() ? "" : ", ") += spec.path;
  }
  return Error(ErrorKind::invalid_argument,
               fmt::format("varying has {}, which is not among the record's fields: {}",
                           in_quotes(name), fields));
}

}  // namespace

Result<RecordForm> RecordForm::of(Value& first, bool is_stacked, const ReplayOptions& options) {
  if (is_stacked && is_list_of_records(first)) {
    return Error(ErrorKind::type_mismatch,
                 "a batch is one record with a row for each in its fields, not a list of records: "
                 "stack them. If each record is such a list, insert the first alone");
  }
  RecordForm made;
  std::map<const Value*, std::size_t> leaves;
  const auto varies = [&](std::string_view path) {
    return match_any(path, options.varying) != Match::none;
  };
  BATON_TRY(for_each_leaf(first, is_stacked, varies, [&](const Leaf& leaf) -> Result<void> {
    leaves.emplace(leaf.value, made.specs.size());
    made.specs.push_back(BATON_TRY(spec_of(leaf, is_stacked, options)));
    return {};
  }));
  for (const std::string& name : options.varying) BATON_TRY(check_names_a_field(name, made.specs));
  made.form = BATON_TRY(form_of(first, leaves));
  return made;
}

Result<void> RecordForm::check() {
  Error damaged(ErrorKind::malformed, "the form of the records does not match their fields");
  std::size_t count = 0;
  const auto check_leaf = [&](const Leaf& leaf) -> Result<void> {
    const auto* column = leaf.value->get_if<std::int64_t>();
    if (column == nullptr || std::cmp_not_equal(*column, count) || count == specs.size() ||
        specs[count++].path != leaf.path) {
      return damaged;
    }
    return {};
  };
  const auto never = [](std::string_view /*path*/) { return false; };
  if (for_each_leaf(form, false, never, check_leaf).is_err() || count != specs.size()) {
    return damaged;
  }
  for (const ColumnSpec& spec : specs) BATON_TRY(spec.check());
  return {};
}

}  // namespace baton::detail::replay
