#include "actors/src/inspection/inspect_address.hpp"

#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <charconv>
#include <fstream>
#include <set>

#include "transport/src/peer/address.hpp"

namespace baton::detail {
namespace {

constexpr std::string_view kInspectPrefix = "inspect";

/// Takes a dash and a number off the front of `text`.
bool take_number(std::string_view& text, auto& number, int base) {
  if (!text.starts_with('-')) return false;
  const auto [end, error] =
      std::from_chars(text.data() + 1, text.data() + text.size(), number, base);
  text.remove_prefix(end - text.data());
  return error == std::errc();
}

}  // namespace

InspectAddress InspectAddress::of(NodeId node) {
  struct stat status{};
  ::stat("/proc/self/ns/pid", &status);
  return {.pid_namespace = status.st_ino, .pid = ::getpid(), .node = node};
}

Result<std::vector<InspectAddress>> InspectAddress::list() {
  std::ifstream sockets("/proc/net/unix");
  if (!sockets) return system_error("find nodes in /proc/net/unix", errno);
  const auto prefix = " @" + abstract_prefix();
  std::set<InspectAddress> found;  // A call that is under way is listed too.
  for (std::string line; std::getline(sockets, line);) {
    const auto at = line.find(prefix);
    if (at == std::string::npos) continue;
    if (const auto address = from_text(std::string_view(line).substr(at + prefix.size()))) {
      found.insert(*address);
    }
  }
  return std::vector(found.begin(), found.end());
}

std::string InspectAddress::to_text() const {
  return fmt::format("{}-{}-{}-{:x}", kInspectPrefix, pid_namespace, pid, node);
}

std::optional<InspectAddress> InspectAddress::from_text(std::string_view text) {
  if (!text.starts_with(kInspectPrefix)) return std::nullopt;
  text.remove_prefix(kInspectPrefix.size());
  InspectAddress address;
  if (take_number(text, address.pid_namespace, 10) && take_number(text, address.pid, 10) &&
      take_number(text, address.node, 16) && text.empty() && address.pid > 0) {
    return address;
  }
  return std::nullopt;
}

}  // namespace baton::detail
