#include "baton/error.hpp"

#include <fmt/core.h>

#include <array>
#include <ostream>
#include <utility>

#include "baton/detail/text.hpp"

namespace baton {

std::string_view to_string(ErrorKind kind) noexcept {
  static constexpr std::array<std::string_view, 14> kNames = {
      "failed", "invalid_argument", "type_mismatch", "malformed",   "not_found", "exhausted",
      "full",   "timed_out",        "closed",        "would_block", "refused",   "unsupported",
      "system", "cancelled"};
  return detail::enumerator_name(kNames, kind);
}

Error::Error(ErrorKind kind, std::string message)
    : kind_(kind), message_(std::make_shared<const std::string>(std::move(message))) {}

Error::Error(std::string message) : Error(ErrorKind::failed, std::move(message)) {}

Error Error::cut_off(std::string message) {
  Error error(ErrorKind::closed, std::move(message));
  error.is_cut_off_ = true;
  return error;
}

const std::string& Error::message() const noexcept {
  static const std::string kMovedFrom;
  return message_ ? *message_ : kMovedFrom;
}

Error Error::context(std::string_view what) const {
  Error wider(kind_, fmt::format("{}: {}", what, message()));
  wider.is_cut_off_ = is_cut_off_;
  return wider;
}

std::ostream& operator<<(std::ostream& out, ErrorKind kind) { return out << to_string(kind); }

std::ostream& operator<<(std::ostream& out, const Error& error) { return out << error.message(); }

}  // namespace baton
