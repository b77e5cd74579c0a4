#pragma once

#include <memory>
#include <string_view>

#include "transport/src/peer/peer.hpp"

// A call at an address is one packet each way: the caller sends a wake packet, which shows its
// version, and is given the listener's peer socket and pool. The link, if there is none yet, then
// goes through that peer socket.
//
// The call's own socket never becomes a link, because a link that hangs up loses its whole node. So
// either end may drop a call at any moment, and no number of calls makes a second link.

namespace baton::detail {

class ManualStepper;
class Runtime;

/// The node that listens at `address`. Fails as `connect_to` does, with `closed` if the listener
/// hangs up, with `refused` if it will not have this node, and as any wait does.
Result<std::shared_ptr<Peer>> call(Runtime& runtime, ManualStepper& manual,
                                   std::string_view address, Deadline deadline);

/// False while the caller has not spoken. Otherwise the call is over, one way or the other.
Result<bool> answer_call(const Peer& self, const Socket& caller);

}  // namespace baton::detail
