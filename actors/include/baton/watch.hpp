#pragma once

#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "baton/detail/channel_cursor.hpp"

// One value that senders replace and receivers observe, in any threads and processes. Both ends can
// be copied, travel in messages and outlive their node. It closes, for good, when either kind of
// end is all gone. <baton/fork.hpp> says what a forked child can use.

namespace baton {

/// One thread uses it at a time: give each a copy, which has seen what the original has.
template <class T>
class WatchReceiver {
 public:
  /// A copy of the latest value that has reached this node, which is now seen. Its tensors are not
  /// copied. It succeeds after the close too. Only a receiver that has just come from another node
  /// has to wait for a value, and can fail as `changed` does.
  Result<T> get(Timeout timeout = Timeout::never()) {
    return detail::channels::copy_from<T>(*BATON_TRY(end_.latest(timeout)));
  }

  /// Whether there is a value that this has not seen. `closed` if there never will be.
  Result<bool> has_changed() const { return end_.has_changed(); }

  /// Waits for a value that this has not seen, and marks it seen. Fails with `closed` if there is
  /// none and every sender is gone, with `timed_out`, or with `would_block` on a shared worker.
  Result<void> changed(Timeout timeout = Timeout::never()) { return end_.await_change(timeout); }

  /// The first value that `predicate` accepts, starting with the current one. Fails as `changed`
  /// does.
  template <class Predicate>
  Result<T> wait_for(Predicate predicate, Timeout timeout = Timeout::never()) {
    std::optional<T> value;
    BATON_TRY(end_.await(timeout, [&](detail::Envelope& envelope) -> Result<bool> {
      value.emplace(BATON_TRY(detail::channels::copy_from<T>(envelope)));
      return static_cast<bool>(predicate(std::as_const(*value)));
    }));
    return *std::move(value);
  }

  /// A descriptor for `poll` or `epoll` that is readable while there is a value that this has not
  /// seen, and after the close. Do not read or close it: it lasts until this receiver is dropped or
  /// assigned to, and a copy has its own. The first call opens it, and may fail with `exhausted`.
  Result<int> fd() { return end_.fd(); }

 private:
  friend detail::channels::Access;
  explicit WatchReceiver(detail::channels::Cursor end) noexcept : end_(std::move(end)) {}

  detail::channels::Cursor end_;
};

/// Safe to use from any thread.
template <class T>
class WatchSender {
 public:
  /// Replaces the value, and never waits for a receiver. Failure hands it back, with `closed` if
  /// every receiver is gone. Away from the node that made the watch, it waits while that node is
  /// behind, and can then fail with `timed_out` or `would_block`.
  SendResult<T> send(T value, Timeout timeout = Timeout::never()) const {
    return end_.send(std::move(value), timeout);
  }

  /// For a handler, as `Context::tell`: it never blocks, and a failure reaches `on_undelivered`.
  void send(T value, Context& context) const { end_.post(context, std::move(value)); }

  /// A receiver that has seen the current value. The future is ready at once in the node that made
  /// the watch. It fails with `closed` if every receiver is gone.
  Future<WatchReceiver<T>> subscribe() const { return end_.subscribe<WatchReceiver<T>>(); }

  /// Whether every receiver is known to be gone.
  [[nodiscard]] bool is_closed() const { return end_.is_closed(); }

  /// Waits until `is_closed`. Fails with `timed_out`, or `would_block` on a shared worker.
  Result<void> wait_closed(Timeout timeout = Timeout::never()) const {
    return end_.await_close(timeout);
  }

 private:
  friend detail::channels::Access;
  explicit WatchSender(detail::channels::Writing end) noexcept : end_(std::move(end)) {}

  detail::channels::Writing end_;
};

template <class T>
struct Watch {
  WatchSender<T> sender;
  WatchReceiver<T> receiver;  ///< It has seen the initial value.
};

template <class T>
Result<Watch<T>> Node::watch(T initial) const {
  using detail::channels::Kind;
  detail::channels::check_shareable<T>();
  return detail::channels::Access::wrap_both<Watch<T>>(detail::channels::Cursor::open(
      messaging(), Kind::watch, 1, std::make_unique<detail::TypedEnvelope<T>>(std::move(initial))));
}

namespace detail {

template <class T>
struct Codec<WatchSender<T>> : channels::Access::Codec<WatchSender<T>, channels::Kind::watch> {
  static std::string name() { return generic_name("WatchSender", {scoped_name<T>()}); }
};

template <class T>
struct Codec<WatchReceiver<T>> : channels::Access::Codec<WatchReceiver<T>, channels::Kind::watch> {
  static std::string name() { return generic_name("WatchReceiver", {scoped_name<T>()}); }
};

}  // namespace detail
}  // namespace baton
