#pragma once

#include <exception>

#include "python/src/gil.hpp"
#include "python/src/payload.hpp"

namespace baton::python {

/// Shows `read` the message where it is, and then lets go of what the envelope held, even if `read`
/// throws. `read` may run any Python code.
template <class Read>
Result<void> read_in_place(detail::Envelope& envelope, Read read) {
  if (void* const object = envelope.object(&detail::kTypeTag<Encoded>)) {
    Encoded message = std::move(*static_cast<Encoded*>(object));
    or_park([&] { read(message.reader()); });
    return {};
  }
  std::exception_ptr thrown;
  auto consumed = envelope.consume([&](const detail::Reader& message) {
    try {
      or_park([&] { read(message); });
    } catch (const std::exception&) {
      thrown = std::current_exception();
    }
  });
  if (thrown) std::rethrow_exception(thrown);
  return consumed;
}

/// The object that `envelope` holds. It throws what decoding does.
inline nb::object decode_in_place(detail::Envelope& envelope) {
  nb::object object;
  read_in_place(envelope, [&](const detail::Reader& message) {
    object = decode(message);
  }).unwrap();
  return object;
}

}  // namespace baton::python
