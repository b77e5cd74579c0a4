#pragma once

#include <concepts>
#include <memory>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "baton/detail/stage_roles.hpp"
#include "baton/stage.hpp"

// A pipeline with its types erased: the plan that the builder writes, and the run that follows it.

namespace baton::detail::pipeline {

/// A role's type and its constructor's arguments.
class Recipe {
 public:
  virtual ~Recipe() = default;
  virtual Result<std::unique_ptr<Behavior>> make() = 0;
  virtual void write_arguments(const Writer& writer) const = 0;
};

template <class T>
concept Travels = Message<T> || std::convertible_to<const T&, std::string_view> ||
                  std::same_as<T, std::nullopt_t>;

template <class T, class... Args>
class RecipeOf final : public Recipe {
 public:
  static constexpr bool kRepeatable = (Copyable<Args> && ...);
  static constexpr bool kTravels =
      (Travels<Args> && ...) && ConstructibleFromWire<T, sizeof...(Args)>;

  explicit RecipeOf(std::tuple<Args...> arguments) : arguments_(std::move(arguments)) {}

  Result<std::unique_ptr<Behavior>> make() override {
    if constexpr (kRepeatable) {
      return make_from(arguments_);
    } else {
      return make_from(std::move(arguments_));
    }
  }

  void write_arguments([[maybe_unused]] const Writer& writer) const override {
    if constexpr (kTravels) {
      std::apply([&](const Args&... args) { detail::write_arguments(writer, args...); },
                 arguments_);
    }
  }

 private:
  static Result<std::unique_ptr<Behavior>> make_from(std::tuple<Args...> arguments) {
    return behavior_of(erase_role(std::apply(
        [](Args&... args) { return std::make_unique<T>(std::move(args)...); }, arguments)));
  }

  std::tuple<Args...> arguments_;
};

struct StagePlan {
  Stage::Role role{};
  StageOptions options;
  std::string type;
  std::shared_ptr<Recipe> recipe;
  bool repeatable = false;  ///< The recipe can be followed more than once.
  bool travels = false;     ///< It can be followed in another process.
  bool has_result = false;
  std::size_t length = 1;            ///< How many such stages there are in a row.
  std::vector<std::string> command;  ///< As in `SpawnSpec`.
};

struct Plan {
  std::shared_ptr<Core> core;  ///< Null once it has been started.
  PipelineOptions options;
  bool lossless = false;
  std::vector<StagePlan> stages;

  template <class T, class... Args>
  StagePlan& add(Stage::Role role, const StageOptions& stage_options, Args&&... args) {
    static_assert(IsRole<T>,
                  "A role has exactly one of produce, relay and consume, and no Accepts. To use an "
                  "actor as a stage, pass a Recipient.");
    static_assert(std::is_constructible_v<T, std::decay_t<Args>...>,
                  "The role cannot be constructed from the arguments that follow its options.");
    using Typed = RecipeOf<T, std::decay_t<Args>...>;
    return add(
        role, stage_options, typeid(T),
        std::make_shared<Typed>(std::tuple<std::decay_t<Args>...>(std::forward<Args>(args)...)),
        Typed::kRepeatable, Typed::kTravels);
  }

  StagePlan& add(Stage::Role role, const StageOptions& stage_options, const std::type_info& type,
                 std::shared_ptr<Recipe> recipe, bool repeatable, bool travels);
};

/// The options of the stage that stands in for `actor`.
StageOptions standing_in_for(const AnyRef& actor, StageOptions options);

/// What `RunningPipeline` describes.
class Run {
 public:
  static Result<Run> start(Plan plan);

  Run(Run&& other) noexcept;
  Run& operator=(Run other) noexcept;
  ~Run();

  /// The consumers' results. Without `all`, it refuses to wait for several.
  Result<std::vector<Value>> join(Timeout timeout, bool all);
  void stop() const;
  /// Ends every stage now, as a drop does while an exception unwinds.
  void cancel() const;
  [[nodiscard]] std::vector<Stage> stages() const;

 private:
  struct State;
  explicit Run(std::unique_ptr<State> state) noexcept;

  std::unique_ptr<State> state_;
};

}  // namespace baton::detail::pipeline
