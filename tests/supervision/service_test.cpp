// Drives the binary of examples/service.

#include <fcntl.h>
#include <gmock/gmock.h>
#include <httplib.h>
#include <spawn.h>
#include <sys/wait.h>

#include <array>
#include <baton/testing.hpp>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <future>
#include <limits>

#include "tests/support/process.hpp"

namespace {

using baton::test::suspend;
using baton::testing::eventually;
using testing::HasSubstr;

struct Answer {
  int status = 0;
  std::string body;
};

std::string bytes_of(const std::vector<float>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(float)};
}

long number_after(const std::string& text, const std::string& label) {
  const auto at = text.find(label);
  if (at == std::string::npos) throw std::runtime_error("no " + label + " in " + text);
  return std::stol(text.substr(at + label.size()));
}

/// A run of the program, with its two streams of output joined.
class Program {
 public:
  explicit Program(std::vector<std::string> words) {
    words.insert(words.begin(), BATON_SERVICE);
    std::vector<char*> argv;
    for (auto& word : words) argv.push_back(word.data());
    argv.push_back(nullptr);
    std::array<int, 2> ends{};
    if (::pipe2(ends.data(), O_CLOEXEC) != 0) throw std::runtime_error("no pipe");
    output_.reset(::fdopen(ends[0], "r"));
    const File input(::fdopen(ends[1], "w"), &std::fclose);
    posix_spawn_file_actions_t actions;
    ::posix_spawn_file_actions_init(&actions);
    ::posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    ::posix_spawn_file_actions_adddup2(&actions, ends[1], STDERR_FILENO);
    const int failed = ::posix_spawn(&pid_, argv[0], &actions, nullptr, argv.data(), environ);
    ::posix_spawn_file_actions_destroy(&actions);
    if (failed != 0) throw std::runtime_error("cannot run " BATON_SERVICE);
  }
  Program(const Program&) = delete;
  Program& operator=(const Program&) = delete;
  ~Program() {
    if (pid_ == 0) return;
    signal(SIGTERM);
    EXPECT_EQ(exit_code(), 0);
  }

  /// The next line that has `text`, or nothing if the output ends first.
  std::string line_with(const std::string& text) {
    std::array<char, 1024> line{};
    while (std::fgets(line.data(), line.size(), output_.get()) != nullptr) {
      if (std::string_view(line.data()).find(text) != std::string::npos) return line.data();
    }
    return "";
  }

  void signal(int number) const { ::kill(pid_, number); }

  int exit_code() {
    int status = 0;
    ::waitpid(std::exchange(pid_, 0), &status, 0);
    return WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status);
  }

 private:
  using File = std::unique_ptr<FILE, int (*)(FILE*)>;

  File output_{nullptr, &std::fclose};
  pid_t pid_ = 0;
};

class Server : public Program {
 public:
  explicit Server(const std::string& deadline_ms = "60000")
      : Program({"--port", "0", "--deadline-ms", deadline_ms}),
        port_(static_cast<int>(number_after(line_with("listening"), "127.0.0.1:"))) {}

  [[nodiscard]] int port() const { return port_; }

  [[nodiscard]] httplib::Client client() const {
    httplib::Client client("127.0.0.1", port_);
    client.set_read_timeout(std::chrono::seconds(60));
    return client;
  }

  [[nodiscard]] Answer post(const std::string& body, const httplib::Headers& headers = {}) const {
    const auto response = client().Post("/sum", headers, body, "application/octet-stream");
    return response ? Answer{response->status, response->body} : Answer{};
  }

  /// Asks again if the worker was still on its way down.
  [[nodiscard]] pid_t worker() const {
    Answer answer;
    EXPECT_TRUE(eventually([&] { return (answer = post(bytes_of({1}))).status == 200; }));
    return static_cast<pid_t>(number_after(answer.body, "\"pid\": "));
  }

  /// Stops `worker`, and returns once a request is waiting for it.
  [[nodiscard]] std::future<Answer> hold_request_at(pid_t worker) const {
    suspend(worker);
    auto answer = std::async(std::launch::async, [this] { return post(bytes_of({1, 2})); });
    EXPECT_TRUE(
        eventually([&] { return client().Get("/status")->body == "{\"in_flight\": 1}\n"; }));
    return answer;
  }

 private:
  int port_;
};

