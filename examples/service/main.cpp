// An HTTP server that embeds Baton. It has its own main, threads and signals, and hands the body of
// each request, as a tensor, to a supervised worker process that it can afford to lose.
//
//   service --port 8080 &
//   head -c 4096 /dev/zero | curl --data-binary @- 127.0.0.1:8080/sum   # {"sum": 0, ... "pid": N}
//   kill -9 N                                                           # The next request works.

#include <httplib.h>
#include <unistd.h>

#include <atomic>
#include <baton/baton.hpp>
#include <baton/supervisor.hpp>
#include <charconv>
#include <cmath>
#include <csignal>
#include <cstring>
#include <iostream>
#include <numeric>
#include <optional>
#include <sstream>
#include <thread>

namespace {

using namespace std::chrono_literals;

constexpr std::uint64_t kMaxBodyBytes = 16 << 20;

struct Summary {
  double sum;
  std::int64_t count;
  pid_t pid;
};
BATON_MESSAGE(Summary, sum, count, pid)

/// Stands for a model, or any code that might crash or hang.
struct Worker {
  using Accepts = baton::Messages<baton::Tensor>;

  baton::Result<Summary> handle(const baton::Tensor& tensor) {
    const auto values = BATON_TRY(tensor.span<float>());
    const double sum = std::accumulate(values.begin(), values.end(), 0.0);
    if (!std::isfinite(sum)) return baton::Error("the body has a value that is not finite");
    return Summary{sum, std::ssize(values), ::getpid()};
  }
};

struct Settings {
  std::uint16_t port = 8080;
  std::uint32_t deadline_ms = 5000;
};

std::optional<Settings> parse(std::span<char*> words) {
  const auto number = [](std::string_view text, auto& value) {
    const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
    return error == std::errc() && end == text.end();
  };
  Settings settings;
  for (; words.size() >= 2; words = words.subspan(2)) {
    const std::string_view name = words[0];
    const bool understood = (name == "--port" && number(words[1], settings.port)) ||
                            (name == "--deadline-ms" && number(words[1], settings.deadline_ms));
    if (!understood) return std::nullopt;
  }
  if (!words.empty() || settings.deadline_ms == 0) return std::nullopt;
  return settings;
}

struct Answer {
  int status;
  std::string body;
};

Answer answer_for(const baton::Error& error) {
  if (error.kind() == baton::ErrorKind::failed) return {422, error.message()};
  return {error.kind() == baton::ErrorKind::timed_out ? 504 : 503, error.message()};
}

std::optional<Answer> refusal_of(const httplib::Request& request, std::uint64_t bytes) {
  if (!request.has_header("Content-Length") || request.has_header("Transfer-Encoding")) {
    return Answer{411, "send a Content-Length"};
  }
  if (request.is_multipart_form_data() || request.has_header("Content-Encoding")) {
    return Answer{415, "send the values as they are, neither compressed nor in a form"};
  }
  if (bytes > kMaxBodyBytes) {
    return Answer{413, "the body has at most " + std::to_string(kMaxBodyBytes) + " bytes"};
  }
  if (bytes == 0 || bytes % sizeof(float) != 0) {
    return Answer{400, "the body is one or more float32 values, of 4 bytes each"};
  }
  return std::nullopt;
}

/// What the server's threads share.
struct Service {
  Answer sum(const httplib::Request& request, const httplib::ContentReader& read) {
    const auto bytes = request.get_header_value<std::uint64_t>("Content-Length");
    // A client that is cut off while it is still sending may never see the answer.
    const auto after_skipping_body = [&](Answer answer) {
      const auto skip = [](auto&&...) { return true; };
      if (bytes != 0) request.is_multipart_form_data() ? read(skip, skip) : read(skip);
      return answer;
    };
    if (auto refusal = refusal_of(request, bytes)) return after_skipping_body(*refusal);
    auto tensor = node.tensor<float>({static_cast<std::int64_t>(bytes / sizeof(float))}, deadline);
    if (tensor.is_err()) return after_skipping_body(answer_for(tensor.error()));

    auto unfilled = std::as_writable_bytes(tensor->span<float>().unwrap());
    read([&](const char* data, std::size_t size) {
      if (size > unfilled.size()) return false;
      std::memcpy(unfilled.data(), data, size);
      unfilled = unfilled.subspan(size);
      return true;
    });
    if (!unfilled.empty()) return {400, "the body is shorter than its Content-Length"};

    auto reply = worker.ask(std::move(*tensor).freeze(), deadline);
    ++in_flight;
    const auto summary = reply.get();
    --in_flight;
    if (summary.is_err()) return answer_for(summary.error());
    std::ostringstream json;
    json.precision(17);
    json << R"({"sum": )" << summary->sum << R"(, "count": )" << summary->count << R"(, "pid": )"
         << summary->pid << '}';
    return {200, json.str()};
  }

