#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>

#include "baton/detail/codec.hpp"
#include "baton/detail/record.hpp"

// The codec of a struct named in `BATON_MESSAGE`.

namespace baton::detail {

inline constexpr std::size_t kMaxFields = 64;

/// Leads argument-dependent lookup to the namespace of `T`, and matches no class derived from it.
template <class T>
struct Tag {};

template <class Class, class Field>
std::remove_cv_t<Field> field_type(Field Class::* member);

template <auto Member>
using FieldOf = decltype(field_type(Member));

template <auto... Members>
struct MemberList {};

/// What `BATON_MESSAGE` records. `name()` gives the wire name, and `build(Tag<T>, fields...)`
/// initialises an aggregate by designators, so that no order of listing can swap two fields.
template <class Name, class Build, class Members>
struct Description {
  Name name;
  Build build;
  Members members;
  std::string_view fields;
};

template <class Name, class Build, class Members>
Description(Name, Build, Members, std::string_view) -> Description<Name, Build, Members>;

template <class T>
concept Described = requires { baton_describe(Tag<T>{}); };

template <class T>
inline constexpr bool kIsOptional = false;
template <class T>
inline constexpr bool kIsOptional<std::optional<T>> = true;

template <class T>
Result<T> read_field(const Fields& fields, std::size_t index) {
  if (const auto field = fields.find(index)) [[likely]] {
    return Codec<T>::read(*field);
  }
  if constexpr (kIsOptional<T>) {
    return T();
  } else {
    return fields.missing(index);
  }
}

/// Moves the value of `result` to `out` and returns true, or moves its error to `status`.
template <class T, class Out>
bool store(Result<T> result, Out& out, Result<void>& status) {
  if (result.is_err()) [[unlikely]] {
    status = std::move(result).error();
    return false;
  }
  if constexpr (std::same_as<Out, T>) {
    out = std::move(*result);
  } else {
    out.emplace(std::move(*result));
  }
  return true;
}

/// The compiler's notes name the `Member` that fails.
template <auto Member>
consteval bool check_field() {
  static_assert(Message<FieldOf<Member>>,
                "This field's type cannot be sent. Name a struct of your own in BATON_MESSAGE; "
                "replace a pointer or a view with what it refers to. docs/messages.md lists the "
                "types that a message can hold.");
  return Message<FieldOf<Member>>;
}

template <class T, class Members>
struct RecordCodec;

template <class T, auto... Members>
struct RecordCodec<T, MemberList<Members...>> {
  static_assert(sizeof...(Members) <= kMaxFields,
                "A message has at most 64 fields: group some into a message of their own.");

  using Parts = TypeList<FieldOf<Members>...>;
  static constexpr bool kUnique = holds_unique<T>();

  static std::string name() { return std::string(baton_describe(Tag<T>{}).name()); }

  static void write(const Writer& writer, [[maybe_unused]] const T& message) {
    if constexpr ((check_field<Members>() && ...)) {
      auto slots = writer.record(type().names(), sizeof...(Members));
      if (!slots) return;
      [[maybe_unused]] std::size_t index = 0;
      (Codec<FieldOf<Members>>::write(slots[index++], message.*Members), ...);
    }
  }

  static Result<T> read(const Reader& reader) {
    const auto fields = Fields::match(reader, type());
    if (fields.is_err()) return fields.error();
    if constexpr (!(check_field<Members>() && ...)) {
      return reader.mismatch("a message");  // Spares the user a second compiler error.
    } else if constexpr (can_assign()) {
      return assign(*fields);
    } else {
      return build(*fields, std::make_index_sequence<sizeof...(Members)>{});
    }
  }

 private:
  static const RecordType& type() {
    static const Immortal<RecordType> kType({name(), baton_describe(Tag<T>{}).fields});
    return kType.value;
  }

  static consteval bool can_assign() {
    return std::is_default_constructible_v<T> &&
           (std::is_assignable_v<decltype(std::declval<T&>().*Members), FieldOf<Members>> && ...);
  }

