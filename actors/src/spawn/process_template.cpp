#include "actors/src/spawn/process_template.hpp"

#include <fmt/format.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <charconv>
#include <csignal>
#include <utility>

#include "actors/src/runtime/this_thread.hpp"
#include "actors/src/spawn/spawn.hpp"
#include "transport/src/os/shared_memory.hpp"

namespace baton::detail {
namespace {

/// No event announces a shutdown or a kill to a thread that waits on a socket.
constexpr std::chrono::milliseconds kLookForShutdown{50};

Result<Fd> file_for_template(std::string_view bytes) {
  auto file = BATON_TRY(create_shared_memory("baton-template", bytes.size()));
  for (std::size_t done = 0; done < bytes.size();) {
    const auto count =
        ::pwrite(file.get(), bytes.data() + done, bytes.size() - done, static_cast<off_t>(done));
    if (count < 0 && errno != EINTR) return system_error("write to shared memory", errno);
    done += std::max<ssize_t>(count, 0);
  }
  return file;
}

Result<Fd> describe_to_template(const ProcessTemplate::Request& request) {
  const Placement& placement = request.placement;
  std::string text;
  for (const auto core : placement.cores.empty() ? cores_of_thread(0) : placement.cores) {
    text += fmt::format("{} ", core);
  }
  text += '\0';
  text += (placement.numa_node ? std::to_string(*placement.numa_node) : "") + '\0';
  const auto entries = BATON_TRY(request.program.whole_environment());
  for (const auto& entry : entries) text += entry + '\0';
  return file_for_template(text);
}

Result<void> order_template(const Socket& control, std::string_view order,
                            std::initializer_list<int> descriptors) {
  return control.send(std::as_bytes(std::span(order)), descriptors);
}

bool is_start_abandoned(const Runtime& runtime) {
  return runtime.is_closing() || (this_thread.interrupted != nullptr && *this_thread.interrupted);
}

/// Empty if the other end has hung up, or has said nothing in time, or the start is abandoned.
std::string await_template(const Socket& socket, const Runtime& runtime, Deadline deadline) {
  while (!socket.wait_readable(std::min(deadline, Clock::now() + kLookForShutdown))) {
    if (Clock::now() >= deadline || is_start_abandoned(runtime)) return "";
  }
  std::string text(1024, '\0');
  const auto datagram = socket.peek(std::as_writable_bytes(std::span(text))).unwrap_or({});
  text.resize(datagram ? datagram->size : 0);
  socket.pop();
  return text;
}

Result<void> check_may_still_start(const ProcessTemplate::Request& request) {
  if (is_start_abandoned(request.runtime))
    return Error(ErrorKind::closed, "the start was abandoned");
  if (Clock::now() < request.deadline) return {};
  return Error(ErrorKind::timed_out, "the actor's code was not loaded within start_timeout");
}

}  // namespace

Result<std::shared_ptr<ChildProcess>> ProcessTemplate::start(const Request& request) {
  if (!generation_.inherited()) {
    if (auto child = try_fork(request).unwrap_or(nullptr)) return child;
    BATON_TRY(check_may_still_start(request));
  }
  return request.placement.start(request.program, request.socket);
}

Result<std::shared_ptr<ChildProcess>> ProcessTemplate::try_fork(const Request& request) {
  const auto asked_at = Clock::now();
  std::unique_lock lock(mutex_, std::defer_lock);
  // By the system's clock, since ThreadSanitizer does not know the call that the steady one takes.
  while (!lock.try_lock_until(std::chrono::system_clock::now() + kLookForShutdown)) {
    BATON_TRY(check_may_still_start(request));
  }
  const auto description = BATON_TRY(describe_to_template(request));
  if (surroundings() != surroundings_) process_.reset();
  // The second try is for a template that turns out to be dead or stale.
  for (int tries = 0; tries < 2 && asked_at > unusable_until_; ++tries) {
    BATON_TRY(check_may_still_start(request));
    if (!process_) BATON_TRY(load(request, description));
    if (!process_) break;
    auto child = BATON_TRY(fork(request, description));
    if (child || process_) return child;
  }
  return std::shared_ptr<ChildProcess>();
}

Result<void> ProcessTemplate::load(const Request& request, const Fd& description) {
  auto ends = BATON_TRY(Socket::pair());
  const auto preload = BATON_TRY(file_for_template(request.preload));
  BATON_TRY(order_template(ends.first, "load", {description.get(), preload.get()}));
  auto program = request.program;
  program.environment.erase(ChildConfig::kVariable);
  program.environment[kVariable] = fmt::format("{} {}", ends.second.fd().get(), ::getpid());
  surroundings_ = surroundings();
  auto process = BATON_TRY(request.placement.start(program, ends.second));
  ends.second = {};

  const auto answer = await_template(ends.first, request.runtime, request.deadline);
  if (answer == "ready") {
    control_ = std::move(ends.first);
    process_ = std::move(process);
    return {};
  }
  // It has to let go of what it has opened, such as a port, before a fresh child opens the same.
  if (!answer.empty())
    await_template(ends.first, request.runtime, Clock::now() + ChildProcess::kGrace);
  process.reset();
  BATON_TRY(check_may_still_start(request));  // Others may have more time to load another.
  std::string_view why = answer;
  const bool is_unsafe = take_word(why) == "unsafe";
  if (is_unsafe) explain(request, why);
  unusable_until_ = is_unsafe ? kNever : Clock::now();
  return {};
}

Result<std::shared_ptr<ChildProcess>> ProcessTemplate::fork(const Request& request,
                                                            const Fd& description) {
  auto ends = BATON_TRY(Socket::pair());
  const auto ordered = order_template(
      control_, "fork", {description.get(), request.socket.fd().get(), ends.second.fd().get()});
  ends.second = {};
  if (ordered.is_err() && ordered.error().kind() == ErrorKind::full) return ordered.error();
  auto answer = await_template(ends.first, request.runtime, Clock::now() + ChildProcess::kGrace);
  if (answer.empty() || answer == "stale") {
    process_.reset();
    // A copy that it made at the last moment answers for itself, or ends if it cannot.
    if (ends.first.wait_readable(Clock::now() + ChildProcess::kGrace)) {
      answer = await_template(ends.first, request.runtime, kNever);
    }
  }
  std::string_view rest = answer;
  const auto word = take_word(rest);
  if (word == "afresh") explain(request, rest);
  pid_t pid = 0;
  std::from_chars(word.data(), word.data() + word.size(), pid);
  if (pid <= 0) return std::shared_ptr<ChildProcess>();
  ::setpgid(pid, pid);  // As the copy does, but it may not have run yet.
  return std::make_shared<ChildProcess>(pid);
}

void ProcessTemplate::explain(const Request& request, std::string_view why) {
  if (std::exchange(has_explained_, true)) return;
  request.runtime.log(LogLevel::info,
                      fmt::format("{} starts afresh, which is slower than a fork, since {}",
                                  in_quotes(request.name), printable(why)));
}

ProcessTemplate::Surroundings ProcessTemplate::surroundings() {
  Surroundings found{};
  for (int fd = 0; std::cmp_less(fd, found.size()); ++fd) {
    struct stat status{};
    if ((fd <= STDERR_FILENO ? ::fstat(fd, &status) : ::stat(".", &status)) == 0) {
      found[fd] = {status.st_dev, status.st_ino};
    }
  }
  return found;
}

Result<pid_t> fork_sibling() {
#if defined(__x86_64__) || defined(__aarch64__)
  // glibc keeps the thread's id where it has told the kernel to clear it, and `fork` has the kernel
  // write the child's there. Signals to itself and mutexes with an owner depend on that.
  pid_t* own_id = nullptr;
  void* robust_mutexes = nullptr;
  std::size_t robust_size = 0;
  if (::prctl(PR_GET_TID_ADDRESS, &own_id) == 0 && own_id != nullptr && *own_id == ::gettid() &&
      ::syscall(SYS_get_robust_list, 0, &robust_mutexes, &robust_size) == 0) {
    constexpr std::uint64_t kFlags =
        CLONE_PARENT | CLONE_CHILD_SETTID | CLONE_CHILD_CLEARTID | SIGCHLD;
    // The two processors order the last two arguments differently, and the other one is unused.
    const auto pid =
        static_cast<pid_t>(::syscall(SYS_clone, kFlags, nullptr, nullptr, own_id, own_id));
    if (pid < 0) return system_error("fork", errno);
    if (pid == 0) ::syscall(SYS_set_robust_list, robust_mutexes, robust_size);
    return pid;
  }
#endif
  return Error(ErrorKind::unsupported, "this system cannot fork a child for another process");
}

}  // namespace baton::detail
