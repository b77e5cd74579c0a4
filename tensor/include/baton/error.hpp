#pragma once

#include <cstdint>
#include <exception>
#include <iosfwd>
#include <memory>
#include <string>
#include <string_view>

namespace baton {
namespace detail {
struct ErrorAccess;
}  // namespace detail

/// What went wrong, classed by what the caller can do about it. The numbers travel between
/// processes and never change.
enum class ErrorKind : std::uint8_t {
  failed = 0,            ///< User code reported a failure of its own.
  invalid_argument = 1,  ///< The call is wrong as written, or past a stated limit.
  type_mismatch = 2,     ///< A dtype, field or message is not the one asked for.
  malformed = 3,         ///< A file or frame is damaged.
  not_found = 4,         ///< Nothing has that name.
  exhausted = 5,         ///< The pool, the descriptor table or the disk has run out.
  full = 6,              ///< A mailbox has no room now; try again later.
  timed_out = 7,         ///< The deadline passed.
  closed = 8,            ///< The other side has ended; trying again cannot help.
  would_block = 9,       ///< The call would have had to wait, and may not.
  refused = 10,          ///< The peer is another user's, or speaks another protocol version.
  unsupported = 11,      ///< This machine or format cannot do it.
  system = 12,           ///< The operating system reported some other failure.
  cancelled = 13,        ///< The asker has withdrawn its request.
};

/// The enumerator's name.
std::string_view to_string(ErrorKind kind) noexcept;

/// A failure: a kind to branch on, and a message that names the cause and the remedy.
class Error : public std::exception {
 public:
  Error(ErrorKind kind, std::string message);
  /// An error of kind `failed`, as a handler returns.
  explicit Error(std::string message);
  /// An error of kind `closed` for which `is_cut_off` is true.
  static Error cut_off(std::string message);

  [[nodiscard]] ErrorKind kind() const noexcept { return kind_; }
  /// Whether a channel is `closed` because a sender or an item was lost, and not because its stream
  /// has finished. Another process that is given the error as a reply gets only its kind and text.
  [[nodiscard]] bool is_cut_off() const noexcept { return is_cut_off_; }
  [[nodiscard]] const std::string& message() const noexcept;
  [[nodiscard]] const char* what() const noexcept override { return message().c_str(); }

  /// The same error with "`what`: " before its message.
  [[nodiscard]] Error context(std::string_view what) const;

 private:
  friend detail::ErrorAccess;
  struct Text;

  ErrorKind kind_;
  bool is_cut_off_ = false;
  std::shared_ptr<const Text> text_;  // Shared, so that copying cannot throw.
};

namespace detail {

/// An error's *details* are bytes for a binding, such as the exception that the error stands for.
/// `context` keeps them, but no frame does.
struct ErrorAccess {
  static Error with_details(const Error& error, std::string details);
  static std::string_view details(const Error& error) noexcept;
};

}  // namespace detail

std::ostream& operator<<(std::ostream& out, ErrorKind kind);
std::ostream& operator<<(std::ostream& out, const Error& error);

}  // namespace baton
