#pragma once

#include <concepts>
#include <cstdint>
#include <optional>
#include <string>
#include <type_traits>
#include <utility>

#include "baton/detail/function_ref.hpp"
#include "baton/detail/made_once.hpp"
#include "baton/detail/names.hpp"
#include "baton/detail/reader.hpp"
#include "baton/detail/writer.hpp"
#include "baton/result.hpp"

// How a type becomes part of a message. <baton/message.hpp> brings the codecs of the stock types.

namespace baton::detail {

/// Specialised for each type that can be sent, with these members:
///
///     static std::string name();  // The scoped name.
///     static void write(const Writer&, const T&);
///     static Result<T> read(const Reader&);
///     static constexpr bool kUnique;  // It holds something that can have only one owner.
///
/// A type made of others also lists them as `Parts`, and takes `kUnique` from `holds_unique`.
template <class T>
struct Codec {};

}  // namespace baton::detail

namespace baton {

/// A type that can be sent, alone or as a field. `BATON_MESSAGE` makes a struct one.
template <class T>
concept Message = requires {
  { detail::Codec<T>::name() } -> std::same_as<std::string>;
};

}  // namespace baton

namespace baton::detail {

template <class... Ts>
struct TypeList {};

/// Whether `Test<U>::value` for `T` or any type `U` that it is made of. `Above` are the types that
/// enclose this one: meeting one again ends a recursive message.
template <template <class> class Test, class T, class... Above>
consteval bool holds_any() {
  if constexpr ((std::same_as<T, Above> || ...) || !Message<T>) {
    return false;
  } else if constexpr (requires { typename Codec<T>::Parts; }) {
    return Test<T>::value || []<class... Parts>(TypeList<Parts...>) {
      return (holds_any<Test, Parts, T, Above...>() || ...);
    }(typename Codec<T>::Parts{});
  } else {
    return Test<T>::value;
  }
}

template <class T>
struct IsUnique : std::bool_constant<Codec<T>::kUnique> {};
template <class T>
  requires requires { typename Codec<T>::Parts; }
struct IsUnique<T> : std::false_type {};

template <class T>
consteval bool holds_unique() {
  return holds_any<IsUnique, T>();
}

template <Message T>
const std::string& scoped_name() {
  return made_once([] { return Codec<T>::name(); });
}

template <Message T>
const std::string& wire_name() {
  return made_once([] { return without_scopes(Codec<T>::name()); });
}

template <Message T>
std::uint64_t wire_id() {
  return made_once([] { return wire_id(scoped_name<T>()); });
}

/// Whether a message that was sent with the id `sent` is to be read as a `T`.
template <Message T>
bool is_id_of(std::uint64_t sent) {
  return made_once([] { return AcceptedId(Codec<T>::name()); }).matches(sent);
}

/// The exception being handled, as an error: Cap'n Proto's are `malformed`.
[[gnu::cold]] Error decoding_error();

/// Reads a `T`, and never throws. A value of another type is a `type_mismatch` that names the
/// field; a damaged one is `malformed`.
template <Message T>
Result<T> decode(const Reader& reader) {
  try {
    return Codec<T>::read(reader);
  } catch (...) {
    return decoding_error();
  }
}

/// Encodes with `write`, calls `release`, and shows `read` what was encoded. Fails, without calling
/// either of the last two, if a limit was passed.
Result<void> transcode(FunctionRef<void(Writer)> write, FunctionRef<void()> release,
                       FunctionRef<void(Reader)> read);

/// What `write` encodes, as a `T`. If the source holds a `TensorMut`, `release` must destroy the
/// source, so that the tensor has one owner again by the time it is read.
template <Message T>
Result<T> transcode(FunctionRef<void(Writer)> write, FunctionRef<void()> release = [] {}) {
  std::optional<Result<T>> result;
  BATON_TRY(
      transcode(write, release, [&](const Reader& reader) { result.emplace(decode<T>(reader)); }));
  return *std::move(result);
}

/// `source` as a `To`, by way of its encoding.
template <Message To, Message From>
Result<To> convert(From source) {
  return transcode<To>([&](const Writer& writer) { Codec<From>::write(writer, source); },
                       [&] { [[maybe_unused]] const From dropped = std::move(source); });
}

}  // namespace baton::detail
