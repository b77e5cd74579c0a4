// Starting actors: here, in a child, and as the child.

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "actors/src/binding/binding.hpp"
#include "baton/detail/text.hpp"
#include "baton/detail/thread.hpp"
#include "python/src/bindings.hpp"
#include "python/src/blueprint.hpp"
#include "python/src/errors.hpp"
#include "python/src/log.hpp"
#include "python/src/messages.hpp"
#include "python/src/references.hpp"
#include "python/src/signal_wakeup.hpp"
#include "python/src/termination.hpp"

namespace baton::python {
namespace {

/// Constructs the Python object as the actor starts, so that `__init__` has the context and the
/// thread that its methods will have, and from then on is that object's behavior.
class ConstructingBehavior final : public detail::Behavior {
 public:
  using MakeRunner = detail::UniqueFunction<nb::object()>;

  /// `spawner` is told the actor's ref, or why there is none. Without one, the first asker is.
  ConstructingBehavior(MakeRunner make, detail::Responder spawner) noexcept
      : make_(std::move(make)), spawner_(std::move(spawner)) {}
  ConstructingBehavior(const ConstructingBehavior&) = delete;
  ConstructingBehavior& operator=(const ConstructingBehavior&) = delete;

  ~ConstructingBehavior() override {
    constructed_.reset();
    if (thread_state_ == nullptr) return;
    or_park([&] { PyEval_RestoreThread(thread_state_); });
    gil_.reset();
  }

  [[nodiscard]] const void* type() const noexcept override { return nullptr; }
  [[nodiscard]] std::string_view stop_hook() const noexcept override {
    return constructed_ ? constructed_->stop_hook() : "";
  }
  [[nodiscard]] bool lists_threads() const noexcept override { return true; }
  void list_threads() override {
    if (constructed_) constructed_->list_threads();
  }

  Result<void> on_start(Context& context) override {
    // As on any thread of Python's, since what `subprocess` starts inherits the mask.
    detail::restore_signal_mask();
    // Python would otherwise forget this thread, and its thread-local data, after each message.
    gil_.emplace();
    if (handles_signals()) wakeup_.emplace(detail::ContextAccess::actor(context));
    thread_state_ = PyEval_SaveThread();

    if (auto made = construct(); made.is_err()) {
      failure_ =
          made.error().context("cannot construct " + detail::in_quotes(context.self().name()));
      if (!spawner_) return {};
      detail::fail_construction(spawner_, *failure_);
      context.stop();
      return {};
    }
    detail::answer(spawner_, detail::RefAccess::make<AnyRef>(
                                 detail::ContextAccess::actor(context).strong_ref_incarnation()));
    return constructed_->on_start(context);
  }

  Result<void> handle(detail::Envelope& envelope, Context& context) override {
    if (constructed_) return constructed_->handle(envelope, context);
    envelope.responder.fail(*failure_);
    context.stop();
    return {};
  }

  [[nodiscard]] bool sets_messages_aside() const noexcept override {
    return constructed_ && constructed_->sets_messages_aside();
  }

  void on_stop(const Reason& reason, Context& context) override {
    if (constructed_) constructed_->on_stop(reason, context);
  }
  void on_down(Down down, Context& context) override {
    if (constructed_) constructed_->on_down(std::move(down), context);
  }
  void on_stalled(Stalled stalled, Context& context) override {
    if (constructed_) constructed_->on_stalled(std::move(stalled), context);
  }
  bool on_undelivered(Undelivered& undelivered, Context& context) override {
    return constructed_ && constructed_->on_undelivered(undelivered, context);
  }

 private:
  Result<void> construct() {
    constructed_ = BATON_TRY(attempt(
        [&] {
          const auto runner = std::exchange(make_, nullptr)();
          const nb::object role = runner.attr("role");
          if (role.is_none()) return actor_behavior(Held(runner));
          return stage_behavior(Held(runner), nb::cast<int>(role)).unwrap();
        },
        to_error_with_pickle));
    return {};
  }

