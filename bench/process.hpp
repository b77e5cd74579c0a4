#pragma once

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <functional>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

namespace baton::bench {

/// What a command of the shell prints. Throws if it fails.
inline std::string output_of(const std::string& command) {
  // NOLINTNEXTLINE(cert-env33-c, bugprone-command-processor): the build has fixed each command.
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> pipe(::popen(command.c_str(), "re"), ::pclose);
  std::string output;
  for (int letter = 0; pipe && (letter = std::fgetc(pipe.get())) != EOF;) {
    output += static_cast<char>(letter);
  }
  if (!pipe || ::pclose(pipe.release()) != 0) throw std::runtime_error(command + " has failed");
  return output;
}

/// A process that is ended with SIGTERM when this is destroyed, or this program dies.
class Process {
 public:
  /// A fork of this process, which runs `body`.
  explicit Process(const std::function<void()>& body) : pid_(::fork()) {
    if (pid_ < 0) throw std::runtime_error("cannot fork");
    if (pid_ != 0) return;
    ::prctl(PR_SET_PDEATHSIG, SIGTERM);
    body();
    ::_exit(127);
  }
  explicit Process(std::vector<std::string> command) : Process([&] { become(command); }) {}
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process() {
    signal(SIGTERM);
    signal(SIGCONT);
    ::waitpid(pid_, nullptr, 0);
  }

  void signal(int number) const { ::kill(pid_, number); }
  void await_exit() const {
    siginfo_t info{};
    ::waitid(P_PID, pid_, &info, WEXITED | WNOWAIT);
  }
  /// Throws `otherwise` if it ends instead.
  void await_stop(const char* otherwise) const {
    int status = 0;
    if (::waitpid(pid_, &status, WUNTRACED) != pid_ || !WIFSTOPPED(status)) {
      throw std::runtime_error(otherwise);
    }
  }

 private:
  static void become(std::vector<std::string>& command) {
    std::vector<char*> argv;
    argv.reserve(command.size() + 1);
    for (auto& word : command) argv.push_back(word.data());
    argv.push_back(nullptr);
    const int nowhere = ::open("/dev/null", O_WRONLY | O_CLOEXEC);
    ::dup2(nowhere, STDOUT_FILENO);
    ::dup2(nowhere, STDERR_FILENO);
    ::execv(argv.front(), argv.data());
  }

  pid_t pid_;
};

}  // namespace baton::bench
