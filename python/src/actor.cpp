// A Python actor's behavior, and what `baton.Context` does.

#include "actors/src/binding/binding.hpp"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include "python/src/batching.hpp"
#include "python/src/behaviors.hpp"
#include "python/src/bindings.hpp"
#include "python/src/call_dispatch.hpp"
#include "python/src/future.hpp"
#include "python/src/messages.hpp"
#include "python/src/sending.hpp"
#include "python/src/stream_steps.hpp"

namespace baton::python {
namespace {

detail::Actor& this_actor() {
  if (detail::this_thread.actor != nullptr) return *detail::Actor::current();
  throw Error(ErrorKind::invalid_argument,
              "a context serves only on its actor's own thread: from elsewhere, use a ref");
}

class ActorBehavior final : public detail::Behavior {
 public:
  explicit ActorBehavior(Held runner)
      : senders_in_cycles_(runner.get().attr("senders_in_cycles")),
        runner_(std::move(runner)),
        dispatcher_(runner_.get()),
        stop_hook_(nb::cast<std::string>(runner_.get().attr("stop_hook"))),
        batched_(nb::getattr(runner_.get(), "batched"),
                 [this](Call batch, detail::Responder& responder) {
                   detail::TypedEnvelope<Call> message(std::move(batch));
                   return dispatcher_.invoke(message.type(), message, responder);
                 }) {
    for (const nb::handle name : runner_.get().attr("handled")) {
      handled_.emplace_back(nb::cast<std::string_view>(name));
    }
  }

  [[nodiscard]] const void* type() const noexcept override { return nullptr; }
  [[nodiscard]] std::string_view stop_hook() const noexcept override { return stop_hook_; }
  [[nodiscard]] bool lists_threads() const noexcept override { return true; }
  void list_threads() override {
    run_or_fail([] { call(nb::module_::import_("baton._exit").attr("expect_started_threads")); });
  }

  Result<void> handle(detail::Envelope& envelope, Context& context) override {
    std::uint64_t type = envelope.type();
    if (type != detail::wire_id<Call>()) {
      if (detail::is_stream_mail(type)) return serve_stream(dispatcher_, envelope, handled_);
      type = detail::find_accepted(handled_, type).value_or(type);
    }
    if (!batched_.empty()) return batch_or_invoke(type, envelope, context);
    return invoke(type, envelope, envelope);
  }

  [[nodiscard]] bool sets_messages_aside() const noexcept override { return !batched_.empty(); }

  Result<void> on_start(Context& /*context*/) override {
    run_or_fail([&] { hook("on_start"); });
    return {};
  }
  void on_stop(const Reason& reason, Context& context) override {
    if (reason.is_normal()) batched_.flush(context);
    run_or_fail([&] { hook("on_stop", to_python(reason)); });
  }
  void on_down(Down down, Context& /*context*/) override {
    run_or_fail([&] { hook("on_down", to_python(down)); });
  }
  void on_stalled(Stalled stalled, Context& /*context*/) override {
    run_or_fail([&] {
      hook("on_stalled", to_python(stalled.actor), to_str(stalled.name),
           std::chrono::duration<double>(stalled.duration).count());
    });
  }

  bool on_undelivered(Undelivered& undelivered, Context& /*context*/) override {
    bool is_heard = false;
    run_or_fail([&] {
      nb::object method = nb::none();
      nb::object content = nb::none();
      if (auto message = undelivered.take<Call>(); message.is_ok()) {
        method = to_str(message->method);
        content = decode(std::move(message->arguments));
      } else if (auto item = undelivered.take<Encoded>(); item.is_ok()) {
        content = nb::make_tuple(decode(*std::move(item)));
      }
      is_heard =
          nb::cast<bool>(hook("on_undelivered", wrap(nb::cast(StrongRefHandle(undelivered.to()))),
                              to_exception(undelivered.error()), method, content));
    });
    return is_heard;
  }

 private:
  /// `message` is `envelope`, or what has been taken out of that.
  Result<void> invoke(std::uint64_t type, detail::Envelope& message, detail::Envelope& envelope) {
    envelope.credit.begin();
    return dispatcher_.invoke(type, message, envelope.responder);
  }

  Result<void> batch_or_invoke(std::uint64_t type, detail::Envelope& envelope, Context& context) {
    const bool is_call = type == detail::wire_id<Call>();
    Call message;
    if (is_call) {
      message = BATON_TRY(detail::open<Call>(envelope));
    } else {
      message.arguments = BATON_TRY(detail::open<Encoded>(envelope));
    }
    if (batched_.take(type, message, envelope, context)) return {};
    if (is_call) {
      detail::TypedEnvelope<Call> opened(std::move(message));
      return invoke(type, opened, envelope);
    }
    detail::TypedEnvelope<Encoded> opened(std::move(message.arguments));
    return invoke(type, opened, envelope);
  }

