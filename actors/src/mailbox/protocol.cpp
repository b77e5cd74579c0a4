#include "baton/detail/protocol.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "baton/detail/behavior.hpp"
#include "baton/detail/text.hpp"
#include "baton/value.hpp"

namespace baton::detail {
namespace {

/// Namespaces are shown only where they are the difference.
std::string describe(const Protocol& protocol, bool with_scopes) {
  std::string text;
  for (const auto& signature : protocol) {
    text += (text.empty() ? "" : ", ") + signature.message;
    if (!signature.reply.empty()) text += " -> " + signature.reply;
  }
  if (text.empty()) return "nothing";
  return printable(with_scopes ? as_qualified(text) : without_scopes(text));
}

bool is_offered(const Signature& want, const Protocol& offered) {
  return std::ranges::any_of(offered, [&](const Signature& offer) {
    // A `Value` may be of any type, and is checked when it is read.
    return names_match(offer.message, want.message) &&
           (want.reply.empty() || names_match(offer.reply, want.reply) ||
            offer.reply == wire_name<Value>());
  });
}

}  // namespace

Result<void> check_protocol(const Protocol& wanted, const Protocol& offered) {
  for (const auto& want : wanted) {
    if (is_offered(want, offered)) continue;
    const bool has_namesake =
        is_offered({without_scopes(want.message), without_scopes(want.reply)}, offered);
    return Error(
        ErrorKind::type_mismatch,
        fmt::format(
            "the ref needs {}, but the actor offers {}{}", describe({want}, has_namesake),
            describe(offered, has_namesake),
            has_namesake ? ": if two are one message, name either in BATON_MESSAGE_NAMED" : ""));
  }
  return {};
}

Result<void> check_distinct(const Protocol& protocol) {
  for (auto later = protocol.begin(); later != protocol.end(); ++later) {
    const auto is_alike = [&](const Signature& earlier) {
      return names_match(earlier.message, later->message) ||
             wire_id(earlier.message) == wire_id(later->message);
    };
    if (std::none_of(protocol.begin(), later, is_alike)) continue;
    return Error(ErrorKind::type_mismatch,
                 fmt::format("two messages in Accepts have the wire name {}: rename one with "
                             "BATON_MESSAGE_NAMED",
                             in_quotes(without_scopes(later->message))));
  }
  return {};
}

Error not_accepted(const Protocol& offered, std::uint64_t type) {
  const auto namesake = std::ranges::find_if(offered, [&](const Signature& offer) {
    return ((wire_id(offer.message) ^ type) & kNameBits) == 0;
  });
  const bool has_namesake = namesake != offered.end();
  std::string text = "the message is not among those accepted: " + describe(offered, has_namesake);
  if (has_namesake && AcceptedId(namesake->message).matches(type)) {
    text += fmt::format(". Several have its name: send it with its namespace, as in {}",
                        in_quotes(namesake->message));
  } else if (has_namesake) {
    text += fmt::format(". It is the {} of another namespace", without_scopes(namesake->message));
  }
  return {ErrorKind::type_mismatch, std::move(text)};
}

}  // namespace baton::detail
