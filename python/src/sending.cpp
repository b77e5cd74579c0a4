#include "python/src/sending.hpp"

#include <nanobind/stl/string_view.h>

#include <bit>

#include "baton/detail/actor_pool.hpp"
#include "python/src/bindings.hpp"
#include "python/src/errors.hpp"
#include "python/src/future.hpp"
#include "python/src/future_arguments.hpp"
#include "python/src/gil.hpp"
#include "python/src/imports.hpp"
#include "python/src/messages.hpp"
#include "python/src/method_descriptor.hpp"
#include "python/src/stream_reading.hpp"
#include "python/src/waits.hpp"

namespace baton::python {
namespace {

using detail::Clock;
using detail::kNever;

/// An actor that has been killed may wait for nothing, but a link is often busy for a moment, which
/// must not fail what its `on_stop` sends.
constexpr std::chrono::milliseconds kLastPatience{500};

detail::EnvelopePtr enclose(Delivery form, std::string_view name, Encoded value) {
  if (form == Delivery::item)
    return std::make_unique<detail::TypedEnvelope<Encoded>>(std::move(value));
  if (form == Delivery::message) {
    return std::make_unique<detail::TypedEnvelope<Encoded>>(std::move(value),
                                                            detail::wire_id(name));
  }
  return std::make_unique<detail::TypedEnvelope<Call>>(Call{std::string(name), std::move(value)});
}

/// Whether the message itself is at fault, and not the state of its receiver.
bool cannot_travel(const Error& error) {
  return error.kind() == ErrorKind::invalid_argument || error.kind() == ErrorKind::exhausted;
}

struct MethodClass {
  nb::object type = from_python("baton._refs", "Method");
  AttributeReader handle{type, "_handle"};
  AttributeReader form{type, "_form"};
  AttributeReader name{type, "_name"};
  AttributeReader timeout{type, "_timeout"};
};

struct SenderClasses {
  AttributeReader handle{from_python("baton._channels", "AnySender"), "_handle"};
  nb::object oneshot = from_python("baton._channels", "OneshotSender");
};

/// A call of one of the ways to send that a `baton.Method` has.
class MethodCall {
 public:
  explicit MethodCall(const Arguments& arguments, const MethodClass& read = imported<MethodClass>())
      : handle_(read.handle(arguments.self)),
        name_object_(read.name(arguments.self)),
        name_(nb::cast<std::string_view>(name_object_)),
        form_(static_cast<Delivery>(nb::cast<int>(read.form(arguments.self)))),
        timeout_(read.timeout(arguments.self)),
        content_(form_ == Delivery::call ? list_of(arguments) : only_one_of(arguments)) {}

  [[nodiscard]] const nb::object& content() const noexcept { return content_; }

  nb::object tell(bool waits_for_room) const {
    const auto sent = outgoing(waits_for_room ? timeout_of(timeout_) : detail::kNoWait).send();
    if (sent.is_ok()) return nb::none();
    set_python_error(sent.error());
    return {};
  }

  nb::object ask(bool waits_for_room) const {
    const auto limit = timeout_of(timeout_);
    Outgoing request = outgoing(waits_for_room ? limit : detail::kNoWait);
    return to_future(Slot(send_as_ask(request, limit)));
  }

  nb::object stream(nb::handle owner) const {
    const auto limit = timeout_of(timeout_);
    Outgoing request = outgoing(limit);
    const auto inbox = request.expect_stream();
    detail::StreamReader reader(inbox);
    inbox->follow(send_as_ask(request, limit));
    return to_stream(std::move(reader), owner);
  }

 private:
  std::shared_ptr<detail::ReplySlot> send_as_ask(Outgoing& request, Timeout limit) const {
    auto slot = request.expect_reply(limit, name_);
    try {
      if (auto sent = request.send(); sent.is_err()) {
        if (cannot_travel(sent.error())) throw Error(sent.error());
        request.fail_request(std::move(sent).error());
      }
    } catch (...) {
      slot->dismiss();
      throw;
    }
    return slot;
  }

