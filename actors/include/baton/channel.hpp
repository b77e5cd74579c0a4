#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "baton/detail/channel_ends.hpp"

// A bounded queue from many senders to one receiver, in any threads and processes. Both ends can
// travel in messages and outlive their node. <baton/fork.hpp> says what a forked child can use.
//
//     auto [sender, receiver] = node.channel<int>(16).unwrap();
//     std::jthread producer([sender = std::move(sender)] { sender.send(7).unwrap(); });
//     int sum = 0;
//     while (auto item = receiver.next().unwrap()) sum += *item;  // Until no sender is left.
//     assert(sum == 7);

namespace baton {

/// Cheap to copy, and safe to use from any thread. The channel closes when no process has one.
template <class T>
class Sender {
 public:
  /// Waits up to `timeout` for room. Failure hands the message back: `closed` if the receiver is
  /// closed or gone, `timed_out`, `full` under `Overflow::refuse`, or `would_block` in a handler on
  /// a shared worker.
  SendResult<T> send(T message, Timeout timeout = Timeout::never()) const {
    return end_.send(std::move(message), timeout);
  }

  /// As `send`, but fails with `full` rather than wait.
  SendResult<T> try_send(T message) const { return end_.send(std::move(message), detail::kNoWait); }

  /// For a handler, as `Context::tell`: it never blocks, and a failure reaches `on_undelivered`.
  void send(T message, Context& context) const { end_.post(context, std::move(message)); }

  /// Whether the receiver is known to be closed or gone. Word from another process takes a moment.
  [[nodiscard]] bool is_closed() const { return end_.is_closed(); }

  /// Waits until `is_closed`. Fails with `timed_out`, or `would_block` on a shared worker.
  Result<void> wait_closed(Timeout timeout = Timeout::never()) const {
    return end_.await_close(timeout);
  }

 private:
  friend detail::channels::Access;
  explicit Sender(detail::channels::Writing end) noexcept : end_(std::move(end)) {}

  detail::channels::Writing end_;
};

/// Move-only, though threads may share one: each message then goes to one of them. Dropping it
/// closes the channel and drops what is queued.
template <class T>
class Receiver {
 public:
  /// As `recv`, but the end of a stream that has finished is no error, and gives nothing. So a loop
  /// over it cannot take a stream that is cut off for a whole one.
  Result<std::optional<T>> next(Timeout timeout = Timeout::never()) {
    const auto envelope = BATON_TRY(end_.take_unless_finished(timeout));
    if (!envelope) return std::optional<T>();
    return std::optional<T>(BATON_TRY(detail::open<T>(*envelope)));
  }

  /// Waits up to `timeout` for a message. It fails with:
  /// - `closed` once every sender is gone and all that they sent has been received. If one
  ///   was lost, as with its process, the error `is_cut_off` and names it;
  /// - `timed_out`, or `would_block` in a handler on a shared worker;
  /// - `type_mismatch` for a message from another program that is no `T`, which is then skipped.
  Result<T> recv(Timeout timeout = Timeout::never()) { return end_.receive<T>(timeout); }

  /// As `recv`, but fails with `would_block` if the channel is empty and still open.
  Result<T> try_recv() { return end_.receive<T>(std::nullopt); }

  /// Waits and fails as `recv` does for one message, then appends it and those queued behind it,
  /// `limit` at most, and says how many. After a `type_mismatch`, those appended so far stay.
  Result<std::size_t> recv_many(std::vector<T>& messages, std::size_t limit,
                                Timeout timeout = Timeout::never()) {
    std::size_t count = 0;
    for (; count < limit; ++count) {
      const auto envelope = count == 0 ? BATON_TRY(end_.take_or_warn(timeout)) : end_.take_queued();
      if (!envelope) break;
      messages.push_back(BATON_TRY(detail::open<T>(*envelope)));
    }
    return count;
  }

  /// Makes later sends fail. What is queued can still be received.
  void close() { end_.close(); }

  /// A descriptor for `poll` or `epoll` that is readable while `try_recv` has a message or the
  /// close to report. Do not read or close it: it lasts until this receiver is dropped or sent to
  /// another node. The first call opens it, and may fail with `exhausted`.
  Result<int> fd() { return end_.fd(); }

 private:
  friend detail::channels::Access;
  explicit Receiver(detail::channels::Reading end) noexcept : end_(std::move(end)) {}

  detail::channels::Reading end_;
};

template <class T>
struct Channel {
  Sender<T> sender;
  Receiver<T> receiver;
};

template <class T>
Result<Channel<T>> Node::channel(std::uint32_t capacity, Overflow overflow) const {
  using detail::channels::Kind;
  return detail::channels::Access::wrap_both<Channel<T>>(
      detail::channels::Reading::open(messaging(), Kind::channel, capacity, overflow));
}

namespace detail {

template <class T>
struct Codec<Sender<T>> : channels::Access::Codec<Sender<T>, channels::Kind::channel> {
  static std::string name() { return generic_name("Sender", {scoped_name<T>()}); }
};

template <class T>
struct Codec<Receiver<T>> : channels::Access::Codec<Receiver<T>, channels::Kind::channel, true> {
  static std::string name() { return generic_name("Receiver", {scoped_name<T>()}); }
};

}  // namespace detail
}  // namespace baton
