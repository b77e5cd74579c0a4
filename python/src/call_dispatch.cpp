#include "python/src/call_dispatch.hpp"

#include <nanobind/stl/string.h>

#include <array>

#include "python/src/behaviors.hpp"
#include "python/src/bindings.hpp"
#include "python/src/call_request.hpp"
#include "python/src/imports.hpp"
#include "python/src/read_in_place.hpp"
#include "python/src/thread_variables.hpp"

namespace baton::python {
namespace {

/// Not by a destructor, through which an exiting interpreter could not end the thread.
void replace(PyObject*& owned, nb::object next = {}) {
  PyObject* const last = std::exchange(owned, next.release().ptr());
  if (last != nullptr) or_park([&] { Py_DECREF(last); });
}

bool are_arguments(nb::handle content) {
  if (!PyList_CheckExact(content.ptr()) || PyList_GET_SIZE(content.ptr()) == 0) return false;
  PyObject* const keywords = PyList_GET_ITEM(content.ptr(), 0);
  return keywords == Py_None || PyDict_CheckExact(keywords);
}

/// One call of a method, from its decoded arguments to its reply.
class Invocation {
 public:
  Invocation(nb::handle runner, nb::object arguments, Request request,
             detail::Responder& unanswered) noexcept
      : held_{runner.inc_ref().ptr(), arguments.release().ptr(), nullptr},
        request_(std::move(request)),
        unanswered_(unanswered) {}
  Invocation(const Invocation&) = delete;
  Invocation& operator=(const Invocation&) = delete;
  ~Invocation() {
    current = outer_;
    unanswered_ = request_.release();
    for (PyObject*& object : held_) replace(object);
  }

  void run(nb::handle method, bool is_asked) {
    nb::object dropped_senders;
    try {
      call_and_answer(method);
    } catch (const std::exception&) {
      dropped_senders = recover(current_python_error(), is_asked);
    }
    current = outer_;
    replace(arguments());
    replace(result());
    if (dropped_senders && !dropped_senders.is_none()) call(dropped_senders.attr("cut_off"));
  }

  /// The request, as a promise. Invalid the second time.
  nb::object defer(detail::Actor& actor) {
    if (deferred_) return {};
    deferred_ = nb::cast(request_.detach(actor));
    return deferred_;
  }

  static inline constinit thread_local Invocation* current = nullptr;

 private:
  [[nodiscard]] nb::handle runner() const noexcept { return held_[0]; }
  PyObject*& arguments() noexcept { return held_[1]; }
  PyObject*& result() noexcept { return held_[2]; }

  void call_and_answer(nb::handle method) {
    PyObject* const* items = PySequence_Fast_ITEMS(arguments());
    const auto count = static_cast<std::size_t>(PyList_GET_SIZE(arguments()) - 1);
    PyObject* const keywords = items[0] == Py_None ? nullptr : items[0];
    const auto invoke = [&] {
      return PyObject_VectorcallDict(method.ptr(), items + 1, count, keywords);
    };
    replace(result(), checked(or_park(invoke)));
    if (PyCoro_CheckExact(result())) {
      replace(result(), call(runner().attr("complete"), nb::handle(result())));
    }
    replace(arguments());  // Whoever has the reply may count on the message being gone.
    request_.answer(result());
  }

  /// Fails an ask with `error`, and gives the `DroppedSenders` or `None`. What no asker is to get
  /// ends the actor.
  nb::object recover(const nb::python_error& error, bool is_asked) {
    if (error.matches(PyExc_SystemExit)) {
      const nb::object code = error.value().attr("code");
      if (!code.is_none() && !code.equal(nb::int_(0))) fail_actor(error);
      if (auto* actor = detail::Actor::current()) {
        actor->obey({.order = detail::Command::Order::stop});
      }
      return nb::none();
    }
    if (!is_asked) fail_actor(error);
    const nb::object failure = call(from_python("baton._runner", "failure_for"), error.value());
    if (failure.is_none()) fail_actor(error);
    Request& request = deferred_ ? nb::cast<Request&>(deferred_) : request_;
    request.fail(call(from_python("baton._future", "describe"), nb::handle(failure)));
    return call(from_python("baton._runner", "senders_dropped_by"), nb::handle(failure),
                nb::handle(arguments() == nullptr ? Py_None : arguments()));
  }

