#pragma once

#include <concepts>
#include <memory>
#include <string>
#include <type_traits>
#include <vector>

#include "baton/detail/behavior.hpp"
#include "baton/detail/construct.hpp"
#include "baton/options.hpp"

// The untyped core of spawning.

namespace baton {
class Node;
}  // namespace baton

namespace baton::detail {

class Core;
struct Messaging;
class ProcessTemplate;

using MakeBehavior = FunctionRef<Result<std::unique_ptr<Behavior>>()>;

/// An actor of the library's own. Its tells are notices, whose loss is none of the user's concern.
template <class A>
concept InternalActor = A::kIsInternal;

/// What `make` throws becomes an error.
Result<StrongRefPtr> spawn_here(const Node& node, const SpawnOptions& options,
                                const std::type_info& type, MakeBehavior make,
                                bool is_internal = false);

/// An actor to be constructed in a new process.
struct SpawnSpec {
  std::vector<std::string> command;  ///< If empty, `SpawnOptions::executable`.
  std::string type;                  ///< If empty, the first hosted type that has `protocol`.
  Protocol protocol;
  bool is_internal = false;
  /// If the process is to be forked from one, and what that is to load.
  std::shared_ptr<ProcessTemplate> process_template = nullptr;
  std::string preload{};  // NOLINT(readability-redundant-member-init): or users' -Wextra warns.
};

Result<StrongRefPtr> spawn_there(const Node& node, const SpawnOptions& options,
                                 const SpawnSpec& spec, FunctionRef<void(Writer)> write_arguments);

/// A type that a program can be asked to host.
struct Hosted {
  std::string type;
  Protocol protocol;
  Result<std::unique_ptr<Behavior>> (*make)(const Reader& arguments);
};

/// The actor that runs a `T`. A pipeline's roles specialise it.
template <class T>
struct HostedAs {
  using Actor = T;
  static Result<std::unique_ptr<T>> construct(const Reader& arguments) {
    return construct_from<T>(arguments);
  }
};

template <class T>
Hosted hosted() {
  return {type_name(typeid(T)), protocol_of_actor<typename HostedAs<T>::Actor>(),
          [](const Reader& arguments) -> Result<std::unique_ptr<Behavior>> {
            return behavior_of(BATON_TRY(HostedAs<T>::construct(arguments)));
          }};
}

/// Destroys an argument that was moved into a call, and has since been sent.
template <class T>
void give_up([[maybe_unused]] T&& argument) {
  if constexpr (!std::is_lvalue_reference_v<T>) {
    [[maybe_unused]] const T dropped = std::forward<T>(argument);
  }
}

bool is_spawned_process();
int serve_parent(const std::vector<Hosted>& types);

/// False for a list that begins with options, which belongs to the other overload.
template <class... Args>
inline constexpr bool kNoOptions = true;
template <class First, class... Rest>
inline constexpr bool kNoOptions<First, Rest...> =
    !std::same_as<std::remove_cvref_t<First>, SpawnOptions>;

}  // namespace baton::detail
