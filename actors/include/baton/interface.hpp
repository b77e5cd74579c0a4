#pragma once

#include <concepts>
#include <type_traits>

#include "baton/detail/protocol.hpp"

namespace baton {

/// One message of an `Interface`, and its reply. With `void`, the reply may be anything, and an ask
/// only says that the message was handled.
template <class M, class Reply = void>
struct Handles {};

namespace detail {

template <class Entry>
struct InterfaceEntry {
  static_assert(sizeof(Entry*) == 0, "List each message of an Interface as Handles<M, Reply>.");
};

template <class M, class Reply>
struct InterfaceEntry<Handles<M, Reply>> {
  using Taken = M;

  Future<Reply> handle(M message);  // Never defined: `ReplyOf` reads its type.

  static Signature signature() {
    if constexpr (std::is_void_v<Reply>) {
      return {scoped_name<M>(), ""};
    } else {
      return {scoped_name<M>(), reply_name<Reply>()};
    }
  }
};

/// Looks like an actor to a ref, which so needs no case of its own for an interface.
template <class... Entries>
struct DeclaredActor : InterfaceEntry<Entries>... {
  using Accepts = Messages<typename InterfaceEntry<Entries>::Taken...>;
  using InterfaceEntries = Messages<Entries...>;
  using InterfaceEntry<Entries>::handle...;
};

template <class A, class M, class Reply>
concept HandlesWith =
    Accepts<A, M> && (std::is_void_v<Reply> || std::same_as<Reply, ReplyOf<A, M>>);

template <class A, class Entry>
inline constexpr bool kHandles = false;
template <class A, class M, class Reply>
inline constexpr bool kHandles<A, Handles<M, Reply>> = HandlesWith<A, M, Reply>;

template <class A, class Entries>
inline constexpr bool kHandlesAll = false;
template <class A, class... Entries>
inline constexpr bool kHandlesAll<A, Messages<Entries...>> = (kHandles<A, Entries> && ...);

template <class I>
concept IsInterface = requires { typename I::InterfaceEntries; };

template <class A, class I>
concept Implements =
    !std::same_as<A, I> && IsInterface<I> && kHandlesAll<A, typename I::InterfaceEntries>;

/// What an actor must accept for an `ActorRef<A>` to it to be sound.
template <class A>
Protocol protocol_needed_by() {
  if constexpr (IsInterface<A>) {
    return []<class... Entries>(Messages<Entries...> /*entries*/) {
      return Protocol{InterfaceEntry<Entries>::signature()...};
    }(typename A::InterfaceEntries{});
  } else {
    return protocol_of_actor<A>();
  }
}

}  // namespace detail

/// Stands for any actor that handles these messages with these replies, so that a client needs no
/// actor's class. Use it, or a struct that derives from it, as the `A` of an `ActorRef<A>`.
///
/// A ref to an actor that fits, or to an interface that has more, converts to it. `lookup`,
/// `spawn_command` and `spawn_process` check the other program's actor, and fail with
/// `type_mismatch`. Only those can start one: `spawn` does not compile.
///
///     using Adding = baton::Interface<baton::Handles<int, int>>;
///     baton::ActorRef<Adding> adder = node.spawn<Counter>().unwrap();
///     assert(adder.ask(2).get().unwrap() == 2);
template <class... Entries>
struct Interface : detail::DeclaredActor<Entries...> {
  explicit Interface() = delete;
};

}  // namespace baton
