#include "baton/pipeline.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <exception>

#include "actors/src/node/core.hpp"
#include "actors/src/pipeline/coordinator.hpp"
#include "baton/detail/text.hpp"

namespace baton {

Pipeline::Pipeline(const Node& node, PipelineOptions options)
    : plan_{.core = detail::NodeAccess::core(node).share(), .options = std::move(options)} {}

namespace detail::pipeline {
namespace {

Error invalid(std::string message) { return {ErrorKind::invalid_argument, std::move(message)}; }

Result<void> check(const StagePlan& stage, bool lossless) {
  const auto name =
      in_quotes(stage.options.spawn.name.empty() ? stage.type : stage.options.spawn.name);
  if (stage.options.replicas == 0) return invalid(name + " needs at least one replica");
  if (stage.options.own_process && !stage.travels) {
    return invalid(name +
                   " cannot have its own process: it needs exactly one constructor for its "
                   "arguments, which must be at most 8 messages");
  }
  const bool repeated = stage.options.replicas > 1 || stage.length > 1 ||
                        (lossless && stage.role == Stage::Role::relay);
  if (repeated && !stage.repeatable) {
    return invalid(name + " cannot be replicated or restarted: an argument cannot be copied");
  }
  return {};
}

Result<void> check(const Plan& plan) {
  if (!plan.core) return invalid("this pipeline has been started already");
  if (plan.options.depth == 0 || plan.options.depth > PipelineOptions::kMaxDepth) {
    return invalid(fmt::format("a pipeline's depth is from 1 to {}, not {}",
                               PipelineOptions::kMaxDepth, plan.options.depth));
  }
  constexpr std::size_t kMax = PipelineOptions::kMaxStages;
  std::size_t members = 0;
  for (const StagePlan& stage : plan.stages) {
    BATON_TRY(check(stage, plan.lossless));
    members += std::min(stage.length, kMax + 1) * stage.options.replicas;
  }
  if (members > kMax) {
    return invalid(fmt::format("a pipeline has at most {} stages, counting each replica", kMax));
  }
  if (this_thread.worker_of != nullptr) {
    return wait_error(Scheduler::Woke::would_block, "a pipeline to start",
                      "do it outside the handler");
  }
  return {};
}

}  // namespace

StagePlan& Plan::add(Stage::Role role, const StageOptions& stage_options,
                     const std::type_info& type, std::shared_ptr<Recipe> recipe, bool repeatable,
                     bool travels) {
  stages.push_back({.role = role,
                    .options = stage_options,
                    .type = type_name(type),
                    .recipe = std::move(recipe),
                    .repeatable = repeatable,
                    .travels = travels});
  return stages.back();
}

StageOptions standing_in_for(const AnyRef& actor, StageOptions options) {
  options.own_process = false;
  if (options.spawn.name.empty()) options.spawn.name = actor.name();
  return options;
}

struct Run::State {
  ActorRef<Coordinator> coordinator;
  std::shared_ptr<SharedStatus> status;
  std::size_t results = 0;  // How many there will be.
  Generation generation;
};

Result<Run> Run::start(Plan plan) {
  BATON_TRY(check(plan));
  std::size_t results = 0;
  for (const StagePlan& stage : plan.stages) {
    if (stage.has_result) results += stage.options.replicas;
  }
  const auto core = plan.core;
  auto status = std::make_shared<SharedStatus>(
      std::shared_ptr<UnreadFailures>(core, &core->unread_failures()));
  const SpawnOptions options{.name = "pipeline", .mailbox = kMailbox, .dedicated_thread = true};
  auto coordinator = BATON_TRY(
      core->node().spawn<Coordinator>(options, &core->surveyor(), std::move(plan), status));
  Run run(std::make_unique<State>(State{std::move(coordinator), std::move(status), results}));
  BATON_TRY(run.state_->coordinator.ask(Start{}).get());
  return run;
}

Run::Run(std::unique_ptr<State> state) noexcept : state_(std::move(state)) {}

Run::Run(Run&& other) noexcept = default;

Run& Run::operator=(Run other) noexcept {
  state_.swap(other.state_);
  return *this;
}

Run::~Run() {
  if (!state_ || state_->generation.inherited()) return;
  const auto* ending = this_thread.interrupted;
  const bool is_failing = std::uncaught_exceptions() != 0 || (ending != nullptr && *ending);
  static_cast<void>(state_->coordinator.try_tell(Cancel{.is_orderly = !is_failing}));
  static_cast<void>(state_->coordinator.join());
}

void Run::cancel() const {
  if (!state_ || state_->generation.inherited()) return;
  static_cast<void>(state_->coordinator.try_tell(Cancel{}));
}

Result<std::vector<Value>> Run::join(Timeout timeout, bool all) {
  if (!state_) return invalid("this pipeline has been moved from");
  if (state_->generation.inherited()) return Generation::error();
  if (!all && state_->results > 1) {
    return invalid(fmt::format("{} consumers each give a result: use join_all", state_->results));
  }
  auto ended = state_->coordinator.join(timeout);
  if (ended.is_err() && ended.error().kind() != ErrorKind::timed_out) return ended.error();

  SharedStatus& status = *state_->status;
  const std::scoped_lock lock(status.mutex);
  if (status.error) {
    status.unread_failures->settle(status.unread, true);
    return *status.error;
  }
  if (ended.is_err()) return ended.error();
  if (status.results.size() != state_->results) {
    return invalid("the pipeline's result has been taken");
  }
  std::vector<Value> results;
  results.reserve(status.results.size());
  for (auto& [member, result] : status.results) results.push_back(std::move(result));
  status.results.clear();
  return results;
}

void Run::stop() const {
  if (!state_ || state_->generation.inherited()) return;
  static_cast<void>(state_->coordinator.try_tell(Stop{}));
}

std::vector<Stage> Run::stages() const {
  if (!state_ || state_->generation.inherited()) return {};
  const std::scoped_lock lock(state_->status->mutex);
  return state_->status->stages;
}

}  // namespace detail::pipeline
}  // namespace baton