  template <class... Args>
  nb::object hook(const char* name, const Args&... args) {
    return call(nb::getattr(runner_.get(), name), args...);
  }

  Held senders_in_cycles_;  // It has to be dropped last.
  Held runner_;
  Dispatcher dispatcher_;
  std::string stop_hook_;
  BatchedMethods batched_;
  std::vector<detail::AcceptedId> handled_;
};

detail::Actor::Closure closure_of(nb::handle callback) {
  return [held = Held(callback)] { run_or_fail([&] { call(held.get()); }); };
}

std::shared_ptr<detail::Target> target_of(const StrongRefHandle& handle) {
  return detail::usable(handle.strong_ref()).unwrap()->shared_from_this();
}

void then(Slot& slot, nb::handle callback) {
  detail::Actor& actor = this_actor();
  auto echo = std::make_shared<detail::ReplySlot>(actor.shared_from_this(), detail::kNever);
  actor.when_ready(echo, closure_of(callback), slot.native());
  slot.listen([to = detail::Responder(echo)]() mutable { detail::answer(to, std::monostate{}); });
}

void link(const StrongRefHandle& other) {
  using Order = detail::Command::Order;
  detail::Actor& actor = this_actor();
  const auto target = target_of(other);
  actor.obey({.order = Order::link, .other = target});
  target->obey({.order = Order::link, .other = actor.shared_from_this()});
}

/// A wait for a descriptor that only Baton makes readable, which may time out without raising. On
/// an actor's thread, a kill or a wind-down ends it as it would any other.
void sleep_until_readable(int fd, nb::handle timeout) {
  using Woke = detail::Scheduler::Woke;
  const auto await = [fd](detail::Deadline deadline) {
    if (const detail::Actor* actor = detail::Actor::current()) {
      return actor->runtime().scheduler().await_readable(fd, deadline);
    }
    return detail::poll_readable(fd, deadline) ? Woke::ready : Woke::timed_out;
  };
  const auto slept = wait(timeout_of(timeout), [&](Timeout slice) -> Result<void> {
    const Woke woke = await(detail::Clock::now() + slice.length());
    if (woke == Woke::ready) return {};
    return detail::wait_error(woke, "a reply or a message", "");
  });
  if (slept.is_err() && slept.error().kind() != ErrorKind::timed_out) slept.unwrap();
}

void bind_context(nb::module_& module) {
  const auto arg = nb::arg();
  module.def("in_actor", [] { return detail::this_thread.actor != nullptr; });
  module.def("sleep_until_readable", sleep_until_readable, arg, nb::arg().none());
  module.def("ref_to_self", [] { return StrongRefHandle(this_actor().strong_ref_self(nullptr)); });
  module.def("stop_self", [] { this_actor().obey({.order = detail::Command::Order::stop}); });
  module.def(
      "post",
      [](const StrongRefHandle& to, int form, std::string_view name, nb::handle content) {
        detail::Actor& actor = this_actor();
        Outgoing(to, static_cast<Delivery>(form), name, content, Timeout::never()).post(actor);
      },
      arg, arg, arg, nb::arg().none());
  module.def("then", then);
  module.def("start_timer", [](nb::handle delay, bool repeats, nb::handle callback) {
    return static_cast<std::uint64_t>(
        this_actor().start_timer(timeout_of(delay), repeats, closure_of(callback)));
  });
  module.def("cancel_timer", [](std::uint64_t id) { this_actor().cancel_timer(TimerId{id}); });
  module.def("monitor",
             [](const StrongRefHandle& other) { this_actor().monitor(target_of(other)); });
  module.def("demonitor",
             [](const StrongRefHandle& other) { this_actor().demonitor(*target_of(other)); });
  module.def("link", link);
}

}  // namespace

BehaviorPtr actor_behavior(Held runner) {
  return std::make_unique<ActorBehavior>(std::move(runner));
}

void run_or_fail(detail::FunctionRef<void()> body) {
  const WithGil gil;
  try {
    body();
  } catch (const nb::python_error& error) {
    fail_actor(error);
  }
}

void fail_actor(const nb::python_error& error) {
  if (detail::Actor* actor = detail::Actor::current()) {
    const nb::object closed = nb::module_::import_("baton._errors").attr("ClosedError");
    actor->senders_in_hand().begin_unwinding();
    if (error.matches(closed) && actor->is_excused(to_error(error.value()))) {
      throw to_error(error.value());
    }
  }
  const nb::object report = nb::module_::import_("baton._runner").attr("report");
  throw Error(nb::cast<std::string>(call(report, error.value())));
}

void bind_actors(nb::module_& module) {
  module.def("wire_id", [](std::string_view name) { return detail::wire_id(name); });
  bind_context(module);
}

}  // namespace baton::python
