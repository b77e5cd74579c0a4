#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "baton/replay.hpp"
#include "patterns/src/replay/retry.hpp"
#include "patterns/src/replay/table.hpp"

namespace baton::detail {

template <class T>
class ReplayTurns;

/// One call of a member of `Replay`, which may take several requests.
class ReplayCall {
 public:
  static constexpr std::chrono::milliseconds kTick{100};  // For Python's signal handlers.

  /// While it waits, it calls any `on_tick` every `kTick`. That may throw, to give up.
  ReplayCall(const Replay& replay, Timeout timeout, std::function<void()> on_tick = {})
      : table_(replay.table_),
        is_supervised_(replay.is_supervised_),
        timeout_(timeout),
        on_tick_(std::move(on_tick)) {}

  /// Fails with `would_block` on a shared worker.
  static Result<void> check_may_block();

  // These three send their first request, and do not wait for its reply.
  Result<ReplayTurns<std::uint64_t>> insert(Value records, bool is_stacked,
                                            std::vector<double> priorities) const;
  Result<ReplayTurns<ReplayTable::Appended>> append(Value records, bool is_stacked,
                                                    replay::EpisodeMoves moves,
                                                    std::vector<double> priorities) const;
  Result<ReplayTurns<ReplayBatch>> sample(std::uint64_t count) const;

  Result<std::uint64_t> update(std::vector<std::uint64_t> keys,
                               std::vector<double> priorities) const;
  Result<void> close() const;
  Result<ReplayStats> stats() const;

 private:
  template <class T>
  friend class ReplayTurns;

  template <class T>
  struct Asked {
    Future<T> future;
    std::chrono::steady_clock::time_point deadline;
  };

  [[nodiscard]] Timeout left() const;
  template <class Request>
  auto ask(Request request, Timeout timeout) const;
  template <class T>
  Result<T> await(Asked<T>& asked) const;

  // A command is a request that the table answers at once.
  template <class Request>
  auto send_command(Request request) const;
  template <class T>
  Result<T> await_command(Asked<T>& asked) const;
  template <class T, class Request>
  Result<T> command(Request request) const;

  /// Whether to send it again, because the incarnation that had it has ended.
  template <class T>
  [[nodiscard]] bool is_lost(const Asked<T>& asked, const Result<T>& reply) const;

  ActorRef<ReplayTable> table_;
  bool is_supervised_;
  Timeout timeout_;
  std::function<void()> on_tick_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

/// An insert or a sample that is under way: tries, with a wait for its turn between each two.
template <class T>
class ReplayTurns {
 public:
  /// Waits for one reply, and gives the result or else sends the next request.
  Result<std::optional<T>> advance();
  /// Advances until there is a result, and abandons the call if it fails or throws.
  Result<T> finish();
  /// For a caller that gives up. A batch that has been taken for it, or will be, is put back.
  void abandon();
  /// The reply that `advance` would wait for.
  [[nodiscard]] std::shared_ptr<ReplySlot> awaited();
  /// The records that the replay has turned away, unless they have been sent again.
  [[nodiscard]] Value& returned() noexcept { return not_yet_.records; }

 private:
  friend ReplayCall;
  using Try = ReplayCall::Asked<ReplayTable::Outcome<T>>;
  using Send = std::function<Try(const ReplayCall& call, Value records)>;

  ReplayTurns(ReplayCall call, Send send, Value records)
      : call_(std::move(call)),
        send_(std::move(send)),
        kept_(call_.is_supervised_ ? replay::keep_for_a_retry(records) : Value()),
        try_(send_(call_, std::move(records))) {}

  [[nodiscard]] Error timed_out() const;

  ReplayCall call_;
  Send send_;
  Value kept_;  // The records again, for a supervised replay.
  Try try_;
  ReplayTable::NotYet not_yet_;
  std::optional<ReplayCall::Asked<void>> turn_;  // While it waits for that.
};

}  // namespace baton::detail
