#include "patterns/src/collectives/runner.hpp"

#include <atomic>
#include <map>
#include <mutex>

#include "baton/detail/immortal.hpp"
#include "baton/detail/node_handle.hpp"
#include "patterns/src/collectives/member.hpp"

namespace baton::detail::collectives {

/// What callers share with the job actor.
struct Runner::State {
  State(const Node& of, const GroupOptions& options)
      : node(handle_to(of)),
        timeout(options.timeout),
        // Only the abort signal ends Gloo's waits, and neither Ctrl-C nor an actor's kill sends it.
        lets_callers_work(options.backend != GroupBackend::gloo) {}

  /// With the turn.
  void set_member(std::unique_ptr<Member> next) {
    member = std::move(next);
    const std::scoped_lock lock(mutex);
    place = member->place();
    abort_signal = member->abort_signal();
  }

  /// With the turn.
  Result<void> work(const Job& job, const Interruption& is_interrupted) {
    if (is_leaving) return Error(ErrorKind::closed, "this rank has left the group");
    WaitLimit limit(timeout, [&] { return is_leaving || (is_interrupted && is_interrupted()); });
    return job(*this, limit);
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
  std::shared_ptr<AbortSignal> abort_signal;
};

namespace {

struct JobActor {
  static constexpr bool kIsInternal = true;
  using Accepts = Messages<Runner::Turn>;

  explicit JobActor(std::shared_ptr<Runner::State> at) : state(std::move(at)) {}
  Result<void> handle(Runner::Turn turn) const { return state->work_on(turn); }

  std::shared_ptr<Runner::State> state;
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
  auto state = std::make_shared<State>(node, options);
  const SpawnOptions placement{
      .name = "group", .mailbox = Group::kMaxStarted, .dedicated_thread = true};
  auto job_actor = BATON_TRY(node.spawn<JobActor>(placement, state));
  WaitLimit limit(options.timeout, is_interrupted);
  auto member = Member::join(state->node, options, limit);
  if (member.is_err()) return member.error().context("cannot join the group");
  state->set_member(*std::move(member));
  return std::make_shared<Runner>(std::move(state), std::move(job_actor));
}

Runner::Runner(std::shared_ptr<State> state, Recipient<Turn> job_actor)
    : state_(std::move(state)), job_actor_(std::move(job_actor)) {}

Runner::~Runner() {
  leave();
  // A forked child has neither the threads nor the sockets that the state would end.
  if (is_inherited()) {
    const Immortal<std::shared_ptr<State>> abandoned(std::move(state_));
  }
}

Place Runner::place() const {
  if (is_inherited()) return state_->place;
  const std::scoped_lock lock(state_->mutex);
  return state_->place;
}

Result<void> Runner::run(Request request, const Interruption& is_interrupted) {
  return run_job([own = std::move(request)](
                     State& state, WaitLimit& limit) { return state.member->perform(own, limit); },
                 is_interrupted);
}

Future<void> Runner::start(Request request) {
  return start_job([own = std::move(request)](State& state, WaitLimit& limit) {
    return state.member->perform(own, limit);
  });
}

Result<SparseTensor> Runner::add_sparse(SparseTensor tensor, Request request,
                                        const Interruption& is_interrupted) {
  if (request.earlier_work.empty()) request.follow_stream_of(tensor.values);
  const auto sum = std::make_shared<SparseTensor>(std::move(tensor));
  BATON_TRY(run_job(
      [sum, own = std::move(request)](State& state, WaitLimit& limit) -> Result<void> {
        *sum = BATON_TRY(state.member->add_sparse(*sum, own, limit));
        return {};
      },
      is_interrupted));
  return std::move(*sum);
}

Result<void> Runner::regroup(const Interruption& is_interrupted) {
  return run_job(
      [](State& state, WaitLimit& limit) -> Result<void> {
        auto next = state.member->regroup(limit);
        if (next.is_err()) return next.error().context("cannot regroup");
        state.set_member(*std::move(next));
        return {};
      },
      is_interrupted);
}

Result<void> Runner::run_job(Job job, const Interruption& is_interrupted) {
  if (is_inherited()) return start_job({}).get();
  if (!may_block()) return blocks_a_worker();
  State& state = *state_;
  bool was_interrupted = false;
  const Interruption remembered = [&] {
    return was_interrupted = was_interrupted || (is_interrupted && is_interrupted());
  };

  std::unique_lock has_turn(state.turn, std::try_to_lock);
  if (has_turn && state.is_caller_working) {
    return Error(ErrorKind::would_block, "this thread is in an operation of the group already");
  }
  const auto is_next = [&] {
    const std::scoped_lock lock(state.mutex);
    return state.jobs.empty();
  };
  if (has_turn && state.lets_callers_work && is_next()) {
    state.is_caller_working = true;
    auto outcome = state.work(job, remembered);
    state.is_caller_working = false;
    if (was_interrupted || state.is_leaving) leave();
    return outcome;
  }
  has_turn = {};

  // The future fails only if waiting for it does, or the rank has left.
  const auto outcome = std::make_shared<Result<void>>();
  auto done = start_job([outcome, own = std::move(job)](State& at, WaitLimit& limit) {
    *outcome = own(at, limit);
    return Result<void>();
  });
  while (true) {
    auto waited = done.get(WaitLimit::kSlice);
    if (waited.is_ok()) return *outcome;
    if (waited.error().kind() == ErrorKind::timed_out && !remembered()) continue;
    leave();
    return waited;
  }
}

Future<void> Runner::start_job(Job job) {
  if (is_inherited()) return FutureAccess::future<void>(failed_reply(Generation::error()));
  const Turn turn = state_->put(std::move(job));
  auto done = job_actor_.ask(turn);
  if (done.is_ready()) state_->take(turn);
  return done;
}

void Runner::leave() noexcept {
  if (is_inherited()) return;
  State& state = *state_;
  state.is_leaving = true;
  std::unique_lock lock(state.mutex);
  const auto abort_signal = state.abort_signal;
  lock.unlock();
  abort_signal->trigger();
  const std::scoped_lock has_turn(state.turn);
  if (!state.is_caller_working) state.member.reset();
}

}  // namespace baton::detail::collectives
