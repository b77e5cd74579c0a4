#include "actors/src/supervision/supervisor_actor.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <ranges>

#include "actors/src/actor/actor.hpp"
#include "actors/src/supervision/side_by_side.hpp"
#include "actors/src/supervision/unblocker.hpp"

namespace baton::detail {
namespace {

Runtime& runtime_of(Context& context) { return ContextAccess::actor(context).runtime(); }

Target& target_of_ref(const AnyRef& ref) { return *RefAccess::strong_ref(ref)->target(); }

double seconds(Timeout timeout) { return std::chrono::duration<double>(timeout.length()).count(); }

bool calls_for_restart(Restart restart, const Reason& reason) {
  return restart == Restart::always || (restart == Restart::on_failure && !reason.is_normal());
}

/// How long an ending supervisor waits for an incarnation that it has stopped or killed.
std::chrono::nanoseconds last_patience_with(const ChildState& child, Runtime& runtime) {
  const auto limit = runtime.options().stop_timeout.length();
  const bool is_thread = child.incarnation()->id().node == child.ref().id().node;
  std::chrono::nanoseconds patience = is_thread ? WindDown::kPromptGrace : 2 * ChildProcess::kGrace;
  if (!is_thread && runtime.is_closing()) patience += limit;
  return runtime.spares_stop_hooks() ? std::max(patience, limit) : patience;
}

/// Kills each child that is still saving after `limit`.
void await_last_saves(std::span<const ChildState> children, Timeout limit) {
  for (const ChildState& child : children) {
    if (!child.saves_as_it_stops() || !child.incarnation()) continue;
    if (child.incarnation()->join(limit).is_err()) child.incarnation()->kill();
  }
}

/// Adds the incarnations of `stopping` and the refs of `paused` to `plan`, and starts it.
void unblock(Surveyor& surveyor, std::span<const ChildState> stopping,
             std::span<const ChildState> paused, Unblocker::Plan plan) {
  for (const ChildState& child : stopping) {
    if (child.incarnation())
      plan.stopping.push_back(RefAccess::strong_ref(*child.incarnation())->target());
  }
  if (plan.stopping.empty()) return;
  for (const ChildState& child : paused)
    plan.refs.emplace(child.ref().id(), child.supervised_ref());
  Unblocker::start(surveyor, std::move(plan));
}

}  // namespace

void SupervisorActor::on_start(Context& context) {
  ContextAccess::actor(context).mark_as_supervisor();
}

void SupervisorActor::admit(Context& context) {
  Actor& self = ContextAccess::actor(context);
  for (ChildState& child : new_children_->take()) {
    if (options_.strategy != Strategy::one_for_one) child.order_by(self.profile().id.number);
    context.monitor(child.ref());
    context.monitor(*child.incarnation());
    children_.push_back(std::move(child));
  }
}

Future<void> SupervisorActor::handle(const AnyRef& ref, Context& context) {
  admit(context);
  auto [done, future] = context.defer<void>();
  const auto child = std::ranges::find_if(
      children_, [&](const ChildState& each) { return each.ref().id() == ref.id(); });
  if (Target& target = target_of_ref(ref); target.is_closed()) {
    done.fail(target.refusal());
  } else if (child == children_.end()) {
    done.fail({ErrorKind::not_found,
               fmt::format("{} is no child of {}: ask the supervisor that spawned it",
                           in_quotes(ref.name()), in_quotes(options_.name))});
  } else {
    child->replace(std::move(done));
    unblock(surveyor_, {child, 1}, {child, 1}, {.cause = "it is being restarted"});
    if (child->incarnation()) limit_replacement(child->incarnation()->id(), context);
  }
  return std::move(future);
}

void SupervisorActor::limit_replacement(ActorId incarnation, Context& context) {
  // Its mail waits meanwhile, and a reply may never come.
  constexpr std::chrono::nanoseconds kLongestWaitForReplies = std::chrono::seconds(5);
  const Timeout limit = options_.stop_timeout;
  context.after(std::min(limit.length() / 2, kLongestWaitForReplies), [this, incarnation] {
    if (ChildState* child = child_running(incarnation)) child->stop_for_restart();
  });
  context.after(ChildState::kNotice, [this, incarnation] {
    if (const ChildState* child = child_running(incarnation)) child->announce_wait();
  });
  if (limit.is_never()) return;
  context.after(limit, [this, incarnation](Context& own) { force_replacement(incarnation, own); });
}

void SupervisorActor::force_replacement(ActorId incarnation, Context& context) {
  ChildState* child = child_running(incarnation);
  if (child == nullptr) return;
  context.demonitor(*child->incarnation());
  if (child->await_end(std::chrono::seconds(0)) && !child->has_ended()) start(*child, context);
}

ChildState* SupervisorActor::child_running(ActorId incarnation) {
  const auto child = std::ranges::find_if(children_, [&](const ChildState& each) {
    return each.incarnation() && each.incarnation()->id() == incarnation;
  });
  return child == children_.end() ? nullptr : &*child;
}

void SupervisorActor::on_down(const Down& down, Context& context) {
  admit(context);
  if (ChildState* child = child_running(down.actor)) {
    child->note_end(down.reason);
    if (child->is_being_replaced() && !child->has_ended()) {
      start(*child, context);
    } else {
      if (!calls_for_restart(child->restart(), down.reason)) child->close(down.reason);
      const bool is_free = has_drained_on_sigterm(down.reason);
      if (!child->has_ended()) recover(*child, to_string(down), context, is_free);
    }
  }
  for (ChildState& each : children_) {
    if (each.is_being_replaced() && each.has_ended()) each.close({});
  }
  const auto is_gone = [](const ChildState& each) {
    return !each.incarnation() && each.has_ended();
  };
  for (ChildState& each : children_) {
    if (is_gone(each)) each.log_unsaved();
  }
  std::erase_if(children_, is_gone);
}

void SupervisorActor::recover(ChildState& failed, const std::string& cause, Context& context,
                              bool is_free) {
  Runtime& runtime = runtime_of(context);
  const auto paid = is_free ? Result<void>() : spend_restart(failed, cause, runtime.timers().now());
  if (paid.is_err()) {
    if (kind_ == ChildKind::plain) throw Error(paid.error());  // That ends the supervisor.
    return give_up_on(failed, paid.error().message(), runtime);
  }
  const auto backoff = failed.next_backoff(options_);
  runtime.log(LogLevel::warning, fmt::format("{} restarts a child in {:.3g} s: {}",
                                             in_quotes(options_.name), seconds(backoff), cause));

  const auto group = group_of(failed);
  for (ChildState& child : group) child.pause();
  for (ChildState& child : std::views::reverse(group)) {
    if (!child.incarnation()) continue;
    context.demonitor(*child.incarnation());
    child.pause();  // Again, for a later sibling may have needed it.
    child.stop_for_restart();
    // No child is restarted during the wait, in the group or not.
    unblock(surveyor_, {&child, 1}, children_, {.cause = cause, .cuts_idle_waits = true});
    if (!child.await_end(options_.stop_timeout)) return;
    if (child.restart() == Restart::never && !child.is_being_replaced()) {
      child.close(child.last_down().reason);
    }
  }
  const auto due = runtime.timers().deadline_after(backoff);
  for (ChildState& child : group) child.restart_at(due);
  context.after(backoff, [this](Context& own) { start_due(own); });
}

Result<void> SupervisorActor::spend_restart(ChildState& child, const std::string& cause,
                                            Deadline now) {
  if ((kind_ == ChildKind::plain ? budget_ : child.own_budget(options_)).try_spend(now)) return {};
  const auto window = options_.restart_period.is_never()
                          ? ""
                          : fmt::format(" in {:g} s", seconds(options_.restart_period));
  return Error(fmt::format("the budget of {} restart{}{} is spent, and {}", options_.max_restarts,
                           options_.max_restarts == 1 ? "" : "s", window, cause));
}

void SupervisorActor::give_up_on(ChildState& child, std::string why, Runtime& runtime) const {
  runtime.log(LogLevel::error, fmt::format("{} gives up on {}: {}", in_quotes(options_.name),
                                           in_quotes(child.ref().name()), why));
  if (child.incarnation()) child.incarnation()->stop();
  child.close({.cause = Cause::error, .text = std::move(why)});
}

std::span<ChildState> SupervisorActor::group_of(ChildState& failed) {
  if (options_.strategy == Strategy::one_for_one) return {&failed, 1};
  const auto first = options_.strategy == Strategy::one_for_all ? 0 : &failed - children_.data();
  return std::span(children_).subspan(first);
}

void SupervisorActor::start_due(Context& context) {
  admit(context);
  const auto now = runtime_of(context).timers().now();
  if (kind_ == ChildKind::pool_member) return start_due_members(now, context);
  for (ChildState& child : children_) {
    if (!child.is_due(now)) continue;
    // After a failure, the rest are in its group, and must not start before it.
    if (!start(child, context) && options_.strategy != Strategy::one_for_one) return;
  }
}

void SupervisorActor::start_due_members(Deadline now, Context& context) {
  std::vector<ChildState*> due;
  for (ChildState& child : children_) {
    if (child.is_due(now)) due.push_back(&child);
  }
  const auto outcomes =
      start_side_by_side(runtime_of(context), due.size(), OnFailure::go_on,
                         [&](std::size_t index) { return due[index]->relaunch(); });
  for (std::size_t index = 0; index < due.size(); ++index) {
    conclude_start(*due[index], outcomes[index], context);
  }
}

bool SupervisorActor::conclude_start(ChildState& child, const Result<void>& started,
                                     Context& context) {
  if (started.is_err()) {
    const auto error =
        started.error().context(in_quotes(child.ref().name()) + " could not be restarted");
    child.conclude_replacement(error);
    if (child.restart() == Restart::never) {
      child.close({.cause = Cause::error, .text = error.message()});
    } else {
      recover(child, error.message(), context);
    }
    return child.has_ended();
  }
  context.monitor(*child.incarnation());
  if (options_.on_restart) options_.on_restart(child.last_down());
  child.conclude_replacement({});
  return true;
}

void SupervisorActor::on_stop(const Reason& reason, Context& context) {
  // However the supervisor ends, its children end first. Each of these waits has a limit.
  this_thread.interrupted = nullptr;
  new_children_->close();
  admit(context);
  Actor& self = ContextAccess::actor(context);
  Runtime& runtime = self.runtime();
  const bool drains = reason.is_normal() && self.is_draining() && !self.was_stopped();
  if (!drains) {
    for (ChildState& child : children_) child.pause();
    unblock(surveyor_, children_, children_, {.cause = "their supervisor is ending"});
  }
  WindDown ending(surveyor_,
                  {.limit = options_.stop_timeout,
                   .is_abandoned = [&] { return self.is_killed() || runtime.is_closing(); },
                   .supervisor = self.profile().id,
                   .tend = [&] { return tend(reason, drains, runtime); }});
  if (drains) ending.finish_work();
  ending.stop_in_waves();
  end_the_rest(self.is_killed() ? Reason{.cause = Cause::killed} : reason, runtime);
}

std::vector<SupervisedChild> SupervisorActor::tend(const Reason& reason, bool drains,
                                                   Runtime& runtime) {
  std::vector<SupervisedChild> children;
  for (ChildState& child : children_) {
    if (child.incarnation() && target_of_ref(*child.incarnation()).has_ended()) {
      const auto cause = target_of_ref(*child.incarnation()).down().reason;
      if (!reason.is_normal()) child.close(reason);
      child.note_end(cause);
      const bool comes_back =
          calls_for_restart(child.restart(), cause) || child.is_being_replaced();
      if (!drains || !comes_back) child.close(cause);
    }
    if (!child.incarnation() && !child.has_ended()) {
      if (!drains) child.close(reason);
      if (drains && child.has_mail()) restart_for_its_mail(child, runtime);
    }
    children.push_back({child.ref().id()});
    if (child.incarnation()) children.back().incarnation = child.incarnation()->id();
  }
  return children;
}

void SupervisorActor::restart_for_its_mail(ChildState& child, Runtime& runtime) {
  try {
    // A restart that was due has been paid for.
    if (!child.is_due(kNever) && !child.is_being_replaced()) {
      spend_restart(child, to_string(child.last_down()), runtime.timers().now()).unwrap();
    }
    if (!child.is_being_replaced() || !child.last_down().reason.is_normal()) {
      runtime.log(LogLevel::warning,
                  fmt::format("{} restarts a child to finish its mailbox: {}",
                              in_quotes(options_.name), to_string(child.last_down())));
    }
    child.relaunch().unwrap();
    static_cast<void>(target_of_ref(*child.incarnation()).watchable());
    if (options_.on_restart) options_.on_restart(child.last_down());
    child.conclude_replacement({});
  } catch (...) {
    give_up_on(child, current_exception_text(), runtime);
  }
}

void SupervisorActor::end_the_rest(const Reason& reason, Runtime& runtime) {
  for (ChildState& child : std::views::reverse(children_)) {
    child.pause();
    if (!child.incarnation()) continue;
    // A node that shuts down ends them itself, and more gently.
    const bool is_gentle = runtime.is_closing() && reason.cause != Cause::killed;
    is_gentle || child.saves_as_it_stops() ? child.incarnation()->stop()
                                           : child.incarnation()->kill();
  }
  await_last_saves(children_, options_.stop_timeout);
  const auto start = runtime.timers().now();
  for (ChildState& child : std::views::reverse(children_)) {
    if (child.incarnation()) {
      const auto left = last_patience_with(child, runtime) - (runtime.timers().now() - start);
      const auto joined = child.incarnation()->join(left);
      if (!reason.is_normal()) child.close(reason);
      joined.is_ok() ? child.note_end(*joined) : child.give_up_as_stuck();
    }
    child.close(reason.is_normal() ? child.last_down().reason : reason);
    child.log_unsaved();
  }
}

}  // namespace baton::detail
