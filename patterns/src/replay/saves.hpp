#pragma once

#include <deque>
#include <functional>
#include <optional>

#include "baton/context.hpp"
#include "patterns/src/replay/snapshot.hpp"

namespace baton::detail::replay {

/// A table's side of its saves. A saver, which is an actor of the caller's, takes the file piece by
/// piece and writes it. Savers take turns, so that an older save does not replace a newer one.
class Saves {
 public:
  /// The reply comes at the saver's turn, which lasts until the saver ends.
  struct Begin {
    AnyRef saver;
  };
  struct Next {
    ActorId saver;
  };
  /// The file is in place, and the saver's caller is about to learn of it.
  struct Done {
    ActorId saver;
  };

  /// `on_progress` is called when `is_behind` may have become false.
  Saves(Contents contents, std::function<void(Context&)> on_progress)
      : contents_(contents), on_progress_(std::move(on_progress)) {}

  /// Gives the least size of the file.
  Future<std::uint64_t> begin(const Begin& request, Context& context);
  Result<FilePiece> next(Next request, Context& context);
  void end(ActorId saver, Context& context);

  /// Call it before the table gives up the rows before `key`.
  void keep_rows_before(std::uint64_t key) {
    if (snapshot_) snapshot_->keep_rows_before(key);
  }
  /// Whether the table should give up no more rows for now.
  [[nodiscard]] bool is_behind() const { return snapshot_ && snapshot_->is_behind(); }

 private:
  struct Turn {
    ActorId saver;
    Promise<std::uint64_t> promise;
  };

  void start_turn(Context& context);
  void check_on_saver(Context& context);

  Contents contents_;
  std::function<void(Context&)> on_progress_;
  std::deque<Turn> turns_;
  // These three are for the first of those.
  std::optional<Snapshot> snapshot_;
  TimerId check_{};
  int silent_seconds_ = 0;
};

BATON_MESSAGE_NAMED(Saves::Begin, "baton.replay.BeginSave", saver)
BATON_MESSAGE_NAMED(Saves::Next, "baton.replay.NextPiece", saver)
BATON_MESSAGE_NAMED(Saves::Done, "baton.replay.SaveDone", saver)

}  // namespace baton::detail::replay
