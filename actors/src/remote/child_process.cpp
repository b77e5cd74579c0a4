#include "actors/src/remote/child_process.hpp"

#include <fmt/core.h>
#include <spawn.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <string_view>

namespace baton::detail {
namespace {

/// The attributes and file actions of one `posix_spawn`.
struct SpawnSettings {
  explicit SpawnSettings(int inherited) {
    ::posix_spawnattr_init(&attributes);
    ::posix_spawn_file_actions_init(&actions);
    ::posix_spawn_file_actions_adddup2(&actions, inherited, inherited);  // Clears close-on-exec.
    sigset_t none;
    ::sigemptyset(&none);
    ::posix_spawnattr_setsigmask(&attributes, &none);
    ::posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK);
  }
  SpawnSettings(const SpawnSettings&) = delete;
  SpawnSettings& operator=(const SpawnSettings&) = delete;
  ~SpawnSettings() {
    ::posix_spawn_file_actions_destroy(&actions);
    ::posix_spawnattr_destroy(&attributes);
  }

  posix_spawnattr_t attributes{};
  posix_spawn_file_actions_t actions{};
};

Result<std::vector<char*>> c_strings(std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  for (auto& text : strings) {
    if (text.find('\0') != std::string::npos) {
      return Error(ErrorKind::invalid_argument, in_quotes(text) + " cannot be passed to a program");
    }
    pointers.push_back(text.data());
  }
  pointers.push_back(nullptr);
  return pointers;
}

}  // namespace

Result<std::vector<std::string>> ChildProcess::Program::whole_environment() const {
  std::vector<std::string> entries;
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    if (!environment.contains(std::string(text.substr(0, text.find('=')))))
      entries.emplace_back(text);
  }
  for (const auto& [name, value] : environment) {
    if (name.empty() || name.find('=') != std::string::npos) {
      return Error(ErrorKind::invalid_argument,
                   in_quotes(name) + " cannot name an environment variable");
    }
    entries.push_back(fmt::format("{}={}", name, value));
  }
  BATON_TRY(c_strings(entries));
  return entries;
}

Result<std::shared_ptr<ChildProcess>> ChildProcess::start(const Program& program,
                                                          const Socket& socket) {
  auto arguments = program.arguments;
  auto environment = BATON_TRY(program.whole_environment());
  const auto argv = BATON_TRY(c_strings(arguments));
  const auto envp = BATON_TRY(c_strings(environment));
  const SpawnSettings settings(socket.fd().get());
  pid_t pid = 0;
  if (const int code = ::posix_spawnp(&pid, program.path.c_str(), &settings.actions,
                                      &settings.attributes, argv.data(), envp.data())) {
    return system_error("run " + in_quotes(program.path), code);
  }
  return std::make_shared<ChildProcess>(pid);
}

ChildProcess::~ChildProcess() {
  if (!generation_.inherited()) reap(std::chrono::milliseconds(0));
}

void ChildProcess::kill(Cause cause) {
  const std::scoped_lock lock(mutex_);
  // Unless it is still this process's child, the number may be another's by now.
  siginfo_t info{};
  if (reaped_ || ::waitid(P_PID, pid_, &info, WEXITED | WNOHANG | WNOWAIT) != 0) return;
  if (!killed_for_ && info.si_pid == 0) killed_for_ = cause;
  ::killpg(pid_, SIGKILL);  // The program may be a script that runs the real one.
  ::kill(pid_, SIGKILL);
}

void ChildProcess::set_last_words(Reason reason) {
  const std::scoped_lock lock(mutex_);
  if (!last_words_) last_words_ = std::move(reason);
}

std::optional<Reason> ChildProcess::last_words() {
  const std::scoped_lock lock(mutex_);
  return last_words_;
}

void ChildProcess::cut_exit_short() {
  {
    const std::scoped_lock lock(mutex_);
    is_exit_cut_short_ = true;
  }
  kill(Cause::killed);
}

std::optional<Reason> ChildProcess::try_reap() { return collect(WNOHANG); }

Reason ChildProcess::reap(std::chrono::milliseconds patience) {
  const auto deadline = Clock::now() + patience;
  while (!try_reap() && Clock::now() < deadline) {
    const auto notice = open_exit_notice().unwrap_or({});
    // No event announces a free descriptor.
    poll_readable(notice.get(), notice ? deadline : Clock::now() + std::chrono::milliseconds(1));
  }
  kill(Cause::killed);
  return *collect(0);
}

std::optional<Reason> ChildProcess::collect(int flags) {
  const std::scoped_lock lock(mutex_);
  while (!reaped_) {
    int status = 0;
    const pid_t waited = ::waitpid(pid_, &status, flags);
    if (waited == 0) break;
    if (waited > 0) reaped_ = explain(status);
    if (waited < 0 && errno != EINTR) reaped_ = explain(std::nullopt);
  }
  return reaped_;
}

Reason ChildProcess::explain(std::optional<int> status) const {
  const bool has_failed_since = status.value_or(0) != 0 && !is_exit_cut_short_;
  if (last_words_ && (!last_words_->is_normal() || !has_failed_since)) return *last_words_;
  if (killed_for_ && (!status || (WIFSIGNALED(*status) && WTERMSIG(*status) == SIGKILL))) {
    return {.cause = *killed_for_};
  }
  if (!status) {
    return {.cause = Cause::link_lost,
            .text = "its process ended, and this program ignores SIGCHLD or has reaped it itself"};
  }
  if (WIFSIGNALED(*status)) return {.cause = Cause::signal, .code = WTERMSIG(*status)};
  return {.cause = Cause::exit_code, .code = WEXITSTATUS(*status)};
}

Result<Fd> ChildProcess::open_exit_notice() const {
  return Fd::open("watch a process", [&] { return ::syscall(SYS_pidfd_open, pid_, 0); });
}

}  // namespace baton::detail
