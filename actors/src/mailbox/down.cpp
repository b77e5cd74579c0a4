#include "baton/down.hpp"

#include <fmt/core.h>

#include <array>
#include <cstring>
#include <ostream>

#include "baton/detail/text.hpp"

namespace baton {
namespace {

std::string headline(const Reason& reason) {
  switch (reason.cause) {
    case Cause::normal:
      return "has ended";
    case Cause::error:
      return "failed";
    case Cause::killed:
      return "was killed";
    case Cause::signal: {
      const char* name = ::sigdescr_np(reason.code);
      return fmt::format("died of signal {} ({})", reason.code, name != nullptr ? name : "unknown");
    }
    case Cause::exit_code:
      return fmt::format("exited with code {}", reason.code);
    case Cause::link_lost:
      return "is out of reach";
    case Cause::stalled:
      return "stalled and was killed";
  }
  return "ended for an unknown cause";
}

}  // namespace

std::string to_string(const Reason& reason) {
  if (reason.text.empty()) return headline(reason);
  return fmt::format("{}: {}", headline(reason), detail::printable(reason.text));
}

std::string to_string(const Down& down) {
  return fmt::format("{} {}", detail::in_quotes(down.name), to_string(down.reason));
}

std::ostream& operator<<(std::ostream& out, Cause cause) {
  static constexpr std::array kNames = {"normal",    "error",     "killed", "signal",
                                        "exit_code", "link_lost", "stalled"};
  const auto index = static_cast<std::size_t>(cause);
  return out << (index < kNames.size() ? kNames.at(index) : "unknown");
}

std::ostream& operator<<(std::ostream& out, const Reason& reason) {
  return out << to_string(reason);
}

std::ostream& operator<<(std::ostream& out, const Down& down) { return out << to_string(down); }

}  // namespace baton
