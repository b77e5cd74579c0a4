#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <ctime>
#include <memory>
#include <string_view>

#include "actors/src/actor/method_times.hpp"
#include "baton/detail/tracing.hpp"
#include "transport/src/os/light_mutex.hpp"

namespace baton::detail {

class Envelope;
class Target;

/// One call of a method, which is timed and recorded until this is destroyed, on any thread. It is
/// empty unless the `baton` command was attached when the call began.
class HandlerSpan {
 public:
  explicit operator bool() const noexcept { return call_ != nullptr; }
  /// In the recording, or zero.
  [[nodiscard]] std::uint64_t position() const noexcept;

 private:
  friend class Activity;

  struct Call;
  struct End {
    void operator()(Call* call) const noexcept;
  };

  std::unique_ptr<Call, End> call_;
};

/// A call that goes on after the turn in which it began. Only `span` ever changes.
struct KeptCall {
  const char* method = nullptr;
  std::int64_t began = 0;
  std::uint64_t position = 0;  ///< The span's.
  HandlerSpan span;
};

/// When an actor last began to run user code, whether it still does, and in which method. The
/// thread that runs the actor writes it, and any may read it. All is relaxed: it is shown, and
/// orders nothing.
class Activity {
 public:
  struct Reading {
    bool in_handler = false;
    std::chrono::nanoseconds age{};  ///< Since the last one began.
  };

  explicit Activity(const Target& actor) noexcept : actor_(actor) {}

  void begin() noexcept { began_.store(now(), std::memory_order_relaxed); }
  void end() noexcept {
    began_.store(-began_.load(std::memory_order_relaxed), std::memory_order_relaxed);
  }

  [[nodiscard]] Reading read() const noexcept {
    const auto began = began_.load(std::memory_order_relaxed);
    return {began > 0, std::chrono::nanoseconds(now() - (began > 0 ? began : -began))};
  }

  /// For a message that has a `trace_flow`: leads that to the method which begins next.
  void take_flow(Envelope& message) noexcept;
  /// `method` is a literal, or from `lasting_name`. It ends the method before, if there is one.
  void begin_method(const char* method) {
    // Release pairs with the acquire in `method`.
    method_.store(method, std::memory_order_release);
    if (tracing::is_watched()) [[unlikely]] {
      open_span(method);
    }
  }
  void end_method() noexcept {
    if (span_ || tracing::is_recording()) [[unlikely]] {
      close_span();
    }
    method_.store(nullptr, std::memory_order_relaxed);
  }

  /// In place of `end_method`, for a call that goes on until `end_kept`.
  [[nodiscard]] KeptCall keep_method() noexcept {
    const auto position = span_.position();
    return {method_.exchange(nullptr), began_.load(std::memory_order_relaxed), position,
            std::move(span_)};
  }
  void end_kept(KeptCall& call) const noexcept { end_span(call.span, call.method); }
  [[nodiscard]] static std::chrono::nanoseconds age_of(const KeptCall& call) noexcept {
    return std::chrono::nanoseconds(now() - call.began);
  }

  [[nodiscard]] const HandlerSpan& span() const noexcept { return span_; }
  /// Null between handlers, and for one that is kept.
  [[nodiscard]] const char* method() const noexcept {
    return method_.load(std::memory_order_acquire);
  }
  [[nodiscard]] MethodTimes::ByMethod method_times() const;

 private:
  /// Right to a few milliseconds, and several times as fast as the exact clock.
  static std::int64_t now() noexcept {
    timespec time{};
    ::clock_gettime(CLOCK_MONOTONIC_COARSE, &time);
    return (time.tv_sec * std::nano::den) + time.tv_nsec;
  }

  void open_span(const char* method);
  void close_span() noexcept;
  void end_span(HandlerSpan& span, const char* method) const noexcept;

  const Target& actor_;
  std::atomic<std::int64_t> began_{-now()};  // Negated between handlers.
  std::atomic<const char*> method_{nullptr};
  HandlerSpan span_;
  std::uint64_t flow_ = 0;
  mutable LightMutex times_mutex_;
  std::shared_ptr<MethodTimes> times_;
};

/// A copy of `name` that is never freed, so that it can be shown after its actor has ended.
const char* lasting_name(std::string_view name);

}  // namespace baton::detail
