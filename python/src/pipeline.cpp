// Python objects as the roles of a pipeline, and what `baton.RunningPipeline` wraps.

#include "python/src/bindings.hpp"
#include "python/src/blueprint.hpp"
#include "python/src/imports.hpp"
#include "python/src/messages.hpp"
#include "python/src/references.hpp"

namespace baton::python {
namespace {

namespace pipeline = detail::pipeline;
using pipeline::Route;
using pipeline::Ticket;

/// A `pipeline::Item` of any type. None stands for an item that was filtered out.
using AnyItem = std::pair<Ticket, Encoded>;

bool is_filtered_out(Encoded& item) {
  const detail::Reader reader = item.reader();
  if (reader.kind() != detail::WireKind::alternative)
    return reader.kind() == detail::WireKind::none;
  const auto choice = reader.alternative();  // C++ marks an optional that holds a `Value`.
  return choice.is_ok() && choice->name == "some" && choice->value.kind() == detail::WireKind::none;
}

void send_to(std::size_t stage, const Route& route, Ticket ticket, Encoded value,
             Context& context) {
  detail::EnvelopePtr envelope = std::make_unique<detail::TypedEnvelope<AnyItem>>(
      AnyItem(ticket, std::move(value)), pipeline::kUntypedItem);
  route.post(stage, ticket, envelope, context);
}

Encoded duplicate(const Encoded& value) {
  detail::OutTable copy;
  detail::Codec<Encoded>::write(detail::Writer(copy), value);
  if (copy.error) throw *std::move(copy.error);
  return Encoded(std::move(copy));
}

void send(const Route& route, Ticket ticket, Encoded value, Context& context) {
  for (std::size_t stage = 1; stage < route.stages.size(); ++stage) {
    send_to(stage, route, ticket, duplicate(value), context);
  }
  send_to(0, route, ticket, std::move(value), context);
}

class KeptValue final : public pipeline::Kept {
 public:
  explicit KeptValue(Encoded value) noexcept : value_(std::move(value)) {}

  void send(const Route& route, Ticket ticket, Context& context) const override {
    python::send(route, ticket, duplicate(value_), context);
  }

 private:
  Encoded value_;
};

/// The runner has `step`, which is the role's one method, and `finish`.
class Role {
 public:
  explicit Role(Held runner) : runner_(std::move(runner)), step_(runner_.get().attr("step")) {}

 protected:
  [[nodiscard]] nb::handle runner() const noexcept { return runner_.get(); }
  [[nodiscard]] nb::handle step() const noexcept { return step_.get(); }
  /// The item goes in a tuple, where `move` can tell that it is only named.
  nb::object step_with(Encoded item) const {
    const nb::object arguments = nb::make_tuple(decode(std::move(item)));
    return call(step(), arguments);
  }

 private:
  Held runner_;
  Held step_;
};

class Producer final : public pipeline::Producer, public Role {
 public:
  using Role::Role;

  Result<bool> produce(pipeline::Outlet& outlet, Context& context) override {
    return attempt([&] {
      const auto item = call(step());
      if (item.is_none()) return false;
      std::optional<Payload> payload;
      std::shared_ptr<const pipeline::Kept> kept;
      if (outlet.keeps_items()) {
        payload = encode(item, {.fan_out = true});
        kept = std::make_shared<KeptValue>(duplicate(payload->value));
      }
      const auto [ticket, route] = outlet.depart(std::move(kept));
      if (route == nullptr) return true;
      if (!payload) payload = encode(item, {.fan_out = route->stages.size() > 1});
      send(*route, ticket, std::move(payload->value), context);
      payload->moves.commit();
      return true;
    });
  }
};

class Relay final : public pipeline::Relay, public Role {
 public:
  using Role::Role;

  Result<void> relay(detail::Envelope& envelope, const Route& route, Context& context) override {
    auto item = BATON_TRY(detail::open<AnyItem>(envelope));
    if (is_filtered_out(item.second)) {
      send(route, item.first, Encoded(), context);
      return {};
    }
    bool is_fatal = false;
    auto relayed = attempt([&] {
      try {
        const auto result = step_with(std::move(item.second));
        auto [value, moves] = encode(result, {.fan_out = route.stages.size() > 1});
        send(route, item.first, std::move(value), context);
        moves.commit();
      } catch (const nb::python_error& error) {
        is_fatal = !error.matches(PyExc_Exception);
        throw;
      }
    });
    // That is the relay's own end, which a lossless pipeline gets over.
    if (is_fatal) relayed.unwrap();
    return relayed;
  }
};

class Consumer final : public pipeline::Consumer, public Role {
 public:
  using Role::Role;

