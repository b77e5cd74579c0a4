#include "baton/detail/ip.hpp"

#include <fmt/core.h>
#include <netdb.h>

#include <array>
#include <cstring>
#include <memory>

#include "baton/detail/parse_number.hpp"

namespace baton::detail {

std::optional<HostPort> HostPort::parse(std::string_view text) {
  const auto colon = text.rfind(':');
  if (colon == std::string_view::npos) return std::nullopt;
  auto name = text.substr(0, colon);
  if (name.starts_with('[') && name.ends_with(']')) name = name.substr(1, name.size() - 2);
  const auto number = parse_number<std::uint16_t>(text.substr(colon + 1));
  if (name.empty() || !number) return std::nullopt;
  return HostPort{std::string(name), *number};
}

std::string HostPort::to_text() const {
  if (host.find(':') == std::string::npos) return fmt::format("{}:{}", host, port);
  return fmt::format("[{}]:{}", host, port);
}

Result<std::vector<IpAddress>> IpAddress::resolve(const HostPort& place) {
  const addrinfo hints{.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* first = nullptr;
  const int code =
      ::getaddrinfo(place.host.c_str(), std::to_string(place.port).c_str(), &hints, &first);
  if (code != 0) {
    return Error(ErrorKind::not_found,
                 fmt::format("cannot find the host {}: {}", detail::in_quotes(place.host),
                             ::gai_strerror(code)));
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(first, ::freeaddrinfo);
  std::vector<IpAddress> addresses;
  for (const addrinfo* entry = first; entry != nullptr; entry = entry->ai_next) {
    IpAddress& address = addresses.emplace_back();
    address.size = entry->ai_addrlen;
    std::memcpy(&address.raw, entry->ai_addr, address.size);
  }
  return addresses;
}

Result<IpAddress> IpAddress::of(const Fd& socket) {
  IpAddress own;
  if (::getsockname(socket.get(), own.get(), &own.size) != 0)
    return system_error("name a socket", errno);
  return own;
}

HostPort IpAddress::in_numbers() const {
  std::array<char, NI_MAXHOST> host{};
  std::array<char, NI_MAXSERV> port{};
  ::getnameinfo(get(), size, host.data(), host.size(), port.data(), port.size(),
                NI_NUMERICHOST | NI_NUMERICSERV);
  return {host.data(), parse_number<std::uint16_t>(port.data()).value_or(0)};
}

Result<Fd> IpAddress::open_socket(int type) const {
  return Fd::open("create a socket",
                  [&] { return ::socket(raw.ss_family, type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0); });
}

void set_option(const Fd& socket, int level, int option, int value) {
  ::setsockopt(socket.get(), level, option, &value, sizeof(value));
}

int start_listening(const Fd& socket, const IpAddress& address) {
  set_option(socket, SOL_SOCKET, SO_REUSEADDR, 1);
  const bool listens = ::bind(socket.get(), address.get(), address.size) == 0 &&
                       ::listen(socket.get(), SOMAXCONN) == 0;
  return listens ? 0 : errno;
}

}  // namespace baton::detail
