#pragma once

#include <cstddef>
#include <iterator>
#include <optional>
#include <string>
#include <utility>

#include "baton/detail/stream_reader.hpp"
#include "baton/future.hpp"

namespace baton {

/// The items of a handler that returns a `Generator<T>`, from `ActorRef::stream`. The generator
/// runs a bounded way ahead of the reader. Dropping the stream closes it, and until it has ended it
/// keeps its actor running. Threads may share one: each item then goes to one of them.
template <class T>
class [[nodiscard("dropping it closes the stream")]] Stream {
 public:
  /// For a range-for, which throws what `next` fails with.
  class Iterator {
   public:
    using value_type = T;
    using difference_type = std::ptrdiff_t;

    T& operator*() const { return *item_; }
    Iterator& operator++() {
      item_.reset();
      if (auto item = stream_->next().unwrap()) item_.emplace(*std::move(item));
      return *this;
    }
    void operator++(int) { ++*this; }
    bool operator==(std::default_sentinel_t /*end*/) const noexcept { return !item_; }

   private:
    friend Stream;
    explicit Iterator(Stream& stream) : stream_(&stream) { ++*this; }

    Stream* stream_;
    mutable std::optional<T> item_;
  };

  /// For the library: `ActorRef::stream` makes one.
  explicit Stream(detail::StreamReader reader) noexcept : reader_(std::move(reader)) {}

  /// Waits up to `timeout` for the next item. Gives none once the generator has finished, or after
  /// `close`. These end the stream, after the items before them, and every later call repeats them:
  /// - the error that the handler or its generator returned;
  /// - `closed`, naming the actor and the cause, if the actor ends or is restarted first;
  /// - `timed_out` once the stream's own timeout has passed.
  ///
  /// After these it may be called again:
  /// - `timed_out`, or `would_block` in a handler on a shared worker: use `ready` there;
  /// - `type_mismatch` for an item from another program that is no `T`, which is then skipped.
  Result<std::optional<T>> next(Timeout timeout = Timeout::never()) {
    const auto item = BATON_TRY(reader_.take(timeout));
    if (!item) return std::optional<T>();
    return std::optional<T>(BATON_TRY(detail::open<T>(*item)));
  }

  /// Completes when `next` would not wait, and takes no item. It is for `Context::then`, `co_await`
  /// and whatever else waits for a future.
  Future<void> ready() { return detail::FutureAccess::future<void>(reader_.ready()); }

  /// A descriptor for `poll` or `epoll` that is readable while `next` would not wait. Do not read
  /// or close it: it lasts as long as the stream. The first call may fail with `exhausted`.
  Result<int> fd() { return reader_.fd(); }

  /// Drops the unread items, and has the actor destroy the generator, without waiting for that. A
  /// request that the actor has not begun is withdrawn. Any thread may call it, at any time.
  void close() { reader_.close(); }

  /// Waits for the first item.
  Iterator begin() { return Iterator(*this); }
  [[nodiscard]] std::default_sentinel_t end() const noexcept { return {}; }

 private:
  detail::StreamReader reader_;
};

namespace detail {

template <class Reply>
inline constexpr bool kIsStream = false;
template <class T>
inline constexpr bool kIsStream<Stream<T>> = true;

/// The name that a `Signature` has for a reply.
template <class Reply>
std::string reply_name() {
  if constexpr (kIsStream<Reply>) {
    return generic_name("Stream", {scoped_name<typename Reply::Iterator::value_type>()});
  } else {
    return scoped_name<Carried<Reply>>();
  }
}

/// `Reply` is what the handler of `M` gives its caller.
template <class Reply, class M>
Reply start_stream(const StrongRefPtr& to, M message, Timeout timeout) {
  static_assert(kIsStream<Reply>, "The handler of this message returns no Generator: use ask.");
  TypedEnvelope<M> typed(std::move(message));
  return Reply(StreamReader::start(to, typed, timeout));
}

}  // namespace detail
}  // namespace baton
