#include "baton/detail/reader.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "baton/detail/names.hpp"
#include "baton/detail/record.hpp"
#include "baton/detail/text.hpp"
#include "serialization/src/compact_forms.hpp"
#include "serialization/src/wire_access.hpp"

namespace baton::detail {
namespace {

std::string_view describe(WireKind kind) {
  static constexpr std::array<std::string_view, 15> kNames = {
      "none",     "a bool",    "an integer", "an integer",     "a float",
      "text",     "bytes",     "a list",     "packed numbers", "a map",
      "a record", "a variant", "a tensor",   "a ref",          "a value of no known kind"};
  return kNames.at(static_cast<std::size_t>(kind));
}

/// A record's or field's name, which may have come from a peer, fit for an error message.
std::string bare_name(std::string_view name) {
  const auto is_plain = [](char c) { return c > ' ' && c <= '~'; };
  const bool plain = !name.empty() && name.size() <= 64 && std::ranges::all_of(name, is_plain);
  return plain ? std::string(name) : in_quotes(name);
}

/// "["a"]" or "[7]" for a key that can be shown, and otherwise the entry's position.
std::string key_step(const Reader& key, std::size_t entry) {
  if (const auto inner = under_label(key)) return key_step(*inner, entry);
  const std::uint64_t word = WireAccess::cell(key).word;
  if (key.kind() == WireKind::text) return fmt::format("[{}]", in_quotes(key.text().unwrap_or("")));
  if (key.kind() == WireKind::integer) return fmt::format("[{}]", static_cast<std::int64_t>(word));
  if (key.kind() == WireKind::unsigned_integer) return fmt::format("[{}]", word);
  return fmt::format("[value {}]", entry);
}

[[gnu::cold]] Error too_deep(const Reader& reader) {
  return reader.error(ErrorKind::malformed,
                      fmt::format("the message nests more than {} levels deep", kMaxNesting));
}

/// What `reader` holds if it is a variant of that name.
std::optional<Reader> under(std::string_view label, const Reader& reader) {
  if (reader.kind() != WireKind::alternative) return std::nullopt;
  const auto choice = reader.alternative();
  return choice.is_ok() && choice->name == label ? std::optional(choice->value) : std::nullopt;
}

std::string_view as_text(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

}  // namespace

[[gnu::noinline]] Error missing_contents(const Reader& reader) {
  const bool is_spent = WireAccess::table(reader).readable < 0;
  return {ErrorKind::malformed, is_spent ? "the message is damaged: it claims more than it can hold"
                                         : "the message is damaged: a value lies outside it"};
}

Result<std::span<const std::byte>> Reader::string() const {
  const std::byte* const bytes = cell_->size <= kWordBytes
                                     ? reinterpret_cast<const std::byte*>(&cell_->word)
                                     : find_contents(*this, cell_->size);
  if (bytes == nullptr) return missing_contents(*this);
  return std::span(bytes, cell_->size);
}

Result<Items> Reader::open(Role role) const {
  if (depth_ >= kMaxNesting) return too_deep(*this);
  Items items;
  if (cell_->kind == WireKind::numbers) [[unlikely]] {
    const auto cells = BATON_TRY(unpack_list(*this));
    items.cells_ = cells.data();
    items.size_ = static_cast<std::uint32_t>(cells.size());
  } else {
    const std::size_t cells = std::size_t{cell_->size} * sizeof(Cell);
    const std::byte* const contents = find_contents(*this, cells + cell_->extra());
    if (contents == nullptr) return missing_contents(*this);
    items.cells_ = reinterpret_cast<const Cell*>(contents);
    items.size_ = cell_->size;
    items.names_ = {reinterpret_cast<const char*>(contents + cells), cell_->extra()};
  }
  items.table_ = table_;
  items.parent_ = parent_;
  items.index_ = index_;
  items.depth_ = depth_ + 1;
  items.role_ = role;
  return items;
}

Result<std::string_view> Reader::text() const {
  if (kind() != WireKind::text) {
    if (const auto tensor = under(kTextLabel, *this)) {
      return as_text(BATON_TRY(read_string_in_tensor(*tensor)));
    }
    const auto inner = under_label(*this);
    return inner ? inner->text() : mismatch("text");
  }
  return as_text(BATON_TRY(string()));
}

Result<std::span<const std::byte>> Reader::bytes(std::size_t count) const {
  const auto tensor = under(kBytesLabel, *this);
  if (!tensor && kind() != WireKind::bytes) return mismatch("bytes");
  const auto bytes = BATON_TRY(tensor ? read_string_in_tensor(*tensor) : string());
  if (count != kAnyCount && bytes.size() != count) return wrong_count(*this, count, bytes.size());
  return bytes;
}

Result<std::shared_ptr<Attachment>> Reader::reference() const {
  if (kind() != WireKind::reference) return mismatch("a ref");
  const std::size_t index = cell_->size;
  const auto& references = table_->references;
  if (index >= references.size()) {
    return error(ErrorKind::malformed,
                 fmt::format("names ref {}, but the message has {}", index, references.size()));
  }
  return references[index];
}

Result<Items> Reader::list(std::size_t count) const {
  if (kind() != WireKind::list && !is_packed_list(*this)) {
    const auto inner = under_label(*this);
    return inner ? inner->list(count) : mismatch("a list");
  }
  auto items = open(Role::list);
  if (items.is_ok() && count != kAnyCount && items->size() != count) [[unlikely]] {
    items = wrong_count(*this, count, items->size());
  }
  return items;
}

Result<Items> Reader::arguments() const {
  if (kind() != WireKind::list && !is_packed_list(*this)) {
    const auto inner = under_label(*this);
    return inner ? inner->arguments() : mismatch("a list of arguments");
  }
  return open(Role::arguments);
}

Result<Items> Reader::map() const {
  if (kind() != WireKind::map) {
    const auto inner = under_label(*this);
    return inner ? inner->map() : mismatch("a map");
  }
  if (cell_->size % 2 != 0) return error(ErrorKind::malformed, "the map's last key has no value");
  return open(Role::map);
}

Result<Items> Reader::record(std::string_view expected) const {
  if (kind() != WireKind::record) {
    const auto inner = under_label(*this);
    return inner ? inner->record(expected) : mismatch(expected);
  }
  auto fields = open(Role::record);
  if (fields.is_err()) return fields;
  const auto names = fields->names();
  if (!names.ends_with('\0') || std::ranges::count(names, '\0') - 1 != cell_->size) {
    return error(ErrorKind::malformed, "the record's names do not match its fields");
  }
  return fields;
}

Result<Choice> Reader::alternative() const {
  if (kind() != WireKind::alternative) return mismatch("a variant");
  if (cell_->size != 1) return error(ErrorKind::malformed, "the variant does not hold one value");
  const auto held = BATON_TRY(open(Role::list));
  return Choice{held.names_, Reader(held.cells_, table_, parent_, index_, depth_ + 1)};
}

[[gnu::noinline]] std::optional<Reader> under_label(const Reader& reader) {
  if (reader.kind() != WireKind::alternative) return std::nullopt;
  const auto choice = reader.alternative();
  if (choice.is_err() || !choice->name.starts_with('#')) return std::nullopt;
  if (choice->name == kTextLabel || choice->name == kBytesLabel) return std::nullopt;  // No tensor.
  return choice->value;
}

[[gnu::noinline]] Error Reader::error(ErrorKind kind, std::string_view what) const {
  const Error error(kind, std::string(what));
  return parent_ == nullptr ? error : error.context(parent_->path(index_));
}

[[gnu::noinline]] Error Reader::mismatch(std::string_view expected) const {
  std::string found(describe(is_packed_list(*this) ? WireKind::list : kind()));
  if (under(kTextLabel, *this)) {
    found = describe(WireKind::text);
  } else if (under(kBytesLabel, *this)) {
    found = describe(WireKind::bytes);
  } else if (const auto inner = under_label(*this)) {
    return inner->mismatch(expected);
  }
  if (kind() == WireKind::record) {
    const auto fields = open(Role::record);
    if (fields.is_err()) return fields.error();
    auto names = fields->names();
    found = bare_name(without_scopes(take_name(names)));
  }
  return error(ErrorKind::type_mismatch, fmt::format("expected {}, found {}", expected, found));
}

Error wrong_count(const Reader& reader, std::size_t expected, std::size_t found) {
  return reader.error(ErrorKind::type_mismatch,
                      fmt::format("expected a length of {}, found {}", expected, found));
}

std::string Items::path(std::size_t index) const {
  const std::string above = parent_ == nullptr ? "" : parent_->path(index_);
  switch (role_) {
    case Role::list:
      return fmt::format("{}[{}]", above, index);
    case Role::arguments:
      return fmt::format("{}argument {}", above, index + 1);
    case Role::map:
      if (index % 2 == 0) return fmt::format("{}[key {}]", above, index / 2);
      return above + key_step((*this)[index - 1], index / 2);
    case Role::record:
      break;
  }
  auto names = names_;
  const auto record = take_name(names);
  for (std::size_t skipped = 0; skipped < index; ++skipped) take_name(names);
  return fmt::format("{}.{}", above.empty() ? bare_name(without_scopes(record)) : above,
                     bare_name(take_name(names)));
}

}  // namespace baton::detail
