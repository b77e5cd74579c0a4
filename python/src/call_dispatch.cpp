#include "python/src/call_dispatch.hpp"

#include <nanobind/stl/string.h>

#include "python/src/behaviors.hpp"
#include "python/src/bindings.hpp"
#include "python/src/call_request.hpp"
#include "python/src/concurrent_call.hpp"
#include "python/src/imports.hpp"
#include "python/src/read_in_place.hpp"

namespace baton::python {
namespace {

bool are_arguments(nb::handle content) {
  if (!PyList_CheckExact(content.ptr()) || PyList_GET_SIZE(content.ptr()) == 0) return false;
  PyObject* const keywords = PyList_GET_ITEM(content.ptr(), 0);
  return keywords == Py_None || PyDict_CheckExact(keywords);
}

Error refusal_for(const nb::python_error& error) {
  if (!error.matches(PyExc_Exception)) fail_actor(error);
  const auto summary = call(from_python("baton._errors", "summary_of"), error.value());
  return {ErrorKind::type_mismatch, "cannot take the message: " + nb::cast<std::string>(summary)};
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
    run(opened.method, std::move(opened.arguments), std::move(request), responder, is_asked);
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
  detail::Actor& actor = *detail::Actor::current();
  if (actor.max_concurrency() != 1 && actor.can_keep_in_hand()) [[unlikely]] {
    return ConcurrentCall::start(actor, runner_, method, std::move(arguments), std::move(request),
                                 unanswered, is_asked);
  }
  Invocation(runner_, std::move(arguments), std::move(request), is_asked, actor.deadline().get())
      .run(method, unanswered);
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
  bind_actor_loop(module);
}

}  // namespace baton::python
