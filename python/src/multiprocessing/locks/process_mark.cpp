#include "python/src/multiprocessing/locks/process_mark.hpp"

#include <fmt/core.h>
#include <nanobind/nanobind.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstring>
#include <fstream>
#include <optional>
#include <sstream>
#include <vector>

#include "baton/detail/fork.hpp"
#include "baton/detail/names.hpp"
#include "baton/detail/parse_number.hpp"

namespace baton::python::mp {
namespace {

// From the top: 32 bits of the start time, 10 for the namespaces, and 22 for the pid.
constexpr int kPidBits = 22;
constexpr ProcessMark kPidMask = (ProcessMark{1} << kPidBits) - 1;
constexpr ProcessMark kNamespacesMask = ProcessMark{0xffff'ffff} & ~kPidMask;

using ProcessName = std::array<char, 56>;

struct ProcessStatus {
  pid_t pid = 0;
  bool is_zombie = false;
  std::uint32_t started = 0;
};

std::optional<ProcessStatus> status_in_proc(const std::string& folder) {
  std::string line;
  std::getline(std::ifstream("/proc/" + folder + "/stat"), line, '\0');
  // See proc_pid_stat(5). The second field, the name, may have spaces in it.
  std::istringstream rest(line.substr(line.rfind(')') + 1));
  std::vector<std::string> fields(3);
  for (std::string field; fields.size() <= 22 && rest >> field;) fields.push_back(field);
  if (fields.size() <= 22) return std::nullopt;
  const bool has_other_threads = detail::parse_number<int>(fields[20]).value_or(0) > 1;
  return ProcessStatus{
      .pid = detail::parse_number<pid_t>(line.substr(0, line.find(' '))).value_or(0),
      .is_zombie = (fields[3] == "Z" || fields[3] == "X") && !has_other_threads,
      .started =
          static_cast<std::uint32_t>(detail::parse_number<std::uint64_t>(fields[22]).value_or(0))};
}

std::uint64_t checksum_of(ProcessMark process, const ProcessName& name) {
  return process ^ detail::wire_id(std::string_view(name.data(), name.size()));
}

struct ThisProcess {
  detail::Generation generation;
  ProcessMark mark = 0;
  bool is_in_proc = false;
  ProcessName name{};
  std::uint64_t checksum = 0;
};

ThisProcess describe_this_process() {
  ThisProcess self;
  const auto status = status_in_proc("self");
  self.is_in_proc = status && status->pid == ::getpid();  // It may be another namespace's /proc.
  // Pids and start times mean the same only to processes that share these.
  ProcessMark namespaces = 0;
  for (const char* path : {"/proc/self/ns/pid", "/proc/self/ns/time"}) {
    if (struct stat file{}; ::stat(path, &file) == 0) namespaces += file.st_ino;
  }
  self.mark = (ProcessMark{status ? status->started : 0} << 32) |
              ((namespaces << kPidBits) & kNamespacesMask) | static_cast<ProcessMark>(::getpid());
  const nanobind::bytes name(nanobind::module_::import_("multiprocessing")
                                 .attr("current_process")()
                                 .attr("name")
                                 .attr("encode")("utf-8", "replace"));
  std::string_view(name.c_str(), name.size()).copy(self.name.data(), self.name.size() - 1);
  self.checksum = checksum_of(self.mark, self.name);
  return self;
}

ThisProcess known_process;

const ThisProcess& this_process() {
  if (known_process.mark == 0 || known_process.generation.inherited()) [[unlikely]] {
    known_process = describe_this_process();
  }
  return known_process;
}

}  // namespace

ProcessMark own_mark() { return this_process().mark; }

bool has_ended(ProcessMark process) {
  const ThisProcess& self = this_process();
  if (process == self.mark || ((process ^ self.mark) & kNamespacesMask) != 0) return false;
  const auto pid = static_cast<pid_t>(process & kPidMask);
  const auto status = self.is_in_proc ? status_in_proc(std::to_string(pid)) : std::nullopt;
  if (!status) return ::kill(pid, 0) != 0 && errno == ESRCH;
  const auto started = process >> 32;
  return status->is_zombie || (started != 0 && started != status->started);
}

void SharedName::write_own() {
  const ThisProcess& self = this_process();
  if (checksum_ == self.checksum && name_ == self.name) return;
  name_ = self.name;
  checksum_ = self.checksum;
}

std::string SharedName::describe(ProcessMark process) const {
  const ProcessName name = name_;
  if (checksum_ != checksum_of(process, name)) return fmt::format("process {}", process & kPidMask);
  return fmt::format("process \"{}\" (pid {})",
                     std::string_view(name.data(), ::strnlen(name.data(), name.size())),
                     process & kPidMask);
}

}  // namespace baton::python::mp
