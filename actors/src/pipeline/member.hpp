#pragma once

#include <optional>

#include "actors/src/actor/actor.hpp"
#include "actors/src/pipeline/messages.hpp"

namespace baton::detail::pipeline {

/// What the actors that run the three roles have in common: they are briefed, report a failure and
/// then do no more, and say final stats.
class Member : public Behavior {
 public:
  [[nodiscard]] const void* type() const noexcept final { return &kTypeTag<Member>; }
  Result<void> handle(Envelope& envelope, Context& context) final;
  Result<void> on_start(Context& /*context*/) final { return {}; }
  void on_stop(const Reason& reason, Context& context) final;
  void on_down(Down down, Context& context) final;
  void on_stalled(Stalled /*stalled*/, Context& /*context*/) final {}
  bool on_undelivered(Undelivered& undelivered, Context& context) final;

 protected:
  /// Called once the configuration is there.
  virtual Result<void> prepare(Contact& /*contact*/, Context& /*context*/) { return {}; }
  /// Handles any later message. An error fails the pipeline.
  virtual Result<void> work(Envelope& envelope, Context& context) = 0;
  /// Lets go of every item.
  virtual void leave() {}
  /// Whether `actor` is a stage that this one sends to.
  [[nodiscard]] virtual bool sends_to(const AnyRef& actor) const = 0;

  [[nodiscard]] StageConfig& config() noexcept { return *config_; }
  [[nodiscard]] const StageConfig& config() const noexcept { return *config_; }

 private:
  void fail(Error error, Context& context);

  std::optional<StageConfig> config_;
  bool failed_ = false;
};

/// Monitors every stage on `route`, for `report_if_lost`.
void monitor(const Route& route, Context& context);
void report_if_lost(Down down, std::uint32_t member, const AnyRef& coordinator, Context& context);

/// Has `actor` handle a `Resume`. Any thread may call it.
void resume(Actor& actor);

}  // namespace baton::detail::pipeline