  static Result<T> assign([[maybe_unused]] const Fields& fields) {
    T message = T();
    Result<void> status;
    [[maybe_unused]] std::size_t index = 0;
    if ((store(read_field<FieldOf<Members>>(fields, index++), message.*Members, status) && ...)) {
      return message;
    }
    return std::move(status).error();
  }

  template <std::size_t... Is>
  static Result<T> build([[maybe_unused]] const Fields& fields, std::index_sequence<Is...> /*is*/) {
    const auto initialise = baton_describe(Tag<T>{}).build;
    static_assert(std::is_invocable_v<decltype(initialise), Tag<T>, FieldOf<Members>...>,
                  "This message cannot be default-constructed and then assigned, so it must be an "
                  "aggregate without base classes, and BATON_MESSAGE must list its fields in the "
                  "order in which they are declared.");
    std::tuple<std::optional<FieldOf<Members>>...> values;
    Result<void> status;
    if ((store(read_field<FieldOf<Members>>(fields, Is), std::get<Is>(values), status) && ...)) {
      return initialise(Tag<T>{}, *std::move(std::get<Is>(values))...);
    }
    return std::move(status).error();
  }
};

template <Described T>
struct Codec<T> : RecordCodec<T, decltype(baton_describe(Tag<T>{}).members)> {};

}  // namespace baton::detail

// BATON_DETAIL_EACH(f, x, a, b) is `f(x, a), f(x, b)`. Each rescan takes one more argument.
#define BATON_DETAIL_EACH(f, x, ...) \
  __VA_OPT__(BATON_DETAIL_RESCAN_64(BATON_DETAIL_STEP(f, x, __VA_ARGS__)))
#define BATON_DETAIL_STEP(f, x, first, ...) \
  f(x, first) __VA_OPT__(, BATON_DETAIL_STEP_LATER BATON_DETAIL_PARENTHESES(f, x, __VA_ARGS__))
#define BATON_DETAIL_STEP_LATER() BATON_DETAIL_STEP
#define BATON_DETAIL_PARENTHESES ()
#define BATON_DETAIL_RESCAN_64(...) \
  BATON_DETAIL_RESCAN_16(           \
      BATON_DETAIL_RESCAN_16(BATON_DETAIL_RESCAN_16(BATON_DETAIL_RESCAN_16(__VA_ARGS__))))
#define BATON_DETAIL_RESCAN_16(...) \
  BATON_DETAIL_RESCAN_4(            \
      BATON_DETAIL_RESCAN_4(BATON_DETAIL_RESCAN_4(BATON_DETAIL_RESCAN_4(__VA_ARGS__))))
#define BATON_DETAIL_RESCAN_4(...) \
  BATON_DETAIL_RESCAN(BATON_DETAIL_RESCAN(BATON_DETAIL_RESCAN(BATON_DETAIL_RESCAN(__VA_ARGS__))))
#define BATON_DETAIL_RESCAN(...) __VA_ARGS__

// NOLINTBEGIN(bugprone-macro-parentheses): these arguments are types and names.
#define BATON_DETAIL_MEMBER(Type, field) &Type::field
#define BATON_DETAIL_PARAMETER(Type, field) auto&& baton_##field
#define BATON_DETAIL_DESIGNATOR(Type, field) \
  .field = static_cast<::std::remove_reference_t<decltype(baton_##field)>&&>(baton_##field)
// NOLINTEND(bugprone-macro-parentheses)

#define BATON_DETAIL_AGGREGATE(...) \
  BatonMessage { BATON_DETAIL_EACH(BATON_DETAIL_DESIGNATOR, _, __VA_ARGS__) }
#define BATON_DETAIL_BUILD(...)                                                                   \
  []<class BatonMessage>(::baton::detail::Tag<BatonMessage> __VA_OPT__(, ) BATON_DETAIL_EACH(     \
      BATON_DETAIL_PARAMETER, _, __VA_ARGS__)) -> decltype(BATON_DETAIL_AGGREGATE(__VA_ARGS__)) { \
    return BATON_DETAIL_AGGREGATE(__VA_ARGS__);                                                   \
  }
