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

/// A size for people: "512 B", "1.5 MiB".
std::string format_bytes(std::uint64_t bytes);

/// The error for a system call that failed with `code` while trying to `action` ("open x"). One
/// that ran into a limit is `exhausted`, and names the limit and the remedy.
Error system_error(std::string_view action, int code);
/// Whether `error` comes from one of those that ran into a limit on descriptors.
bool lacks_descriptors(const Error& error);

}  // namespace baton::detail
