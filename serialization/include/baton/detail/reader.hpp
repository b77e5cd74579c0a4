#pragma once

#include <array>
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

/// What an encoded value is, in the order of the schema's union.
enum class WireKind : std::uint8_t {
  none,
  boolean,
  integer,
  unsigned_integer,
  real,
  text,
  bytes,
  list,
  numbers,
  map,
  record,
  alternative,
  tensor,
  reference,
  unknown,  ///< From a later version of the schema.
};

/// One value of a message that is being read. It borrows the message, the table and the `Items`
/// that it came from.
///
/// Asking for what the value is not gives a `type_mismatch`. A damaged message makes Cap'n Proto
/// throw, so read only beneath `decode`.
class Reader {
 public:
  static constexpr std::size_t kAnyCount = std::numeric_limits<std::size_t>::max();

  [[nodiscard]] WireKind kind() const noexcept;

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
  friend struct WireAccess;

  Reader() = default;

  alignas(8) std::array<std::byte, 48> reader_;
  InTable* table_;
  const Items* parent_;  // With `index_`, the value's place. Null at the root.
  std::uint32_t index_;
  std::uint32_t depth_;
};

/// The elements of a container.
class Items {
 public:
  [[nodiscard]] std::size_t size() const noexcept { return size_; }
  Reader operator[](std::size_t index) const&;
  Reader operator[](std::size_t index) && = delete;

  /// A record's name and then those of its fields, each ended by a NUL.
  [[nodiscard]] std::string_view names() const noexcept { return names_; }

  /// "Step.tags[2]": the place of the item at `index`.
  [[nodiscard]] std::string path(std::size_t index) const;

 private:
  friend struct WireAccess;

  enum class Role : std::uint8_t { list, arguments, map, record };

  Items() = default;

  alignas(8) std::array<std::byte, 48> reader_;
  InTable* table_;
  const Items* parent_;
  std::uint32_t index_;
  std::uint32_t depth_;
  std::uint32_t size_;
  Role role_;
  std::string_view names_;
};

/// What a variant holds.
struct Choice {
  std::string_view name;
  Reader value;
};

}  // namespace baton::detail
