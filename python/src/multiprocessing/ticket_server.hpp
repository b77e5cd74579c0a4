#pragma once

#include <cstdint>
#include <tuple>

#include "baton/node.hpp"
#include "baton/value.hpp"

// Each node's *ticket server* serves processes that have no link to it, but only a ticket: plain
// numbers, which can travel in a pickle or through a fork. Call all of this with the GIL.

namespace baton::python::mp {

/// The node, the number of its ticket server, and what to ask for there.
using Ticket = std::tuple<std::uint64_t, std::uint64_t, std::uint64_t>;

/// How often a deposit can be collected. With `many`, it must hold nothing that has one owner.
enum class Collections : std::uint8_t { one, many };

/// Keeps `value`, with its tensors and refs, until it is discarded or has had its one collection.
Ticket deposit(Value value, Collections collections = Collections::one);
/// Whether this process still keeps it.
bool is_deposited(const Ticket& ticket);
void discard(const Ticket& ticket);

/// A ticket for a ref to `mailbox`, which is in this node. It is good any number of times for as
/// long as something else holds a ref.
Ticket ticket_for(const AnyRef& mailbox);

/// Throws `closed` if the process that gave out the ticket, or what it was for, is gone.
Value collect(const Ticket& ticket);

}  // namespace baton::python::mp
