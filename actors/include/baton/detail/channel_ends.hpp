#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <utility>

#include "baton/context.hpp"
#include "baton/node.hpp"
#include "baton/send_error.hpp"

// The untyped core of every sender, and of the receivers that have a queue to themselves.

namespace baton::detail::channels {

enum class Kind : std::uint8_t { channel, oneshot, watch, broadcast, work_queue };

/// How long a receiver waits. Empty for a `try_` call, which fails with `would_block` instead.
using Patience = std::optional<Timeout>;

class Writing {
 public:
  explicit Writing(StrongRefPtr strong) noexcept : strong_ref_(std::move(strong)) {}
  Writing(const Writing& other);
  Writing(Writing&& other) noexcept = default;
  Writing& operator=(const Writing& other) = default;
  Writing& operator=(Writing&& other) noexcept = default;
  ~Writing();

  template <class T>
  SendResult<T> send(T&& message, Timeout timeout) const {
    TypedEnvelope<T> typed(std::forward<T>(message));
    auto sent = send_envelope(typed, timeout);
    if (sent.is_ok()) return {};
    return SendError<T>{std::move(sent).error(), std::move(typed.message)};
  }

  template <class T>
  void post(Context& context, T&& message) const {
    TypedEnvelope<T> typed(std::forward<T>(message));
    ContextAccess::post(context, strong_ref_, typed);
  }

  template <class Subscriber>
  Future<Subscriber> subscribe() const {
    return FutureAccess::future<Subscriber>(request_subscription());
  }

  [[nodiscard]] const StrongRefPtr& strong_ref() const noexcept { return strong_ref_; }
  [[nodiscard]] bool is_closed() const;
  Result<void> await_close(Timeout timeout) const;

  void write(const Writer& writer) const { write_strong_ref(writer, strong_ref_); }
  static Result<Writing> read(const Reader& reader, Kind kind);

 private:
  Result<void> send_envelope(EnvelopeOffer offered, Timeout timeout) const;
  [[nodiscard]] std::shared_ptr<ReplySlot> request_subscription() const;

  StrongRefPtr strong_ref_;
};

class Reading {
 public:
  static Result<std::pair<Writing, Reading>> open(Messaging& messaging, Kind kind,
                                                  std::uint32_t capacity, Overflow overflow);

  Reading(Reading&& other) noexcept;
  Reading& operator=(Reading&& other) noexcept;
  ~Reading();

  template <class T>
  Result<T> receive(Patience patience) const {
    return detail::open<T>(*BATON_TRY(take_or_warn(patience)));
  }
  /// As `take`, and logs a cut once, since a loop until any error would miss it.
  Result<EnvelopePtr> take_or_warn(Patience patience) const;
  Result<EnvelopePtr> take(Patience patience) const;
  /// As `take`, but null at the end of a stream that has finished.
  Result<EnvelopePtr> take_unless_finished(Patience patience) const;
  /// What those fail with after `timeout`, for a caller that has waited in slices.
  [[nodiscard]] Error timed_out(Timeout timeout) const;
  /// Null unless one is queued in this node.
  [[nodiscard]] EnvelopePtr take_queued() const;

  void close() const;
  Result<int> fd() const;
  [[nodiscard]] SelectablePtr selectable() const;

  void write(const Writer& writer) const;
  static Result<Reading> read(const Reader& reader, Kind kind);

 private:
  class State;
  explicit Reading(std::unique_ptr<State> state) noexcept;
  Result<State*> state() const;

  std::unique_ptr<State> state_;
};

/// Each public end wraps one untyped `end_`.
struct Access {
  template <class End, class Untyped>
  static End wrap(Untyped untyped) noexcept {
    return End(std::move(untyped));
  }

  template <class End>
  static const auto& untyped(const End& end) noexcept {
    return end.end_;
  }

  template <class Ends, class Sending, class Receiving>
  static Result<Ends> wrap_both(Result<std::pair<Sending, Receiving>> opened) {
    auto [sender, receiver] = BATON_TRY(std::move(opened));
    return Ends{wrap<decltype(Ends::sender)>(std::move(sender)),
                wrap<decltype(Ends::receiver)>(std::move(receiver))};
  }

  template <class End, Kind kKind, bool kIsUnique = false>
  struct Codec {
    static constexpr bool kUnique = kIsUnique;
    static void write(const Writer& writer, const End& end) { end.end_.write(writer); }
    static Result<End> read(const Reader& reader) {
      return End(BATON_TRY(decltype(End::end_)::read(reader, kKind)));
    }
  };
};

}  // namespace baton::detail::channels
