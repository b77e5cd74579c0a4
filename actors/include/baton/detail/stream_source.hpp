#pragma once

#include <cstdint>
#include <memory>

#include "baton/detail/envelope.hpp"

// The untyped core of `Generator`, and how an actor's behavior serves a stream.

namespace baton {
class Context;
}  // namespace baton

namespace baton::detail {

/// The user's generator, in any language.
class StreamSource {
 public:
  virtual ~StreamSource() = default;
  /// For an actor that is ending: runs what the destructor cannot. Called on the actor's thread.
  virtual Result<void> close() { return {}; }
};

/// A C++ generator.
class ItemSource : public StreamSource {
 public:
  /// Gives `put` the next item, and whether that may be large. False if there is none.
  using Put = FunctionRef<void(Envelope& item, bool may_be_large)>;
  virtual Result<bool> next(Context& context, Put put) = 0;
};

// The wire ids of the request for a stream, and of the steps that its actor then queues for itself.
inline constexpr std::uint64_t kStreamRequestId = 0x6D61'6572'7473'0000;
inline constexpr std::uint64_t kStreamStepId = kStreamRequestId + 1;

constexpr bool is_stream_mail(std::uint64_t type) noexcept {
  return type == kStreamRequestId || type == kStreamStepId;
}

/// Handles such mail for a C++ actor. `dispatch` runs the handler of the message in a request, with
/// the responder of `mail`.
Result<void> serve_stream(Envelope& mail, Context& context,
                          FunctionRef<Result<void>(Envelope& message)> dispatch);

/// Whether `responder` is of a request for a stream. If not, this has refused the message.
[[nodiscard]] bool expect_stream(Responder& responder, Context& context);
/// Runs the first step of that stream.
void begin_stream(std::unique_ptr<ItemSource> source, Responder& responder, Context& context);

[[gnu::cold]] Error not_a_generator();

}  // namespace baton::detail
