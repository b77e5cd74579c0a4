#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "baton/detail/attachments.hpp"
#include "baton/detail/function_ref.hpp"
#include "baton/detail/number.hpp"
#include "baton/result.hpp"

namespace baton::detail {

class Items;
struct Choice;

/// One value of a message that is being read. It borrows the message, the table and the `Items`
/// that it came from.
///
/// It trusts nothing that it reads. Asking for what the value is not gives a `type_mismatch`, and a
/// damaged message is `malformed`.
class Reader {
 public:
  static constexpr std::size_t kAnyCount = std::numeric_limits<std::size_t>::max();

  /// Starts reading `payload`, which is aligned and has a cell at least. It may be gone over three
  /// times. Nothing from an earlier reader of it may still be writable.
  Reader(std::span<const std::byte> payload, InTable& table) noexcept
      : Reader(reinterpret_cast<const Cell*>(payload.data()), &table, nullptr, 0, 0) {
    table.end = payload.data() + payload.size();
    table.readable = static_cast<std::int64_t>((4 * payload.size()) + 512);
  }

  [[nodiscard]] WireKind kind() const noexcept { return std::min(cell_->kind, WireKind::unknown); }

  /// Stores the value at `out` as a `type`, if it is in range.
  [[nodiscard]] Result<void> number(Number type, void* out) const;
  /// Stores packed numbers or a list of numbers as an array of `type`, if each is in range and
  /// there are `count`. `allocate` is told how many there are, and says where they go.
  [[nodiscard]] Result<void> numbers(Number type, std::size_t count,
                                     FunctionRef<void*(std::size_t)> allocate) const;
  [[nodiscard]] Result<PackedNumbers> packed() const;

  [[nodiscard]] Result<std::string_view> text() const;
  [[nodiscard]] Result<std::span<const std::byte>> bytes(std::size_t count = kAnyCount) const;
  [[nodiscard]] Result<std::shared_ptr<Attachment>> reference() const;

  [[nodiscard]] Result<Items> list(std::size_t count = kAnyCount) const;
  /// A list whose items are called "argument 1" and so on in errors.
  [[nodiscard]] Result<Items> arguments() const;
  /// Keys and values by turns.
  [[nodiscard]] Result<Items> map() const;
  /// Any record. If this is none, the error says that `expected` was.
  [[nodiscard]] Result<Items> record(std::string_view expected = "a record") const;
  [[nodiscard]] Result<Choice> alternative() const;

  /// An error that says where in the message this value is: "Step.obs: `what`".
  [[nodiscard, gnu::cold]] Error error(ErrorKind kind, std::string_view what) const;
  /// "Step.obs: expected `expected`, found text".
  [[nodiscard, gnu::cold]] Error mismatch(std::string_view expected) const;

 private:
  friend class Items;
  friend struct WireAccess;

  enum class Role : std::uint8_t { list, arguments, map, record };

  Reader(const Cell* cell, InTable* table, const Items* parent, std::uint32_t index,
         std::uint32_t depth) noexcept
      : cell_(cell), table_(table), parent_(parent), index_(index), depth_(depth) {}

  [[nodiscard]] Result<std::span<const std::byte>> string() const;
  [[nodiscard]] Result<Items> open(Role role) const;

  const Cell* cell_;
  InTable* table_;
  const Items* parent_;  // With `index_`, the value's place. Null at the root.
  std::uint32_t index_;
  std::uint32_t depth_;
};

/// The elements of a container.
class Items {
 public:
  [[nodiscard]] std::size_t size() const noexcept { return size_; }
  /// `index` must be less than `size()`.
  Reader operator[](std::size_t index) const& noexcept {
    return {cells_ + index, table_, this, static_cast<std::uint32_t>(index), depth_};
  }
  Reader operator[](std::size_t index) && = delete;

  /// A record's name and then those of its fields, each ended by a NUL.
  [[nodiscard]] std::string_view names() const noexcept { return names_; }

  /// "Step.tags[2]": the place of the item at `index`.
  [[nodiscard]] std::string path(std::size_t index) const;

 private:
  friend class Reader;

  using Role = Reader::Role;

  Items() = default;

  const Cell* cells_;
  InTable* table_;
  const Items* parent_;
  std::uint32_t index_;
  std::uint32_t depth_;
  std::uint32_t size_;
  Role role_;
  std::string_view names_;
};

/// A payload as it came from another node, with what it names.
struct ArrivedPayload {
  [[nodiscard]] Reader reader() noexcept { return {bytes, table}; }
  /// Lets go of the storages and refs.
  void release() noexcept {
    table.storages.clear();
    table.references.clear();
  }

  std::span<const std::byte> bytes;
  InTable table;
};

/// What a variant holds.
struct Choice {
  std::string_view name;
  Reader value;
};

}  // namespace baton::detail
