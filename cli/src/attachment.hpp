#pragma once

#include <map>
#include <optional>

#include "actors/src/inspection/inspect_address.hpp"
#include "cli/src/survey.hpp"
#include "transport/src/os/socket.hpp"

namespace baton::cli {

/// A connection that has a node time its methods, until it is closed.
struct Attachment {
  Process process;
  detail::Socket socket;

  /// Empty for a node that is out of scope, has gone, or is another user's. It does not wait.
  static std::optional<Attachment> to(const detail::InspectAddress& address, const Scope& scope);
};

/// One to each node of a scope.
class Attachments {
 public:
  /// Adds the nodes that have started, and drops those that have ended.
  void update(const Scope& scope);

 private:
  std::map<detail::InspectAddress, Attachment> attachments_;
};

/// Lets this process have as many descriptors as it may: each attachment takes one.
void raise_descriptor_limit();

}  // namespace baton::cli
