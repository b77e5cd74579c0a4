#include "patterns/src/replay/column_spec.hpp"

#include <fmt/core.h>

#include "baton/detail/text.hpp"

namespace baton::detail::replay {

Result<void> ColumnSpec::check() const {
  const bool is_string = kind == Kind::text || kind == Kind::bytes;
  const bool is_typed = typing == Typing::declared ||
                        (typing == Typing::plain_integers && dtype == DType::i64) ||
                        (typing == Typing::widened && dtype == DType::f64) ||
                        (typing == Typing::undecided && kind == Kind::array);
  if (kind <= Kind::bytes && is_typed && is_valid(dtype) &&
      Layout::contiguous(dtype, row).is_ok() && (kind == Kind::fixed || row_bytes() != 0) &&
      (!is_string || (dtype == DType::u8 && row.empty()))) {
    return {};
  }
  return Error(ErrorKind::malformed, fmt::format("{} has no valid type", printable(path)));
}

std::optional<ColumnSpec> ColumnSpec::widened_for(const Elements& given) const {
  const bool is_real =
      given.dtype == DType::f64 || (given.dtype == DType::f32 && !given.has_tensor);
  if (typing != Typing::plain_integers || !is_real) return std::nullopt;
  ColumnSpec wider = *this;
  wider.dtype = DType::f64;
  wider.typing = Typing::widened;
  return wider;
}

bool ColumnSpec::takes(DType given) const {
  return given == dtype || (typing == Typing::widened && given == DType::i64);
}

std::uint64_t ColumnSpec::row_bytes() const {
  std::uint64_t bytes = size_of(dtype);
  for (const std::int64_t extent : row) bytes *= extent;
  return bytes;
}

Error ColumnSpec::unlike(std::string_view how) const {
  return {ErrorKind::type_mismatch, fmt::format("{} {}", path, how)};
}

Error ColumnSpec::misfit() const {
  return {ErrorKind::malformed, fmt::format("the rows of {} do not fit its type", printable(path))};
}

std::string how_to_vary(std::string_view path) {
  constexpr std::string_view kRoot = "record.";
  if (path.starts_with(kRoot)) path.remove_prefix(kRoot.size());
  return fmt::format(". If its length varies, make the replay with varying=[{}]", in_quotes(path));
}

Result<Shape> shape_of_a_row(Shape shape, bool is_stacked, std::string_view path) {
  if (!is_stacked) return shape;
  if (!shape.empty()) return Shape(shape.subspan(1));
  return Error(ErrorKind::type_mismatch,
               fmt::format("{} is one number, but in a batch it has a row for each record{}", path,
                           path.ends_with("]")
                               ? ": give lists of lists as an array, or name them in `varying`"
                               : ""));
}

Result<void> Checked::convert(const Value& value, const ColumnSpec& spec) {
  const ColumnSpec& now = change ? *change : spec;
  const std::size_t start = numbers.size();
  BATON_TRY(append_elements(value, now.dtype, now.path, numbers));
  if (now.typing != Typing::plain_integers || can_widen(std::span(numbers).subspan(start))) {
    return {};
  }
  if (!change) change = spec;
  change->typing = Typing::declared;
  return {};
}

std::uint64_t Checked::bytes_of_rows() const {
  std::uint64_t sum = 0;
  for (const auto& row : rows) sum += row.size();
  return sum;
}

}  // namespace baton::detail::replay
