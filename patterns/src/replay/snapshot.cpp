#include "patterns/src/replay/snapshot.hpp"

#include <algorithm>
#include <iterator>
#include <sstream>
#include <utility>

#include "patterns/src/replay/file_form.hpp"

namespace baton::detail::replay {
namespace {

/// Small enough to stay in the cache, and to keep the table from its callers only for a moment.
constexpr std::uint64_t kRowBlockBytes = 1 << 20;
/// A block can be larger than a message may, if one record is.
constexpr std::uint64_t kMaxPieceBytes = 2 << 20;
constexpr std::uint64_t kMaxKeptBytes = 64 << 20;
/// At most, for a row's weight and its place in an episode.
constexpr std::uint64_t kBytesBesideARow = 32;
/// At most, for the names and sizes of a block's fields, and again of each column's.
constexpr std::uint64_t kBytesOfFieldNames = 128;

std::vector<std::uint64_t> words_of(const std::mt19937_64& random) {
  std::stringstream text;
  text << random;
  return {std::istream_iterator<std::uint64_t>(text), {}};
}

}  // namespace

Snapshot::Snapshot(Contents contents)
    : contents_(contents), next_(contents.selector.oldest()), end_(contents.selector.end()) {
  const Selector& selector = contents.selector;
  description_ = {.options = contents.options,
                  .first = next_,
                  .end = end_,
                  .jumps = contents.keys.jumps_since(next_),
                  .inserted = selector.admitted(),
                  .sampled = contents.sampled,
                  .surplus_offset = contents.surplus_offset,
                  .random = words_of(selector.random())};
  if (!contents.columns) return;
  const Columns& columns = *contents.columns;
  description_->rows = columns.capacity();
  for (std::size_t index = 0; index < columns.size(); ++index) {
    const ColumnSpec& spec = description_->columns.emplace_back(columns.spec(index));
    if (spec.kind == Kind::fixed) least_size_ += spec.row_bytes() * selector.size();
  }
  if (auto form = form_to_file(columns.form()); form.is_ok()) {
    description_->form = *std::move(form);
  } else {
    failure_ = form.error();
  }
}

Result<FilePiece> Snapshot::take_piece() {
  if (blocks_.empty() && has_rows_left()) add_next_rows();
  if (failure_) return *failure_;
  if (blocks_.empty() && description_) {
    description_->highest_priority =
        contents_.selector.highest_priority();  // As late as any weight.
    last_block_ = made_;
    add_block(item_of(*std::exchange(description_, std::nullopt)), 0);
  }
  if (blocks_.empty()) return FilePiece{0, encode_file_header(last_block_, made_)};

  FilePiece& block = blocks_.front();
  const auto left = std::span(block.bytes).subspan(taken_ - block.position);
  const auto part = left.first(std::min<std::uint64_t>(left.size(), kMaxPieceBytes));
  FilePiece piece{.position = taken_};
  taken_ += part.size();
  piece.bytes = part.size() == block.bytes.size() ? std::move(block.bytes)
                                                  : Value::Bytes(part.begin(), part.end());
  if (part.size() == left.size()) blocks_.pop_front();
  return piece;
}

void Snapshot::keep_rows_before(std::uint64_t key) {
  while (has_rows_left() && next_ < key) add_next_rows();
}

bool Snapshot::is_behind() const noexcept {
  return has_rows_left() && made_ - taken_ >= kMaxKeptBytes;
}

void Snapshot::add_next_rows() {
  const Columns& columns = *contents_.columns;
  std::uint64_t count = 0;
  std::uint64_t bytes = 0;
  while (next_ + count < end_ && bytes < kRowBlockBytes) {
    bytes += columns.bytes_of(next_ + count++) + kBytesBesideARow;
  }
  auto block = read_rows(count);
  if (block.is_err()) {
    failure_ = block.error();
    return;
  }
  add_block(item_of(*std::move(block)), bytes + ((1 + columns.size()) * kBytesOfFieldNames));
  next_ += count;
}

Result<RowBlock> Snapshot::read_rows(std::uint64_t count) {
  RowBlock block{.first = next_, .count = count};
  for (std::size_t index = 0; index < contents_.columns->size(); ++index) {
    block.columns.push_back(BATON_TRY(contents_.columns->export_rows(index, next_, count)));
  }
  const bool has_weights = contents_.options.sampling == Sampling::prioritized;
  for (std::uint64_t key = next_; has_weights && key < next_ + count; ++key) {
    block.weights.push_back(contents_.selector.weight(key));
  }
  for (std::uint64_t key = next_; contents_.episodes && key < next_ + count; ++key) {
    const RowFacts& facts = contents_.episodes->facts(key);
    block.episodes.push_back(facts.episode);
    block.steps.push_back(facts.step);
    block.backs.push_back(facts.back);
    block.ends.push_back(static_cast<std::uint8_t>(facts.kind));
  }
  return block;
}

void Snapshot::add_block(const Value& item, std::uint64_t expected_size) {
  blocks_.push_back({made_, encode_block(item, made_, expected_size)});
  made_ += blocks_.back().bytes.size();
}

}  // namespace baton::detail::replay
