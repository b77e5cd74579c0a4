#include "cli/src/attachment.hpp"

#include <sys/resource.h>

#include "actors/src/inspection/watchers.hpp"

namespace baton::cli {

std::optional<Attachment> Attachment::to(const detail::InspectAddress& address,
                                         const Scope& scope) {
  static const auto kOwnNamespace = detail::InspectAddress::of(0).pid_namespace;
  if (address.pid_namespace == kOwnNamespace && !scope.has(Process::read(address.pid))) {
    return std::nullopt;
  }
  auto socket = detail::Watchers::connect(address);
  if (socket.is_err() && socket.error().kind() == ErrorKind::exhausted) {
    throw std::move(socket).error();
  }
  if (socket.is_err()) return std::nullopt;
  auto process = Process::read(pid_behind(*socket));
  if (!scope.has(process)) return std::nullopt;
  return Attachment{std::move(process), *std::move(socket)};
}

void Attachments::update(const Scope& scope) {
  std::erase_if(attachments_, [](const auto& entry) { return entry.second.socket.hung_up(); });
  for (const auto& address : detail::InspectAddress::list().unwrap()) {
    if (attachments_.contains(address)) continue;
    if (auto made = Attachment::to(address, scope)) attachments_.emplace(address, *std::move(made));
  }
}

void raise_descriptor_limit() {
  rlimit limit{};
  if (::getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &limit);
}

}  // namespace baton::cli
