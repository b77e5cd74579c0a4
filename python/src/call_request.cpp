#include "python/src/call_request.hpp"

#include <nanobind/stl/string.h>

#include "python/src/future.hpp"
#include "python/src/gil.hpp"
#include "python/src/messages.hpp"
#include "python/src/payload.hpp"

namespace baton::python {

void Request::answer(nb::handle object) {
  Slot* const future = slot_in(object);
  if (future == nullptr) return reply(object);
  if (const nb::handle outcome = future->outcome()) {
    return future->has_succeeded() ? reply(outcome) : fail(outcome);
  }
  told_.reset();
  future->forward(std::move(responder_), is_call_);
  promise_ = {};
}

void Request::reply(nb::handle object) {
  told_.reset();
  if (responder_) {
    auto [value, moves] = or_park([&] { return encode(object, {.is_by_wire_name = !is_call_}); });
    detail::TypedEnvelope<Encoded> envelope(std::move(value));
    responder_.answer(envelope);
    moves.commit();
  }
  promise_ = {};
}

void Request::fail(nb::handle failure) {
  const auto kind = nb::cast<int>(failure[0]);
  auto text = nb::cast<std::string>(failure[1]);
  const auto promise = std::move(promise_);
  Error error(static_cast<ErrorKind>(kind), text);
  if (const auto told = std::move(told_)) {
    return told->actor->runtime().unread_failures().report(told->description, error);
  }
  if (!is_call_) return responder_.fail(std::move(error));
  Value::List description;
  description.emplace_back(kind);
  description.emplace_back(std::move(text));
  description.push_back(encode_value(failure[2]).value);
  answer_with(responder_,
              Value(Value::Alternative{std::string(kRaised),
                                       std::make_unique<Value>(std::move(description))}),
              std::make_unique<Error>(std::move(error)));
}

Request Request::detach(detail::Actor& actor) {
  Request detached({}, std::move(responder_), is_call_);
  if (!detached.responder_) {
    const auto method = is_call_ ? "." + detail::printable(method_) : "";
    detached.told_ = std::make_unique<Told>(
        Told{actor.shared_from_this(), "a message to " + detail::in_quotes(actor.profile().name) +
                                           method + " that wanted no reply"});
  }
  detached.promise_ = detail::OpenReply(&actor, detail::Actor::Owed::promise);
  return detached;
}

}  // namespace baton::python