  Answer status() const { return {200, R"({"in_flight": )" + std::to_string(in_flight) + '}'}; }

  const baton::Node& node;
  baton::ActorRef<Worker> worker;
  baton::Timeout deadline;
  std::atomic<int> in_flight = 0;
};

void configure(httplib::Server& server, Service& service) {
  const auto send = [](const Answer& answer, httplib::Response& response) {
    response.status = answer.status;
    response.set_content(answer.body + '\n',
                         answer.status == 200 ? "application/json" : "text/plain");
  };
  server.Post("/sum", [&service, send](const httplib::Request& request, httplib::Response& response,
                                       const httplib::ContentReader& read) {
    send(service.sum(request, read), response);
  });
  server.Get("/status", [&service, send](const httplib::Request&, httplib::Response& response) {
    send(service.status(), response);
  });
  server.set_payload_max_length(kMaxBodyBytes);
  server.set_keep_alive_max_count(1);  // So that an unread body is never taken for a request.
  server.set_socket_options([](int socket) {
    const int on = 1;  // The default, SO_REUSEPORT, would let two servers share a port unawares.
    ::setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on));
  });
}

baton::Result<void> serve(const Settings& settings) {
  // Blocked before the server's threads start, so that only `sigwait` sees them. Baton's threads
  // block them anyway. If the worker gets SIGTERM too, as under systemd, it goes on serving.
  sigset_t signals;
  ::sigemptyset(&signals);
  ::sigaddset(&signals, SIGINT);
  ::sigaddset(&signals, SIGTERM);
  ::pthread_sigmask(SIG_BLOCK, &signals, nullptr);

  const auto log = [](baton::LogLevel /*level*/, std::string_view text) {
    std::cerr << "baton: " + std::string(text) + '\n';
  };
  const auto node = BATON_TRY(
      baton::Node::start({.threads = 1, .pool_bytes = 16 * kMaxBodyBytes, .on_log = log}));
  const auto supervisor =
      BATON_TRY(baton::Supervisor::start(node, {.max_restarts = 20, .max_backoff = 250ms}));
  const std::chrono::milliseconds deadline(settings.deadline_ms);
  const baton::ChildOptions options{.spawn = {.kill_when_stalled_for = 2 * deadline}};
  auto worker = BATON_TRY(supervisor.spawn_process<Worker>(options));
  Service service{node, std::move(worker), deadline};

  httplib::Server server;
  configure(server, service);
  const int port = settings.port == 0 ? server.bind_to_any_port("127.0.0.1") : settings.port;
  if (port < 0 || (settings.port != 0 && !server.bind_to_port("127.0.0.1", port))) {
    return baton::Error("cannot listen on port " + std::to_string(settings.port));
  }

  // Whichever of these ends first ends the service, as a signal would.
  std::atomic<bool> listener_ended = false;
  std::jthread listener([&] {
    server.listen_after_bind();
    listener_ended = true;
    ::kill(::getpid(), SIGTERM);
  });
  const std::jthread watcher([&] {
    static_cast<void>(supervisor.join());
    ::kill(::getpid(), SIGTERM);
  });
  while (!server.is_running() && !listener_ended) std::this_thread::yield();  // For `stop` to work.
  std::cout << "listening on 127.0.0.1:" << port << '\n' << std::flush;

  int signal = 0;
  ::sigwait(&signals, &signal);
  const bool was_listening = !listener_ended;
  server.stop();
  std::cout << "finishing the requests in flight\n" << std::flush;
  listener.join();
  supervisor.stop();
  const auto reason = BATON_TRY(supervisor.join());
  if (!reason.is_normal()) return baton::Error("the supervisor " + to_string(reason));
  if (!was_listening) return baton::Error("cannot accept connections any more");
  return {};
}

}  // namespace

int main(int argc, char** argv) {
  if (const auto code = baton::host<Worker>(argc, argv)) return *code;

  const auto settings = parse({argv + 1, argv + argc});
  if (!settings) {
    std::cerr << "usage: service [--port 8080, or 0 for any] [--deadline-ms 5000]\n";
    return 2;
  }
  const auto served = serve(*settings);
  if (served.is_err()) std::cerr << "service: " << served.error().message() << '\n';
  return served.is_ok() ? 0 : 1;
}
