#pragma once

#include "baton/detail/codec.hpp"
#include "baton/detail/container_codecs.hpp"
#include "baton/detail/enum_codec.hpp"
#include "baton/detail/record_codec.hpp"
#include "baton/detail/scalar_codecs.hpp"
#include "baton/detail/tensor_codecs.hpp"
#include "baton/detail/variant_codecs.hpp"

// Processes know a message type by its wire name, such as `Step` or `list<f32>`, which
// `wire_name<T>()` gives.

/// Makes a struct a message whose wire name is `Type` as written. It goes after the struct, in the
/// same namespace, and lists its public fields, up to 64. One that is missing fails to compile,
/// unless it is listed in `BATON_LEFT_OUT`. A struct of the same name in another namespace is
/// another message.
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
#define BATON_MESSAGE(Type, ...) \
  BATON_MESSAGE_NAMED(Type, ::baton::detail::scoped_name_of(typeid(Type), #Type), __VA_ARGS__)

/// The same with a wire name of your choice, which matches that name in any namespace. That keeps a
/// renamed or moved struct compatible. The name may be computed, and a template header may come
/// first:
///
///     template <class T>
///     BATON_MESSAGE_NAMED(Item<T>, "Item<" + baton::wire_name<T>() + ">", index, value);
#define BATON_MESSAGE_NAMED(Type, name, ...)                                       \
  [[maybe_unused]] constexpr auto baton_describe(::baton::detail::Tag<Type>) {     \
    constexpr auto kBatonName = [] { return (name); };                             \
    using BatonLeftOut = BATON_DETAIL_LEFT_OUT(Type, __VA_ARGS__);                 \
    BATON_DETAIL_APPLY(BATON_DETAIL_DESCRIBE,                                      \
                       Type BATON_DETAIL_EACH(BATON_DETAIL_SENT, _, __VA_ARGS__)); \
  }

/// Among the fields of a `BATON_MESSAGE`, marks those that do not travel. They may be of any type.
/// The receiver gets their defaults, in this process as in any other. Without names, it stands for
/// the private fields of a class.
///
///     BATON_MESSAGE(Job, id, BATON_LEFT_OUT(cache));
#define BATON_LEFT_OUT(...) (__VA_ARGS__)

namespace baton {

using detail::wire_name;

}  // namespace baton
