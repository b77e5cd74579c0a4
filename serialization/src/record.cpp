#include "baton/detail/record.hpp"

#include <fmt/core.h>

#include "baton/detail/names.hpp"
#include "baton/detail/text.hpp"

namespace baton::detail {
namespace {

[[gnu::cold]] Error another_record(const Reader& reader, const RecordType& type,
                                   std::string_view found) {
  if (without_scopes(found) != type.wire_name()) return reader.mismatch(type.wire_name());
  return reader.error(ErrorKind::type_mismatch,
                      fmt::format("expected {}, found {}: if they are one message, name either in "
                                  "BATON_MESSAGE_NAMED",
                                  as_qualified(type.name()), printable(as_qualified(found))));
}

}  // namespace

RecordType::RecordType(std::string_view name, std::string_view fields)
    : names_(name), name_size_(name.size()), wire_name_(without_scopes(name)) {
  constexpr std::string_view kSeparators = ", ";
  names_ += '\0';
  for (auto start = fields.find_first_not_of(kSeparators); start < fields.size();) {
    const auto end = fields.find_first_of(kSeparators, start);
    starts_.push_back(names_.size());
    names_ += fields.substr(start, end - start);
    names_ += '\0';
    start = fields.find_first_not_of(kSeparators, end);
  }
}

std::string_view take_name(std::string_view& names) noexcept { return take_word(names, '\0'); }

Result<Fields> Fields::match(const Reader& reader, const RecordType& type) {
  const auto items = reader.record(type.wire_name());
  if (items.is_err()) return items.error();
  auto names = items->names();
  if (names == type.names()) [[likely]] {
    return Fields(reader, type, *items, true);
  }
  const auto name = take_name(names);
  if (!names_match(name, type.name())) return another_record(reader, type, name);
  return Fields(reader, type, *items, names == type.names().substr(type.name().size() + 1));
}

std::optional<Reader> Fields::find(std::size_t index) const& {
  if (same_fields_) [[likely]] {
    return items_[index];
  }
  const auto wanted = type_->field(index);
  auto names = items_.names();
  take_name(names);
  for (std::size_t i = 0; i < items_.size(); ++i) {
    if (take_name(names) == wanted) return items_[i];
  }
  return std::nullopt;
}

Error Fields::missing(std::size_t index) const {
  return reader_->error(ErrorKind::type_mismatch,
                        fmt::format("{} has no field \"{}\": send one, or make it optional",
                                    type_->wire_name(), type_->field(index)));
}

}  // namespace baton::detail
