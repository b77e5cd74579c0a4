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

struct Error::Text {
  std::string message;
  std::string details;
};

Error::Error(ErrorKind kind, std::string message)
    : kind_(kind), text_(std::make_shared<const Text>(Text{std::move(message), {}})) {}

Error::Error(std::string message) : Error(ErrorKind::failed, std::move(message)) {}

Error Error::cut_off(std::string message) {
  Error error(ErrorKind::closed, std::move(message));
  error.is_cut_off_ = true;
  return error;
}

const std::string& Error::message() const noexcept {
  static const std::string kMovedFrom;
  return text_ ? text_->message : kMovedFrom;
}

Error Error::context(std::string_view what) const {
  Error wider(kind_, fmt::format("{}: {}", what, message()));
  wider.is_cut_off_ = is_cut_off_;
  const auto details = detail::ErrorAccess::details(*this);
  return details.empty() ? wider : detail::ErrorAccess::with_details(wider, std::string(details));
}

Error detail::ErrorAccess::with_details(const Error& error, std::string details) {
  Error detailed = error;
  detailed.text_ =
      std::make_shared<const Error::Text>(Error::Text{error.message(), std::move(details)});
  return detailed;
}

std::string_view detail::ErrorAccess::details(const Error& error) noexcept {
  return error.text_ ? std::string_view(error.text_->details) : std::string_view();
}

std::ostream& operator<<(std::ostream& out, ErrorKind kind) { return out << to_string(kind); }

std::ostream& operator<<(std::ostream& out, const Error& error) { return out << error.message(); }

}  // namespace baton
