#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

#include "baton/message.hpp"
#include "baton/result.hpp"
#include "baton/tensor.hpp"

namespace baton {

class Value;

namespace detail {

template <>
struct Codec<Value> {
  static constexpr bool kUnique = true;

  static std::string name() { return "Value"; }
  static void write(const Writer& writer, const Value& value);
  static Result<Value> read(const Reader& reader);
};

/// What `value` holds under the labels that Python has given it, if any.
const Value& without_labels(const Value& value);

template <class T, class... Ts>
concept OneOf = (std::same_as<T, Ts> || ...);

}  // namespace detail

/// Any message, for code that does not know its type. Sent on, it decodes as that type again.
///
/// It holds one of `std::monostate` (none), `bool`, `std::int64_t`, `std::uint64_t`, `double`,
/// `std::string`, the three kinds of tensor, or the types below. It is move-only, because a
/// `TensorMut` is: `to<Value>()` makes a copy.
class Value {
 public:
  using Bytes = std::vector<std::byte>;
  using List = std::vector<Value>;
  using Map = std::vector<std::pair<Value, Value>>;

  /// A struct named in `BATON_MESSAGE`. A name with a NUL in it cannot be sent.
  struct Record {
    std::string name;
    std::vector<std::pair<std::string, Value>> fields;
    /// Set on receipt if the struct is of a C++ namespace: "{users}Delete". While it agrees with
    /// `name`, it is passed on, so the record is not read as a struct of another namespace.
    std::string scoped_name = {};  // NOLINT(readability-redundant-member-init): it may be omitted.
  };

  /// What a variant holds, under the wire name of its type. A null `value` is sent as none. An
  /// enumerator is one too: its number, under "#enum:" and its name.
  struct Alternative {
    std::string name;
    std::unique_ptr<Value> value;
    /// Set on receipt, and kept when it is passed on. Python then loads no pickle that it holds.
    bool from_another_host = false;
    /// As a record's.
    std::string scoped_name = {};  // NOLINT(readability-redundant-member-init): it may be omitted.
  };

  /// A vector or array of numbers. `to<std::vector<T>>()` on the value gives them all.
  class Numbers {
   public:
    [[nodiscard]] std::size_t size() const noexcept;
    /// Throws a `not_found` error if there are too few.
    Value operator[](std::size_t index) const;

   private:
    friend detail::Codec<Value>;
    explicit Numbers(detail::PackedNumbers numbers)
        : type_(numbers.type), bytes_(numbers.bytes.begin(), numbers.bytes.end()) {}

    detail::Number type_;
    Bytes bytes_;
  };

  /// An actor ref or a channel end. `to<T>()` on the value gives it a type.
  class Reference {
    friend detail::Codec<Value>;
    explicit Reference(std::shared_ptr<detail::Attachment> attachment)
        : attachment_(std::move(attachment)) {}

    std::shared_ptr<detail::Attachment> attachment_;
  };

  /// None.
  Value() noexcept;

  template <detail::Arithmetic T>
  Value(T number) : held_(widened(number)) {}
  Value(const char* text) : held_(std::string(text)) {}

  template <detail::OneOf<std::string, Bytes, List, Map, Record, Alternative, Numbers, Reference,
                          Tensor, TensorMut, SharedTensor>
                T>
  Value(T held) : held_(std::in_place_type<T>, std::move(held)) {}

  Value(Value&& other) noexcept;
  Value& operator=(Value&& other) noexcept;
  ~Value();

  /// The dynamic form of `message`. Fails with `invalid_argument` if it is past a message's limits.
  template <Message T>
  static Result<Value> from(T message) {
    return detail::convert<Value>(std::move(message));
  }

  /// This value as a `T`, read by the rules for a message that arrives: it fails with a
  /// `type_mismatch` that names the field. Tensors are not copied. If it holds a `TensorMut`, only
  /// the form that consumes it succeeds.
  template <Message T>
  [[nodiscard]] Result<T> to() const& {
    BATON_TRY(check_copyable());
    return detail::transcode<T>(
        [this](detail::Writer writer) { detail::Codec<Value>::write(writer, *this); });
  }
  template <Message T>
  [[nodiscard]] Result<T> to() && {
    return detail::convert<T>(std::move(*this));
  }

  [[nodiscard]] bool is_none() const noexcept { return held_.index() == 0; }

  /// What it holds, or null if that is not a `T`.
  template <class T>
  [[nodiscard]] const T* get_if() const noexcept {
    return std::get_if<T>(&held_);
  }
  template <class T>
  [[nodiscard]] T* get_if() noexcept {
    return std::get_if<T>(&held_);
  }

  /// Calls `visitor` with what it holds. Later versions may hold more types.
  template <class Visitor>
  decltype(auto) visit(Visitor&& visitor) const {
    return std::visit(std::forward<Visitor>(visitor), held_);
  }

  /// A record's field, or a map's value under a string. Null if there is none.
  [[nodiscard]] const Value* find(std::string_view name) const noexcept;
  [[nodiscard]] Value* find(std::string_view name) noexcept;

  /// As `find`, but throws a `not_found` error.
  const Value& operator[](std::string_view name) const;
  Value& operator[](std::string_view name);

  /// A `List`'s element. Throws a `not_found` error if there is none.
  const Value& operator[](std::size_t index) const;
  Value& operator[](std::size_t index);

 private:
  template <class T>
  static auto widened(T number) {
    if constexpr (std::same_as<T, bool>) {
      return number;
    } else if constexpr (std::floating_point<T>) {
      return static_cast<double>(number);
    } else if constexpr (detail::number_of<T>() <= detail::Number::i64) {
      return std::int64_t{static_cast<std::make_signed_t<T>>(number)};
    } else {
      return std::uint64_t{number};
    }
  }

  [[nodiscard]] Result<void> check_copyable() const;

  std::variant<std::monostate, bool, std::int64_t, std::uint64_t, double, std::string, Bytes, List,
               Map, Record, Alternative, Numbers, Reference, Tensor, TensorMut, SharedTensor>
      held_;
};

}  // namespace baton
