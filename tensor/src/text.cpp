#include "baton/detail/text.hpp"

#include <fmt/core.h>
#include <sys/resource.h>

#include <array>
#include <bit>
#include <cerrno>
#include <optional>
#include <system_error>
#include <utility>

namespace baton::detail {
namespace {

constexpr std::size_t kMaxQuotedBytes = 200;
constexpr std::size_t kMaxPrintableBytes = 4096;

struct Character {
  char32_t code;
  std::size_t length;
};

/// The character that starts `text`, if that is well-formed UTF-8.
std::optional<Character> decode(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text.front());
  if (lead < 0x80U) return Character{lead, 1};
  const auto length = static_cast<std::size_t>(std::countl_one(lead));
  if (length < 2 || length > 4 || length > text.size()) return std::nullopt;

  char32_t code = lead & (0x7FU >> length);
  for (const char next : text.substr(1, length - 1)) {
    const auto byte = static_cast<unsigned char>(next);
    if ((byte & 0xC0U) != 0x80U) return std::nullopt;
    code = (code << 6U) | (byte & 0x3FU);
  }
  static constexpr std::array<char32_t, 3> kSmallest = {0x80, 0x800, 0x1'0000};
  const bool is_surrogate = code >= 0xD800 && code <= 0xDFFF;
  if (code < kSmallest.at(length - 2) || is_surrogate || code > 0x10'FFFF) return std::nullopt;
  return Character{code, length};
}

/// True for what moves a terminal's cursor, breaks the line or turns the direction of the text.
bool is_control(char32_t code) {
  return code < 0x20 || (code >= 0x7F && code <= 0x9F) || (code >= 0x2028 && code <= 0x202E) ||
         (code >= 0x2066 && code <= 0x2069);
}

std::string escaped(char byte) {
  switch (byte) {
    case '\n':
      return "\\n";
    case '\r':
      return "\\r";
    case '\t':
      return "\\t";
    default:
      return fmt::format("\\x{:02x}", static_cast<unsigned char>(byte));
  }
}

std::string escape(std::string_view text, std::string_view quote, std::size_t most) {
  std::string out(quote);
  for (std::size_t done = 0; done < text.size();) {
    const auto character = decode(text.substr(done));
    const auto bytes = text.substr(done, character ? character->length : 1);
    done += bytes.size();
    if (done > most) return fmt::format("{}{}... ({} bytes)", out, quote, text.size());

    if (!character || is_control(character->code)) {
      for (const char byte : bytes) out += escaped(byte);
    } else {
      if (!quote.empty() && (bytes == quote || bytes == "\\")) out += '\\';
      out += bytes;
    }
  }
  return out.append(quote);
}

std::optional<rlim_t> soft_limit(decltype(RLIMIT_NOFILE) resource) {
  rlimit limit{};
  if (::getrlimit(resource, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) return std::nullopt;
  return limit.rlim_cur;
}

std::string descriptor_limit() {
  const auto limit = soft_limit(RLIMIT_NOFILE);
  return limit ? std::to_string(*limit) : "unlimited";
}

/// The limit behind `code` and what to do about it, or nothing if `code` is not about a limit.
std::string remedy(int code) {
  switch (code) {
    case EMFILE:
      return fmt::format(
          "this process is at its limit of descriptors (`ulimit -n` is {}): raise it",
          descriptor_limit());
    case ENFILE:
      return fmt::format(
          "the host is at its limit of open files (`ulimit -n` is {}, but the limit reached is "
          "fs.file-max): raise that with sysctl",
          descriptor_limit());
    case ETOOMANYREFS:
      return fmt::format(
          "this user has too many descriptors in flight between processes (`ulimit -n` is {}): "
          "raise it, or resume the processes that are not reading",
          descriptor_limit());
    case ENOSPC:
      return "the disk is full: free some space, or use another file system";
    case EDQUOT:
      return "this user's disk quota is used up: free some space, or have the quota raised";
    case EFBIG:
      if (const auto limit = soft_limit(RLIMIT_FSIZE)) {
        return fmt::format("files are limited to {} (`ulimit -f`): raise the limit",
                           format_bytes(*limit));
      }
      return "the file system cannot hold a file this large: use another";
    case ENOMEM:
      if (const auto limit = soft_limit(RLIMIT_AS)) {
        return fmt::format("the address space is limited to {} (`ulimit -v`): raise the limit",
                           format_bytes(*limit));
      }
      return "memory or mappings have run out: hold less at once, or raise the container's memory "
             "limit or vm.max_map_count";
    default:
      return {};
  }
}

}  // namespace

std::string in_quotes(std::string_view text) { return escape(text, "\"", kMaxQuotedBytes); }

std::string printable(std::string_view text) { return escape(text, "", kMaxPrintableBytes); }

std::string printable_lines(std::string_view text) {
  std::string out;
  for (std::size_t end = 0; (end = text.find('\n')) != std::string_view::npos;) {
    out += printable(text.substr(0, end)) + "\n  ";
    text.remove_prefix(end + 1);
  }
  return out + printable(text);
}

std::string format_bytes(std::uint64_t bytes) {
  if (bytes < 1024) return fmt::format("{} B", bytes);
  static constexpr std::array<std::string_view, 6> kUnits = {"KiB", "MiB", "GiB",
                                                             "TiB", "PiB", "EiB"};
  double amount = static_cast<double>(bytes) / 1024;
  std::size_t unit = 0;
  for (; amount >= 1023.95; ++unit) amount /= 1024;  // From there on it would round to 1024.0.
  return fmt::format("{:.1f} {}", amount, kUnits.at(unit));
}

Error system_error(std::string_view action, int code) {
  auto message = fmt::format("cannot {}: {}", action, std::generic_category().message(code));
  if (const auto advice = remedy(code); !advice.empty()) {
    return {ErrorKind::exhausted, fmt::format("{}; {}", message, advice)};
  }
  return {code == ENOENT ? ErrorKind::not_found : ErrorKind::system, std::move(message)};
}

bool lacks_descriptors(const Error& error) {
  return error.kind() == ErrorKind::exhausted &&
         error.message().find("(`ulimit -n` is ") != std::string::npos;
}

}  // namespace baton::detail
