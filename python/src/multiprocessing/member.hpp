#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "baton/node.hpp"
#include "baton/value.hpp"
#include "python/src/multiprocessing/tally.hpp"

namespace baton::python::mp {

class Inbox;

/// One process's use of a queue. Call it with the GIL, from any thread: it lets go of the GIL to
/// wait, and throws what a signal handler raises. It throws `closed` once the home is gone.
class Member {
 public:
  static std::shared_ptr<Member> join(const AnyRef& home);

  Member(AnyRef home, std::shared_ptr<Inbox> inbox, Tally tally, std::uint32_t index);
  Member(const Member&) = delete;
  Member& operator=(const Member&) = delete;
  ~Member();

  [[nodiscard]] const Tally& tally() const noexcept { return tally_; }

  /// False if the queue still has `capacity` messages after `timeout`. Zero is no limit.
  bool put(Value message, std::uint64_t capacity, Timeout timeout);
  /// Empty if the queue still has no message after `timeout`.
  std::optional<Value> get(Timeout timeout);
  /// A descriptor that becomes readable when `get` would not wait. Each call starts that anew.
  int watch();

  /// False if no task is unfinished.
  bool finish_task();
  /// Waits until none is, and says how many have been abandoned since the last call.
  std::uint64_t await_tasks();
  /// The tasks that this process has taken may yet be finished by another.
  void leave_in_order() noexcept;

 private:
  [[nodiscard]] detail::Runtime& runtime() const;
  bool reserve(std::uint64_t capacity);
  bool await_room(std::uint64_t capacity, Timeout timeout);
  void unreserve() noexcept;
  void nudge_if_any_are_queued();
  Result<detail::EnvelopePtr> await_offer(Timeout timeout);
  Result<detail::EnvelopePtr> await_straggler();
  [[nodiscard]] Result<void> check_open() const;

  AnyRef home_;
  std::shared_ptr<Inbox> inbox_;
  Tally tally_;
  std::uint32_t index_;
  Slot& slot_;
  std::uint64_t abandoned_seen_ = 0;
};

}  // namespace baton::python::mp
