#pragma once

#include <gmock/gmock.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <baton/testing.hpp>
#include <csignal>
#include <filesystem>
#include <string>

#include "tests/discovery/clerk.hpp"
#include "tests/support/fails_with.hpp"
#include "transport/src/os/ids.hpp"
#include "transport/src/os/socket.hpp"

namespace baton::test {

using ::testing::Contains;
using testing::eventually;
using ::testing::HasSubstr;

inline constexpr std::chrono::milliseconds kBrief{20};
inline constexpr std::chrono::seconds kAtOnce{0};

inline std::ptrdiff_t count_descriptors(pid_t pid = ::getpid()) {
  return std::distance(std::filesystem::directory_iterator("/proc/" + std::to_string(pid) + "/fd"),
                       {});
}

/// A run of program.cpp, which is killed when this is destroyed.
class Program {
 public:
  /// Throws unless each line of `script` succeeds.
  Program(std::initializer_list<std::string> script = {}) {
    auto ends = detail::Socket::pair().unwrap();
    posix_spawn_file_actions_t actions;
    ::posix_spawn_file_actions_init(&actions);
    for (const int stream : {STDIN_FILENO, STDOUT_FILENO}) {
      ::posix_spawn_file_actions_adddup2(&actions, ends.second.fd().get(), stream);
    }
    std::string path = BATON_OTHER_PROGRAM;
    char* const arguments[] = {path.data(), nullptr};
    const int code = ::posix_spawn(&pid_, path.c_str(), &actions, nullptr, arguments, environ);
    ::posix_spawn_file_actions_destroy(&actions);
    if (code != 0) throw detail::system_error("run " + path, code);
    socket_ = std::move(ends.first);
    ends.second = {};
    for (const auto& line : script) {
      if (const auto reply = run(line); reply != "ok") {
        kill();
        throw Error(line + ": " + reply);
      }
    }
  }
  Program(const Program&) = delete;
  Program& operator=(const Program&) = delete;
  ~Program() { kill(); }

  [[nodiscard]] pid_t pid() const { return pid_; }

  std::string run(const std::string& line) {
    start(line);
    return finish();
  }
  void start(const std::string& line) {
    const auto text = line + '\n';
    socket_.send(std::as_bytes(std::span(text)), {}).unwrap();
  }
  std::string finish() {
    std::string reply(8192, '\0');
    if (!socket_.wait_readable(detail::Clock::now() + 2 * kLong)) return "no reply";
    const auto size = ::recv(socket_.fd().get(), reply.data(), reply.size(), 0);
    return size > 0 ? reply.substr(0, size - 1) : "ended";
  }

  void stop() {
    ::kill(pid_, SIGSTOP);
    ::waitpid(pid_, nullptr, WUNTRACED);
  }
  void resume() { ::kill(pid_, SIGCONT); }
  void kill() {
    if (pid_ == 0) return;
    ::kill(pid_, SIGKILL);
    ::waitpid(std::exchange(pid_, 0), nullptr, 0);
  }

 private:
  pid_t pid_ = 0;
  detail::Socket socket_;
};

/// Gives a test addresses of both kinds that no other uses.
class Meeting : public testing::Test {
 protected:
  Meeting() { std::filesystem::create_directory(folder); }
  ~Meeting() override { std::filesystem::remove_all(folder); }

  float ask_sum(const Summing& clerk, float value) {
    return clerk.ask(filled(node(), value).freeze()).get(kLong).unwrap();
  }
  Result<ActorRef<Clerk>> find(const std::string& address, Timeout timeout = kLong) {
    return node().lookup<ActorRef<Clerk>>(address, "clerk", timeout);
  }
  ActorRef<Clerk> serve(const std::string& address, float bonus = 0) {
    auto clerk = node().spawn<Clerk>(bonus).unwrap();
    node().listen(address).unwrap();
    node().expose("clerk", clerk).unwrap();
    return clerk;
  }
  bool logs(const std::string& words) {
    return eventually([&] { return ::testing::Value(log(), Contains(HasSubstr(words))); });
  }

  const std::string name = "baton-test-" + std::to_string(detail::random_id());
  // Not under TMPDIR, which may be too long for a socket's path or closed to other users.
  const std::filesystem::path folder = "/tmp/" + name;
  const std::filesystem::path file = folder / "socket";
  const std::string path = "unix:" + file.string();
};

}  // namespace baton::test
