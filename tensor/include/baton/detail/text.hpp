#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "baton/error.hpp"

namespace baton::detail {

/// `text` in double quotes, fit for an error message or a terminal: control characters and invalid
/// UTF-8 are escaped, and what is past 200 bytes is elided.
std::string in_quotes(std::string_view text);

/// The same without the quotes, for a sentence: up to 4096 bytes.
std::string printable(std::string_view text);
/// As `printable` for each line. All but the first are indented, so none passes for a new entry.
std::string printable_lines(std::string_view text);

/// The name of `value` among `names`. A later release may send a number that is "unknown" here.
template <class Names, class Enum>
constexpr std::string_view enumerator_name(const Names& names, Enum value) noexcept {
  const auto index = static_cast<std::size_t>(value);
  return index < names.size() ? names[index] : "unknown";
}

/// Removes from `text` what is before the first `separator`, and that, and returns the former.
constexpr std::string_view take_word(std::string_view& text, char separator = ' ') noexcept {
  const auto word = text.substr(0, text.find(separator));
  text.remove_prefix(word.size() < text.size() ? word.size() + 1 : word.size());
  return word;
}

/// A size for people: "512 B", "1.5 MiB".
std::string format_bytes(std::uint64_t bytes);

/// The error for a system call that failed with `code` while trying to `action` ("open x"). One
/// that ran into a limit is `exhausted`, and names the limit and the remedy.
Error system_error(std::string_view action, int code);
/// Whether `error` comes from one of those that ran into a limit on descriptors.
bool lacks_descriptors(const Error& error);

}  // namespace baton::detail
