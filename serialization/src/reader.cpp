#include "baton/detail/reader.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "baton/detail/names.hpp"
#include "baton/detail/record.hpp"
#include "baton/detail/text.hpp"
#include "serialization/src/wire_access.hpp"

namespace baton::detail {
namespace {

using Role = WireAccess::Role;

static_assert(static_cast<int>(WireKind::reference) == schema::Value::REFERENCE);

std::string_view describe(WireKind kind) {
  static constexpr std::array<std::string_view, 15> kNames = {
      "none",     "a bool",    "an integer", "an integer",     "a float",
      "text",     "bytes",     "a list",     "packed numbers", "a map",
      "a record", "a variant", "a tensor",   "a ref",          "a value from a later version"};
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
  const auto& value = WireAccess::value(key);
  if (value.isText()) return fmt::format("[{}]", in_quotes(as_text(value.getText())));
  if (value.isInt()) return fmt::format("[{}]", value.getInt());
  if (value.isUint()) return fmt::format("[{}]", value.getUint());
  return fmt::format("[value {}]", entry);
}

[[gnu::cold]] Error too_deep(const Reader& reader) {
  return reader.error(ErrorKind::malformed,
                      fmt::format("the message nests more than {} levels deep", kMaxNesting));
}

Result<Items> open(const Reader& reader, ListReader list, Role role, std::string_view names = {}) {
  if (WireAccess::depth(reader) >= kMaxNesting) return too_deep(reader);
  // Cap'n Proto allows elements of no size, with which a few bytes could claim a long list.
  if (list.size() > 0) {
    capnp::AnyStruct::Reader first = list[0];
    const auto pointers = first.getPointerSection().size();
    if (first.getDataSection().size() + pointers * sizeof(capnp::word) < kValueBytes) {
      return reader.error(ErrorKind::malformed, "the list's elements are too small to be values");
    }
  }
  return WireAccess::items(reader, list, role, names);
}

}  // namespace

WireKind Reader::kind() const noexcept {
  const auto which = static_cast<unsigned>(WireAccess::value(*this).which());
  return static_cast<WireKind>(std::min(which, static_cast<unsigned>(WireKind::unknown)));
}

Result<std::string_view> Reader::text() const {
  if (kind() != WireKind::text) {
    const auto inner = under_label(*this);
    return inner ? inner->text() : mismatch("text");
  }
  return as_text(WireAccess::value(*this).getText());
}

Result<std::span<const std::byte>> Reader::bytes(std::size_t count) const {
  if (kind() != WireKind::bytes) return mismatch("bytes");
  const auto bytes = as_bytes(WireAccess::value(*this).getBytes());
  if (count != kAnyCount && bytes.size() != count) return wrong_count(*this, count, bytes.size());
  return bytes;
}

Result<std::shared_ptr<Attachment>> Reader::reference() const {
  if (kind() != WireKind::reference) return mismatch("a ref");
  const std::size_t index = WireAccess::value(*this).getReference();
  const auto& references = table_->references;
  if (index >= references.size()) {
    return error(ErrorKind::malformed,
                 fmt::format("names ref {}, but the message has {}", index, references.size()));
  }
  return references[index];
}

Result<Items> Reader::list(std::size_t count) const {
  if (kind() != WireKind::list) {
    const auto inner = under_label(*this);
    return inner ? inner->list(count) : mismatch("a list");
  }
  const auto list = WireAccess::value(*this).getList();
  if (count != kAnyCount && list.size() != count) return wrong_count(*this, count, list.size());
  return open(*this, list, Role::list);
}

Result<Items> Reader::arguments() const {
  if (kind() != WireKind::list) {
    const auto inner = under_label(*this);
    return inner ? inner->arguments() : mismatch("a list of arguments");
  }
  return open(*this, WireAccess::value(*this).getList(), Role::arguments);
}

Result<Items> Reader::map() const {
  if (kind() != WireKind::map) {
    const auto inner = under_label(*this);
    return inner ? inner->map() : mismatch("a map");
  }
  const auto list = WireAccess::value(*this).getMap();
  if (list.size() % 2 != 0) return error(ErrorKind::malformed, "the map's last key has no value");
  return open(*this, list, Role::map);
}

Result<Items> Reader::record(std::string_view expected) const {
  if (kind() != WireKind::record) {
    const auto inner = under_label(*this);
    return inner ? inner->record(expected) : mismatch(expected);
  }
  const auto record = WireAccess::value(*this).getRecord();
  const auto names = as_text(record.getNames());
  const auto fields = record.getFields();
  if (!names.ends_with('\0') || std::ranges::count(names, '\0') - 1 != fields.size()) {
    return error(ErrorKind::malformed, "the record's names do not match its fields");
  }
  return open(*this, fields, Role::record, names);
}

Result<Choice> Reader::alternative() const {
  if (kind() != WireKind::alternative) return mismatch("a variant");
  if (depth_ >= kMaxNesting) return too_deep(*this);
  const auto alternative = WireAccess::value(*this).getAlternative();
  return Choice{as_text(alternative.getName()),
                WireAccess::reader(alternative.getValue(), *table_, parent_, index_, depth_ + 1)};
}

std::optional<Reader> under_label(const Reader& reader) {
  if (reader.kind() != WireKind::alternative) return std::nullopt;
  const auto choice = reader.alternative();
  if (choice.is_err() || !choice->name.starts_with('#')) return std::nullopt;
  return choice->value;
}

Error Reader::error(ErrorKind kind, std::string_view what) const {
  const Error error(kind, std::string(what));
  return parent_ == nullptr ? error : error.context(parent_->path(index_));
}

Error Reader::mismatch(std::string_view expected) const {
  if (const auto inner = under_label(*this)) return inner->mismatch(expected);
  std::string found(describe(kind()));
  if (kind() == WireKind::record) {
    auto names = as_text(WireAccess::value(*this).getRecord().getNames());
    found = bare_name(without_scopes(take_name(names)));
  }
  return error(ErrorKind::type_mismatch, fmt::format("expected {}, found {}", expected, found));
}

Error wrong_count(const Reader& reader, std::size_t expected, std::size_t found) {
  return reader.error(ErrorKind::type_mismatch,
                      fmt::format("expected a length of {}, found {}", expected, found));
}

Reader Items::operator[](std::size_t index) const& {
  const auto item = WireAccess::list(*this)[static_cast<unsigned>(index)];
  return WireAccess::reader(item, *table_, this, index, depth_);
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
