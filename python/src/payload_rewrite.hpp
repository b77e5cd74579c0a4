#pragma once

#include <span>

#include "baton/detail/encoded.hpp"

// Copies of a payload that differ in a few places. Arrays stay handles, and no GIL is needed.

namespace baton::python {

/// With each array that `payload` alone has frozen, and marked to be copied where it is written.
Result<detail::Encoded> for_many_readers(detail::Encoded& payload);

/// With the reply of that number in each place of a future. A `payload` that is nothing but a place
/// becomes the reply itself.
Result<detail::Encoded> fill_places(detail::Encoded& payload, std::span<detail::Encoded> replies);

}  // namespace baton::python
