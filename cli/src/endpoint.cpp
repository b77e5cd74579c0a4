#include "cli/src/endpoint.hpp"

#include <fmt/core.h>
#include <httplib.h>
#include <poll.h>

#include <thread>
#include <utility>

#include "baton/detail/ip.hpp"
#include "baton/time.hpp"
#include "cli/src/output.hpp"

namespace baton::cli {
namespace {

using detail::Fd;

constexpr int kClientsAtOnce = 4;
constexpr std::size_t kMostRequestBytes = 8192;
constexpr std::chrono::seconds kTimeToAsk{2};
constexpr std::chrono::seconds kTimeToRead{10};
constexpr std::chrono::milliseconds kPauseAfterFailure{10};

detail::IpAddress resolve(std::string_view address) {
  const auto action = "cannot listen at " + detail::in_quotes(address);
  const bool has_host = address.find(':') != std::string_view::npos;
  const auto place =
      detail::HostPort::parse(fmt::format("{}{}", has_host ? "" : "127.0.0.1:", address));
  if (!place) {
    throw Error(ErrorKind::invalid_argument,
                action + ": give PORT or HOST:PORT, with a port from 0 to 65535");
  }
  const auto found = detail::IpAddress::resolve(*place);
  if (found.is_err()) throw found.error().context(action);
  return found->front();
}

/// Limits a whole request and a whole answer. httplib's own limits are for each read and each
/// header, so a client that sent a little at a time could keep a thread for good.
class LimitedStream final : public httplib::Stream {
 public:
  explicit LimitedStream(int socket) : socket_(socket) {}

  [[nodiscard]] int socket() const override { return socket_; }
  [[nodiscard]] bool is_readable() const override { return await_ready(POLLIN); }
  [[nodiscard]] bool is_writable() const override { return await_ready(POLLOUT); }
  void get_remote_ip_and_port(std::string& /*ip*/, int& /*port*/) const override {}
  void get_local_ip_and_port(std::string& /*ip*/, int& /*port*/) const override {}

  ssize_t read(char* data, std::size_t size) override {
    bytes_asked_ += size;
    if (bytes_asked_ > kMostRequestBytes || !is_readable()) return -1;
    return ::recv(socket_, data, size, MSG_DONTWAIT);
  }

  ssize_t write(const char* data, std::size_t size) override {
    if (!std::exchange(is_answering_, true)) deadline_ = detail::Clock::now() + kTimeToRead;
    return is_writable() ? ::send(socket_, data, size, MSG_DONTWAIT | MSG_NOSIGNAL) : -1;
  }

 private:
  [[nodiscard]] bool await_ready(short events) const {
    const auto left = ceil<std::chrono::milliseconds>(deadline_ - detail::Clock::now());
    pollfd entry{.fd = socket_, .events = events};
    return left.count() > 0 && ::poll(&entry, 1, static_cast<int>(left.count())) > 0;
  }

  int socket_;
  std::size_t bytes_asked_ = 0;
  bool is_answering_ = false;
  detail::Deadline deadline_ = detail::Clock::now() + kTimeToAsk;
};

class MetricsServer final : public httplib::Server {
 public:
  explicit MetricsServer(const std::function<std::string()>& render) {
    set_default_headers({{"X-Content-Type-Options", "nosniff"}});
    Get("/metrics", [render](const httplib::Request& /*request*/, httplib::Response& response) {
      try {
        response.set_content(render(), "text/plain; version=0.0.4; charset=utf-8");
      } catch (const std::exception& error) {
        response.status = 500;
        response.set_content(fmt::format("{}\n", error.what()), "text/plain");
      }
    });
  }

  [[noreturn]] void take_clients(const Fd& listener) {
    // Without headers, no client can have the answer compressed, or repeated in many ranges.
    const auto ignore_headers = [](httplib::Request& request) {
      request.headers.clear();
      request.ranges.clear();
    };
    while (true) {
      pollfd entry{.fd = listener.get(), .events = POLLIN};
      ::poll(&entry, 1, -1);
      const auto client = Fd::open("accept a client", [&] {
        return ::accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK);
      });
      if (client.is_err()) {
        std::this_thread::sleep_for(kPauseAfterFailure);
        continue;
      }
      LimitedStream stream(client->get());
      bool is_closed = false;
      process_request(stream, /*close_connection=*/true, is_closed, ignore_headers);
    }
  }
};

}  // namespace

void serve_metrics(std::string_view address, const std::function<std::string()>& render) {
  const auto place = resolve(address);
  const auto listener = place.open_socket().unwrap();
  if (const int code = detail::start_listening(listener, place); code != 0) {
    throw detail::system_error("listen at " + detail::in_quotes(address), code);
  }
  const auto bound = detail::IpAddress::of(listener)->in_numbers();
  print(fmt::format("Serving http://{}/metrics\n", bound.to_text()));
  MetricsServer server(render);
  for (int count = 1; count < kClientsAtOnce; ++count) {
    std::thread([&] { server.take_clients(listener); }).detach();
  }
  server.take_clients(listener);
}

}  // namespace baton::cli
