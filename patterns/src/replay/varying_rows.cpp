#include "patterns/src/replay/varying_rows.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "baton/replay.hpp"
#include "patterns/src/nesting.hpp"
#include "patterns/src/replay/packed_strings.hpp"
#include "patterns/src/replay/rows.hpp"

namespace baton::detail::replay {
namespace {

/// What a list of stacked arrays holds, or else the one array or the padded ones.
struct ArrayPart {
  const Value* value;
  Elements elements;  ///< Its shape is that of one record.
  std::int64_t records = 1;
};

Error is_of_another_kind(const ColumnSpec& spec) {
  const auto* const kind = spec.kind == Kind::text ? "text" : "bytes";
  return spec.unlike(
      fmt::format("is not {}{}", spec.kind == Kind::array ? "an array" : kind, kLikeTheFirst));
}

/// `rank` is 1 for stacked records, and else 0.
Result<void> add_strings(const Value& value, std::size_t rank, const ColumnSpec& spec,
                         Checked& checked) {
  const Value& held = kind_of_string(value) ? value : without_labels(value);
  if (const auto* list = held.get_if<Value::List>(); list != nullptr && rank == 1) {
    for (const Value& item : *list) BATON_TRY(add_strings(item, 0, spec, checked));
    return {};
  }
  if (kind_of_string(held) != spec.kind) return is_of_another_kind(spec);
  const auto packed = BATON_TRY(PackedStrings::in(held));
  if (packed.shape.size() != rank) {
    return spec.unlike(
        "has one string in a record, and in a batch a list with one for each record");
  }
  checked.rows.insert(checked.rows.end(), packed.strings.begin(), packed.strings.end());
  return {};
}

Result<ArrayPart> array_part(const Value& value, bool is_stacked, const ColumnSpec& spec) {
  if (kind_of_string(value)) return is_of_another_kind(spec);
  ArrayPart part{&without_labels(value), BATON_TRY(elements_of(value, "", spec.path))};
  auto& shape = part.elements.shape;
  if (shape.size() < (is_stacked ? 2 : 1)) {
    return spec.unlike("has one number for a record, but what varies is an array or a list");
  }
  if (is_stacked) {
    part.records = shape[0];
    shape.erase(shape.begin());
  }
  return part;
}

/// The first array that has elements decides, since `[]` and `np.array([])` mean no type.
Result<void> choose_type(const std::vector<ArrayPart>& parts, const ColumnSpec& spec,
                         Checked& checked) {
  const auto has_elements = [](const ArrayPart& part) { return part.elements.shape[0] != 0; };
  Elements all{.typing = Typing::undecided};
  for (const ArrayPart& part : parts) {
    if (has_elements(part)) include_type(all, part.elements);
  }
  if (spec.typing != Typing::undecided || parts.empty()) {
    checked.change = spec.widened_for(all);
    return {};
  }
  const auto found = std::ranges::find_if(parts, has_elements);
  const Elements& first = (found != parts.end() ? *found : parts.front()).elements;
  if (found == parts.end() && !first.has_tensor) return {};
  ColumnSpec& decided = checked.change.emplace(spec);
  decided.dtype = found != parts.end() ? all.dtype : first.dtype;
  decided.typing = all.typing;
  decided.row.assign(first.shape.begin() + 1, first.shape.end());
  if (decided.row_bytes() != 0) return {};
  return spec.unlike(fmt::format("is {}: only its first dimension can vary, or be 0",
                                 describe_type(first.dtype, first.shape)));
}

Result<void> check_part(const Elements& given, const ColumnSpec& spec) {
  const Shape row = Shape(given.shape).subspan(1);
  if (given.shape[0] == 0) return {};
  if (row == spec.row && (!given.has_tensor || spec.takes(given.dtype))) return {};
  std::string kept = fmt::format("{}[any", to_string(spec.dtype));
  for (const std::int64_t extent : spec.row) kept += fmt::format(", {}", extent);
  return spec.unlike(
      fmt::format("is {}, not {}]{}, but for the first dimension",
                  describe_type(given.has_tensor ? given.dtype : spec.dtype, given.shape), kept,
                  kLikeTheFirst));
}

Result<void> add_arrays(const std::vector<ArrayPart>& parts, const ColumnSpec& spec,
                        Checked& checked) {
  BATON_TRY(choose_type(parts, spec, checked));
  const ColumnSpec now = checked.change.value_or(spec);
  std::vector<bool> is_converted;
  for (const ArrayPart& part : parts) {
    BATON_TRY(check_part(part.elements, now));
    const TensorBase* const tensor = nesting::tensor_in(*part.value);
    is_converted.push_back(tensor == nullptr || tensor->dtype() != now.dtype ||
                           now.typing == Typing::plain_integers);
    if (part.elements.shape[0] == 0) continue;
    if (is_converted.back()) {
      BATON_TRY(checked.convert(*part.value, spec));
    } else {
      checked.copies.push_back(BATON_TRY(dense_on_host(*tensor)));
    }
  }

  // Only now have the numbers stopped moving.
  std::span<const std::byte> numbers = checked.numbers;
  auto copy = checked.copies.begin();
  for (std::size_t index = 0; index < parts.size(); ++index) {
    const std::uint64_t size = parts[index].elements.shape[0] * now.row_bytes();
    auto dense =
        size != 0 && !is_converted[index] ? bytes_in(*copy++) : std::span<const std::byte>();
    auto& rest = is_converted[index] ? numbers : dense;
    for (std::int64_t record = 0; record < parts[index].records; ++record) {
      checked.rows.push_back(rest.first(size));
      rest = rest.subspan(size);
    }
  }
  return {};
}

Result<ArrayPart> stacked_part(const Value& value, const ColumnSpec& spec) {
  ArrayPart part = BATON_TRY(array_part(value, true, spec));
  // Rows without elements take no memory, so nothing else bounds their number.
  if (std::cmp_less_equal(part.records, Replay::kMaxBatch)) return part;
  return Error(ErrorKind::invalid_argument, fmt::format("a batch has from 1 to {} records, not {}",
                                                        Replay::kMaxBatch, part.records));
}

/// Of a list, or of a tensor of `i64` or `i32`.
Result<std::vector<std::int64_t>> lengths_in(const Value& value, std::string_view path) {
  const TensorBase* const tensor = nesting::tensor_in(without_labels(value));
  const DType dtype = tensor != nullptr && tensor->dtype() == DType::i32 ? DType::i32 : DType::i64;
  std::vector<std::byte> bytes;
  BATON_TRY(append_elements(value, dtype, path, bytes));
  const auto read_as = [&]<class T>(T /*type*/) {
    std::vector<T> lengths(bytes.size() / sizeof(T));
    std::ranges::copy(bytes, std::as_writable_bytes(std::span(lengths)).begin());
    return std::vector<std::int64_t>(lengths.begin(), lengths.end());
  };
  return dtype == DType::i32 ? read_as(std::int32_t{}) : read_as(std::int64_t{});
}

Result<void> add_padded(const Value& padded, const ColumnSpec& spec, Checked& checked) {
  const ArrayPart part = BATON_TRY(stacked_part(padded["values"], spec));
  BATON_TRY(add_arrays({part}, spec, checked));

  const auto counts = lengths_in(padded["lengths"], spec.path);
  const std::int64_t longest = part.elements.shape[0];
  const auto is_in_range = [&](std::int64_t length) { return length >= 0 && length <= longest; };
  if (counts.is_err() || counts->size() != checked.rows.size() ||
      !std::ranges::all_of(*counts, is_in_range)) {
    return spec.unlike(fmt::format("needs {} lengths, each an integer from 0 to {}",
                                   checked.rows.size(), longest));
  }
  const std::uint64_t step = (checked.change ? *checked.change : spec).row_bytes();
  for (std::size_t index = 0; index < counts->size(); ++index) {
    checked.rows[index] = checked.rows[index].first((*counts)[index] * step);
  }
  return {};
}

}  // namespace

Result<void> find_varying_rows(const Leaf& leaf, bool is_stacked, const ColumnSpec& spec,
                               Checked& checked) {
  const Value& value = *leaf.value;
  if (spec.kind != Kind::array) return add_strings(value, is_stacked ? 1 : 0, spec, checked);
  if (is_padded(value)) return add_padded(value, spec, checked);
  std::vector<ArrayPart> parts;
  if (!is_stacked) {
    parts.push_back(BATON_TRY(array_part(value, false, spec)));
  } else if (const auto* list = value.get_if<Value::List>()) {
    for (const Value& item : *list) parts.push_back(BATON_TRY(array_part(item, false, spec)));
  } else {
    parts.push_back(BATON_TRY(stacked_part(value, spec)));
  }
  return add_arrays(parts, spec, checked);
}

}  // namespace baton::detail::replay
