#pragma once

#include <utility>

#include "baton/detail/sending.hpp"
#include "baton/result.hpp"

namespace baton {

/// A send that failed, with the message handed back whole.
template <class M>
struct SendError {
  /// Its kind is `full`, `timed_out`, `closed` or `would_block`. For a message that can never be
  /// sent to another process it is `invalid_argument` or `exhausted`.
  Error error;
  M message;

  [[nodiscard]] ErrorKind kind() const noexcept { return error.kind(); }
  operator Error() const noexcept { return error; }
};

template <class M>
using SendResult = Result<void, SendError<M>>;

namespace detail {

template <class M>
SendResult<M> send_message(const StrongRefPtr& to, M&& message, Timeout timeout) {
  TypedEnvelope<M> typed(std::forward<M>(message));
  auto sent = send(to, typed, timeout);
  if (sent.is_ok()) return {};
  return SendError<M>{std::move(sent).error(), std::move(typed.message)};
}

}  // namespace detail
}  // namespace baton