  std::array<PyObject*, 3> held_;
  NativeScope scope_{held_};  // So that `move` can account for every reference to an array.
  nb::object deferred_;
  Request request_;
  detail::Responder& unanswered_;
  Invocation* outer_ = std::exchange(current, this);
};

Error refusal_for(const nb::python_error& error) {
  if (!error.matches(PyExc_Exception)) fail_actor(error);
  const auto summary = call(from_python("baton._errors", "summary_of"), error.value());
  return {ErrorKind::type_mismatch, "cannot take the message: " + nb::cast<std::string>(summary)};
}

nb::object defer_reply() {
  detail::Actor* const actor = detail::Actor::current();
  if (actor != nullptr && Invocation::current != nullptr) {
    if (auto promise = Invocation::current->defer(*actor)) return promise;
  }
  throw Error(ErrorKind::invalid_argument,
              "only a method that handles a message can defer its reply, once");
}

}  // namespace

Result<void> Dispatcher::invoke(std::uint64_t type, detail::Envelope& message,
                                detail::Responder& responder) {
  Result<void> handled;
  run_or_fail([&] {
    const bool is_call = type == detail::wire_id<Call>();
    Opened opened;
    try {
      opened = is_call ? open_call(message) : open_named(type, message);
    } catch (const std::exception&) {
      handled = refusal_for(current_python_error());
      return;
    }
    const bool is_asked = static_cast<bool>(responder);
    Request request(opened.name, std::exchange(responder, {}), is_call);
    Invocation(runner_, std::move(opened.arguments), std::move(request), responder)
        .run(opened.method, is_asked);
  });
  return handled;
}

Result<Dispatcher::Opened> Dispatcher::open(std::uint64_t type, detail::Envelope& message) try {
  return type == detail::wire_id<Call>() ? open_call(message) : open_named(type, message);
} catch (const std::exception&) {
  return refusal_for(current_python_error());
}

void Dispatcher::run(nb::handle method, nb::object arguments, Request request,
                     detail::Responder& unanswered, bool is_asked) {
  Invocation(runner_, std::move(arguments), std::move(request), unanswered).run(method, is_asked);
}

Dispatcher::Opened Dispatcher::open_call(detail::Envelope& message) {
  Opened opened;
  const auto open = [&](std::string_view name, const detail::Reader& arguments) {
    auto found = by_name_.find(name);
    if (found == by_name_.end()) {
      Held method(runner_.attr("find")(to_str(name)));
      found = by_name_.emplace(name, Found{std::move(method), detail::lasting_name(name)}).first;
    }
    detail::Actor::current()->activity().begin_method(found->second.label);
    opened = {found->second.method.get(), found->first, decode(arguments)};
  };
  if (void* const object = message.object(&detail::kTypeTag<Call>)) {
    Call local = std::move(*static_cast<Call*>(object));
    or_park([&] { open(local.method, local.arguments.reader()); });
  } else {
    read_in_place(message, [&](const detail::Reader& reader) {
      const auto fields = reader.record().unwrap();
      if (fields.size() == 2) open(fields[0].text().unwrap(), fields[1]);
    }).unwrap();
  }
  if (opened.arguments && are_arguments(opened.arguments)) return opened;
  throw Error(ErrorKind::malformed, "a call has a name, and a list of keywords and arguments");
}

Dispatcher::Opened Dispatcher::open_named(std::uint64_t type, detail::Envelope& message) {
  Opened opened;
  read_in_place(message, [&](const detail::Reader& content) {
    auto found = by_wire_id_.find(type);
    if (found == by_wire_id_.end()) {
      const nb::object method = runner_.attr("find")(type);
      const nb::str name(nb::getattr(method, "__name__", nb::str("(message)")));
      found =
          by_wire_id_.emplace(type, Found{Held(method), detail::lasting_name(name.c_str())}).first;
    }
    detail::Actor::current()->activity().begin_method(found->second.label);
    nb::object argument = decode(content);
    opened = {.method = found->second.method.get(), .arguments = checked(PyList_New(2))};
    PyList_SET_ITEM(opened.arguments.ptr(), 0, Py_NewRef(Py_None));
    PyList_SET_ITEM(opened.arguments.ptr(), 1, argument.release().ptr());
  }).unwrap();
  return opened;
}

void bind_dispatch(nb::module_& module) {
  nb::class_<Request>(module, "Request")
      .def("is_asker_gone", &Request::is_asker_gone)
      .def("is_cancelled", &Request::is_cancelled)
      .def("answer", &Request::answer, nb::arg().none())
      .def("fail", &Request::fail);
  module.def("defer", defer_reply);
}

}  // namespace baton::python
