#include "actors/src/supervision/overseer.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <ranges>

#include "actors/src/actor.hpp"
#include "actors/src/core.hpp"
#include "actors/src/signals/sigterm_watch.hpp"
#include "actors/src/supervision/unblocker.hpp"
#include "actors/src/this_thread.hpp"

namespace baton::detail {
namespace {

Core& core_of(Context& context) { return ContextAccess::actor(context).core(); }

Target& target_of_ref(const AnyRef& ref) { return *RefAccess::pin(ref)->target(); }

double seconds(Timeout timeout) { return std::chrono::duration<double>(timeout.length()).count(); }

bool calls_for_restart(Restart restart, const Reason& reason) {
  return restart == Restart::always || (restart == Restart::on_failure && !reason.is_normal());
}

/// How long an ending supervisor waits for an incarnation that it has stopped or killed.
std::chrono::nanoseconds last_patience_with(const Ward& ward, Core& core) {
  const auto limit = core.options().stop_timeout.length();
  const bool is_thread = ward.incarnation()->id().node == ward.ref().id().node;
  std::chrono::nanoseconds patience = is_thread ? WindDown::kPromptGrace : 2 * Child::kGrace;
  if (!is_thread && core.is_closing()) patience += limit;
  return core.spares_stop_hooks() ? std::max(patience, limit) : patience;
}

/// Adds the incarnations of `stopping` and the refs of `paused` to `plan`, and starts it.
void unblock(std::span<const Ward> stopping, std::span<const Ward> paused, Unblocker::Plan plan) {
  for (const Ward& ward : stopping) {
    if (ward.incarnation()) plan.stopping.push_back(RefAccess::pin(*ward.incarnation())->target());
  }
  if (plan.stopping.empty()) return;
  for (const Ward& ward : paused) plan.refs.emplace(ward.ref().id(), ward.stand_in());
  Unblocker::start(stopping.front().stand_in()->core(), std::move(plan));
}

}  // namespace

void Overseer::on_start(Context& context) { ContextAccess::actor(context).mark_as_supervisor(); }

void Overseer::admit(Context& context) {
  Actor& self = ContextAccess::actor(context);
  for (Ward& ward : arrivals_->take()) {
    if (options_.strategy != Strategy::one_for_one) ward.order_by(self.profile().id.number);
    context.monitor(ward.ref());
    context.monitor(*ward.incarnation());
    wards_.push_back(std::move(ward));
  }
}

Future<void> Overseer::handle(const AnyRef& child, Context& context) {
  admit(context);
  auto [done, future] = context.defer<void>();
  const auto ward =
      std::ranges::find_if(wards_, [&](const Ward& each) { return each.ref().id() == child.id(); });
  if (Target& target = target_of_ref(child); target.is_closed()) {
    done.fail(target.refusal());
  } else if (ward == wards_.end()) {
    done.fail({ErrorKind::not_found,
               fmt::format("{} is no child of {}: ask the supervisor that spawned it",
                           in_quotes(child.name()), in_quotes(options_.name))});
  } else {
    ward->replace(std::move(done));
    unblock({ward, 1}, {ward, 1}, {.cause = "it is being restarted"});
    if (ward->incarnation()) limit_replacement(ward->incarnation()->id(), context);
  }
  return std::move(future);
}

void Overseer::limit_replacement(ActorId incarnation, Context& context) {
  // Its mail waits meanwhile, and a reply may never come.
  constexpr std::chrono::nanoseconds kLongestWaitForReplies = std::chrono::seconds(5);
  const Timeout limit = options_.stop_timeout;
  context.after(std::min(limit.length() / 2, kLongestWaitForReplies), [this, incarnation] {
    if (Ward* ward = ward_running(incarnation)) ward->stop_for_restart();
  });
  context.after(Ward::kNotice, [this, incarnation] {
    if (const Ward* ward = ward_running(incarnation)) ward->announce_wait();
  });
  if (limit.is_never()) return;
  context.after(limit, [this, incarnation](Context& own) { force_replacement(incarnation, own); });
}

void Overseer::force_replacement(ActorId incarnation, Context& context) {
  Ward* ward = ward_running(incarnation);
  if (ward == nullptr) return;
  context.demonitor(*ward->incarnation());
  if (ward->await_end(std::chrono::seconds(0)) && !ward->has_ended()) start(*ward, context);
}

Ward* Overseer::ward_running(ActorId incarnation) {
  const auto ward = std::ranges::find_if(wards_, [&](const Ward& each) {
    return each.incarnation() && each.incarnation()->id() == incarnation;
  });
  return ward == wards_.end() ? nullptr : &*ward;
}

void Overseer::on_down(const Down& down, Context& context) {
  admit(context);
  if (Ward* ward = ward_running(down.actor)) {
    ward->note_end(down.reason);
    if (ward->is_being_replaced() && !ward->has_ended()) {
      start(*ward, context);
    } else {
      if (!calls_for_restart(ward->restart(), down.reason)) ward->close(down.reason);
      const bool is_free = SigtermWatch::has_drained(down.reason);
      if (!ward->has_ended()) recover(*ward, to_string(down), context, is_free);
    }
  }
  for (Ward& each : wards_) {
    if (each.is_being_replaced() && each.has_ended()) each.close({});
  }
  std::erase_if(wards_, [](const Ward& each) { return !each.incarnation() && each.has_ended(); });
}

void Overseer::recover(Ward& failed, const std::string& cause, Context& context, bool is_free) {
  Core& core = core_of(context);
  if (!is_free) spend_restart(cause, core.timers().now());
  const auto backoff = failed.next_backoff(options_);
  core.log(LogLevel::warning, fmt::format("{} restarts a child in {:.3g} s: {}",
                                          in_quotes(options_.name), seconds(backoff), cause));

  const auto group = group_of(failed);
  for (Ward& ward : group) ward.pause();
  for (Ward& ward : std::views::reverse(group)) {
    if (!ward.incarnation()) continue;
    context.demonitor(*ward.incarnation());
    ward.pause();  // Again, for a later sibling may have needed it.
    ward.stop_for_restart();
    // No child is restarted during the wait, in the group or not.
    unblock({&ward, 1}, wards_, {.cause = cause, .cuts_idle_waits = true});
    if (!ward.await_end(options_.stop_timeout)) return;
    if (ward.restart() == Restart::never && !ward.is_being_replaced()) {
      ward.close(ward.last_down().reason);
    }
  }
  const auto due = core.timers().deadline_after(backoff);
  for (Ward& ward : group) ward.restart_at(due);
  context.after(backoff, [this](Context& own) { start_due(own); });
}

void Overseer::spend_restart(const std::string& cause, Deadline now) {
  while (!restarts_.empty() && now - restarts_.front() >= options_.restart_period.length()) {
    restarts_.pop_front();
  }
  if (restarts_.size() >= options_.max_restarts) {
    const auto window = options_.restart_period.is_never()
                            ? ""
                            : fmt::format(" in {:g} s", seconds(options_.restart_period));
    throw Error(fmt::format("the budget of {} restart{}{} is spent, and {}", options_.max_restarts,
                            options_.max_restarts == 1 ? "" : "s", window, cause));
  }
  restarts_.push_back(now);
}

std::span<Ward> Overseer::group_of(Ward& failed) {
  if (options_.strategy == Strategy::one_for_one) return {&failed, 1};
  const auto first = options_.strategy == Strategy::one_for_all ? 0 : &failed - wards_.data();
  return std::span(wards_).subspan(first);
}

void Overseer::start_due(Context& context) {
  admit(context);
  const auto now = core_of(context).timers().now();
  for (Ward& ward : wards_) {
    if (!ward.is_due(now)) continue;
    // After a failure, the rest are in its group, and must not start before it.
    if (!start(ward, context) && options_.strategy != Strategy::one_for_one) return;
  }
}

bool Overseer::start(Ward& ward, Context& context) {
  if (const auto started = ward.relaunch(); started.is_err()) {
    const auto error =
        started.error().context(in_quotes(ward.ref().name()) + " could not be restarted");
    ward.conclude_replacement(error);
    if (ward.restart() == Restart::never) {
      ward.close({.cause = Cause::error, .text = error.message()});
    } else {
      recover(ward, error.message(), context);
    }
    return ward.has_ended();
  }
  context.monitor(*ward.incarnation());
  if (options_.on_restart) options_.on_restart(ward.last_down());
  ward.conclude_replacement({});
  return true;
}

void Overseer::on_stop(const Reason& reason, Context& context) {
  // However the supervisor ends, its children end first. Each of these waits has a limit.
  this_thread.interrupted = nullptr;
  arrivals_->close();
  admit(context);
  Actor& self = ContextAccess::actor(context);
  Core& core = self.core();
  const bool drains = reason.is_normal() && self.is_draining() && !self.was_stopped();
  if (!drains) {
    for (Ward& ward : wards_) ward.pause();
    unblock(wards_, wards_, {.cause = "their supervisor is ending"});
  }
  WindDown ending(core, {.limit = options_.stop_timeout,
                         .is_abandoned = [&] { return self.is_killed() || core.is_closing(); },
                         .supervisor = self.profile().id,
                         .tend = [&] { return tend(reason, drains, core); }});
  if (drains) ending.finish_work();
  ending.stop_in_waves();
  end_the_rest(self.is_killed() ? Reason{.cause = Cause::killed} : reason, core);
}

std::vector<SupervisedChild> Overseer::tend(const Reason& reason, bool drains, Core& core) {
  std::vector<SupervisedChild> children;
  for (Ward& ward : wards_) {
    if (ward.incarnation() && target_of_ref(*ward.incarnation()).has_ended()) {
      const auto cause = target_of_ref(*ward.incarnation()).down().reason;
      if (!reason.is_normal()) ward.close(reason);
      ward.note_end(cause);
      const bool comes_back = calls_for_restart(ward.restart(), cause) || ward.is_being_replaced();
      if (!drains || !comes_back) ward.close(cause);
    }
    if (!ward.incarnation() && !ward.has_ended()) {
      if (!drains) ward.close(reason);
      if (drains && ward.has_mail()) restart_for_its_mail(ward, core);
    }
    children.push_back({ward.ref().id()});
    if (ward.incarnation()) children.back().incarnation = ward.incarnation()->id();
  }
  return children;
}

void Overseer::restart_for_its_mail(Ward& ward, Core& core) {
  try {
    // A restart that was due has been paid for.
    if (!ward.is_due(kNever) && !ward.is_being_replaced()) {
      spend_restart(to_string(ward.last_down()), core.timers().now());
    }
    if (!ward.is_being_replaced() || !ward.last_down().reason.is_normal()) {
      core.log(LogLevel::warning,
               fmt::format("{} restarts a child to finish its mailbox: {}",
                           in_quotes(options_.name), to_string(ward.last_down())));
    }
    ward.relaunch().unwrap();
    static_cast<void>(target_of_ref(*ward.incarnation()).watchable());
    if (options_.on_restart) options_.on_restart(ward.last_down());
    ward.conclude_replacement({});
  } catch (...) {
    const Reason failure{.cause = Cause::error, .text = current_exception_text()};
    core.log(LogLevel::error, fmt::format("{} gives up on {}: {}", in_quotes(options_.name),
                                          in_quotes(ward.ref().name()), failure.text));
    if (ward.incarnation()) ward.incarnation()->stop();
    ward.close(failure);
  }
}

void Overseer::end_the_rest(const Reason& reason, Core& core) {
  for (Ward& ward : std::views::reverse(wards_)) {
    ward.pause();
    if (!ward.incarnation()) continue;
    // A node that shuts down ends them itself, and more gently.
    const bool is_gentle = core.is_closing() && reason.cause != Cause::killed;
    is_gentle ? ward.incarnation()->stop() : ward.incarnation()->kill();
  }
  const auto start = core.timers().now();
  for (Ward& ward : std::views::reverse(wards_)) {
    if (ward.incarnation()) {
      const auto left = last_patience_with(ward, core) - (core.timers().now() - start);
      const auto joined = ward.incarnation()->join(left);
      if (!reason.is_normal()) ward.close(reason);
      joined.is_ok() ? ward.note_end(*joined) : ward.give_up_as_stuck();
    }
    ward.close(reason.is_normal() ? ward.last_down().reason : reason);
  }
}

}  // namespace baton::detail
