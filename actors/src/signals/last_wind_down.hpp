#pragma once

// A supervised ref points at a mailbox in the supervisor's process. If SIGTERM ended that process
// at once, its children could no longer reach each other, and the mail in those mailboxes would be
// lost.

namespace baton::detail {

class Surveyor;

struct LastWindDown {
  /// Called first, on the wind-down's thread.
  void (*stop_program)() = nullptr;
  /// Ends the process.
  void (*die)() = nullptr;
};

/// Has `begin_last_wind_down` work until the node shuts down. It does nothing if that is so
/// already, or if there is no descriptor to spare. One thread may call it at a time.
void prepare_last_wind_down(Surveyor& surveyor, LastWindDown steps);

/// For a signal handler. False if nothing is prepared. Otherwise the node winds down, if it has
/// supervised children, and then `die` is called.
bool begin_last_wind_down() noexcept;

}  // namespace baton::detail
