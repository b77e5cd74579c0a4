#include "transport/src/os/cgroup.hpp"

#include <fmt/core.h>

#include <fstream>
#include <sstream>

namespace baton::detail {

std::vector<std::string> cgroup_folders(std::string_view controller, const std::string& root) {
  std::vector<std::string> folders;
  std::ifstream lines(root + "/proc/self/cgroup");
  // "4:cpu,cpuacct:/pods/a" in version 1, and "0::/pods/a" in version 2.
  for (std::string line; std::getline(lines, line);) {
    std::string hierarchy;
    std::string controllers;
    std::string group;
    std::istringstream fields(line);
    std::getline(std::getline(std::getline(fields, hierarchy, ':'), controllers, ':'), group);

    std::string mount = root + "/sys/fs/cgroup";
    if (!controllers.empty()) {
      const auto listed = fmt::format(",{},", controllers);
      if (listed.find(fmt::format(",{},", controller)) == std::string::npos) continue;
      mount += fmt::format("/{}", controller);
    }
    for (; group.starts_with('/') && group != "/"; group.resize(group.rfind('/'))) {
      folders.push_back(mount + group);
    }
    folders.push_back(mount);
  }
  return folders;
}

}  // namespace baton::detail
