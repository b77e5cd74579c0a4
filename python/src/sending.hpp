#pragma once

#include <cstdint>
#include <memory>
#include <string_view>

#include "python/src/references.hpp"

namespace baton::python {

/// What a message is to its receiver.
enum class Delivery : std::uint8_t {
  item = 0,     ///< For a channel.
  call = 1,     ///< A `Call` of the method that its name names.
  message = 2,  ///< Of the type that has that wire name.
};

/// A message that is ready to be sent, and can be offered until it has been.
class Outgoing {
 public:
  /// Taking snapshots counts against `timeout`, as waiting for room does.
  Outgoing(const StrongRefHandle& to, Delivery form, std::string_view name, nb::handle content,
           Timeout timeout);

  /// Waits for room until the timeout. Ctrl-C ends that.
  Result<void> send();
  /// False if there is no room now, and that is to be waited for.
  Result<bool> offer();
  /// Through the outbox of the actor that calls it.
  void post(detail::Actor& from);
  /// Makes it a request, which fails once `timeout` has passed since this was made.
  std::shared_ptr<detail::ReplySlot> expect_reply(Timeout timeout, std::string_view method);
  /// Makes it the request for a stream, which needs `expect_reply` next.
  std::shared_ptr<detail::StreamInbox> expect_stream();
  void fail_request(Error error);
  /// Lets go of the target and of an unsent message, which a traceback would keep with this.
  void discard();

  [[nodiscard]] detail::Target& target() const;

 private:
  void enclose_with_futures(Delivery form, std::string_view name, nb::handle content,
                            const EncodeOptions& options);
  Result<void> deliver(Timeout patience);
  void finish();

  detail::StrongRefPtr to_;
  Timeout timeout_;
  detail::Deadline begun_;  // Unset if there is no timeout.
  detail::EnvelopePtr envelope_;
  Moves moves_;
};

}  // namespace baton::python
