// Stands in for gloo_backend.cpp in a build without Gloo.

#include "patterns/src/collectives/backend.hpp"

namespace baton::detail::collectives {

Result<void> check_gloo() {
  return Error(ErrorKind::unsupported,
               "Baton was built without Gloo: install it (Debian's libgloo-dev), and build Baton "
               "again with -DBATON_WITH_GLOO=ON");
}

Result<std::unique_ptr<Backend>> make_gloo_backend(const Node& /*node*/, Lockstep& /*lockstep*/,
                                                   const std::string& /*host*/,
                                                   AbortSignal& /*abort_signal*/) {
  return check_gloo().error();
}

}  // namespace baton::detail::collectives
