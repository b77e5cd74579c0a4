#pragma once

#include <deque>
#include <limits>
#include <optional>

#include "patterns/src/collectives/control_plane.hpp"

namespace baton::detail::collectives {

/// How ranks keep in step, agree on each operation, and learn that one is gone.
///
/// An operation is a few *steps*, at each of which every rank sends a message to every other and
/// waits for theirs. The first compares their calls. After the last nobody needs anything of
/// anybody, so a rank that has finished may exit without failing those that are slower.
class Lockstep {
 public:
  Lockstep(Place place, Receiver<ControlMessage> inbox, std::unique_ptr<ControlPlane> control);
  Lockstep(const Lockstep&) = delete;
  Lockstep& operator=(const Lockstep&) = delete;
  /// Tells the others that this rank has left.
  ~Lockstep();

  [[nodiscard]] Place place() const noexcept { return place_; }

  /// Runs one operation. What `body` fails with before the first step is every rank's error, and
  /// the group goes on; after it, the group has failed.
  Result<void> run(std::string call, WaitLimit& limit, FunctionRef<Result<void>()> body);

  // For a `body`.

  [[nodiscard]] const WaitLimit& limit() const noexcept { return *limit_; }
  /// Takes the first step, unless it has been taken.
  Result<void> agree();
  /// A step that lends the piece of `messages[r]` to rank `r`, and gives what each has lent.
  Result<std::vector<ControlMessage>> lend(std::vector<ControlMessage> messages) {
    return step(std::move(messages));
  }
  /// The same for texts. It is never the first step.
  Result<std::vector<std::string>> tell(std::vector<std::string> texts);
  /// Polls until `is_done`, the deadline or the loss of a rank.
  Result<void> await(std::string_view awaited, FunctionRef<Result<bool>()> is_done);
  /// For an error of another library's: the loss of a rank, if word of one soon follows it.
  Error explain(const Error& symptom);

  // For regrouping.

  /// Fails the group, if it has not failed, and gives `contact` to the others.
  Result<void> offer(const std::string& contact, WaitLimit& limit);
  /// Every rank's next contact, or nothing for one that has died or left. Once any has moved, none.
  Result<std::vector<std::optional<std::string>>> collect_contacts(WaitLimit& limit);
  /// Fails if a rank has since gone, or given another contact. Only until this one takes a step
  /// with them, after which each may leave this lockstep.
  Result<void> check_contacts(const std::vector<std::optional<std::string>>& contacts);
  /// Tells the others that this rank is in the last new group that all had reached.
  void move_on();
  [[nodiscard]] bool has_any_moved() const noexcept { return has_any_moved_; }

 private:
  struct Other {
    std::deque<ControlMessage> steps;
    std::deque<std::string> contacts;
    std::uint64_t closings = 0;
    bool is_gone = false;
  };

  Result<std::vector<ControlMessage>> step(std::vector<ControlMessage> messages);
  Result<void> compare_calls(const std::vector<ControlMessage>& messages);
  Result<void> close();

  /// Records the next message, if one comes within `longest`.
  Result<bool> listen(std::chrono::nanoseconds longest);
  /// Records those that have come.
  Result<void> catch_up();
  void record(ControlMessage message);
  void lose(const ControlMessage& message, std::uint64_t finished);

  /// Makes `error` that of every later operation, unless there is one, and tells the others.
  Error fail(const Error& error);
  Error fail_here(const Error& error);
  void announce(const ControlMessage& message);

  Place place_;
  std::vector<int> other_ranks_;
  Receiver<ControlMessage> inbox_;
  std::unique_ptr<ControlPlane> control_;
  std::vector<Other> others_;
  std::uint64_t finished_ = 0;

  /// Why a rank takes no more steps, and the first operation that this spoils.
  std::optional<Error> loss_;
  std::uint64_t first_spoilt_ = std::numeric_limits<std::uint64_t>::max();
  std::optional<Error> failure_;
  bool has_moved_ = false;
  bool has_any_moved_ = false;

  // The operation that is running.
  std::string call_;
  WaitLimit* limit_ = nullptr;
  bool has_begun_ = false;
  bool is_called_off_ = false;
};

}  // namespace baton::detail::collectives
