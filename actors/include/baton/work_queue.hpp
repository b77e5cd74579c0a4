#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>

#include "baton/detail/work_queue_ends.hpp"

// A bounded queue from many senders to many receivers on one host, each item to one receiver. It
// lives in the node that made it. Both ends are cheap to copy, are safe to use from any thread and
// in a forked child, and can travel in messages.
//
//     auto [sender, receiver] = node.work_queue<int>(16).unwrap();
//     sender.send(7).unwrap();
//     const auto other = receiver;  // For another thread or process.
//     assert(other.recv().unwrap() == 7 && receiver.try_recv().is_err());
//
// An end that has travelled connects to the queue at its first use, which may take a second past
// any timeout. That fails with `exhausted` if 1,024 are connected, and with `invalid_argument` on
// another host.

namespace baton {

template <class T>
class WorkSender {
 public:
  /// Waits up to `timeout` for room. Failure hands the item back: `closed` once every receiver is
  /// gone or the queue's node has ended, `timed_out`, or `would_block` on a shared worker.
  SendResult<T> send(T item, Timeout timeout = Timeout::never()) const {
    return put(std::move(item), timeout);
  }

  /// As `send`, but fails with `full` rather than wait for room.
  SendResult<T> try_send(T item) const { return put(std::move(item), std::nullopt); }

 private:
  friend detail::channels::Access;
  explicit WorkSender(detail::work_queue::Sending end) noexcept : end_(std::move(end)) {}

  SendResult<T> put(T&& item, detail::channels::Patience patience) const {
    detail::TypedEnvelope<T> typed(std::move(item));
    auto sent = end_.send(typed, patience);
    if (sent.is_ok()) return {};
    return SendError<T>{std::move(sent).error(), std::move(typed.message)};
  }

  detail::work_queue::Sending end_;
};

template <class T>
class WorkReceiver {
 public:
  /// As `recv`, but the end of a stream that has finished is no error, and gives nothing.
  Result<std::optional<T>> next(Timeout timeout = Timeout::never()) const {
    const auto envelope = BATON_TRY(end_.take_unless_finished(timeout));
    if (!envelope) return std::optional<T>();
    return std::optional<T>(BATON_TRY(detail::open<T>(*envelope)));
  }

  /// Waits up to `timeout` for an item, and a second more while the queue has any. It fails with:
  /// - `closed` once every sender is gone and every item has been taken. The error `is_cut_off` if
  ///   a sender was lost, or if the queue's node has ended first;
  /// - `timed_out`, or always `would_block` on a shared worker;
  /// - `type_mismatch` for an item that is no `T`, or `invalid_argument` for one that cannot leave
  ///   the queue's process. That item is then skipped.
  Result<T> recv(Timeout timeout = Timeout::never()) const {
    return detail::open<T>(*BATON_TRY(end_.take(timeout)));
  }

  /// As `recv`, but fails with `would_block` if the queue is empty and still open, and always with
  /// `invalid_argument` on a shared worker.
  Result<T> try_recv() const { return detail::open<T>(*BATON_TRY(end_.take(std::nullopt))); }

 private:
  friend detail::channels::Access;
  explicit WorkReceiver(detail::work_queue::Receiving end) noexcept : end_(std::move(end)) {}

  detail::work_queue::Receiving end_;
};

template <class T>
struct WorkQueue {
  WorkSender<T> sender;
  WorkReceiver<T> receiver;
};

template <class T>
Result<WorkQueue<T>> Node::work_queue(std::uint32_t capacity) const {
  return detail::channels::Access::wrap_both<WorkQueue<T>>(
      detail::work_queue::open_ends(messaging(), capacity));
}

namespace detail {

template <class T>
struct Codec<WorkSender<T>> : channels::Access::Codec<WorkSender<T>, channels::Kind::work_queue> {
  static std::string name() { return generic_name("WorkSender", {scoped_name<T>()}); }
};

template <class T>
struct Codec<WorkReceiver<T>>
    : channels::Access::Codec<WorkReceiver<T>, channels::Kind::work_queue> {
  static std::string name() { return generic_name("WorkReceiver", {scoped_name<T>()}); }
};

}  // namespace detail
}  // namespace baton
