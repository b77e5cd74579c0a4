#pragma once

#include <chrono>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "actors/src/pipeline/messages.hpp"
#include "actors/src/supervision/restart_budget.hpp"
#include "actors/src/wind_down/surveyor.hpp"

namespace baton::detail::pipeline {

/// What the coordinator writes and the pipeline's handle reads.
struct SharedStatus {
  explicit SharedStatus(std::shared_ptr<UnreadFailures> log) : unread_failures(std::move(log)) {}
  SharedStatus(const SharedStatus&) = delete;
  SharedStatus& operator=(const SharedStatus&) = delete;
  ~SharedStatus() { unread_failures->settle(unread, false); }

  std::shared_ptr<UnreadFailures> unread_failures;
  std::mutex mutex;
  std::vector<Stage> stages;  ///< One for each member that has been spawned.
  std::map<std::uint32_t, Value> results;
  std::optional<Error> error;
  UnreadFailures::Key unread = 0;  ///< Of `error`, until `join` has given it.
};

/// The actor that spawns a pipeline's members, restarts its relays and ends them all. It ends when
/// the last of them has. It needs a thread of its own, on which to wait for processes to start.
class Coordinator {
 public:
  static constexpr bool kIsInternal = true;
  using Accepts =
      Messages<Start, Stop, Cancel, EndOfStream, Finished, Failed, OutOfReach, FinalStats>;

  Coordinator(Surveyor* surveyor, Plan plan, std::shared_ptr<SharedStatus> status);

  Result<void> handle(Start start, Context& context);
  void handle(Stop stop, Context& context);
  void handle(Cancel cancel, Context& context);
  void handle(EndOfStream end, Context& context);
  void handle(Finished finished, Context& context);
  void handle(const Failed& failed, Context& context);
  void handle(const OutOfReach& report, Context& context);
  void handle(const FinalStats& final_stats);

  void on_down(const Down& down, Context& context);
  void on_undelivered() {}  // The member's `Down` follows.
  void on_stop(const Reason& reason, Context& context);

 private:
  /// The place of one member, which a restarted relay takes over.
  struct Slot {
    std::uint32_t number = 0;
    std::size_t level = 0;  // 0 for the producers, then one for each relay, then the consumers'.
    std::uint32_t replica = 0;
    StagePlan plan;
    RestartBudget budget;
    std::optional<AnyRef> ref;  // While it runs.
    std::optional<ActorId> last_id;
    Contact contact;

    bool dismissed = false;
  };

  // Starting the members, and introducing them.
  void lay_out(const std::vector<StagePlan>& stages);
  Result<void> launch(Context& context);
  Result<void> spawn(Slot& slot, Context& context);
  Result<void> configure(Slot& slot, Context& context);
  [[nodiscard]] std::span<Slot> level(std::size_t level);
  [[nodiscard]] std::span<Slot> producers() { return level(0); }
  [[nodiscard]] std::span<Slot> consumers() { return level(slots_.back().level); }
  [[nodiscard]] Route route_to(std::size_t next);

  // Recovering and ending.
  Result<void> recover(Slot& slot, const Down& down, Context& context);
  Result<void> restart(Slot& slot, const Error& death, Context& context);

  void resend(const Error& death, Context& context);
  void consume_what_is_under_way(Context& context);
  void fail(Error error, Context& context);
  /// As `fail`, for an error that is not logged if nobody joins the pipeline.
  void fail_quietly(Error error, Context& context);
  void wind_down(Context& context);
  void dismiss(Slot& slot, Context& context) const;

  Surveyor& surveyor_;
  Runtime& runtime_;
  PipelineOptions options_;
  bool lossless_;
  std::shared_ptr<SharedStatus> status_;
  std::vector<Slot> slots_;

  std::size_t reroutes_pending_ = 0;
  std::size_t finished_ = 0;
  bool stopped_ = false;
  bool dropped_ = false;
  bool failed_ = false;
  bool ending_ = false;
};

}  // namespace baton::detail::pipeline
