#include "python/src/concurrent_call.hpp"

#include <future>

#include "python/src/behaviors.hpp"
#include "python/src/imports.hpp"

namespace baton::python {
namespace {

/// Any other callable goes to a thread first, and to the loop if it gives a coroutine there.
bool is_async_def(nb::handle method) {
  PyObject* function = method.ptr();
  if (PyMethod_Check(function)) function = PyMethod_GET_FUNCTION(function);
  if (!PyFunction_Check(function)) return false;
  const auto* code = reinterpret_cast<PyCodeObject*>(PyFunction_GET_CODE(function));
  return (code->co_flags & CO_COROUTINE) != 0;
}

/// Python would otherwise forget a thread, and its thread-local data, after each call.
detail::HandlerThreads::Host thread_host(nb::handle runner) {
  return [adopt = Held(call(runner.attr("thread_adopter")))](detail::FunctionRef<void()> serve) {
    const WithGil gil;
    static_cast<void>(attempt([&] { call(adopt.get()); }));
    without_gil(serve);
  };
}

void delete_with_gil(ConcurrentCall* last) {
  if (Py_IsInitialized() == 0) return;
  const WithGil gil;
  const std::unique_ptr<ConcurrentCall> owned(last);
}

}  // namespace

ConcurrentCall::ConcurrentCall(detail::Actor& actor, nb::handle runner, nb::object arguments,
                               Request request, bool is_asked)
    : actor_(std::static_pointer_cast<detail::Actor>(actor.shared_from_this())),
      invocation_(runner, std::move(arguments), std::move(request), is_asked,
                  actor.deadline().get()) {}

void ConcurrentCall::start(detail::Actor& actor, nb::handle runner, nb::handle method,
                           nb::object arguments, Request request, detail::Responder& unanswered,
                           bool is_asked) {
  auto made = std::make_unique<ConcurrentCall>(actor, runner, std::move(arguments),
                                               std::move(request), is_asked);
  const std::shared_ptr<ConcurrentCall> self(made.release(), delete_with_gil);
  Invocation& invocation = self->invocation_;
  const bool is_async = is_async_def(method);
  bool is_ready = false;
  try {
    if (is_async) {
      invocation.call(method);
      call(runner.attr("loop"));  // Making it may fail.
    } else {
      actor.reserve_thread([&] { return thread_host(runner); }).unwrap();
    }
    is_ready = true;
  } catch (const std::exception&) {
    invocation.set_result(nb::borrow(current_python_error().value()));
  }
  if (!is_ready) return invocation.recover(unanswered);
  self->keep_in_hand(is_async ? detail::Handling::Place::loop : detail::Handling::Place::thread);
  is_async ? self->start_task() : self->start_on_thread(method);
}

void ConcurrentCall::keep_in_hand(detail::Handling::Place place) {
  handling_ = actor_->keep_in_hand(place);
  handling_->abandon = [weak = weak_from_this()](const Error& why) {
    const WithGil gil;
    if (const auto self = weak.lock()) self->invocation_.abandon(why);
  };
}

void ConcurrentCall::start_task() {
  handling_->place = detail::Handling::Place::loop;
  CallHandle handle{&invocation_, actor_, shared_from_this(), handling_->id};
  call(call(invocation_.runner().attr("loop")).attr("start"), invocation_.take_result(),
       nb::cast(std::move(handle)));
}

void ConcurrentCall::start_on_thread(nb::handle method) {
  std::promise<void> begun;
  const auto has_begun = begun.get_future();
  actor_->run_on_thread(handling_, [self = shared_from_this(), own = Held(method),
                                    told = std::move(begun)]() mutable {
    const WithGil gil;
    told.set_value();
    const auto call = std::move(self);
    Part rest = call->call_here(std::exchange(own, {}).get());
    return [actor = call->actor_, id = call->handling_->id, part = std::move(rest)]() mutable {
      actor->go_on_with(id, std::move(part));
    };
  });
  without_gil([&] { has_begun.wait(); });  // So that messages begin in order.
}

ConcurrentCall::Part ConcurrentCall::call_here(nb::handle method) {
  bool has_raised = false;
  try {
    const Invocation::Running running(&invocation_);
    invocation_.call(method);
  } catch (const std::exception&) {
    invocation_.set_result(nb::borrow(current_python_error().value()));
    has_raised = true;
  }
  if (has_raised || !invocation_.has_coroutine()) return conclude(has_raised);
  return [self = shared_from_this()](detail::Handling& /*handling*/) {
    run_or_fail([&] { self->start_task(); });
  };
}

ConcurrentCall::Part ConcurrentCall::conclude(bool has_raised) {
  try {
    if (!has_raised) {
      const Invocation::Running running(&invocation_);
      invocation_.answer();
      handling_->is_done = true;
      return [](detail::Handling& /*handling*/) {};
    }
  } catch (const std::exception&) {
    invocation_.set_result(nb::borrow(current_python_error().value()));
  }
  return [self = shared_from_this()](detail::Handling& handling) {
    run_or_fail([&] { self->invocation_.recover(handling.responder); });
  };
}

void ConcurrentCall::finish(bool has_raised) {
  actor_->go_on_with(handling_->id, conclude(has_raised));
}

}  // namespace baton::python