TEST(Service, SumsBodiesUpToTheLimitForManyClientsAtOnce) {
  const Server server;
  EXPECT_THAT(server.post(bytes_of({1.5F, 2, 4})).body, HasSubstr(R"("sum": 7.5, "count": 3)"));
  EXPECT_THAT(server.post(bytes_of(std::vector<float>(4 << 20, 1))).body,
              HasSubstr(R"("sum": 4194304,)"));

  std::vector<std::future<Answer>> answers;
  for (const float value : {1.0F, 2.0F, 3.0F, 4.0F}) {
    answers.push_back(std::async(std::launch::async, [&server, value] {
      return server.post(bytes_of(std::vector<float>(100'000, value)));
    }));
  }
  for (long expected = 0; auto& answer : answers) {
    EXPECT_EQ(number_after(answer.get().body, "\"sum\": "), expected += 100'000);
  }
}

TEST(Service, RefusesBadBodiesAndKeepsItsWorker) {
  const Server server;
  const auto worker = server.worker();
  EXPECT_EQ(server.post("").status, 400);
  EXPECT_EQ(server.post("12345").status, 400);
  const auto large = server.post(std::string((16 << 20) + 4, '\0'));
  EXPECT_EQ(large.status, 413);
  EXPECT_THAT(large.body, HasSubstr("at most 16777216 bytes"));
  EXPECT_EQ(server.post("1234", {{"Content-Encoding", "gzip"}}).status, 415);
  EXPECT_EQ(server.client().Post("/sum", httplib::MultipartFormDataItems{{"a", "1234"}})->status,
            415);
  EXPECT_EQ(server.post("", {{"Transfer-Encoding", "chunked"}}).status, 411);
  EXPECT_EQ(server.post(bytes_of({std::numeric_limits<float>::infinity()})).status, 422);
  EXPECT_EQ(server.worker(), worker);
}

TEST(Service, GivesARequestThatItsWorkerHadNotBegunToTheNextWhenThatCrashes) {
  Server server;
  const auto worker = server.worker();
  auto held = server.hold_request_at(worker);
  ::kill(worker, SIGKILL);
  const auto answer = held.get();
  ASSERT_EQ(answer.status, 200) << answer.body;
  EXPECT_NE(number_after(answer.body, "\"pid\": "), worker);
  EXPECT_THAT(server.line_with("restarts"), HasSubstr("died of signal 9"));
}

TEST(Service, TimesOutAndReplacesAWorkerThatHangs) {
  const Server server("500");
  const auto worker = server.worker();
  suspend(worker);
  EXPECT_EQ(server.post(bytes_of({1})).status, 504);
  EXPECT_NE(server.worker(), worker);
}

TEST(Service, FinishesTheRequestInFlightOnASignalAndLeavesNoWorker) {
  for (const int signal : {SIGINT, SIGTERM}) {
    Server server;
    const auto worker = server.worker();
    auto held = server.hold_request_at(worker);
    server.signal(signal);
    EXPECT_NE(server.line_with("finishing"), "");
    ::kill(worker, SIGCONT);
    EXPECT_THAT(held.get().body, HasSubstr(R"("sum": 3,)"));
    EXPECT_EQ(server.exit_code(), 0);
    EXPECT_FALSE(std::filesystem::exists("/proc/" + std::to_string(worker)));
  }
}

TEST(Service, FinishesTheRequestInFlightWhenItsWorkerGetsSigtermToo) {
  for (const bool is_worker_first : {true, false}) {
    Server server;
    const auto worker = server.worker();
    auto held = server.hold_request_at(worker);
    if (is_worker_first) ::kill(worker, SIGTERM);
    server.signal(SIGTERM);
    EXPECT_NE(server.line_with("finishing"), "");
    if (!is_worker_first) ::kill(worker, SIGTERM);
    ::kill(worker, SIGCONT);
    const auto answer = held.get();
    ASSERT_EQ(answer.status, 200) << answer.body;
    EXPECT_EQ(number_after(answer.body, "\"pid\": "), worker);
    EXPECT_EQ(server.line_with("restarts"), "");
    EXPECT_EQ(server.exit_code(), 0);
  }
}

TEST(Service, WorkerThatAloneGetsSigtermLeavesOnceItIsIdleAndIsReplaced) {
  Server server;
  const auto worker = server.worker();
  ::kill(worker, SIGTERM);
  EXPECT_EQ(server.post(bytes_of({1})).status, 200);
  EXPECT_THAT(server.line_with("restarts"), HasSubstr("signal 15 (Terminated): it finished"));
  EXPECT_NE(server.worker(), worker);
}

TEST(Service, SaysWhyItCannotStart) {
  Program confused({"--port", "65536"});
  EXPECT_NE(confused.line_with("usage"), "");
  EXPECT_EQ(confused.exit_code(), 2);

  const Server first;
  Program second({"--port", std::to_string(first.port())});
  EXPECT_NE(second.line_with("cannot listen on port"), "");
  EXPECT_EQ(second.exit_code(), 1);
}

}  // namespace
