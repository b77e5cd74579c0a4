#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <typeinfo>
#include <utility>

#include "baton/detail/codec.hpp"
#include "baton/detail/field_count.hpp"
#include "baton/detail/made_once.hpp"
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

template <class Class, class Field>
Tag<Class> owner_of_field(Field Class::* member);

/// The fields of `T` that travel.
template <class T, auto... Members>
struct MemberList {};

/// The types of the fields in a `BATON_LEFT_OUT`, if there is one.
template <bool kIsMarked, class... Fields>
struct LeftOut {};

struct Coverage {
  bool is_complete;  ///< No field is known to be neither listed nor marked.
  bool leaves_out;   ///< There may be a field that does not travel.
};

template <class T, auto... Members, bool kIsMarked, class... Fields>
consteval Coverage coverage_of(MemberList<T, Members...> /*sent*/,
                               LeftOut<kIsMarked, Fields...> /*marked*/) {
  using field_count::Named;
  constexpr bool kInherits = (!std::same_as<decltype(owner_of_field(Members)), Tag<T>> || ...);
  constexpr Named kNamed =
      field_count::are_named<T, kInherits>(TypeList<FieldOf<Members>..., Fields...>{});
  // The mark cannot name a private field, so one without names stands for all of those.
  constexpr bool kMarksPrivate = kIsMarked && sizeof...(Fields) == 0;
  return {.is_complete = kNamed != Named::too_few && (kNamed != Named::too_small || kMarksPrivate),
          .leaves_out = kNamed != Named::all || sizeof...(Fields) != 0};
}

/// Not `constexpr`, so it is instantiated at the end of the file, where every type is complete. The
/// compiler's notes name the struct.
template <class Members, class Marked>
void check_coverage() {
  static_assert(coverage_of(Members{}, Marked{}).is_complete,
                "A field of this struct is missing from its BATON_MESSAGE. List it to send it, or "
                "list BATON_LEFT_OUT(field) if receivers are to get its default. BATON_LEFT_OUT() "
                "stands for private fields.");
}

/// What `BATON_MESSAGE` records. `name()` gives the scoped name, and `build(Tag<T>, fields...)`
/// initialises an aggregate by designators, so that no order of listing can swap two fields.
template <class Name, class Build, class Members, class Marked>
struct Description {
  Name name;
  Build build;
  Members members;
  Marked marked;
  std::string_view fields;
};

template <class Name, class Build, class Members, class Marked>
Description(Name, Build, Members, Marked, std::string_view)
    -> Description<Name, Build, Members, Marked>;

template <class T>
concept Described = requires { baton_describe(Tag<T>{}); };

