#pragma once

#include <cstdint>
#include <memory>
#include <utility>

#include "baton/detail/channel_ends.hpp"

// The untyped core of the receivers of a watch and of a broadcast.

namespace baton::detail {
class Waker;
}  // namespace baton::detail

namespace baton::detail::channels {

class CursorReadiness;
class History;

/// A message that many receivers read, and none may take apart.
using SharedEnvelope = std::shared_ptr<Envelope>;

template <class T>
constexpr void check_shareable() {
  static_assert(!holds_unique<T>(),
                "Every receiver gets the message, so it cannot hold anything that has one owner, "
                "such as a TensorMut: freeze the tensor, or use a channel.");
}

template <class T>
Result<T> copy_from(Envelope& envelope) {
  check_shareable<T>();
  if (const void* object = envelope.object(&kTypeTag<T>)) return T(*static_cast<const T*>(object));
  return transcode<T>([&](const Writer& writer) { envelope.write(writer); });
}

/// A place among the numbered messages of a watch or a broadcast.
class Cursor {
 public:
  struct Step {
    SharedEnvelope message;  ///< Null if any were missed.
    std::uint64_t missed = 0;
  };

  /// `initial` is a watch's first value, and null for a broadcast.
  static Result<std::pair<Writing, Cursor>> open(Messaging& messaging, Kind kind,
                                                 std::uint32_t capacity, EnvelopePtr initial);

  /// Moves past the next message, or else past those that are no longer kept.
  Result<Step> step(Patience patience);
  [[nodiscard]] Cursor at_end() const;
  /// Wakes `waker` once, at the next message or the close. Look once more afterwards.
  Result<void> on_change(std::shared_ptr<Waker> waker) const;
  Result<int> fd() const;
  [[nodiscard]] SelectablePtr selectable() const;

  // For a watch, which keeps one message.

  Result<SharedEnvelope> latest(Timeout timeout) { return see(0, timeout); }
  Result<bool> has_changed() const;
  Result<void> await_change(Timeout timeout);
  /// Shows `accept` the latest message, and each that replaces it, until it says true.
  Result<void> await(Timeout timeout, FunctionRef<Result<bool>(Envelope&)> accept);

  void write(const Writer& writer) const;
  static Result<Cursor> read(const Reader& reader, Kind kind);

 private:
  class Source;

  /// Null until it is needed. It follows a move, and a copy starts without it.
  struct OwnReadiness {
    OwnReadiness() = default;
    OwnReadiness(const OwnReadiness& /*other*/) noexcept {}
    OwnReadiness(OwnReadiness&&) noexcept = default;
    OwnReadiness& operator=(OwnReadiness other) noexcept {
      state.swap(other.state);
      return *this;
    }
    ~OwnReadiness();

    std::shared_ptr<CursorReadiness> state;
  };

  Cursor(std::shared_ptr<const Source> source, std::uint64_t next) noexcept
      : source_(std::move(source)), next_(next) {}

  Result<History*> history() const;
  Result<std::shared_ptr<CursorReadiness>> readiness() const;
  void move_to(std::uint64_t next);
  /// Waits for a message whose number is at least `from`, and moves past it.
  Result<SharedEnvelope> see(std::uint64_t from, Timeout timeout);

  std::shared_ptr<const Source> source_;
  std::uint64_t next_;
  mutable OwnReadiness readiness_;
};

/// Says how many messages a receiver has missed.
Error lag_error(std::uint64_t missed);

}  // namespace baton::detail::channels
