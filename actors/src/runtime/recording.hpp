#pragma once

#include <cstdint>
#include <utility>

#include "actors/src/runtime/trace_log.hpp"
#include "baton/detail/tracing.hpp"

// This process's part in a recording. Any thread may write, and none takes a lock to do so.

namespace baton::detail::tracing {

/// Has the process's methods timed while it exists, and perhaps the process recorded. A forked
/// child is neither.
class Subscription {
 public:
  Subscription();
  Subscription(const Subscription&) = delete;
  Subscription& operator=(const Subscription&) = delete;
  ~Subscription();

  /// At most once. `refused` if the process is in another recording.
  Result<void> record_into(const Fd& memory, std::uint32_t process);

 private:
  Generation generation_;
  bool records_ = false;
};

/// An event that has begun. It ends when this is destroyed, on any thread.
class Span {
 public:
  Span() = default;
  Span(std::uint64_t recording_id, TraceLog::Position position) noexcept
      : recording_(recording_id), position_(position) {}
  Span(Span&& other) noexcept
      : recording_(other.recording_), position_(std::exchange(other.position_, 0)) {}
  Span& operator=(Span other) noexcept {
    std::swap(recording_, other.recording_);
    std::swap(position_, other.position_);
    return *this;
  }
  ~Span() {
    if (position_ != 0) end();
  }

  [[nodiscard]] TraceLog::Position position() const noexcept { return position_; }
  /// Whether it is in the recording that is under way.
  [[nodiscard]] bool is_recorded() const noexcept;

 private:
  void end() const noexcept;

  std::uint64_t recording_ = 0;
  TraceLog::Position position_ = 0;
};

// These fill in the times, the process and the thread, and for an event with no actor the track.
// They do nothing unless the process is being recorded.

[[nodiscard]] Span record_begin(Event event) noexcept;
void record_instant(Event event) noexcept;
/// For what ends now. `began` is `kNever` if that was before the recording.
void record_past(Event event, Deadline began) noexcept;

/// Not zero, and no other message's on any host.
std::uint64_t new_flow() noexcept;

}  // namespace baton::detail::tracing
