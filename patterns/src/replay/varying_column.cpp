#include "patterns/src/replay/varying_column.hpp"

#include <algorithm>
#include <utility>

#include "baton/detail/tracing.hpp"
#include "patterns/src/replay/packed_strings.hpp"
#include "patterns/src/replay/rows.hpp"
#include "patterns/src/replay/varying_rows.hpp"

namespace baton::detail::replay {
namespace {

void count_as_copied(const TensorMut& batch) {
  if (batch.numel() != 0) TensorAccess::storage(batch)->pool()->count_copy(batch.nbytes());
}

}  // namespace

Result<std::uint64_t> VaryingColumn::check(const Leaf& leaf, bool is_stacked,
                                           Checked& checked) const {
  BATON_TRY(find_varying_rows(leaf, is_stacked, spec_, checked));
  return static_cast<std::uint64_t>(checked.rows.size());
}

bool VaryingColumn::goes_in_front(std::uint64_t first_key) const {
  return places_.size() > 1 && first_key < first_key_;
}

Result<void> VaryingColumn::reserve(const Node& node, const Checked& checked,
                                    std::uint64_t first_key) {
  const std::uint64_t size = checked.bytes_of_rows();
  const auto held = goes_in_front(first_key)
                        ? bytes_.hold(node, places_.front() - size, places_.back())
                        : bytes_.hold(node, places_.front(), places_.back() + size);
  return held.is_ok() ? held : held.error().context("making room for " + spec_.path);
}

void VaryingColumn::write(const Checked& checked, std::uint64_t first_key, std::uint64_t count) {
  if (checked.change) become(*checked.change);
  const auto row = [&](std::uint64_t index) {
    return checked.rows.empty() ? std::span<const std::byte>() : checked.rows[index];
  };
  if (goes_in_front(first_key)) {
    for (; count != 0; --count) {
      places_.push_front(places_.front() - row(count - 1).size());
      bytes_.write(places_.front(), row(count - 1));
    }
    first_key_ = first_key;
    return;
  }
  if (places_.size() == 1) first_key_ = first_key;
  for (std::uint64_t index = 0; index < count; ++index) {
    bytes_.write(places_.back(), row(index));
    places_.push_back(places_.back() + row(index).size());
  }
}

void VaryingColumn::become(const ColumnSpec& changed) {
  if (spec_.typing == Typing::plain_integers && changed.dtype != spec_.dtype) {
    bytes_.for_parts(places_.front(), places_.back() - places_.front(), &widen);
  }
  spec_ = changed;
}

void VaryingColumn::drop_before(std::uint64_t key) {
  if (key <= first_key_) return;
  const std::uint64_t count = std::min(key, end_key()) - first_key_;
  places_.erase(places_.begin(), places_.begin() + count);
  first_key_ += count;
  trim();
}

std::uint64_t VaryingColumn::bytes_of(std::uint64_t first, std::uint64_t end) const {
  first = std::clamp(first, first_key_, end_key());
  end = std::clamp(end, first, end_key());
  return places_[end - first_key_] - places_[first - first_key_] + ((end - first) * kBytesPerRow);
}

VaryingColumn::Row VaryingColumn::row_of(std::uint64_t key) const {
  if (key < first_key_ || key >= end_key()) return {};
  const auto place = places_.begin() + (key - first_key_);
  return {place[0], place[1] - place[0]};
}

Result<Value> VaryingColumn::gather(const Node& node, std::span<const std::uint64_t> keys,
                                    Shape leading) const {
  std::vector<Row> rows(keys.size());
  std::ranges::transform(keys, rows.begin(), [&](std::uint64_t key) { return row_of(key); });
  auto lengths = BATON_TRY(node.try_tensor(DType::i64, leading));
  std::ranges::transform(rows, static_cast<std::uint64_t*>(lengths.data()),
                         [step = spec_.row_bytes()](Row row) { return row.size / step; });
  const tracing::CopyTimer timer;
  if (spec_.kind != Kind::array) {
    return pack_strings(spec_.kind, BATON_TRY(gather_packed(node, rows)), std::move(lengths));
  }
  auto values = BATON_TRY(gather_padded(node, rows, leading));
  if (spec_.device != cpu()) {
    values = BATON_TRY(node.copy_of(values, spec_.device, kNoWait));
    lengths = BATON_TRY(node.copy_of(lengths, spec_.device, kNoWait));
  }
  return padded_of(std::move(values), std::move(lengths));
}

Result<TensorMut> VaryingColumn::gather_padded(const Node& node, std::span<const Row> rows,
                                               Shape leading) const {
  std::uint64_t longest = 0;
  for (const Row& row : rows) longest = std::max(longest, row.size);
  const auto shape = joined(leading, shape_of_rows(longest / spec_.row_bytes(), spec_.row));
  auto values = BATON_TRY(node.try_tensor(spec_.dtype, shape));
  auto* out = static_cast<std::byte*>(values.data());
  for (const Row& row : rows) {
    bytes_.read(row.place, {out, row.size});
    out = std::fill_n(out + row.size, longest - row.size, std::byte{});
  }
  count_as_copied(values);
  return values;
}

Result<TensorMut> VaryingColumn::gather_packed(const Node& node, std::span<const Row> rows) const {
  std::int64_t size = 0;
  for (const Row& row : rows) size += static_cast<std::int64_t>(row.size);
  auto bytes = BATON_TRY(node.try_tensor(DType::u8, {size}));
  auto* out = static_cast<std::byte*>(bytes.data());
  for (const Row& row : rows)
    bytes_.read(row.place, {std::exchange(out, out + row.size), row.size});
  count_as_copied(bytes);
  return bytes;
}

Result<RawRows> VaryingColumn::export_rows(std::uint64_t first_key, std::uint64_t count) const {
  RawRows raw{.dtype = spec_.dtype, .row = spec_.row};
  if (count == 0) return raw;
  if (first_key < first_key_ || first_key + count > end_key()) {
    return Error(ErrorKind::not_found, "the replay no longer holds those rows of " + spec_.path);
  }
  for (std::uint64_t key = first_key; key < first_key + count; ++key) {
    raw.lengths.push_back(row_of(key).size);
  }
  raw.bytes.resize(bytes_of(first_key, first_key + count) - (count * kBytesPerRow));
  bytes_.read(row_of(first_key).place, raw.bytes);
  return raw;
}

Result<void> VaryingColumn::import_rows(const Node& node, std::uint64_t first_key,
                                        std::uint64_t count, const RawRows& raw) {
  const bool is_next = places_.size() == 1 || first_key == end_key();
  if (!is_next || raw.lengths.size() != count) return spec_.misfit();
  Checked checked;
  std::span<const std::byte> rest = raw.bytes;
  if (!rest.empty()) {
    BATON_TRY(choose_type(raw, checked));
    if (!checked.numbers.empty()) rest = checked.numbers;
  }
  const std::uint64_t step = (checked.change ? *checked.change : spec_).row_bytes();
  for (const std::uint64_t length : raw.lengths) {
    if (length > rest.size() || length % step != 0) return spec_.misfit();
    checked.rows.push_back(rest.first(length));
    rest = rest.subspan(length);
  }
  if (!rest.empty()) return spec_.misfit();
  BATON_TRY(reserve(node, checked, first_key));
  write(checked, first_key, count);
  return {};
}

Result<void> VaryingColumn::choose_type(const RawRows& raw, Checked& checked) const {
  if (spec_.typing == Typing::undecided) {
    ColumnSpec& decided = checked.change.emplace(spec_);
    decided.dtype = raw.dtype;
    decided.row = raw.row;
    decided.typing = raw.dtype == DType::i64 ? Typing::plain_integers : Typing::declared;
    BATON_TRY(decided.check());
  } else {
    checked.change = spec_.widened_for({.dtype = raw.dtype, .has_tensor = true}).value_or(spec_);
  }
  ColumnSpec& now = *checked.change;
  if (raw.row != now.row || !now.takes(raw.dtype) || raw.bytes.size() % now.row_bytes() != 0) {
    return spec_.misfit();
  }
  if (now.typing == Typing::plain_integers && !can_widen(raw.bytes)) now.typing = Typing::declared;
  if (raw.dtype != now.dtype) widen(checked.numbers = raw.bytes);
  return {};
}

}  // namespace baton::detail::replay