  Result<void> consume(detail::Envelope& envelope, pipeline::Inlet& inlet,
                       Context& /*context*/) override {
    auto [ticket, item] = BATON_TRY(detail::open<AnyItem>(envelope));
    const auto turn = inlet.admit(ticket);
    if (turn == pipeline::Inlet::Turn::now) return deliver(item);
    if (turn == pipeline::Inlet::Turn::later) {
      inlet.hold(ticket, [this, held = std::move(item)]() mutable { return deliver(held); });
    }
    return {};
  }

  Result<Value> finish(Context& /*context*/) override {
    return attempt([&] {
      auto [value, moves] = encode_value(call(nb::getattr(runner(), "finish")));
      moves.commit();
      return std::move(value);
    });
  }

 private:
  Result<void> deliver(Encoded& item) {
    if (is_filtered_out(item)) return {};
    return attempt([&] { step_with(std::move(item)); });
  }
};

nb::object to_stage(const Stage& stage) {
  const nb::object stats = stage.stats ? to_python(*stage.stats) : nb::object(nb::none());
  return from_python("baton._pipeline", "stage_of")(
      static_cast<int>(stage.role), StrongRefHandle(stage.ref), stage.pid, stage.restarts, stats);
}

using RunHandle = Owned<pipeline::Run>;

/// Each of `stages` is a blueprint, a role, a number of replicas, and whether it has a result.
RunHandle start(const nb::list& stages, std::uint32_t depth, bool ordered, bool lossless,
                std::uint32_t max_restarts, nb::handle restart_period, nb::handle on_down,
                nb::handle on_restart) {
  pipeline::Plan plan{
      .core = core_of(this_node()),
      .options = {depth, ordered, max_restarts, timeout_of(restart_period),
                  callback_of<Down>(on_down, to_python), callback_of<Stage>(on_restart, to_stage)},
      .lossless = lossless};
  for (const nb::handle stage : stages) {
    const auto blueprint = std::move(nb::cast<BlueprintHandle&>(stage[0]).blueprint);
    plan.stages.push_back({.role = static_cast<Stage::Role>(nb::cast<int>(stage[1])),
                           .options = {.own_process = !blueprint->make_runner,
                                       .replicas = nb::cast<std::uint32_t>(stage[2]),
                                       .spawn = blueprint->options},
                           .type = blueprint->type,
                           .recipe = blueprint,
                           .repeatable = true,
                           .travels = true,
                           .has_result = nb::cast<bool>(stage[3]),
                           .command = blueprint->command});
  }
  auto run = wait_aside([owned = std::move(plan)]() mutable {
               return pipeline::Run::start(std::move(owned));
             }).unwrap();
  RunHandle handle(std::make_shared<pipeline::Run>(std::move(run)));
  for (const nb::handle stage : stages) nb::cast<BlueprintHandle&>(stage[0]).moves.commit();
  return handle;
}

nb::list join_run(const RunHandle& self, nb::handle timeout) {
  const auto& run = self.get();
  nb::list results;
  for (Value& result :
       wait(timeout_of(timeout), [&](Timeout slice) { return run->join(slice, true); }).unwrap()) {
    results.append(decode(std::move(result)));
  }
  return results;
}

nb::list stages(const RunHandle& self) {
  nb::list all;
  for (const Stage& stage : self.get()->stages()) all.append(to_stage(stage));
  return all;
}

}  // namespace

Result<BehaviorPtr> stage_behavior(Held runner, int role) {
  if (static_cast<Stage::Role>(role) == Stage::Role::producer) {
    return pipeline::behavior_of(std::make_unique<Producer>(std::move(runner)));
  }
  if (static_cast<Stage::Role>(role) == Stage::Role::relay) {
    return pipeline::behavior_of(std::make_unique<Relay>(std::move(runner)));
  }
  return pipeline::behavior_of(std::make_unique<Consumer>(std::move(runner)));
}

void bind_pipelines(nb::module_& module) {
  const auto arg = nb::arg();
  const auto or_none = nb::arg().none();
  nb::class_<RunHandle>(module, "Run")
      .def_static("start", start, arg, arg, arg, arg, arg, or_none, or_none, or_none)
      .def("join", join_run, or_none)
      .def("stop", [](const RunHandle& self) { self.get()->stop(); })
      .def("cancel", [](const RunHandle& self) { self.get()->cancel(); })
      .def("stages", stages);
}

}  // namespace baton::python
