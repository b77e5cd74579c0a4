#pragma once

#include <memory>
#include <string>
#include <vector>

#include "baton/detail/pipeline_plan.hpp"
#include "python/src/behaviors.hpp"
#include "python/src/payload.hpp"

namespace baton::python {

/// How to start one actor, as often as need be. No member needs the GIL.
struct Blueprint final : detail::pipeline::Recipe {
  Result<BehaviorPtr> make() override;
  void write_arguments(const detail::Writer& writer) const override;

  /// Waits until the actor is constructed.
  Result<detail::StrongRefPtr> launch(const Node& node) const;

  [[nodiscard]] detail::SpawnSpec spec() const;

  SpawnOptions options;
  std::string type;
  Held make_runner;  ///< For an actor in this process. Otherwise the rest.
  std::vector<std::string> command;
  Value arguments;
  std::shared_ptr<detail::ProcessTemplate> process_template;
  std::string preload;
  std::shared_ptr<const Blueprint> arguments_from;  ///< If set, its arguments serve instead.
};

/// Python's handle to one, with the arrays that it gives away once it has been followed.
struct BlueprintHandle {
  std::shared_ptr<Blueprint> blueprint = std::make_shared<Blueprint>();
  Moves moves;
};

}  // namespace baton::python
