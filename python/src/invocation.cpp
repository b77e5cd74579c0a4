#include "python/src/invocation.hpp"

#include "python/src/behaviors.hpp"
#include "python/src/imports.hpp"

namespace baton::python {
namespace {

/// Not by a destructor, through which an exiting interpreter could not end the thread.
void replace(PyObject*& owned, nb::object next = {}) {
  PyObject* const last = std::exchange(owned, next.release().ptr());
  if (last != nullptr) or_park([&] { Py_DECREF(last); });
}

nb::python_error as_python_error(nb::handle exception) {
  PyErr_Restore(exception.type().inc_ref().ptr(), exception.inc_ref().ptr(),
                PyException_GetTraceback(exception.ptr()));
  return {};
}

}  // namespace

void Invocation::run(nb::handle method, detail::Responder& unanswered) {
  try {
    const Running running(this);
    call(method);
    if (has_coroutine()) complete_coroutine();
    return answer();
  } catch (const std::exception&) {
    set_result(nb::borrow(current_python_error().value()));
  }
  recover(unanswered);
}

void Invocation::call(nb::handle method) {
  PyObject* const* items = PySequence_Fast_ITEMS(held_[kArguments]);
  const auto count = static_cast<std::size_t>(PyList_GET_SIZE(held_[kArguments]) - 1);
  PyObject* const keywords = items[0] == Py_None ? nullptr : items[0];
  const auto invoke = [&] {
    return PyObject_VectorcallDict(method.ptr(), items + 1, count, keywords);
  };
  set_result(checked(or_park(invoke)));
}

[[gnu::noinline]] void Invocation::complete_coroutine() {
  auto actor =
      std::static_pointer_cast<detail::Actor>(detail::Actor::current()->shared_from_this());
  const nb::object handle = nb::cast(CallHandle{.invocation = this, .actor = std::move(actor)});
  const auto end = [](CallHandle* own) { own->invocation = nullptr; };
  const std::unique_ptr<CallHandle, decltype(end)> lent(nb::inst_ptr<CallHandle>(handle));
  const Running hidden(nullptr);  // From the loop's other tasks.
  set_result(python::call(runner().attr("complete"), nb::handle(held_[kResult]), handle));
}

nb::object Invocation::take_result() noexcept {
  return nb::steal(std::exchange(held_[kResult], nullptr));
}

void Invocation::set_result(nb::object result) { replace(held_[kResult], std::move(result)); }

void Invocation::answer() {
  replace(held_[kArguments]);  // Whoever has the reply may count on the message being gone.
  request_.answer(held_[kResult]);
}

[[gnu::noinline]] void Invocation::recover(detail::Responder& unanswered) {
  nb::object dropped_senders;
  try {
    dropped_senders = fail_ask(as_python_error(held_[kResult]));
  } catch (...) {
    unanswered = request_.release();
    drop_objects();
    throw;
  }
  unanswered = request_.release();
  drop_objects();
  if (!dropped_senders.is_none()) python::call(dropped_senders.attr("cut_off"));
}

nb::object Invocation::fail_ask(const nb::python_error& error) {
  if (error.matches(PyExc_SystemExit)) {
    const nb::object code = error.value().attr("code");
    if (!code.is_none() && !code.equal(nb::int_(0))) fail_actor(error);
    if (auto* actor = detail::Actor::current())
      actor->obey({.order = detail::Command::Order::stop});
    return nb::none();
  }
  if (!is_asked_) fail_actor(error);
  const nb::object failure =
      python::call(from_python("baton._runner", "failure_for"), error.value());
  if (failure.is_none()) fail_actor(error);
  request().fail(python::call(from_python("baton._future", "describe"), nb::handle(failure)));
  return python::call(from_python("baton._runner", "senders_dropped_by"), nb::handle(failure),
                      arguments());
}

void Invocation::abandon(const Error& why) {
  request_.release().fail(why);
  request_ = Request({}, {}, true);  // The method's name goes with the actor.
}

nb::object Invocation::defer(detail::Actor& actor) {
  if (deferred_) return {};
  deferred_ = nb::cast(request_.detach(actor));
  return deferred_;
}

void Invocation::drop_objects() {
  replace(held_[kArguments]);
  replace(held_[kResult]);
  replace(held_[kRunner]);
}

}  // namespace baton::python
