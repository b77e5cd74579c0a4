#pragma once

#include <deque>
#include <limits>
#include <optional>

#include "patterns/src/collectives/post.hpp"

namespace baton::detail::collectives {

/// The roll call: how ranks keep in step, agree on each operation, and learn that one is gone.
///
/// An operation is a few *steps*, at each of which every rank sends a note to every other and waits
/// for theirs. The first compares their calls. After the last nobody needs anything of anybody, so
/// a rank that has finished may exit without failing those that are slower.
class Roll {
 public:
  Roll(Place place, Receiver<Note> inbox, std::unique_ptr<Post> post);
  Roll(const Roll&) = delete;
  Roll& operator=(const Roll&) = delete;
  /// Tells the others that this rank has left.
  ~Roll();

  [[nodiscard]] Place place() const noexcept { return place_; }

  /// Runs one operation. What `body` fails with before the first step is every rank's error, and
  /// the group goes on; after it, the group has failed.
  Result<void> conduct(std::string call, Patience& patience, FunctionRef<Result<void>()> body);

  // For a `body`.

  [[nodiscard]] const Patience& patience() const noexcept { return *patience_; }
  /// Takes the first step, unless it has been taken.
  Result<void> agree();
  /// A step that lends `pieces[r]` to rank `r`, and gives what each has lent to this one.
  Result<std::vector<Tensor>> lend(std::vector<Tensor> pieces);
  /// The same for texts. It is never the first step.
  Result<std::vector<std::string>> tell(std::vector<std::string> texts);
  /// Polls until `is_done`, the deadline or the loss of a rank.
  Result<void> await(std::string_view awaited, FunctionRef<Result<bool>()> is_done);
  /// For an error of another library's: the loss of a rank, if word of one soon follows it.
  Error explain(const Error& symptom);

  // For regrouping.

  /// Fails the group, if it has not failed, and gives `card` to the others.
  Result<void> offer(const std::string& card, Patience& patience);
  /// Every rank's next card, or nothing for one that has died or left. Once any has moved, none.
  Result<std::vector<std::optional<std::string>>> collect_cards(Patience& patience);
  /// Fails if a rank has since gone, or given another card. Only until this one takes a step with
  /// them, after which each may leave this roll.
  Result<void> check_cards(const std::vector<std::optional<std::string>>& cards);
  /// Tells the others that this rank is in the last new group that all had reached.
  void move_on();
  [[nodiscard]] bool has_any_moved() const noexcept { return has_any_moved_; }

 private:
  struct Other {
    std::deque<Note> steps;
    std::deque<std::string> cards;
    std::uint64_t closings = 0;
    bool is_gone = false;
  };

  Result<std::vector<Note>> step(std::vector<Note> notes);
  Result<void> compare_calls(const std::vector<Note>& notes);
  Result<void> close();

  /// Files the next note, if one comes within `longest`.
  Result<bool> listen(std::chrono::nanoseconds longest);
  /// Files those that have come.
  Result<void> catch_up();
  void file(Note note);
  void lose(const Note& note, std::uint64_t finished);

  /// Makes `error` that of every later operation, unless there is one, and tells the others.
  Error fail(const Error& error);
  Error fail_here(const Error& error);
  void announce(const Note& note);

  Place place_;
  std::vector<int> other_ranks_;
  Receiver<Note> inbox_;
  std::unique_ptr<Post> post_;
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
  Patience* patience_ = nullptr;
  bool has_begun_ = false;
  bool is_called_off_ = false;
};

}  // namespace baton::detail::collectives
