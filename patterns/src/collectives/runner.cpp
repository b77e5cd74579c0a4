#include "patterns/src/collectives/runner.hpp"

#include <atomic>
#include <map>
#include <mutex>

#include "baton/actor.hpp"
#include "baton/detail/immortal.hpp"
#include "baton/detail/node_handle.hpp"
#include "patterns/src/collectives/member.hpp"

namespace baton::detail::collectives {

/// What callers share with the clerk.
struct Runner::Desk {
  Desk(const Node& of, const GroupOptions& options)
      : node(handle_to(of)),
        timeout(options.timeout),
        // Only the alarm ends Gloo's waits, which neither Ctrl-C nor the kill of an actor rings.
        lets_callers_work(options.backend != GroupBackend::gloo) {}

  /// With the turn.
  void seat(std::unique_ptr<Member> next) {
    member = std::move(next);
    const std::scoped_lock lock(mutex);
    place = member->place();
    alarm = member->alarm();
  }

  /// With the turn.
  Result<void> work(const Job& job, const Interruption& is_interrupted) {
    if (is_leaving) return Error(ErrorKind::closed, "this rank has left the group");
    Patience patience(timeout, [&] { return is_leaving || (is_interrupted && is_interrupted()); });
    return job(*this, patience);
  }

  Turn put(Job job) {
    const std::scoped_lock lock(mutex);
    jobs.emplace(++last_job, std::move(job));
    return {last_job};
  }

  /// Empty if it has been taken.
  Job take(Turn of) {
    const std::scoped_lock lock(mutex);
    const auto entry = jobs.extract(of.job);
    return entry ? std::move(entry.mapped()) : Job();
  }

  Result<void> work_on(Turn next) {
    const std::scoped_lock has_turn(turn);
    return work(take(next), {});
  }

  const Node node;
  const Timeout timeout;
  const bool lets_callers_work;
  std::atomic<bool> is_leaving = false;

  /// Held throughout a job. Recursive, since Python's signal handlers run inside one.
  std::recursive_mutex turn;
  std::unique_ptr<Member> member;
  bool is_caller_working = false;

  std::mutex mutex;
  /// By number, since the message for one is lost if its sender is killed while it waits for room.
  std::map<std::uint64_t, Job> jobs;
  std::uint64_t last_job = 0;
  Place place;
  std::shared_ptr<Alarm> alarm;
};

namespace {

struct GroupClerk {
  static constexpr bool kIsInternal = true;
  using Accepts = Messages<Runner::Turn>;

  explicit GroupClerk(std::shared_ptr<Runner::Desk> at) : desk(std::move(at)) {}
  Result<void> handle(Runner::Turn turn) const { return desk->work_on(turn); }

