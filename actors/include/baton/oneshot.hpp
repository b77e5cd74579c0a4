#pragma once

#include <string>
#include <utility>

#include "baton/detail/channel_ends.hpp"

// A channel for one message. Both ends are move-only, and otherwise as in <baton/channel.hpp>.

namespace baton {

template <class T>
class OneshotSender {
 public:
  OneshotSender(OneshotSender&&) noexcept = default;
  OneshotSender& operator=(OneshotSender&&) noexcept = default;
  ~OneshotSender() = default;

  /// Success uses the sender up: another send fails with `invalid_argument`. Failure hands the
  /// message back, with `closed` if the receiver is closed or gone. It waits only while the link to
  /// another process is full, and can then fail with `timed_out` or `would_block`.
  SendResult<T> send(T message, Timeout timeout = Timeout::never()) {
    auto sent = end_.send(std::move(message), timeout);
    if (sent.is_ok()) end_ = detail::channels::Writing(nullptr);
    return sent;
  }

  /// For a handler, as `Context::tell`: it never blocks, and a failure reaches `on_undelivered`.
  void send(T message, Context& context) {
    std::exchange(end_, detail::channels::Writing(nullptr)).post(context, std::move(message));
  }

  /// Whether this is used up, or the receiver is known to be closed or gone.
  [[nodiscard]] bool is_closed() const { return end_.is_closed(); }

  /// Waits until `is_closed`. Fails with `timed_out`, or `would_block` on a shared worker.
  Result<void> wait_closed(Timeout timeout = Timeout::never()) const {
    return end_.await_close(timeout);
  }

 private:
  friend detail::channels::Access;
  explicit OneshotSender(detail::channels::Writing end) noexcept : end_(std::move(end)) {}

  detail::channels::Writing end_;
};

template <class T>
class OneshotReceiver {
 public:
  /// Waits up to `timeout` for the message. Fails with `closed` if the sender went without sending
  /// or the message has been received, with `timed_out`, or with `would_block` on a shared worker.
  Result<T> recv(Timeout timeout = Timeout::never()) { return end_.receive<T>(timeout); }

  /// As `recv`, but fails with `would_block` rather than wait.
  Result<T> try_recv() { return end_.receive<T>(std::nullopt); }

  /// Makes a later send fail. A message that has been sent can still be received.
  void close() { end_.close(); }

  /// As `Receiver::fd`.
  Result<int> fd() { return end_.fd(); }

 private:
  friend detail::channels::Access;
  explicit OneshotReceiver(detail::channels::Reading end) noexcept : end_(std::move(end)) {}

  detail::channels::Reading end_;
};

template <class T>
struct Oneshot {
  OneshotSender<T> sender;
  OneshotReceiver<T> receiver;
};

template <class T>
Result<Oneshot<T>> Node::oneshot() const {
  using detail::channels::Kind;
  return detail::channels::Access::wrap_both<Oneshot<T>>(
      detail::channels::Reading::open(messaging(), Kind::oneshot, 1, Overflow::wait));
}

namespace detail {

template <class T>
struct Codec<OneshotSender<T>>
    : channels::Access::Codec<OneshotSender<T>, channels::Kind::oneshot, true> {
  static std::string name() { return generic_name("OneshotSender", {scoped_name<T>()}); }
};

template <class T>
struct Codec<OneshotReceiver<T>>
    : channels::Access::Codec<OneshotReceiver<T>, channels::Kind::oneshot, true> {
  static std::string name() { return generic_name("OneshotReceiver", {scoped_name<T>()}); }
};

}  // namespace detail
}  // namespace baton
