#pragma once

#include <concepts>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

#include "baton/node.hpp"

// A way to spawn one actor again and again, with its type erased.

namespace baton::detail {

using Launch = UniqueFunction<Result<StrongRefPtr>(const Node&)>;

template <class T>
concept BorrowedText =
    std::same_as<T, const char*> || std::same_as<T, char*> || std::same_as<T, std::string_view>;

/// How an argument is stored. Text is copied, since a restart may come long after the call.
template <class T>
using Kept = std::conditional_t<BorrowedText<std::decay_t<T>>, std::string, std::decay_t<T>>;

/// Each launch calls `spawn(node, options, args...)`, which gives a `Result` of some ref.
template <class Spawn, class... Args>
// NOLINTNEXTLINE(cppcoreguidelines-missing-std-forward)
Launch launch_with(Spawn spawn, SpawnOptions options, Args&&... args) {
  static_assert(((std::is_copy_constructible_v<Kept<Args>> && !holds_unique<Kept<Args>>()) && ...),
                "A supervisor uses the arguments again at each restart, so they must be copyable: "
                "freeze or share a TensorMut.");
  return
      [call = std::move(spawn), how = std::move(options),
       ... kept = Kept<Args>(std::forward<Args>(args))](const Node& node) -> Result<StrongRefPtr> {
        auto ref = call(node, how, kept...);
        if (ref.is_err()) return std::move(ref).error();
        return RefAccess::strong_ref(*ref);
      };
}

}  // namespace baton::detail
