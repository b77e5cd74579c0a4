#include "tests/support/process.hpp"

#include <fcntl.h>
#include <gtest/gtest.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <system_error>
#include <thread>

namespace baton::test {
namespace {

std::string proc(pid_t process, const char* entry) {
  return "/proc/" + std::to_string(process) + "/" + entry;
}

std::vector<std::string> lines_of(const std::string& path) {
  std::ifstream file(path);
  std::vector<std::string> lines;
  for (std::string line; std::getline(file, line);) lines.push_back(line);
  return lines;
}

void check(int result, const char* call) {
  if (result != 0) throw std::system_error(errno, std::generic_category(), call);
}

}  // namespace

Footprint Footprint::of(pid_t process) {
  Footprint footprint;
  footprint.descriptors =
      std::distance(std::filesystem::directory_iterator(proc(process, "fd")), {});
  for (const auto& line : lines_of(proc(process, "maps"))) {
    ++footprint.mappings;
    if (line.find("baton-pool") != std::string::npos) {
      ++(line.find(" rw-s 00000000 ") != std::string::npos ? footprint.pools : footprint.claims);
    }
    if (line.find("baton-journal") != std::string::npos) ++footprint.journals;
  }
  for (const auto& line : lines_of(proc(process, "status"))) {
    const auto value = [&] { return std::stoll(line.substr(line.find(':') + 1)); };
    if (line.starts_with("RssAnon:")) footprint.private_kib = value();
    if (line.starts_with("RssShmem:")) footprint.shared_kib = value();
  }
  return footprint;
}

std::ostream& operator<<(std::ostream& out, const Footprint& footprint) {
  return out << footprint.descriptors << " descriptors, " << footprint.mappings << " mappings ("
             << footprint.pools << " of pools, " << footprint.claims << " of claims, "
             << footprint.journals << " of journals), " << footprint.private_kib << " KiB private, "
             << footprint.shared_kib << " KiB shared";
}

std::vector<std::string> shared_mappings(pid_t process) {
  std::vector<std::string> files;
  for (const auto& line : lines_of(proc(process, "maps"))) {
    if (line.find("rw-s") != std::string::npos) files.push_back(line.substr(line.find('/')));
  }
  return files;
}

int lowest_free_descriptor() {
  int number = 0;
  while (::fcntl(number, F_GETFD) >= 0) ++number;
  return number;
}

bool is_stopped(pid_t process) {
  std::error_code gone;
  bool any = false;
  for (std::filesystem::directory_iterator thread(proc(process, "task"), gone), end; thread != end;
       thread.increment(gone)) {
    const auto status = lines_of(thread->path() / "status");
    if (std::ranges::find(status, "State:\tT (stopped)") == status.end()) return false;
    any = true;
  }
  return any && !gone;
}

std::int64_t context_switches(pid_t process) {
  std::int64_t total = 0;
  for (const auto& task : std::filesystem::directory_iterator(proc(process, "task"))) {
    if (task.path().filename() == std::to_string(::gettid())) continue;
    std::ifstream status(task.path() / "status");
    std::string name;
    for (std::string word; status >> word;) {
      if (word == "Name:") status >> name;
      std::int64_t count = 0;
      // A sanitizer has a thread of its own, which keeps the program's name.
      if (word.ends_with("ctxt_switches:") && name.starts_with("baton") && status >> count)
        total += count;
    }
  }
  return total;
}

void suspend(pid_t process) {
  check(::kill(process, SIGSTOP), "kill");
  // Only a parent is told, and this may be a grandchild.
  const auto give_up = std::chrono::steady_clock::now() + std::chrono::seconds(30);
  while (!is_stopped(process)) {
    if (std::chrono::steady_clock::now() > give_up) throw std::runtime_error("it did not stop");
    std::this_thread::sleep_for(std::chrono::microseconds(100));
  }
}

void resume(pid_t process) { check(::kill(process, SIGCONT), "kill"); }

bool passes_in_fork(const std::function<void()>& body) {
  std::fflush(nullptr);
  const pid_t child = ::fork();
  if (child == 0) {
    EXPECT_NO_THROW(body());
    std::fflush(nullptr);
    ::_exit(::testing::Test::HasFailure() ? 1 : 0);
  }
  int status = 0;
  return ::waitpid(child, &status, 0) == child && status == 0;
}

bool mount_privately(const std::string& folder, std::int64_t bytes) {
  const auto user = std::to_string(::geteuid());
  const auto group = std::to_string(::getegid());
  if (::unshare(CLONE_NEWNS) != 0) {
    if (::unshare(CLONE_NEWUSER | CLONE_NEWNS) != 0) return false;
    std::ofstream("/proc/self/setgroups") << "deny";
    std::ofstream("/proc/self/uid_map") << user << ' ' << user << " 1";
    std::ofstream("/proc/self/gid_map") << group << ' ' << group << " 1";
  }
  const auto size = "size=" + std::to_string(bytes);
  return ::mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) == 0 &&
         ::mount("none", folder.c_str(), "tmpfs", 0, size.c_str()) == 0;
}

SoftLimit::SoftLimit(pid_t process, Resource resource, rlim_t value)
    : process_(process), resource_(resource) {
  check(::prlimit(process, resource, nullptr, &before_), "prlimit");
  const rlimit limit{.rlim_cur = std::min(value, before_.rlim_max), .rlim_max = before_.rlim_max};
  check(::prlimit(process, resource, &limit, nullptr), "prlimit");
}

SoftLimit::~SoftLimit() { ::prlimit(process_, resource_, &before_, nullptr); }

}  // namespace baton::test
