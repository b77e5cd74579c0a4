#include "testing/src/resources.hpp"

#include <fmt/core.h>
#include <sys/wait.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <mutex>
#include <set>
#include <sstream>
#include <thread>

#include "baton/detail/immortal.hpp"
#include "baton/detail/text.hpp"

#ifdef __has_feature
#if __has_feature(thread_sanitizer)
#include <sanitizer/common_interface_defs.h>

#include <array>
#define BATON_THREAD_SANITIZER
#endif
#endif

namespace baton::detail {
namespace {

struct Exempt {
  std::mutex mutex;
  std::set<std::string> keys;
};

/// Never destroyed, since an exemption may be a static too.
Exempt& exempt() {
  static const Immortal<std::unique_ptr<Exempt>> kExempt(std::make_unique<Exempt>());
  return *kExempt.value;
}

std::vector<std::string> numbered_entries(const char* folder) {
  std::vector<std::string> names;
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    auto name = entry.path().filename().string();
    if (name.find_first_not_of("0123456789") == std::string::npos) names.push_back(std::move(name));
  }
  return names;
}

/// Empty if the file is gone, as it is when its process or thread has ended.
std::string first_line(const std::string& path) {
  std::ifstream file(path);
  std::string line;
  std::getline(file, line);
  return line;
}

void add_descriptors(Resources& resources) {
  for (const auto& number : numbered_entries("/proc/self/fd")) {
    std::error_code closed;
    const auto file = std::filesystem::read_symlink("/proc/self/fd/" + number, closed).string();
    if (closed) continue;
    const auto words = fmt::format("descriptor {}: {}", number, printable(file));
    resources.emplace(words, words);
  }
}

/// One entry a file: a pool that was mapped before may well have more windows by now.
void add_mappings(Resources& resources) {
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    if (line.find("/memfd:baton-") == std::string::npos) continue;
    std::istringstream fields(line);
    std::string range;
    std::string ignored;
    std::string inode;
    std::string file;
    fields >> range >> ignored >> ignored >> ignored >> inode >> file;
    resources.emplace("mapping " + inode, fmt::format("mapping of {} at {}", file, range));
  }
}

void add_threads(Resources& resources) {
  for (const auto& [id, name] : current_threads()) {
    resources.emplace(fmt::format("thread {}", id),
                      fmt::format("thread {}: {}", id, printable(name)));
  }
}

void add_children(Resources& resources) {
  siginfo_t unused{};
  if (::waitid(P_ALL, 0, &unused, WEXITED | WNOHANG | WNOWAIT) != 0) return;  // There are none.
  for (const auto& id : numbered_entries("/proc")) {
    const auto stat = first_line(fmt::format("/proc/{}/stat", id));  // "id (name) state parent"
    const auto open = stat.find('(');
    const auto close = stat.rfind(')');
    if (close == std::string::npos) continue;
    char state = 0;
    pid_t parent = 0;
    std::istringstream(stat.substr(close + 1)) >> state >> parent;
    if (parent != ::getpid()) continue;
    resources.emplace("process " + id,
                      fmt::format("child process {}: {}{}", id,
                                  printable(stat.substr(open + 1, close - open - 1)),
                                  state == 'Z' ? " (ended, but not reaped)" : ""));
  }
}

/// ThreadSanitizer starts this child to match a suppression, and keeps it: let that be before a
/// test.
void start_symbolizer() {
#ifdef BATON_THREAD_SANITIZER
  std::array<char, 256> name{};
  __sanitizer_symbolize_pc(__builtin_return_address(0), "%f", name.data(), name.size());
#endif
}

}  // namespace

Resources current_resources() {
  // ThreadSanitizer starts a thread of its own beside the program's first, and keeps it.
  static std::once_flag first_thread;
  std::call_once(first_thread, [] {
    std::thread([] {}).join();
    start_symbolizer();
  });

  Resources resources;
  add_descriptors(resources);
  add_mappings(resources);
  add_threads(resources);
  add_children(resources);
  return resources;
}

Resources resources_since(const Resources& before) {
  auto now = current_resources();
  const std::scoped_lock lock(exempt().mutex);
  std::erase_if(now, [&](const auto& resource) {
    return before.contains(resource.first) || exempt().keys.contains(resource.first);
  });
  return now;
}

Exemption::Exemption(Resources resources) : resources_(std::move(resources)) {
  const std::scoped_lock lock(exempt().mutex);
  for (const auto& [key, words] : resources_) exempt().keys.insert(key);
}

Exemption::~Exemption() {
  const std::scoped_lock lock(exempt().mutex);
  for (const auto& [key, words] : resources_) exempt().keys.erase(key);
}

std::vector<Thread> current_threads() {
  std::vector<Thread> threads;
  for (const auto& id : numbered_entries("/proc/self/task")) {
    threads.push_back({std::stoi(id), first_line(fmt::format("/proc/self/task/{}/comm", id))});
  }
  return threads;
}

}  // namespace baton::detail