  MakeRunner make_;
  detail::Responder spawner_;
  BehaviorPtr constructed_;
  std::optional<Error> failure_;
  std::optional<SignalWakeup> wakeup_;
  std::optional<WithGil> gil_;
  PyThreadState* thread_state_ = nullptr;
};

BehaviorPtr constructing_behavior_of(const Blueprint& blueprint, detail::Responder spawner) {
  return std::make_unique<ConstructingBehavior>(
      [make = blueprint.make_runner] { return call(make.get()); }, std::move(spawner));
}

Result<detail::StrongRefPtr> launch_here(const Blueprint& blueprint, const Node& node) {
  // A slot needs its source, which does not exist until the actor may have answered.
  struct Spawner final : detail::ReplyPort {
    explicit Spawner(detail::Runtime& runtime) : told(runtime) {}
    void answer(std::uint64_t /*request*/, detail::EnvelopeOffer reply) override {
      told(reply->failure ? Result<void>(*reply->failure) : Result<void>());
    }
    void fail(std::uint64_t /*request*/, Error error) override { told(std::move(error)); }
    detail::PendingAnswer<Result<void>> told;
  };
  const auto spawner = std::make_shared<Spawner>(detail::NodeAccess::core(node));
  SpawnOptions options = blueprint.options;
  options.dedicated_thread = true;
  auto strong = BATON_TRY(
      detail::spawn_here(node, options, typeid(ConstructingBehavior), [&]() -> Result<BehaviorPtr> {
        return constructing_behavior_of(blueprint, detail::Responder(spawner));
      }));
  // As no actor: the spawner is at work all this while, and only `start_timeout` ends the wait.
  const auto outer = std::exchange(detail::this_thread, {});
  const bool is_told = detail::await_construction(
      detail::Clock::now() + options.start_timeout.length(), [&](detail::Deadline until) {
        return spawner->told.await(until) == detail::Scheduler::Woke::ready;
      });
  detail::this_thread = outer;
  if (!is_told) {
    detail::RefAccess::make<AnyRef>(strong).kill();
    return Error(ErrorKind::timed_out,
                 detail::in_quotes(options.name) + " was not constructed within start_timeout");
  }
  BATON_TRY(spawner->told.take());
  return strong;
}

/// `options` is a `baton.SpawnOptions`, as baton/_options.py has checked and numbered it.
BlueprintHandle blueprint_of(const nb::dict& options) {
  BlueprintHandle handle;
  handle.blueprint->options = {
      .name = nb::cast<std::string>(options["name"]),
      .mailbox = nb::cast<std::uint32_t>(options["mailbox"]),
      .overflow = static_cast<Overflow>(nb::cast<int>(options["overflow"])),
      .dedicated_thread = nb::cast<bool>(options["dedicated_thread"]),
      .max_concurrency = nb::cast<std::uint32_t>(options["max_concurrency"]),
      .threads = nb::cast<std::uint32_t>(options["threads"]),
      .pool_bytes = nb::cast<std::uint64_t>(options["pool_bytes"]),
      .gpu = {nb::cast<std::uint64_t>(options["gpu_pool_bytes"]),
              static_cast<GpuSharing>(nb::cast<int>(options["gpu_sharing"]))},
      .start_timeout = timeout_of(options["start_timeout"]),
      .kill_when_stalled_for = timeout_of(options["kill_when_stalled_for"]),
      .cores = nb::cast<std::vector<std::uint32_t>>(options["cores"]),
      .numa_node = nb::cast<std::optional<std::uint32_t>>(options["numa_node"]),
      .gpus = nb::cast<std::optional<std::vector<std::uint32_t>>>(options["gpus"]),
      .math_threads = nb::cast<std::uint32_t>(options["math_threads"])};
  for (const nb::handle entry : options["environment"]) {
    handle.blueprint->options.environment.emplace(from_bytes(nb::cast<nb::bytes>(entry[0])),
                                                  from_bytes(nb::cast<nb::bytes>(entry[1])));
  }
  return handle;
}

BlueprintHandle blueprint_here(const nb::dict& options, nb::handle make_runner) {
  auto handle = blueprint_of(options);
  handle.blueprint->make_runner = Held(make_runner);
  return handle;
}

BlueprintHandle blueprint_there(const nb::dict& options, std::string type,
                                const std::vector<nb::bytes>& command, nb::handle arguments,
                                bool is_repeated) {
  tell_actors_of_sigterm(is_repeated);
  auto handle = blueprint_of(options);
  handle.blueprint->type = std::move(type);
  auto [value, moves] = encode_value(arguments, {.fan_out = is_repeated});
  for (const auto& word : command) handle.blueprint->command.push_back(from_bytes(word));
  handle.blueprint->arguments = std::move(value);
  handle.moves = std::move(moves);
  return handle;
}

struct TemplateHandle {
  std::shared_ptr<detail::ProcessTemplate> shared = std::make_shared<detail::ProcessTemplate>();
};

void use_template(BlueprintHandle& handle, const TemplateHandle& source, const nb::bytes& preload) {
  handle.blueprint->process_template = source.shared;
  handle.blueprint->preload = from_bytes(preload);
}

/// As `os.fork`, with Python's own hooks.
pid_t fork_interpreter_as_sibling() {
  PyOS_BeforeFork();
  auto pid = detail::fork_sibling();
  pid.is_ok() && *pid == 0 ? PyOS_AfterFork_Child() : PyOS_AfterFork_Parent();
  return std::move(pid).unwrap();
}

void place_this_thread(std::vector<std::uint32_t> cores, std::optional<std::uint32_t> numa_node) {
  detail::Placement{std::move(cores), numa_node}.apply_to_this_thread().unwrap();
}

StrongRefHandle spawn(BlueprintHandle& handle) {
  auto strong = wait_aside([blueprint = std::move(handle.blueprint), node = this_node()] {
                  return blueprint->launch(node);
                }).unwrap();
  handle.moves.commit();
  return StrongRefHandle(std::move(strong));
}

/// `types` has each one's name and the wire names that it handles. `make(index, arguments)` gives
/// the runner.
int host(const std::vector<std::pair<std::string, std::vector<std::string>>>& types,
         nb::handle make) {
  std::vector<detail::Hosted> hosted;
  hosted.reserve(types.size());
  for (const auto& [name, messages] : types)
    hosted.push_back({name, protocol_of(messages), nullptr});

  const auto make_behavior = [&](const Node& node, const detail::Hosted& chosen,
                                 const detail::Reader& reader,
                                 detail::Responder& parent) -> Result<BehaviorPtr> {
    auto construct = [&core = detail::NodeAccess::core(node), make, index = &chosen - hosted.data(),
                      arguments = BATON_TRY(detail::decode<Value>(reader))]() mutable {
      adopt_node(core);
      return call(make, index, decode(std::move(arguments)));
    };
    return BehaviorPtr(
        std::make_unique<ConstructingBehavior>(std::move(construct), std::move(parent)));
  };
  return without_gil([&] {
    return detail::serve_parent({.types = hosted,
                                 .make = make_behavior,
                                 .on_this_thread = true,
                                 .listing = "baton.host(...)",
                                 .on_orphan_log = queue_log_line});
  });
}

}  // namespace

Result<BehaviorPtr> Blueprint::make() { return constructing_behavior_of(*this, {}); }

void Blueprint::write_arguments(const detail::Writer& writer) const {
  detail::Codec<Value>::write(writer, arguments_from ? arguments_from->arguments : arguments);
}

detail::SpawnSpec Blueprint::spec() const {
  return {
      .command = command, .type = type, .process_template = process_template, .preload = preload};
}

Result<detail::StrongRefPtr> Blueprint::launch(const Node& node) const {
  if (make_runner) return launch_here(*this, node);
  return detail::spawn_there(node, options, spec(),
                             [&](const detail::Writer& writer) { write_arguments(writer); });
}

void bind_spawning(nb::module_& module) {
  nb::class_<BlueprintHandle>(module, "Blueprint")
      .def_static("here", blueprint_here)
      .def_static("there", blueprint_there)
      .def("use_template", use_template)
      .def("spawn", spawn);
  nb::class_<TemplateHandle>(module, "ProcessTemplate").def(nb::init<>());
  module.def("fork_sibling", fork_interpreter_as_sibling);
  module.def("place_this_thread", place_this_thread, nb::arg(), nb::arg().none());
  module.def("is_spawned_process", detail::is_spawned_process);
  module.def("host", host);
  bind_termination(module);
}

}  // namespace baton::python
