#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace baton::detail {

/// The folders that may hold this process's limits for `controller`, such as "cpu": those of its
/// cgroups, of version 1 and 2, and of all their ancestors. Some may not exist, because a container
/// sees only its own cgroup, as the root. `root` goes before the paths of /proc and /sys.
std::vector<std::string> cgroup_folders(std::string_view controller, const std::string& root = "");

}  // namespace baton::detail
