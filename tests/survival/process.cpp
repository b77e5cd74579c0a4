#include "tests/survival/process.hpp"

#include <fcntl.h>
#include <sys/wait.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <system_error>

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
    if (line.find("baton-pool") != std::string::npos) ++footprint.pools;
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
             << footprint.pools << " of pools, " << footprint.journals << " of journals), "
             << footprint.private_kib << " KiB private, " << footprint.shared_kib << " KiB shared";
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

bool is_stopped(pid_t child) {
  siginfo_t info{};
  return ::waitid(P_PID, child, &info, WSTOPPED | WNOHANG | WNOWAIT) == 0 && info.si_pid != 0;
}

void suspend(pid_t child) {
  check(::kill(child, SIGSTOP), "kill");
  siginfo_t info{};
  check(::waitid(P_PID, child, &info, WSTOPPED | WNOWAIT), "waitid");
}

void resume(pid_t child) { check(::kill(child, SIGCONT), "kill"); }

SoftLimit::SoftLimit(pid_t process, Resource resource, rlim_t value)
    : process_(process), resource_(resource) {
  check(::prlimit(process, resource, nullptr, &before_), "prlimit");
  const rlimit limit{.rlim_cur = std::min(value, before_.rlim_max), .rlim_max = before_.rlim_max};
  check(::prlimit(process, resource, &limit, nullptr), "prlimit");
}

SoftLimit::~SoftLimit() { ::prlimit(process_, resource_, &before_, nullptr); }

}  // namespace baton::test