  static nb::object list_of(const Arguments& arguments) {
    nb::object keywords = arguments.keywords();
    auto list = checked(PyList_New(std::ssize(arguments.positional) + 1));
    PyList_SET_ITEM(list.ptr(), 0, keywords.release().ptr());
    for (Py_ssize_t index = 1; PyObject* const argument : arguments.positional) {
      PyList_SET_ITEM(list.ptr(), index++, Py_NewRef(argument));
    }
    return list;
  }

  [[nodiscard]] nb::object only_one_of(const Arguments& arguments) const {
    if (arguments.positional.size() == 1 && arguments.keywords().is_none()) {
      return nb::borrow(arguments.positional[0]);
    }
    throw Error(ErrorKind::type_mismatch,
                std::string(name_) + " is one message: pass exactly one argument");
  }

  [[nodiscard]] Outgoing outgoing(Timeout timeout) const {
    return {nb::cast<const StrongRefHandle&>(handle_), form_, name_, content_, timeout};
  }

  nb::object handle_;
  nb::object name_object_;
  std::string_view name_;
  Delivery form_;
  nb::object timeout_;
  nb::object content_;
};

nb::object send_item(nb::handle sender, nb::handle item, Timeout timeout) {
  const auto& classes = imported<SenderClasses>();
  const nb::object handle = classes.handle(sender);
  const auto sent =
      Outgoing(nb::cast<const StrongRefHandle&>(handle), Delivery::item, {}, item, timeout).send();
  if (sent.is_err()) {
    set_python_error(sent.error());
    return {};
  }
  if (sender.type().is(classes.oneshot)) call(sender.attr("close"));
  return nb::none();
}

void bind_ways_to_send(nb::module_& module) {
  def_method(module, "method_content",
             [](const Arguments& arguments) { return MethodCall(arguments).content(); });
  def_method(module, "method_tell",
             [](const Arguments& arguments) { return MethodCall(arguments).tell(true); });
  def_method(module, "method_try_tell",
             [](const Arguments& arguments) { return MethodCall(arguments).tell(false); });
  def_method(module, "method_ask",
             [](const Arguments& arguments) { return MethodCall(arguments).ask(true); });
  def_method(module, "method_try_ask",
             [](const Arguments& arguments) { return MethodCall(arguments).ask(false); });
  def_method(module, "method_stream", [](const Arguments& arguments) {
    return MethodCall(arguments).stream(nb::getattr(arguments.self, "_owner"));
  });
  def_method(module, "sender_send", [](const Arguments& arguments) {
    const auto [item, timeout] = arguments.bind(std::array{"item", "timeout"}, 1);
    return send_item(arguments.self, item, timeout_of(timeout));
  });
  def_method(module, "sender_try_send", [](const Arguments& arguments) {
    const auto [item] = arguments.bind(std::array{"item"}, 1);
    return send_item(arguments.self, item, detail::kNoWait);
  });
}

}  // namespace

Outgoing::Outgoing(const StrongRefHandle& to, Delivery form, std::string_view name,
                   nb::handle content, Timeout timeout)
    : to_(to.strong_ref()), timeout_(timeout) {
  if (!timeout.is_never()) begun_ = Clock::now();
  const EncodeOptions options{
      .fan_out = to.fans_out(), .is_by_wire_name = form == Delivery::message, .timeout = timeout};
  if (form != Delivery::item && FutureArguments::are_in(content, form == Delivery::call))
      [[unlikely]] {
    enclose_with_futures(form, name, content, options);
  } else {
    auto [value, moves] = or_park([&] { return encode(content, options); });
    envelope_ = enclose(form, name, std::move(value));
    moves_ = std::move(moves);
  }
  if (options.fan_out && form != Delivery::item) [[unlikely]] {  // It is for a pool's members.
    envelope_ = detail::ForAll::wrap(std::move(envelope_));
  }
}

[[gnu::noinline]] void Outgoing::enclose_with_futures(Delivery form, std::string_view name,
                                                      nb::handle content,
                                                      const EncodeOptions& options) {
  FutureArguments futures(to_, content, form == Delivery::call);
  auto [value, moves] = or_park([&] { return encode(futures.content(), options); });
  envelope_ = futures.make_call(std::move(value), [form, kept = std::string(name)](Encoded filled) {
    return enclose(form, kept, std::move(filled));
  });
  moves_ = std::move(moves);
}

detail::Target& Outgoing::target() const {
  if (!to_) throw Error(ErrorKind::invalid_argument, "this message has been discarded");
  return *to_->target();
}

void Outgoing::discard() {
  envelope_.reset();
  moves_ = {};
  to_.reset();
}

Result<void> Outgoing::deliver(Timeout patience) {
  auto sent = detail::send(to_, envelope_, patience);
  if (sent.is_ok() || !is_channel(target().profile()) || !target().is_closed()) return sent;
  // A channel's sender has better words for it.
  return detail::channels::Writing(to_).send(std::monostate{}, detail::kNoWait).error().error;
}

Result<bool> Outgoing::offer() {
  if (!envelope_) return Error(ErrorKind::invalid_argument, "this message has been sent");
  auto sent = deliver(detail::kNoWait);
  if (sent.is_ok()) {
    finish();
    return true;
  }
  const bool may_wait = sent.error().kind() == ErrorKind::full && timeout_.length().count() != 0 &&
                        target().profile().overflow != Overflow::refuse;
  if (may_wait) return false;
  return std::move(sent).error();
}

Result<void> Outgoing::send() {
  if (BATON_TRY(offer())) return {};
  if (const auto* ending = detail::this_thread.interrupted; ending != nullptr && *ending) {
    detail::this_thread.interrupted = nullptr;
    const auto patience = std::min<std::chrono::nanoseconds>(timeout_.length(), kLastPatience);
    const auto sent = without_gil([&] { return deliver(patience); });
    detail::this_thread.interrupted = ending;
    if (sent.is_ok()) {
      finish();
      return {};
    }
  }
  const auto left = std::max<std::chrono::nanoseconds>(timeout_.length() - (Clock::now() - begun_),
                                                       std::chrono::nanoseconds(1));
  BATON_TRY(
      wait(timeout_.is_never() ? timeout_ : left, [&](Timeout slice) { return deliver(slice); }));
  finish();
  return {};
}

void Outgoing::post(detail::Actor& from) {
  from.post(to_, envelope_);
  finish();
}

void Outgoing::finish() {
  envelope_.reset();
  moves_.commit();
}

std::shared_ptr<detail::ReplySlot> Outgoing::expect_reply(Timeout timeout,
                                                          std::string_view method) {
  const auto deadline = timeout.is_never() ? kNever : begun_ + timeout.length();
  auto slot = detail::ReplySlot::make(to_->target(), deadline);
  envelope_->responder = detail::ReplySlot::open_ask(slot, method);
  return slot;
}

std::shared_ptr<detail::StreamInbox> Outgoing::expect_stream() {
  const Timeout left = timeout_.is_never() ? timeout_ : timeout_.length() - (Clock::now() - begun_);
  auto opened = detail::StreamInbox::open_for(to_, envelope_, left).unwrap();
  envelope_ = std::move(opened.request);
  return std::move(opened.inbox);
}

void Outgoing::fail_request(Error error) { envelope_->responder.fail(std::move(error)); }

void bind_sending(nb::module_& module) {
  const auto arg = nb::arg();
  const auto or_none = nb::arg().none();
  bind_ways_to_send(module);

  nb::class_<Outgoing>(module, "Outgoing")
      .def(
          "__init__",
          [](Outgoing* self, const StrongRefHandle& to, int form, std::string_view name,
             nb::handle content, nb::handle timeout) {
            std::construct_at(self, to, static_cast<Delivery>(form), name, content,
                              timeout_of(timeout));
          },
          arg, arg, arg, or_none, or_none)
      .def("__enter__", [](nb::object self) { return self; })
      .def("__exit__", [](Outgoing& self, const nb::args& /*exception*/) { self.discard(); })
      .def("offer", [](Outgoing& self) { return self.offer().unwrap(); })
      .def(
          "expect_reply",
          [](Outgoing& self, nb::handle timeout, std::string_view method) {
            return Slot(self.expect_reply(timeout_of(timeout), method));
          },
          or_none, arg)
      .def("target_address",
           [](const Outgoing& self) { return std::bit_cast<std::uintptr_t>(&self.target()); })
      .def("wake_on_room", [](const Outgoing& self, ReadyFdHandle& handle, std::uint64_t token) {
        self.target().on_room(handle.waker(token));
      });
}

}  // namespace baton::python