  std::shared_ptr<Runner::Desk> desk;
};

Error blocks_a_worker() {
  return {ErrorKind::would_block,
          "a handler on a shared worker may not wait for other ranks: use a start_ call and "
          "Context::then, or spawn the actor with a dedicated thread"};
}

}  // namespace

Result<std::shared_ptr<Runner>> Runner::join(const Node& node, const GroupOptions& options,
                                             const Interruption& is_interrupted) {
  if (!may_block()) return blocks_a_worker();
  auto desk = std::make_shared<Desk>(node, options);
  const SpawnOptions placement{
      .name = "group", .mailbox = Group::kMaxStarted, .dedicated_thread = true};
  auto clerk = BATON_TRY(node.spawn<GroupClerk>(placement, desk));
  Patience patience(options.timeout, is_interrupted);
  auto member = Member::join(desk->node, options, patience);
  if (member.is_err()) return member.error().context("cannot join the group");
  desk->seat(*std::move(member));
  return std::make_shared<Runner>(std::move(desk), std::move(clerk));
}

Runner::Runner(std::shared_ptr<Desk> desk, Recipient<Turn> clerk)
    : desk_(std::move(desk)), clerk_(std::move(clerk)) {}

Runner::~Runner() {
  leave();
  // A forked child has neither the threads nor the sockets that the desk would end.
  if (is_inherited()) {
    const Immortal<std::shared_ptr<Desk>> abandoned(std::move(desk_));
  }
}

Place Runner::place() const {
  if (is_inherited()) return desk_->place;
  const std::scoped_lock lock(desk_->mutex);
  return desk_->place;
}

Result<void> Runner::run(Request request, const Interruption& is_interrupted) {
  return run_job(
      [own = std::move(request)](Desk& desk, Patience& patience) {
        return desk.member->perform(own, patience);
      },
      is_interrupted);
}

Future<void> Runner::start(Request request) {
  return start_job([own = std::move(request)](Desk& desk, Patience& patience) {
    return desk.member->perform(own, patience);
  });
}

Result<SparseTensor> Runner::add_sparse(SparseTensor tensor, Request request,
                                        const Interruption& is_interrupted) {
  if (request.earlier_work.empty()) request.follow_stream_of(tensor.values);
  const auto sum = std::make_shared<SparseTensor>(std::move(tensor));
  BATON_TRY(run_job(
      [sum, own = std::move(request)](Desk& desk, Patience& patience) -> Result<void> {
        *sum = BATON_TRY(desk.member->add_sparse(*sum, own, patience));
        return {};
      },
      is_interrupted));
  return std::move(*sum);
}

Result<void> Runner::regroup(const Interruption& is_interrupted) {
  return run_job(
      [](Desk& desk, Patience& patience) -> Result<void> {
        auto next = desk.member->regroup(patience);
        if (next.is_err()) return next.error().context("cannot regroup");
        desk.seat(*std::move(next));
        return {};
      },
      is_interrupted);
}

Result<void> Runner::run_job(Job job, const Interruption& is_interrupted) {
  if (is_inherited()) return start_job({}).get();
  if (!may_block()) return blocks_a_worker();
  Desk& desk = *desk_;
  bool was_interrupted = false;
  const Interruption remembered = [&] {
    return was_interrupted = was_interrupted || (is_interrupted && is_interrupted());
  };

  std::unique_lock has_turn(desk.turn, std::try_to_lock);
  if (has_turn && desk.is_caller_working) {
    return Error(ErrorKind::would_block, "this thread is in an operation of the group already");
  }
  const auto is_next = [&] {
    const std::scoped_lock lock(desk.mutex);
    return desk.jobs.empty();
  };
  if (has_turn && desk.lets_callers_work && is_next()) {
    desk.is_caller_working = true;
    auto outcome = desk.work(job, remembered);
    desk.is_caller_working = false;
    if (was_interrupted || desk.is_leaving) leave();
    return outcome;
  }
  has_turn = {};

  // The future fails only if waiting for it does, or the rank has left.
  const auto outcome = std::make_shared<Result<void>>();
  auto done = start_job([outcome, own = std::move(job)](Desk& at, Patience& patience) {
    *outcome = own(at, patience);
    return Result<void>();
  });
  while (true) {
    auto waited = done.get(Patience::kSlice);
    if (waited.is_ok()) return *outcome;
    if (waited.error().kind() == ErrorKind::timed_out && !remembered()) continue;
    leave();
    return waited;
  }
}

Future<void> Runner::start_job(Job job) {
  if (is_inherited()) return FutureAccess::future<void>(failed_reply(Generation::error()));
  const Turn turn = desk_->put(std::move(job));
  auto done = clerk_.ask(turn);
  if (done.is_ready()) desk_->take(turn);
  return done;
}

void Runner::leave() noexcept {
  if (is_inherited()) return;
  Desk& desk = *desk_;
  desk.is_leaving = true;
  std::unique_lock lock(desk.mutex);
  const auto alarm = desk.alarm;
  lock.unlock();
  alarm->ring();
  const std::scoped_lock has_turn(desk.turn);
  if (!desk.is_caller_working) desk.member.reset();
}

}  // namespace baton::detail::collectives
