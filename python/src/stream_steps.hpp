#pragma once

#include "python/src/call_dispatch.hpp"

namespace baton::python {

/// Handles mail whose type `is_stream_mail` for a Python actor, as `Dispatcher::invoke` does a
/// message. `handled` are the wire names that the actor has methods for.
Result<void> serve_stream(Dispatcher& dispatcher, detail::Envelope& mail,
                          std::span<const detail::AcceptedId> handled);

}  // namespace baton::python
