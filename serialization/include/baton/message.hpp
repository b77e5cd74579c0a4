#pragma once

#include <string_view>

#include "baton/detail/codec.hpp"
#include "baton/detail/container_codecs.hpp"
#include "baton/detail/record_codec.hpp"
#include "baton/detail/scalar_codecs.hpp"
#include "baton/detail/tensor_codecs.hpp"
#include "baton/detail/variant_codecs.hpp"

/// Makes a struct a message whose wire name is `Type` as written. It goes after the struct, in the
/// same namespace, and lists up to 64 public fields; those left out do not travel.
///
///     struct Step {
///       baton::Tensor obs;
///       float reward;
///     };
///     BATON_MESSAGE(Step, obs, reward);
///
/// The receiver matches fields by name. It skips unknown ones, leaves a missing optional empty, and
/// fails with `type_mismatch` if any other is missing. A field of a type that cannot be sent fails
/// to compile where the message is first used.
#define BATON_MESSAGE(Type, ...) BATON_MESSAGE_NAMED(Type, #Type, __VA_ARGS__)

/// The same with a wire name of your choice, which keeps a renamed struct compatible. The name may
/// be computed, and a template header may come first:
///
///     template <class T>
///     BATON_MESSAGE_NAMED(Item<T>, "Item<" + baton::wire_name<T>() + ">", index, value);
#define BATON_MESSAGE_NAMED(Type, name, ...)                                                      \
  [[maybe_unused]] constexpr auto baton_describe(::baton::detail::Tag<Type>) {                    \
    return ::baton::detail::Description{                                                          \
        [] { return (name); }, BATON_DETAIL_BUILD(__VA_ARGS__),                                   \
        ::baton::detail::MemberList<BATON_DETAIL_EACH(BATON_DETAIL_MEMBER, Type, __VA_ARGS__)>{}, \
        ::std::string_view("" #__VA_ARGS__)};                                                     \
  }

namespace baton {

/// `wire_name<T>()`: the name by which processes know a message type, such as "Step" or
/// "list<f32>".
using detail::wire_name;

}  // namespace baton
