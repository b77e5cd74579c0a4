#pragma once

#include <cerrno>
#include <cstdio>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

#include "baton/detail/text.hpp"

namespace baton::cli {

using Json = nlohmann::ordered_json;

/// Raised only if a key goes or changes its meaning.
inline constexpr int kJsonVersion = 1;

/// One line of ASCII, in which bytes that were not UTF-8 have become U+FFFD.
inline std::string to_line(const Json& json) {
  return json.dump(-1, ' ', true, Json::error_handler_t::replace) + '\n';
}

/// Writes to the standard output at once. Throws if it cannot.
inline void print(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    throw detail::system_error("write the output", errno);
  }
}

}  // namespace baton::cli
