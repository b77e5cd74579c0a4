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

Coordinator::Coordinator(Plan plan, std::shared_ptr<Bulletin> bulletin)
    : core_(*plan.core),
      options_(std::move(plan.options)),
      lossless_(plan.lossless),
      bulletin_(std::move(bulletin)) {
  lay_out(plan.stages);
}

void Coordinator::lay_out(const std::vector<StagePlan>& stages) {
  std::size_t relays = 0;
  for (const StagePlan& stage : stages) {
    for (std::size_t copy = 0; copy < stage.length; ++copy) {
      const std::size_t level = stage.role == Stage::Role::producer ? 0 : relays + 1;
      if (stage.role == Stage::Role::relay) ++relays;
      for (std::uint32_t replica = 0; replica < stage.options.replicas; ++replica) {
        posts_.push_back({static_cast<std::uint32_t>(posts_.size()), level, replica, stage});
      }
    }
  }

  std::map<std::string, int> bearers;
  for (Post& post : posts_) {
    SpawnOptions& spawn = post.plan.options.spawn;
    spawn.mailbox = kMailbox;
    spawn.overflow = Overflow::wait;
    spawn.dedicated_thread = true;
    if (spawn.name.empty()) spawn.name = post.plan.type.substr(0, kMaxStemBytes);
    ++bearers[spawn.name];
  }
  std::map<std::string, int> numbered;
  for (Post& post : posts_) {
    std::string& name = post.plan.options.spawn.name;
    if (bearers[name] == 1) continue;
    const int number = ++numbered[name];
    name = fmt::format("{} #{}", name.substr(0, kMaxStemBytes), number);
  }
}

Result<void> Coordinator::launch(Context& context) {
  for (Post& post : posts_) BATON_TRY(spawn(post, context));
  for (Post& post : posts_) BATON_TRY(brief(post, context));
  for (const Post& post : producers()) tell(context, *post.contact.keeper, Start{});
  return {};
}

Result<void> Coordinator::spawn(Post& post, Context& context) {
  StagePlan& plan = post.plan;
  auto pin = channels::spawn_successor(post.last_id, [&] {
    return plan.options.own_process
               ? spawn_there(core_, plan.options.spawn,
                             {.command = plan.command, .type = plan.type, .is_internal = true},
                             [&](Writer writer) { plan.recipe->write_arguments(writer); })
               : spawn_here(
                     core_, plan.options.spawn, typeid(Recipe), [&] { return plan.recipe->make(); },
                     true);
  });
  post.ref = RefAccess::make<AnyRef>(BATON_TRY(std::move(pin)));
  post.last_id = post.ref->id();
  context.monitor(*post.ref);
  // The arguments may hold tensors or refs.
  if (!lossless_ || plan.role != Stage::Role::relay) plan.recipe.reset();

  const std::scoped_lock lock(bulletin_->mutex);
  auto& stages = bulletin_->stages;
  if (post.number == stages.size()) {
    stages.push_back({.role = plan.role, .ref = *post.ref});
  } else {
    Stage& stage = stages[post.number];
    stage = {.role = plan.role, .ref = *post.ref, .restarts = stage.restarts + 1};
  }
  return {};
}

Result<void> Coordinator::brief(Post& post, Context& context) {
  Briefing briefing{.coordinator = context.self(),
                    .member = post.number,
                    .depth = options_.depth,
                    .ordered = options_.ordered,
                    .lossless = lossless_,
                    .route = route_to(post.level + 1),
                    .consumers = static_cast<std::uint32_t>(consumers().size())};
  if (post.plan.role == Stage::Role::consumer) {
    briefing.consumer = post.number - consumers().front().number;
    briefing.replica = post.replica;
    briefing.replicas = post.plan.options.replicas;
    for (const Post& producer : producers()) {
      briefing.receipts.push_back(*producer.contact.receipts);
    }
  }
  const Timeout timeout = post.plan.options.spawn.start_timeout;
  post.contact = BATON_TRY(ask<Contact>(*post.ref, std::move(briefing), timeout).get());
  const std::scoped_lock lock(bulletin_->mutex);
  bulletin_->stages[post.number].pid = post.contact.pid;
  return {};
}

std::span<Coordinator::Post> Coordinator::level(std::size_t level) {
  const auto found = std::ranges::equal_range(posts_, level, {}, &Post::level);
  return {found.begin(), found.end()};
}

Route Coordinator::route_to(std::size_t next) {
  Route route;
  for (const Post& post : level(next)) {
    if (post.replica == 0) route.stages.emplace_back();
    route.stages.back().push_back(*post.ref);
  }
  return route;
}

}  // namespace baton::detail::pipeline
