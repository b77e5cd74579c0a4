#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include "baton/detail/encoded.hpp"
#include "baton/detail/envelope.hpp"
#include "baton/detail/protocol.hpp"
#include "baton/value.hpp"

// The envelopes that Python sends.

namespace baton::python {

/// A call of a Python actor's method. `arguments` is the payload `[kwargs or None, *args]`.
struct Call {
  std::string method;
  detail::Encoded arguments;
};
BATON_MESSAGE_NAMED(Call, "baton.python.Call", method, arguments)

/// Names the alternative that answers a `Call` with an exception. It holds a list: the error's
/// kind, its text, and the exception's pickle or none.
inline constexpr std::string_view kRaised = "baton.python.Raised";

inline bool is_raised(const detail::Reader& reply) {
  if (reply.kind() != detail::WireKind::alternative) return false;
  const auto choice = reply.alternative();
  return choice.is_ok() && choice->name == kRaised;
}

/// That list, if `reply` is an exception.
inline Value* raised_in(Value& reply) {
  auto* alternative = reply.get_if<Value::Alternative>();
  return alternative != nullptr && alternative->name == kRaised ? alternative->value.get()
                                                                : nullptr;
}

/// The exception that `reply` is, as C++ gets it.
inline Error error_in(Value& reply) {
  auto described = raised_in(reply)->to<std::tuple<ErrorKind, std::string, Value>>();
  if (described.is_err()) return std::move(described).error();
  return {std::get<ErrorKind>(*described), std::move(std::get<std::string>(*described))};
}

/// Answers with `reply`. If that is an exception, `failure` is what to log should nobody read it.
template <detail::OneOf<Value, detail::Encoded> Reply>
void answer_with(detail::Responder& responder, Reply reply, std::unique_ptr<Error> failure) {
  detail::TypedEnvelope<Reply> parcel(std::move(reply));
  parcel.failure = std::move(failure);
  responder.answer(parcel);
}

/// What an actor that handles these wire names offers. Its replies are checked as they are read.
inline detail::Protocol protocol_of(const std::vector<std::string>& messages) {
  detail::Protocol protocol;
  for (const auto& message : messages) protocol.push_back({message, wire_name<Value>()});
  return protocol;
}

}  // namespace baton::python
