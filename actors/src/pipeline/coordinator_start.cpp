// How the coordinator brings members into being and introduces them.

#include <fmt/core.h>

#include <algorithm>

#include "actors/src/channels/passed_senders.hpp"
#include "actors/src/pipeline/coordinator.hpp"

namespace baton::detail::pipeline {
namespace {

/// Leaves room for a number.
constexpr std::size_t kMaxStemBytes = SpawnOptions::kMaxNameBytes - 8;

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
  auto strong_ref = channels::spawn_successor(slot.last_id, [&] {
    return plan.options.own_process
               ? spawn_there(context.node(), plan.options.spawn,
                             {.command = plan.command, .type = plan.type, .is_internal = true},
                             [&](Writer writer) { plan.recipe->write_arguments(writer); })
               : spawn_here(
                     context.node(), plan.options.spawn, typeid(Recipe),
                     [&] { return plan.recipe->make(); }, true);
  });
  slot.ref = RefAccess::make<AnyRef>(BATON_TRY(std::move(strong_ref)));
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

}  // namespace baton::detail::pipeline
