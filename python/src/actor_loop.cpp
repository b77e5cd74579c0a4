// What baton/_loop.py needs of the core: turns for an actor's event loop, and the calls that its
// tasks run.

#include <limits>

#include "python/src/behaviors.hpp"
#include "python/src/bindings.hpp"
#include "python/src/concurrent_call.hpp"
#include "python/src/waits.hpp"

namespace baton::python {
namespace {

struct LoopHandle {
  std::shared_ptr<detail::ActorLoop> native;
};

LoopHandle attach_loop(int fd, nb::handle loop, ReadyFdHandle& ready, std::uint64_t abort_token) {
  const auto method = [&](const char* name) {
    return [held = Held(nb::getattr(loop, name))] { run_or_fail([&] { call(held.get()); }); };
  };
  detail::Actor* const actor = detail::Actor::current();
  if (actor == nullptr) throw Error(ErrorKind::invalid_argument, "this thread runs no actor");
  return {
      detail::ActorLoop::attach(
          *actor, fd, {method("step"), method("cut"), method("abandon"), ready.waker(abort_token)})
          .unwrap()};
}

/// The invocation of `handle`, or without one, that of the plain method which this thread runs.
Invocation* invocation_of(const CallHandle* handle) {
  return handle != nullptr ? handle->invocation : Invocation::current();
}

const detail::Actor& actor_of(const CallHandle* handle) {
  if (handle != nullptr) return *handle->actor;
  if (const detail::Actor* actor = detail::Actor::current()) return *actor;
  throw Error(ErrorKind::invalid_argument,
              "a context serves only on its actor's own thread: from elsewhere, use a ref");
}

nb::object defer_reply(const CallHandle* handle) {
  detail::Actor* const actor = detail::Actor::current();
  if (Invocation* invocation = invocation_of(handle); actor != nullptr && invocation != nullptr) {
    if (auto promise = invocation->defer(*actor)) return promise;
  }
  throw Error(ErrorKind::invalid_argument,
              "only a method that handles a message can defer its reply, once");
}

double seconds_left(const CallHandle* handle) {
  const Invocation* const invocation = invocation_of(handle);
  const auto* deadline = invocation != nullptr ? invocation->deadline() : nullptr;
  const Timeout left = actor_of(handle).runtime().timers().left_until(
      deadline != nullptr ? deadline->time() : detail::kNever);
  return left.is_never() ? std::numeric_limits<double>::infinity()
                         : std::chrono::duration<double>(left.length()).count();
}

bool is_call_cancelled(const CallHandle* handle) {
  Invocation* const invocation = invocation_of(handle);
  return actor_of(handle).is_interrupted() ||
         (invocation != nullptr && invocation->request().is_cancelled());
}

Invocation& running_invocation(const CallHandle& handle) {
  if (handle.invocation == nullptr) throw Error(ErrorKind::invalid_argument, "the call is over");
  return *handle.invocation;
}

void bind_call(nb::module_& module) {
  nb::class_<CallHandle>(module, "Call")
      .def_ro("handling", &CallHandle::handling)
      .def("arguments",
           [](const CallHandle& self) { return nb::borrow(running_invocation(self).arguments()); })
      .def("post_when_cancelled",
           [](const CallHandle& self, const ReadyFdHandle& ready, std::uint64_t token) {
             running_invocation(self).request().on_cancel(
                 [fd = ready.native, token] { fd->post(token); });
           })
      .def(
          "set_result",
          [](const CallHandle& self, nb::object result) {
            running_invocation(self).set_result(std::move(result));
          },
          nb::arg().none())
      .def("finish", [](CallHandle& self, bool has_raised) {
        self.invocation = nullptr;
        if (const auto owner = std::move(self.owner)) owner->finish(has_raised);
      });
  module.def("defer", defer_reply, nb::arg().none());
  module.def("time_left", seconds_left, nb::arg().none());
  module.def("is_cancelled", is_call_cancelled, nb::arg().none());
}

}  // namespace

void bind_actor_loop(nb::module_& module) {
  bind_call(module);
  nb::class_<LoopHandle>(module, "ActorLoop")
      .def_static("attach", attach_loop)
      .def("wake", [](const LoopHandle& self) { self.native->wake(); })
      .def(
          "plan",
          [](const LoopHandle& self, nb::handle next, int state) {
            self.native->plan(timeout_of(next), static_cast<detail::ActorLoop::State>(state));
          },
          nb::arg().none(), nb::arg());
  module.def("set_handling", [](std::uint64_t id) { detail::this_thread.handling = id; });
  module.def("cut_text",
             [] { return to_str(detail::cut_error("a reply or a message").message()); });
}

}  // namespace baton::python
