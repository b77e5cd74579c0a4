#include "python/src/sending.hpp"

#include <nanobind/stl/string_view.h>

#include "python/src/bindings.hpp"
#include "python/src/future.hpp"
#include "python/src/gil.hpp"
#include "python/src/messages.hpp"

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

void tell(const StrongRefHandle& to, int form, std::string_view name, nb::handle content,
          nb::handle timeout) {
  Outgoing(to, static_cast<Delivery>(form), name, content, timeout_of(timeout)).send().unwrap();
}

Slot ask(const StrongRefHandle& to, int form, std::string_view name, nb::handle content,
         nb::handle timeout, bool waits_for_room) {
  const auto limit = timeout_of(timeout);
  Outgoing outgoing(to, static_cast<Delivery>(form), name, content,
                    waits_for_room ? limit : detail::kNoWait);
  Slot slot(outgoing.expect_reply(limit, name));
  try {
    if (auto sent = outgoing.send(); sent.is_err()) {
      if (cannot_travel(sent.error())) throw Error(sent.error());
      outgoing.fail_request(std::move(sent).error());
    }
  } catch (...) {
    slot.dismiss();
    throw;
  }
  return slot;
}

}  // namespace

Outgoing::Outgoing(const StrongRefHandle& to, Delivery form, std::string_view name,
                   nb::handle content, Timeout timeout)
    : to_(to.strong_ref()), timeout_(timeout) {
  if (!timeout.is_never()) begun_ = Clock::now();
  auto [value, moves] =
      or_park([&] { return encode(content, {.fan_out = to.fans_out(), .timeout = timeout}); });
  envelope_ = enclose(form, name, std::move(value));
  moves_ = std::move(moves);
}

detail::Target& Outgoing::target() const { return *to_->target(); }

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
  auto slot = std::make_shared<detail::ReplySlot>(to_->target(), deadline);
  envelope_->responder = detail::ReplySlot::open_ask(slot, method);
  return slot;
}

void Outgoing::fail_request(Error error) { envelope_->responder.fail(std::move(error)); }

void bind_sending(nb::module_& module) {
  const auto arg = nb::arg();
  const auto or_none = nb::arg().none();
  module.def("tell", tell, arg, arg, arg, or_none, or_none);
  module.def("ask", ask, arg, arg, arg, or_none, or_none, arg);

  nb::class_<Outgoing>(module, "Outgoing")
      .def(
          "__init__",
          [](Outgoing* self, const StrongRefHandle& to, int form, std::string_view name,
             nb::handle content, nb::handle timeout) {
            std::construct_at(self, to, static_cast<Delivery>(form), name, content,
                              timeout_of(timeout));
          },
          arg, arg, arg, or_none, or_none)
      .def("offer", [](Outgoing& self) { return self.offer().unwrap(); })
      .def(
          "expect_reply",
          [](Outgoing& self, nb::handle timeout, std::string_view method) {
            return Slot(self.expect_reply(timeout_of(timeout), method));
          },
          or_none, arg)
      .def("wake_on_room", [](const Outgoing& self, const ReadyFdHandle& handle) {
        self.target().on_room(handle.native);
      });
}

}  // namespace baton::python
