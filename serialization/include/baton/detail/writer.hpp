#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string_view>

#include "baton/detail/attachments.hpp"
#include "baton/detail/number.hpp"

namespace baton::detail {

class Reader;
class Slots;

/// The place of one value in a message that is being written: call at most one method, once. Left
/// alone, the value is none.
///
/// A call that would pass a limit writes nothing and records why in `OutTable::error`. From then on
/// no container opens, so the rest of the message is passed over quickly.
class Writer {
 public:
  void boolean(bool value) const;
  void integer(std::int64_t value) const;
  void unsigned_integer(std::uint64_t value) const;
  void real(double value) const;
  void text(std::string_view value) const;
  void bytes(std::span<const std::byte> value) const;
  void packed(PackedNumbers numbers) const;
  void reference(std::shared_ptr<Attachment> attachment) const;

  /// Room for `count` packed numbers, for the caller to fill. Empty after a failure.
  [[nodiscard]] std::span<std::byte> numbers(Number type, std::size_t count) const;

  [[nodiscard]] Slots list(std::size_t count) const;
  /// Entry `i` has its key in slot `2 * i` and its value in the next.
  [[nodiscard]] Slots map(std::size_t count) const;
  /// `names` is the record's name and then those of its `count` fields, each ended by a NUL.
  [[nodiscard]] Slots record(std::string_view names, std::size_t count) const;
  /// The place of the value that a variant holds. Empty after a failure.
  [[nodiscard]] std::optional<Writer> alternative(std::string_view name) const;

  /// Writes what `source` holds, whatever its type. Its storages are not owned by this writer's
  /// table, so keep those of `source` until the message is sent. A damaged source is a failure.
  void copy(const Reader& source) const;

  /// Records `error`, unless there has been one already.
  void fail(Error error) const;

 private:
  friend struct WireAccess;

  Writer() = default;

  alignas(8) mutable std::array<std::byte, 40> builder_;
  OutTable* table_;
  std::size_t depth_;
};

/// The places of a container's elements. False, and without places, after a failure.
class Slots {
 public:
  explicit operator bool() const noexcept { return table_ != nullptr; }
  Writer operator[](std::size_t index);

 private:
  friend struct WireAccess;

  Slots() = default;

  alignas(8) std::array<std::byte, 40> builder_;
  OutTable* table_ = nullptr;
  std::size_t depth_;
};

}  // namespace baton::detail
