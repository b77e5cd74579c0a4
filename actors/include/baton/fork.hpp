#pragma once

#include <sys/types.h>

#include <initializer_list>

#include "baton/message.hpp"
#include "baton/result.hpp"

namespace baton {
namespace detail {

Result<pid_t> fork_giving(std::initializer_list<FunctionRef<void(Writer)>> given);

}  // namespace detail

/// Calls `fork()`, and gives the child's id, or 0 in the child.
///
/// After any fork the child can use the refs and channel ends that it inherits, but holds each only
/// from its first use. Those in `given`, which may be any messages, it holds from the fork on: so
/// the parent may drop them at once. Fails as sending them would, or as the system's call does.
template <Message... M>
Result<pid_t> fork_with(const M&... given) {
  return detail::fork_giving(
      {[&](const detail::Writer& writer) { detail::Codec<M>::write(writer, given); }...});
}

}  // namespace baton