template <class T>
struct LeavesOut : std::false_type {};
template <Described T>
struct LeavesOut<T> : std::bool_constant<coverage_of(baton_describe(Tag<T>{}).members,
                                                     baton_describe(Tag<T>{}).marked)
                                             .leaves_out> {};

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
struct RecordCodec<T, MemberList<T, Members...>> {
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
    return made_once([] { return RecordType{name(), baton_describe(Tag<T>{}).fields}; });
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

// BATON_DETAIL_EACH(f, x, a, b) is `f(x, a) f(x, b)`. Each rescan takes one more argument.
#define BATON_DETAIL_EACH(f, x, ...) \
  __VA_OPT__(BATON_DETAIL_RESCAN_64(BATON_DETAIL_STEP(f, x, __VA_ARGS__)))
#define BATON_DETAIL_STEP(f, x, first, ...) \
  f(x, first) __VA_OPT__(BATON_DETAIL_STEP_LATER BATON_DETAIL_PARENTHESES(f, x, __VA_ARGS__))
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

// `BATON_LEFT_OUT(a, b)` is `(a, b)`. These sort the list by that, with a comma before each name.
#define BATON_DETAIL_SECOND(...) BATON_DETAIL_SECOND_OF(__VA_ARGS__)
#define BATON_DETAIL_SECOND_OF(first, second, ...) second
#define BATON_DETAIL_IF_MARK(item, then, otherwise) \
  BATON_DETAIL_SECOND(BATON_DETAIL_CALL_IF_MARK item then, otherwise, )
#define BATON_DETAIL_CALL_IF_MARK(...) ,
#define BATON_DETAIL_NOTHING(...)
#define BATON_DETAIL_AFTER_COMMA(...) __VA_OPT__(, __VA_ARGS__)
#define BATON_DETAIL_MARKED_NAMES(mark) BATON_DETAIL_AFTER_COMMA mark
#define BATON_DETAIL_OR_TRUE(mark) || true
#define BATON_DETAIL_SENT(x, item) \
  BATON_DETAIL_IF_MARK(item, BATON_DETAIL_NOTHING, BATON_DETAIL_AFTER_COMMA)(item)
#define BATON_DETAIL_UNSENT(x, item) \
  BATON_DETAIL_IF_MARK(item, BATON_DETAIL_MARKED_NAMES, BATON_DETAIL_NOTHING)(item)
#define BATON_DETAIL_IS_MARK(x, item) \
  BATON_DETAIL_IF_MARK(item, BATON_DETAIL_OR_TRUE, BATON_DETAIL_NOTHING)(item)
#define BATON_DETAIL_APPLY(macro, ...) macro(__VA_ARGS__)

// NOLINTBEGIN(bugprone-macro-parentheses): these arguments are types and names.
#define BATON_DETAIL_MEMBER(Type, field) , &Type::field
#define BATON_DETAIL_FIELD_TYPE(Type, field) , decltype(Type::field)
#define BATON_DETAIL_PARAMETER(Type, field) , auto&& baton_##field
#define BATON_DETAIL_DESIGNATOR(Type, field) \
  .field = static_cast<::std::remove_reference_t<decltype(baton_##field)>&&>(baton_##field),

#define BATON_DETAIL_FIELD_TYPES(Type, ...) \
  BATON_DETAIL_EACH(BATON_DETAIL_FIELD_TYPE, Type, __VA_ARGS__)
#define BATON_DETAIL_LEFT_OUT(Type, ...)                                                 \
  ::baton::detail::LeftOut<                                                              \
      (false BATON_DETAIL_EACH(BATON_DETAIL_IS_MARK, _, __VA_ARGS__))BATON_DETAIL_APPLY( \
          BATON_DETAIL_FIELD_TYPES, Type BATON_DETAIL_EACH(BATON_DETAIL_UNSENT, _, __VA_ARGS__))>

#define BATON_DETAIL_AGGREGATE(...) \
  BatonMessage { BATON_DETAIL_EACH(BATON_DETAIL_DESIGNATOR, _, __VA_ARGS__) }
#define BATON_DETAIL_BUILD(...)                                                                   \
  []<class BatonMessage>(::baton::detail::Tag<BatonMessage> BATON_DETAIL_EACH(                    \
      BATON_DETAIL_PARAMETER, _, __VA_ARGS__)) -> decltype(BATON_DETAIL_AGGREGATE(__VA_ARGS__)) { \
    return BATON_DETAIL_AGGREGATE(__VA_ARGS__);                                                   \
  }

// The last statements of `baton_describe`, given the fields that travel.
#define BATON_DETAIL_DESCRIBE(Type, ...)                                                           \
  using BatonSent =                                                                                \
      ::baton::detail::MemberList<Type BATON_DETAIL_EACH(BATON_DETAIL_MEMBER, Type, __VA_ARGS__)>; \
  static_cast<void>(&::baton::detail::check_coverage<BatonSent, BatonLeftOut>);                    \
  return ::baton::detail::Description {                                                            \
    kBatonName, BATON_DETAIL_BUILD(__VA_ARGS__), BatonSent{}, BatonLeftOut{},                      \
        ::std::string_view("" #__VA_ARGS__)                                                        \
  }
// NOLINTEND(bugprone-macro-parentheses)
