#pragma once

#include <nanobind/nanobind.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <unordered_map>

#include "python/src/call_request.hpp"
#include "python/src/gil.hpp"
#include "python/src/messages.hpp"

namespace baton::python {

/// Calls a Python actor's methods with its messages, and replies with what they return. It leaves
/// to the runner the first lookup of each method, coroutines, and describing exceptions.
class Dispatcher {
 public:
  /// `runner` is an `ActorRunner`, of baton/_runner.py, which must outlive this.
  explicit Dispatcher(nb::handle runner) noexcept : runner_(runner) {}

  /// On the actor's thread, without the GIL. `type` is `Call`'s id, or that of a wire name. It
  /// fails, with nothing run, if the message is not one to handle, and throws what ends the actor.
  /// `responder` is left as it was unless it has been answered or promised, or the method goes on
  /// as a `ConcurrentCall`.
  Result<void> invoke(std::uint64_t type, detail::Envelope& message, detail::Responder& responder);

  struct Opened {
    nb::handle method;
    std::string_view name;  // Empty for a message by wire name. It lasts as long as the dispatcher.
    nb::object arguments;   // The list `[kwargs or None, *args]`.
  };
  // The two halves of `invoke`, which need the GIL.
  Result<Opened> open(std::uint64_t type, detail::Envelope& message);
  void run(nb::handle method, nb::object arguments, Request request, detail::Responder& unanswered,
           bool is_asked);

 private:
  struct Found {
    Held method;
    const char* label;  // For the `baton` command.
  };
  struct NameHash : std::hash<std::string_view> {
    using is_transparent = void;
  };

  Opened open_call(detail::Envelope& message);
  Opened open_named(std::uint64_t type, detail::Envelope& message);

  nb::handle runner_;
  std::unordered_map<std::string, Found, NameHash, std::equal_to<>> by_name_;
  std::unordered_map<std::uint64_t, Found> by_wire_id_;
};

}  // namespace baton::python
