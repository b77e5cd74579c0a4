#pragma once

#include <bit>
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

/// The place of one value in a message that is being written: call at most one method, once, at any
/// time until the message is complete. Left alone, the value is none.
///
/// A call that would pass a limit writes nothing and records why in `OutTable::error`. From then on
/// no container opens, so the rest of the message is passed over quickly.
class Writer {
 public:
  /// Starts a message in `table`, which must have none.
  explicit Writer(OutTable& table) : Writer(table, 0, 0) {
    table.payload.extend(sizeof(Cell));
    cell() = {};
  }

  void boolean(bool value) const { cell() = {.kind = WireKind::boolean, .word = value ? 1U : 0U}; }
  void integer(std::int64_t value) const {
    cell() = {.kind = WireKind::integer, .word = std::bit_cast<std::uint64_t>(value)};
  }
  void unsigned_integer(std::uint64_t value) const {
    cell() = {.kind = WireKind::unsigned_integer, .word = value};
  }
  void real(double value) const {
    cell() = {.kind = WireKind::real, .word = std::bit_cast<std::uint64_t>(value)};
  }
  void text(std::string_view value) const;
  void bytes(std::span<const std::byte> value) const;
  void packed(PackedNumbers numbers) const;
  void reference(std::shared_ptr<Attachment> attachment) const;

  /// Room for `count` packed numbers, for the caller to fill before anything else is written. Empty
  /// after a failure.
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

  [[nodiscard]] OutTable& table() const noexcept { return *table_; }

 private:
  friend class Slots;
  friend struct WireAccess;

  Writer(OutTable& table, std::uint32_t at, std::uint32_t depth) noexcept
      : table_(&table), at_(at), depth_(depth) {}

  [[nodiscard]] Cell& cell() const noexcept {
    return *reinterpret_cast<Cell*>(table_->payload.data() + at_);
  }
  void string(WireKind kind, std::span<const std::byte> value) const;
  [[nodiscard]] Slots open(WireKind kind, std::size_t count, std::string_view names) const;

  OutTable* table_;
  std::uint32_t at_;  // An offset, because the payload moves as it grows.
  std::uint32_t depth_;
};

/// The places of a container's elements. False, and without places, after a failure.
class Slots {
 public:
  explicit operator bool() const noexcept { return table_ != nullptr; }
  Writer operator[](std::size_t index) const noexcept {
    return {*table_, static_cast<std::uint32_t>(first_ + (index * sizeof(Cell))), depth_};
  }

 private:
  friend class Writer;

  Slots() = default;

  OutTable* table_ = nullptr;
  std::uint32_t first_ = 0;
  std::uint32_t depth_ = 0;
};

}  // namespace baton::detail
