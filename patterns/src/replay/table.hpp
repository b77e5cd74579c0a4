#pragma once

#include <optional>
#include <string>
#include <vector>

#include "baton/context.hpp"
#include "baton/replay.hpp"
#include "patterns/src/replay/columns.hpp"
#include "patterns/src/replay/copy_threads.hpp"
#include "patterns/src/replay/new_steps.hpp"
#include "patterns/src/replay/saves.hpp"
#include "patterns/src/replay/selector.hpp"

namespace baton::detail {

/// The actor behind a `Replay`. It never keeps an insert or a sample for later: it turns that away,
/// and the caller awaits its turn and tries again. So a caller that dies or gives up while it waits
/// leaves no tensor here and takes no record.
class ReplayTable {
 public:
  struct Insert {
    Value records;
    bool is_stacked = false;
    std::vector<double> priorities;
  };
  /// What a writer of episodes sends. See `NewSteps` for `records`.
  struct Append {
    Value records;
    bool is_stacked = false;
    replay::EpisodeMoves moves;
    std::vector<double> priorities;
  };
  struct Appended {
    std::uint64_t key = 0;
    std::vector<replay::Cursor> cursors;
  };
  struct Sample {
    std::uint64_t count = 0;
  };
  /// The reply comes when it is worth trying again.
  struct AwaitTurn {
    bool to_insert = false;
    std::uint64_t count = 0;
    std::uint64_t bytes = 0;  ///< That an insert has in fields of varying length.
  };
  struct Update {
    std::vector<std::uint64_t> keys;
    std::vector<double> priorities;
  };
  /// The records of a `fifo` batch whose caller gave up as it was served.
  struct PutBack {
    Value records;
  };
  struct Close {};
  struct Count {};
  /// The first request, if it comes at all.
  struct Load {
    std::string path;
  };

  /// The reply to a request that was turned away, with any records that it brought.
  struct NotYet {
    AwaitTurn turn;
    std::string reason;
    Value records;
  };
  template <class T>
  using Outcome = std::variant<T, NotYet>;

  using Accepts = Messages<Insert, Append, Sample, AwaitTurn, Update, PutBack, Close, Count, Load,
                           replay::Saves::Begin, replay::Saves::Next, replay::Saves::Done>;

  explicit ReplayTable(ReplayOptions options) : options_(std::move(options)), selector_(options_) {
    if (options_.episodes) episodes_.emplace(*options_.episodes, options_.capacity);
  }
  virtual ~ReplayTable() = default;

  void on_start(Context& context) { ContextAccess::mark_as_server(context); }

  Result<Outcome<std::uint64_t>> handle(Insert request, Context& context);
  Result<Outcome<Appended>> handle(Append request, Context& context);
  Result<Outcome<ReplayBatch>> handle(Sample request, Context& context);
  Future<void> handle(AwaitTurn turn, Context& context);
  virtual Result<std::uint64_t> handle(Update request);
  Result<void> handle(PutBack request, Context& context);
  virtual void handle(Close request, Context& context);
  [[nodiscard]] ReplayStats handle(Count request) const;

  Future<void> handle(const Load& request, Context& context);
  virtual Future<std::uint64_t> handle(const replay::Saves::Begin& request, Context& context) {
    return saves_.begin(request, context);
  }
  Result<replay::FilePiece> handle(replay::Saves::Next request, Context& context) {
    return saves_.next(request, context);
  }
  virtual void handle(replay::Saves::Done /*request*/) {}
  virtual void on_down(const Down& down, Context& context) { saves_.end(down.actor, context); }

 protected:
  replay::Contents contents() {
    return {options_, selector_, columns_, episodes_, keys_, sampled_, surplus_offset_};
  }

 private:
  struct Waiter {
    AwaitTurn turn;
    Promise<void> promise;
  };

  [[nodiscard]] bool is_fifo() const { return options_.sampling == Sampling::fifo; }
  Result<void> check_count(std::uint64_t count, bool has_to_fit) const;
  /// Every new row comes through here. The oldest make way, except in a `fifo`.
  Result<void> store(replay::Columns& columns, const replay::Columns::Rows& rows,
                     std::span<const double> priorities, Context& context);
  /// Once the steps in `rows` and all the ends have been checked.
  Result<void> store_episodes(replay::Columns& columns, const replay::Columns::Rows& rows,
                              const replay::NewSteps& steps, Append& request, Context& context);
  void forget_oldest(replay::Columns& columns, std::uint64_t count);
  Result<Value> read(const Node& node, std::span<const std::uint64_t> keys);
  /// Whether it has `min_size` records, or as many as it is ever going to hold.
  [[nodiscard]] bool has_enough() const;
  /// How many more records have been earned by inserts than have been sampled.
  [[nodiscard]] double surplus() const;
  /// What `turn` has to wait for, or null.
  [[nodiscard]] const char* obstacle(AwaitTurn turn) const;
  [[nodiscard]] NotYet not_yet(AwaitTurn turn, Value records = {}) const;
  /// For `fifo`, which may have to hold more than its capacity.
  Result<void> reserve(const Node& node, std::uint64_t more);
  void finish_writes_after_reply(Context& context);
  void wake(Context& context, bool everyone = false);

  ReplayOptions options_;
  replay::Selector selector_;
  std::optional<replay::Columns> columns_;
  std::optional<replay::EpisodeIndex> episodes_;
  std::optional<replay::StepFields> fields_;  // With episodes, once it has been needed.
  replay::PublicKeys keys_;
  replay::CopyThreads copy_threads_;
  std::uint64_t sampled_ = 0;
  double surplus_offset_ = 0;
  bool is_closed_ = false;
  std::uint64_t wanted_ = 0;  // The largest batch that a sampler is known to wait for.
  std::vector<Waiter> waiters_;
  std::optional<TimerId> sweep_;  // While there are waiters.
  replay::Saves saves_{contents(), [this](Context& context) { wake(context, is_closed_); }};
};

BATON_MESSAGE_NAMED(ReplayTable::Insert, "baton.replay.Insert", records, is_stacked, priorities)
BATON_MESSAGE_NAMED(ReplayTable::Append, "baton.replay.Append", records, is_stacked, moves,
                    priorities)
BATON_MESSAGE_NAMED(ReplayTable::Appended, "baton.replay.Appended", key, cursors)
BATON_MESSAGE_NAMED(ReplayTable::Sample, "baton.replay.Sample", count)
BATON_MESSAGE_NAMED(ReplayTable::AwaitTurn, "baton.replay.AwaitTurn", to_insert, count, bytes)
BATON_MESSAGE_NAMED(ReplayTable::Update, "baton.replay.Update", keys, priorities)
BATON_MESSAGE_NAMED(ReplayTable::PutBack, "baton.replay.PutBack", records)
BATON_MESSAGE_NAMED(ReplayTable::Close, "baton.replay.Close")
BATON_MESSAGE_NAMED(ReplayTable::Count, "baton.replay.Count")
BATON_MESSAGE_NAMED(ReplayTable::Load, "baton.replay.Load", path)
BATON_MESSAGE_NAMED(ReplayTable::NotYet, "baton.replay.NotYet", turn, reason, records)

}  // namespace baton::detail
