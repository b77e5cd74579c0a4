#pragma once

#include <sys/types.h>

#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "baton/result.hpp"
#include "transport/src/os/ids.hpp"

namespace baton::detail {

/// Where a node can be inspected: an abstract socket, which needs no file, goes with its process,
/// and is in the kernel's list. Any user can take any such name, so only a call shows whose it is.
struct InspectAddress {
  std::uint64_t pid_namespace = 0;
  pid_t pid = 0;  ///< In that namespace.
  NodeId node = 0;

  /// For a node of this process.
  static InspectAddress of(NodeId node);
  /// Those with this user's id in this network namespace, in order.
  static Result<std::vector<InspectAddress>> list();

  /// For `Listener::open` and `connect_to`.
  [[nodiscard]] std::string to_text() const;
  static std::optional<InspectAddress> from_text(std::string_view text);

  friend auto operator<=>(const InspectAddress&, const InspectAddress&) = default;
};

}  // namespace baton::detail
