#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "baton/detail/reader.hpp"
#include "baton/result.hpp"

namespace baton::detail {

/// The names of a record and of its fields.
class RecordType {
 public:
  /// `name` is scoped. `fields` is a list as the preprocessor spells it: "obs, reward".
  RecordType(std::string_view name, std::string_view fields);

  /// The record's name and then those of its fields, each ended by a NUL.
  [[nodiscard]] std::string_view names() const noexcept { return names_; }
  [[nodiscard]] std::string_view name() const noexcept { return {names_.data(), name_size_}; }
  [[nodiscard]] std::string_view wire_name() const noexcept { return wire_name_; }
  [[nodiscard]] std::string_view field(std::size_t index) const { return &names_[starts_[index]]; }

 private:
  std::string names_;
  std::size_t name_size_;
  std::string wire_name_;
  std::vector<std::size_t> starts_;
};

/// Removes the first of `names`, which each end with a NUL, and returns it.
std::string_view take_name(std::string_view& names) noexcept;

/// An encoded record, seen as a `RecordType`: its fields go by that type's indices.
class Fields {
 public:
  /// Fails unless `reader` holds a record whose name matches. Borrows both arguments.
  static Result<Fields> match(const Reader& reader, const RecordType& type);

  /// Empty if the sender's version of the record has no such field.
  [[nodiscard]] std::optional<Reader> find(std::size_t index) const&;
  [[nodiscard, gnu::cold]] Error missing(std::size_t index) const;

 private:
  Fields(const Reader& reader, const RecordType& type, const Items& items, bool same_fields)
      : reader_(&reader), type_(&type), items_(items), same_fields_(same_fields) {}

  const Reader* reader_;
  const RecordType* type_;
  Items items_;
  bool same_fields_;
};

}  // namespace baton::detail
