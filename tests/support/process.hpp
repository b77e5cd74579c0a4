#pragma once

#include <sys/resource.h>
#include <sys/types.h>

#include <cstdint>
#include <functional>
#include <iosfwd>
#include <string>
#include <string_view>
#include <vector>

// What the kernel says about a test's processes, and what it can do to them.

namespace baton::test {

struct Footprint {
  std::int64_t descriptors = 0;
  std::int64_t mappings = 0;
  std::int64_t pools = 0;     ///< Windows on pools.
  std::int64_t claims = 0;    ///< Mappings that keep a claim on a pool.
  std::int64_t journals = 0;  ///< Mapped ones.
  std::int64_t private_kib = 0;
  std::int64_t shared_kib = 0;

  static Footprint of(pid_t process);
};
std::ostream& operator<<(std::ostream& out, const Footprint& footprint);

/// What each shared mapping is of.
std::vector<std::string> shared_mappings(pid_t process);

/// The number that this process's next descriptor will have.
int lowest_free_descriptor();

/// Whether every thread of this process has been stopped by a signal.
bool is_stopped(pid_t process);

/// How often the threads of a process, other than the caller, have gone to sleep or been preempted.
std::int64_t context_switches(pid_t process);

/// Stops a process, and waits for that.
void suspend(pid_t process);
void resume(pid_t process);

/// Runs `body` in a forked child. False if an expectation fails there, or it throws or crashes.
bool passes_in_fork(const std::function<void()>& body);

/// Covers `folder` with an empty file system of `bytes` that only this process and its children
/// see. Call it in a forked child. False where mount namespaces are forbidden.
bool mount_privately(const std::string& folder, std::int64_t bytes);

/// Sets a process's soft limit for as long as it lives. Zero is this process.
class SoftLimit {
 public:
  using Resource = decltype(RLIMIT_NOFILE);

  SoftLimit(pid_t process, Resource resource, rlim_t value);
  SoftLimit(const SoftLimit&) = delete;
  SoftLimit& operator=(const SoftLimit&) = delete;
  ~SoftLimit();

 private:
  pid_t process_;
  Resource resource_;
  rlimit before_{};
};

}  // namespace baton::test
