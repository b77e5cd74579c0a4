#include "actors/src/pipeline/coordinator.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "actors/src/actor/actor.hpp"
#include "actors/src/channels/passed_senders.hpp"
#include "actors/src/mailbox/trace_events.hpp"
#include "actors/src/wind_down/wind_down.hpp"

namespace baton::detail::pipeline {
namespace {

/// Leaves room for a number.
constexpr std::size_t kMaxStemBytes = SpawnOptions::kMaxNameBytes - 8;

/// How long a dismissed member has before it is killed: when its work is done, and when it may be
/// in the middle of a call that never returns.
constexpr std::chrono::seconds kGraceWhenIdle{5};
constexpr std::chrono::seconds kGraceWhenBusy{1};

constexpr const char* kWhatFailed = "a pipeline";

Error cut_short(std::string_view cause) {
  return {ErrorKind::closed,
          fmt::format("the pipeline's stream was cut short, and no `finish` ran, "
                      "because {}: join it first",
                      cause)};
}

const char* name_of(Stage::Role role) {
  static constexpr std::array kNames = {"producer", "relay", "consumer"};
  return kNames.at(static_cast<std::size_t>(role));
}

std::string title_of(const StagePlan& plan) {
  return fmt::format("the {} {}", name_of(plan.role), in_quotes(plan.options.spawn.name));
}

/// Succeeds once `actor` is seen to be running, and fails if it ends first.
Future<void> probe(const AnyRef& actor) {
  const auto& target = RefAccess::strong_ref(actor)->target();
  auto slot = std::make_shared<ReplySlot>(target, kNever);
  target->obey({.order = Command::Order::probe, .responder = Responder(slot)});
  return FutureAccess::future<void>(std::move(slot));
}

template <class Event>
Result<void> notify(const char* name, const std::function<void(const Event&)>& callback,
                    const Event& event) {
  try {
    if (callback) callback(event);
    return {};
  } catch (...) {
    return Error(
        fmt::format("the pipeline's {} threw: {}", name, printable(current_exception_text())));
  }
}

}  // namespace

Coordinator::Coordinator(Surveyor* surveyor, Plan plan, std::shared_ptr<SharedStatus> status)
    : surveyor_(*surveyor),
      runtime_(surveyor->remotes().runtime()),
      options_(std::move(plan.options)),
      lossless_(plan.lossless),
      status_(std::move(status)) {
  lay_out(plan.stages);
}

void Coordinator::lay_out(const std::vector<StagePlan>& stages) {
  std::size_t relays = 0;
  for (const StagePlan& stage : stages) {
    for (std::size_t copy = 0; copy < stage.length; ++copy) {
      const std::size_t level = stage.role == Stage::Role::producer ? 0 : relays + 1;
      if (stage.role == Stage::Role::relay) ++relays;
      for (std::uint32_t replica = 0; replica < stage.options.replicas; ++replica) {
        slots_.push_back({static_cast<std::uint32_t>(slots_.size()), level, replica, stage,
                          RestartBudget(options_.max_restarts, options_.restart_period)});
      }
    }
  }

  std::map<std::string, int> bearers;
  for (Slot& slot : slots_) {
    SpawnOptions& spawn = slot.plan.options.spawn;
    spawn.mailbox = kMailbox;
    spawn.overflow = Overflow::wait;
    spawn.dedicated_thread = true;
    if (spawn.name.empty()) spawn.name = slot.plan.type.substr(0, kMaxStemBytes);
    ++bearers[spawn.name];
  }
  std::map<std::string, int> numbered;
  for (Slot& slot : slots_) {
    std::string& name = slot.plan.options.spawn.name;
    if (bearers[name] == 1) continue;
    const int number = ++numbered[name];
    name = fmt::format("{} #{}", name.substr(0, kMaxStemBytes), number);
  }
}

Result<void> Coordinator::launch(Context& context) {
  for (Slot& slot : slots_) BATON_TRY(spawn(slot, context));
  for (Slot& slot : slots_) BATON_TRY(configure(slot, context));
  for (const Slot& slot : producers()) tell(context, *slot.contact.control, Start{});
  return {};
}

Result<void> Coordinator::spawn(Slot& slot, Context& context) {
  StagePlan& plan = slot.plan;
  auto strong = channels::spawn_successor(slot.last_id, [&] {
    return plan.options.own_process
               ? spawn_there(context.node(), plan.options.spawn,
                             {.command = plan.command, .type = plan.type, .is_internal = true},
                             [&](Writer writer) { plan.recipe->write_arguments(writer); })
               : spawn_here(
                     context.node(), plan.options.spawn, typeid(Recipe),
                     [&] { return plan.recipe->make(); }, true);
  });
  slot.ref = RefAccess::make<AnyRef>(BATON_TRY(std::move(strong)));
  slot.last_id = slot.ref->id();
  context.monitor(*slot.ref);
  // The arguments may hold tensors or refs.
  if (!lossless_ || plan.role != Stage::Role::relay) plan.recipe.reset();

  const std::scoped_lock lock(status_->mutex);
  auto& stages = status_->stages;
  if (slot.number == stages.size()) {
    stages.push_back({.role = plan.role, .ref = *slot.ref});
  } else {
    Stage& stage = stages[slot.number];
    stage = {.role = plan.role, .ref = *slot.ref, .restarts = stage.restarts + 1};
  }
  return {};
}

Result<void> Coordinator::configure(Slot& slot, Context& context) {
  StageConfig config{.coordinator = context.self(),
                     .member = slot.number,
                     .depth = options_.depth,
                     .ordered = options_.ordered,
                     .lossless = lossless_,
                     .route = route_to(slot.level + 1),
                     .consumers = static_cast<std::uint32_t>(consumers().size())};
  if (slot.plan.role == Stage::Role::consumer) {
    config.consumer = slot.number - consumers().front().number;
    config.replica = slot.replica;
    config.replicas = slot.plan.options.replicas;
    for (const Slot& producer : producers()) {
      config.receipts.push_back(*producer.contact.receipts);
    }
  }
  const Timeout timeout = slot.plan.options.spawn.start_timeout;
  slot.contact = BATON_TRY(ask<Contact>(*slot.ref, std::move(config), timeout).get());
  const std::scoped_lock lock(status_->mutex);
  status_->stages[slot.number].pid = slot.contact.pid;
  return {};
}

std::span<Coordinator::Slot> Coordinator::level(std::size_t level) {
  const auto found = std::ranges::equal_range(slots_, level, {}, &Slot::level);
  return {found.begin(), found.end()};
}

Route Coordinator::route_to(std::size_t next) {
  Route route;
  for (const Slot& slot : level(next)) {
    if (slot.replica == 0) route.stages.emplace_back();
    route.stages.back().push_back(*slot.ref);
  }
  return route;
}

Result<void> Coordinator::handle(Start /*start*/, Context& context) {
  auto launched = launch(context);
  if (launched.is_err()) fail_quietly(launched.error(), context);
  return launched;
}

void Coordinator::handle(Stop /*stop*/, Context& context) {
  if (ending_ || std::exchange(stopped_, true)) return;
  for (const Slot& slot : producers()) tell(context, *slot.contact.control, Stop{});
}

void Coordinator::handle(Cancel cancel, Context& context) {
  if (ending_) return;
  if (dropped_) return fail(cut_short("it was dropped"), context);
  if (!cancel.is_orderly) return fail_quietly(cut_short("it was dropped"), context);
  dropped_ = true;
  consume_what_is_under_way(context);
  // Behind what the stages have said meanwhile, which may be a result or a failure.
  context.tell(context.self<Coordinator>(), cancel);
}

void Coordinator::consume_what_is_under_way(Context& context) {
  // A producer is not waited for, since `produce` may block for good.
  for (const Slot& slot : producers()) {
    static_cast<void>(ask<void>(*slot.contact.control, Stop{}).get(kGraceWhenBusy));
  }
  const auto downstream = [&] {
    std::vector<SupervisedChild> stages;
    for (const Slot& slot : std::span(slots_).subspan(producers().size())) {
      if (slot.ref) stages.push_back({slot.ref->id(), slot.ref->id()});
    }
    return stages;
  };
  Actor& self = ContextAccess::actor(context);
  WindDown(surveyor_, {.limit = runtime_.options().stop_timeout,
                       .is_abandoned = [&] { return self.is_killed() || runtime_.is_closing(); },
                       .supervisor = self.profile().id,
                       .tend = downstream})
      .finish_work();
}

void Coordinator::handle(EndOfStream end, Context& context) {
  if (ending_ || (dropped_ && !stopped_)) return;
  for (const Slot& slot : consumers()) tell(context, *slot.ref, end);
}

void Coordinator::handle(Finished finished, Context& context) {
  if (ending_) return;
  if (slots_.at(finished.member).plan.has_result) {
    const std::scoped_lock lock(status_->mutex);
    status_->results.emplace(finished.member, std::move(finished.result));
  }
  if (++finished_ == consumers().size()) wind_down(context);
}

void Coordinator::handle(const Failed& failed, Context& context) {
  fail(failed.error.context(title_of(slots_.at(failed.member).plan) + " failed"), context);
}

// To its neighbours a stage that dies is just as out of reach, and its `Down` may be slow to come.
// But one that answers after the link was lost has outlived it.
void Coordinator::handle(const OutOfReach& report, Context& context) {
  if (ending_) return;
  for (const Slot& slot : slots_) {
    const auto& inlet = slot.contact.receipts ? slot.contact.receipts : slot.ref;
    if (!inlet || inlet->id() != report.down.actor) continue;
    const auto& why = report.down.reason.text;
    Error error(
        ErrorKind::closed,
        fmt::format("{} lost its link to {}: {}", title_of(slots_.at(report.member).plan),
                    title_of(slot.plan), why.empty() ? "the log says why" : printable(why)));
    context.then(probe(*inlet),
                 [this, cut = std::move(error), &context](const Result<void>& running) {
                   if (running.is_ok()) fail(cut, context);
                 });
  }
}

void Coordinator::handle(const FinalStats& final_stats) {
  const std::scoped_lock lock(status_->mutex);
  status_->stages.at(final_stats.member).stats = final_stats.stats;
}

void Coordinator::on_down(const Down& down, Context& context) {
  Slot& slot = *std::ranges::find_if(slots_, [&](const Slot& candidate) {
    return candidate.ref && candidate.ref->id() == down.actor;
  });
  slot.ref.reset();
  if (ending_) return wind_down(context);
  auto recovered = recover(slot, down, context);
  if (recovered.is_err()) fail(std::move(recovered).error(), context);
}

Result<void> Coordinator::recover(Slot& slot, const Down& down, Context& context) {
  BATON_TRY(notify("on_down", options_.on_down, down));
  Error death(ErrorKind::closed,
              fmt::format("the {} {}", name_of(slot.plan.role), to_string(down)));
  if (!lossless_ || slot.plan.role != Stage::Role::relay) return death;
  return restart(slot, death, context);
}

Result<void> Coordinator::restart(Slot& slot, const Error& death, Context& context) {
  // A start that takes long to fail would never use up a budget that time refills.
  for (std::uint32_t tries = 0; !slot.ref; ++tries) {
    if (tries == options_.max_restarts || !slot.budget.try_spend(runtime_.timers().now())) {
      return Error(death.kind(),
                   fmt::format("{}, and has used up its {} restarts: see max_restarts",
                               death.message(), options_.max_restarts));
    }
    const auto spawned = spawn(slot, context);
    // With `closed` it died as it started, and may do better next time.
    if (spawned.is_err() && spawned.error().kind() != ErrorKind::closed) {
      return spawned.error().context(death.message() + ", and could not be restarted");
    }
  }
  ContextAccess::actor(context).runtime().count_restart();
  if (tracing::is_recording()) tracing::record_restart(*RefAccess::strong_ref(*slot.ref)->target());
  if (configure(slot, context).is_err()) {
    slot.ref->kill();  // Its `Down` leads back here.
    return {};
  }

  // Items are sent again only once every stage knows the way, or they would be lost again.
  for (const Slot& sender : level(slot.level - 1)) {
    ++reroutes_pending_;
    context.then(ask<void>(sender.contact.control.value_or(*sender.ref), route_to(slot.level)),
                 [this, death, &context](const Result<void>& rerouted) {
                   if (rerouted.is_err() && rerouted.error().kind() != ErrorKind::closed) {
                     return fail(rerouted.error().context(death.message()), context);
                   }
                   if (--reroutes_pending_ == 0) resend(death, context);
                 });
  }
  std::unique_lock lock(status_->mutex);
  const Stage stage = status_->stages[slot.number];
  lock.unlock();
  return notify("on_restart", options_.on_restart, stage);
}

void Coordinator::resend(const Error& death, Context& context) {
  if (ending_) return;
  // An item that takes long to crash a relay would never use up a budget that time refills.
  const std::uint64_t relays = slots_.size() - producers().size() - consumers().size();
  const auto check = [this, death, relays, &context](const Result<std::uint32_t>& attempts) {
    if (attempts.is_err() || *attempts <= relays * options_.max_restarts) return;
    fail({death.kind(), fmt::format("{}, and one item has not got through after {} restarts: see "
                                    "max_restarts",
                                    death.message(), *attempts - 1)},
         context);
  };
  for (const Slot& slot : producers()) {
    context.then(ask<std::uint32_t>(*slot.contact.control, Resend{}), check);
  }
}

void Coordinator::fail(Error error, Context& context) {
  if (ending_) return;
  {
    const std::scoped_lock lock(status_->mutex);
    status_->unread = runtime_.unread_failures().hold(kWhatFailed, error);
  }
  fail_quietly(std::move(error), context);
}

void Coordinator::fail_quietly(Error error, Context& context) {
  if (ending_) return;
  failed_ = true;
  // From `join`, that kind means that the pipeline is still running.
  if (error.kind() == ErrorKind::timed_out) error = Error(error.message());
  {
    const std::scoped_lock lock(status_->mutex);
    status_->error = std::move(error);
    status_->results.clear();
  }
  wind_down(context);
}

/// After a success the producers go last, so that their final stats show what the others left.
void Coordinator::wind_down(Context& context) {
  ending_ = true;
  const auto is_running = [](const Slot& slot) { return slot.ref.has_value(); };
  const auto downstream = std::span(slots_).subspan(producers().size());
  for (Slot& slot : downstream) dismiss(slot, context);
  if (failed_ || std::ranges::none_of(downstream, is_running)) {
    for (Slot& slot : producers()) dismiss(slot, context);
  }
  if (std::ranges::none_of(slots_, is_running)) context.stop();
}

void Coordinator::dismiss(Slot& slot, Context& context) const {
  if (!slot.ref || std::exchange(slot.dismissed, true)) return;
  const bool busy = failed_ || (stopped_ && slot.plan.role == Stage::Role::producer);
  // On a thread, that only cuts short what it waits for.
  if (busy && !slot.plan.options.own_process) return slot.ref->kill();
  slot.ref->stop();
  context.after(busy ? kGraceWhenBusy : kGraceWhenIdle, [ref = *slot.ref] { ref.kill(); });
}

void Coordinator::on_stop(const Reason& reason, Context& context) {
  for (const Slot& slot : slots_) {
    // A node that shuts down ends them itself, and more gently.
    if (slot.ref && !reason.is_normal()) slot.ref->kill();
  }
  if (ending_) return;
  const std::scoped_lock lock(status_->mutex);
  status_->results.clear();
  status_->error = reason.is_normal() ? cut_short("its node has shut down")
                                      : Error("the pipeline " + to_string(reason));
  if (ContextAccess::actor(context).is_winding_down())
    status_->unread = runtime_.unread_failures().hold(kWhatFailed, *status_->error);
}

}  // namespace baton::detail::pipeline
