#pragma once

#include <cstdint>
#include <string>
#include <utility>

#include "baton/detail/channel_cursor.hpp"

// Every receiver gets every message, and no tensor is copied. The last `capacity` messages are
// kept, and a receiver that falls further behind misses the oldest. The ends are otherwise as in
// <baton/watch.hpp>.

namespace baton {

/// Why a `BroadcastReceiver` gave no message.
struct BroadcastError {
  Error error;
  /// How many messages the receiver was too slow for. If any, the kind is `full`, and the next call
  /// gives the oldest that is left.
  std::uint64_t missed = 0;

  [[nodiscard]] ErrorKind kind() const noexcept { return error.kind(); }
  operator Error() const noexcept { return error; }
};

/// One thread uses it at a time: give each a copy, which goes on from where the original is.
template <class T>
class BroadcastReceiver {
 public:
  /// Waits up to `timeout` for the next message. It fails with:
  /// - `full`, once for each run of messages that it has missed;
  /// - `closed` once every sender is gone and all that is kept has been received. If one was lost,
  ///   the error `is_cut_off`;
  /// - `timed_out`, or `would_block` in a handler on a shared worker.
  Result<T, BroadcastError> recv(Timeout timeout = Timeout::never()) { return receive(timeout); }

  /// As `recv`, but fails with `would_block` rather than wait.
  Result<T, BroadcastError> try_recv() { return receive(std::nullopt); }

  /// As `WatchReceiver::fd`. It is readable while `try_recv` has a message, a miss or the close to
  /// report.
  Result<int> fd() { return end_.fd(); }

  /// A receiver that starts after the last message to have reached this node.
  [[nodiscard]] BroadcastReceiver resubscribe() const { return BroadcastReceiver(end_.at_end()); }

 private:
  friend detail::channels::Access;
  explicit BroadcastReceiver(detail::channels::Cursor end) noexcept : end_(std::move(end)) {}

  Result<T, BroadcastError> receive(detail::channels::Patience patience) {
    auto step = end_.step(patience);
    if (step.is_err()) return BroadcastError{std::move(step).error()};
    if (!step->message) {
      return BroadcastError{detail::channels::lag_error(step->missed), step->missed};
    }
    auto message = detail::channels::copy_from<T>(*step->message);
    if (message.is_err()) return BroadcastError{std::move(message).error()};
    return *std::move(message);
  }

  detail::channels::Cursor end_;
};

/// Safe to use from any thread. All receivers see the messages of all senders in one order.
template <class T>
class BroadcastSender {
 public:
  /// Never waits for a receiver. Failure hands the message back, with `closed` if every receiver is
  /// gone. Away from the node that made the broadcast, it waits while that node is behind, and can
  /// then fail with `timed_out` or `would_block`.
  SendResult<T> send(T message, Timeout timeout = Timeout::never()) const {
    return end_.send(std::move(message), timeout);
  }

  /// For a handler, as `Context::tell`: it never blocks, and a failure reaches `on_undelivered`.
  void send(T message, Context& context) const { end_.post(context, std::move(message)); }

  /// A receiver of what is sent from now on. The future is ready at once in the node that made the
  /// broadcast. It fails with `closed` if every receiver is gone.
  Future<BroadcastReceiver<T>> subscribe() const { return end_.subscribe<BroadcastReceiver<T>>(); }

  /// Whether every receiver is known to be gone.
  [[nodiscard]] bool is_closed() const { return end_.is_closed(); }

  /// Waits until `is_closed`. Fails with `timed_out`, or `would_block` on a shared worker.
  Result<void> wait_closed(Timeout timeout = Timeout::never()) const {
    return end_.await_close(timeout);
  }

 private:
  friend detail::channels::Access;
  explicit BroadcastSender(detail::channels::Writing end) noexcept : end_(std::move(end)) {}

  detail::channels::Writing end_;
};

template <class T>
struct Broadcast {
  BroadcastSender<T> sender;
  BroadcastReceiver<T> receiver;
};

template <class T>
Result<Broadcast<T>> Node::broadcast(std::uint32_t capacity) const {
  using detail::channels::Kind;
  detail::channels::check_shareable<T>();
  return detail::channels::Access::wrap_both<Broadcast<T>>(
      detail::channels::Cursor::open(messaging(), Kind::broadcast, capacity, nullptr));
}

namespace detail {

template <class T>
struct Codec<BroadcastSender<T>>
    : channels::Access::Codec<BroadcastSender<T>, channels::Kind::broadcast> {
  static std::string name() { return generic_name("BroadcastSender", {scoped_name<T>()}); }
};

template <class T>
struct Codec<BroadcastReceiver<T>>
    : channels::Access::Codec<BroadcastReceiver<T>, channels::Kind::broadcast> {
  static std::string name() { return generic_name("BroadcastReceiver", {scoped_name<T>()}); }
};

}  // namespace detail
}  // namespace baton
