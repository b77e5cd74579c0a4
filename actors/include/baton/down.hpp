#pragma once

#include <chrono>
#include <compare>
#include <cstdint>
#include <iosfwd>
#include <string>

#include "baton/message.hpp"

namespace baton {

/// Names one actor in every process, and is never used again.
struct ActorId {
  std::uint64_t node = 0;
  std::uint64_t number = 0;

  friend auto operator<=>(const ActorId&, const ActorId&) = default;
};
BATON_MESSAGE(ActorId, node, number)

/// The numbers travel between processes and never change.
enum class Cause : std::uint8_t {
  normal = 0,     ///< It was drained or stopped, its last ref was dropped, or its node shut down.
  error = 1,      ///< It threw, or an actor linked to it failed.
  killed = 2,     ///< By `kill()`.
  signal = 3,     ///< Its process died of the signal `code`.
  exit_code = 4,  ///< Its process exited with `code`.
  link_lost = 5,  ///< Its process is out of reach. Only the parent of a process can learn why.
  stalled = 6,    ///< See `SpawnOptions::kill_when_stalled_for`.
};

/// Why an actor ended.
struct Reason {
  Cause cause = Cause::normal;
  std::int32_t code = 0;
  std::string text;  ///< An exception's text, or other detail.

  [[nodiscard]] bool is_normal() const noexcept { return cause == Cause::normal; }
};
BATON_MESSAGE(Reason, cause, code, text)

/// What a monitor gets when an actor ends, after the last message that the actor sent it.
struct Down {
  ActorId actor;
  std::string name;
  Reason reason;
};
BATON_MESSAGE(Down, actor, name, reason)

/// What a monitoring actor's `on_stalled` gets: see `NodeOptions::stall_after`.
struct Stalled {
  ActorId actor;
  std::string name;
  std::chrono::nanoseconds duration{};
};

/// `died of signal 9 (Killed)`, and with a name, `"Relay" died of signal 9 (Killed)`.
std::string to_string(const Reason& reason);
std::string to_string(const Down& down);
std::ostream& operator<<(std::ostream& out, Cause cause);
std::ostream& operator<<(std::ostream& out, const Reason& reason);
std::ostream& operator<<(std::ostream& out, const Down& down);

}  // namespace baton
