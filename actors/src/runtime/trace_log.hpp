#pragma once

#include <cstdint>
#include <string_view>

#include "baton/detail/function_ref.hpp"
#include "baton/down.hpp"
#include "transport/src/os/shared_memory.hpp"

namespace baton::detail::tracing {

/// One thing that happened, or is happening. Its texts are views.
struct Event {
  enum class Kind : std::uint8_t {
    handler,  ///< `name` is the method.
    wait,     ///< `name` is the target, and `value` the `Wait::Kind`.
    copy,     ///< `name` is the reason, and `value` the bytes.
    tell,     ///< `name` is the target.
    ask,      ///< The same. `value` is the address of its future's state.
    reply,    ///< A future has been read. `value` is that address.
    queued,   ///< A message was taken, and no handler began for it.
    end,      ///< Of the actor. `name` is the reason, and `value` its `Cause`.
    restart,  ///< `name` is the child.
  };

  /// An `end` that has yet to come, or a `begin` before the recording's.
  static constexpr std::int64_t kUnknown = 0;

  struct Fields {
    std::int64_t begin = kUnknown;  ///< Nanoseconds on the recorder's steady clock.
    std::int64_t end = kUnknown;
    ActorId actor;           ///< Zero for a thread that runs none.
    std::uint64_t flow = 0;  ///< The same for a send and its handler.
    std::uint64_t value = 0;
    std::uint64_t call = 0;  ///< The position of the handler that it is, or is part of, if known.
    std::uint32_t process = 0;  ///< As the recorder numbers them.
    std::uint32_t thread = 0;
  };

  Kind kind{};
  Fields fields;
  std::string_view track;  ///< The actor's name, or else the thread's.
  std::string_view name;
};

/// The shared memory of one recording, to which all its processes append. No writer waits for
/// another, so one that is killed spoils nothing. What does not fit is counted.
class TraceLog {
 public:
  /// Where an event is. Zero for one that was dropped.
  using Position = std::uint64_t;

  static constexpr std::size_t kMaxTextBytes = 255;

  /// The clock of the process that made the log.
  struct Origin {
    std::uint64_t id = 0;  ///< Of the recording.
    std::uint64_t time_namespace = 0;
    std::int64_t wall_offset = 0;  ///< The wall clock less the steady one.

    /// For the calling process, with a new id.
    static Origin here();
  };

  /// Takes `memory`, which is all zeros, for a new log.
  static Result<TraceLog> create(const Fd& memory);
  /// `refused` if another release made it. A forked child does not inherit the mapping.
  static Result<TraceLog> open(const Fd& memory);

  [[nodiscard]] const Origin& origin() const noexcept;
  [[nodiscard]] std::uint64_t dropped() const noexcept;

  /// Texts are cut to `kMaxTextBytes`.
  Position append(const Event& event) noexcept;
  void set_end(Position position, std::int64_t time) noexcept;

  /// Shows `visit` each event that is complete. Its texts last as long as the log.
  void read(FunctionRef<void(const Event&)> visit) const;

 private:
  struct Header;
  struct Record;

  explicit TraceLog(Mapping mapping) noexcept : mapping_(std::move(mapping)) {}
  static Result<TraceLog> map(const Fd& memory);
  [[nodiscard]] Header& header() const noexcept;

  Mapping mapping_;
};

}  // namespace baton::detail::tracing
