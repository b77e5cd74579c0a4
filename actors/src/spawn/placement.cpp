#include "actors/src/spawn/placement.hpp"

#include <fmt/format.h>
#include <linux/mempolicy.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <iterator>
#include <limits>
#include <span>

#include "baton/detail/thread.hpp"
#include "transport/src/os/shared_memory.hpp"

namespace baton::detail {
namespace {

using NumberList = std::vector<std::uint32_t>;

/// A set of cores or of NUMA nodes, as the kernel takes it.
struct KernelMask {
  using Word = unsigned long;  // NOLINT(google-runtime-int)
  static constexpr std::uint32_t kWordBits = std::numeric_limits<Word>::digits;
  static constexpr std::size_t kBits = 8192;  // Linux has no more cores.

  KernelMask() = default;
  explicit KernelMask(std::span<const std::uint32_t> numbers) {
    for (const auto number : numbers) {
      if (number < kBits) words[number / kWordBits] |= Word{1} << (number % kWordBits);
    }
  }

  [[nodiscard]] NumberList numbers() const {
    NumberList found;
    for (std::uint32_t number = 0; number < kBits; ++number) {
      if (((words[number / kWordBits] >> (number % kWordBits)) & 1) != 0) found.push_back(number);
    }
    return found;
  }

  std::array<Word, kBits / kWordBits> words{};
};

/// Of a file such as "0-3,8". Empty if there is no such file.
NumberList read_number_list(const std::string& path) {
  NumberList numbers;
  std::ifstream file(path);
  file.imbue(std::locale::classic());
  for (std::uint32_t first = 0; file >> first; file.ignore()) {
    auto last = first;
    if (file.peek() == '-') file.ignore() >> last;
    for (auto number = first; number <= last; ++number) numbers.push_back(number);
  }
  return numbers;
}

/// The reverse, for numbers in order.
std::string number_list_text(const NumberList& numbers) {
  std::string text;
  for (std::size_t first = 0, last = 0; first < numbers.size(); first = ++last) {
    while (last + 1 < numbers.size() && numbers[last + 1] == numbers[last] + 1) ++last;
    text += fmt::format("{}{}", text.empty() ? "" : ",", numbers[first]);
    if (last != first) text += fmt::format("-{}", numbers[last]);
  }
  return text.empty() ? "none" : text;
}

Result<void> check_is_among(std::string_view what, std::uint32_t number,
                            const NumberList& allowed) {
  if (std::ranges::binary_search(allowed, number)) return {};
  return Error(ErrorKind::invalid_argument,
               fmt::format("{} {} is not among those that this process may use ({})", what, number,
                           number_list_text(allowed)));
}

/// Those with memory that the process's cpuset allows. A kernel without NUMA has only node 0.
NumberList usable_numa_nodes() {
  KernelMask mask;
  if (::syscall(SYS_get_mempolicy, nullptr, mask.words.data(), KernelMask::kBits, nullptr,
                MPOL_F_MEMS_ALLOWED) == 0) {
    return mask.numbers();
  }
  const auto nodes = read_number_list("/sys/devices/system/node/has_memory");
  return nodes.empty() ? NumberList{0} : nodes;
}

Result<NumberList> cores_of_numa_node(std::uint32_t node, const NumberList& allowed,
                                      bool is_restart) {
  auto all = read_number_list(fmt::format("/sys/devices/system/node/node{}/cpulist", node));
  if (all.empty() && usable_numa_nodes().size() == 1) return allowed;
  NumberList cores;
  std::ranges::set_intersection(all, allowed, std::back_inserter(cores));
  if (!cores.empty()) return cores;
  if (is_restart) return all;
  return Error(ErrorKind::invalid_argument,
               fmt::format("no core of NUMA node {} ({}) is among those that this process may use "
                           "({}): give `cores` as well",
                           node, number_list_text(all), number_list_text(allowed)));
}

}  // namespace

std::vector<std::uint32_t> cores_of_thread(pid_t thread) {
  KernelMask mask;
  ::syscall(SYS_sched_getaffinity, thread, sizeof(mask.words), mask.words.data());
  return mask.numbers();
}

Result<Placement> Placement::of(const SpawnOptions& options, bool is_restart) {
  Placement placement{.cores = options.cores, .numa_node = options.numa_node};
  if (placement.cores.empty() && !placement.numa_node) return placement;
  std::ranges::sort(placement.cores);
  if (const auto twice = std::ranges::adjacent_find(placement.cores);
      twice != placement.cores.end()) {
    return Error(ErrorKind::invalid_argument, fmt::format("`cores` has core {} twice", *twice));
  }
  const auto allowed = cores_of_thread(::getpid());
  for (const auto core : placement.cores) {
    if (!is_restart) BATON_TRY(check_is_among("core", core, allowed));
  }
  if (!placement.numa_node) return placement;
  BATON_TRY(check_is_among("NUMA node", *placement.numa_node, usable_numa_nodes()));
  if (placement.cores.empty()) {
    placement.cores = BATON_TRY(cores_of_numa_node(*placement.numa_node, allowed, is_restart));
  }
  return placement;
}

Result<void> Placement::apply_to_this_thread() const {
  if (const KernelMask mask(cores);
      !cores.empty() &&
      ::syscall(SYS_sched_setaffinity, 0, sizeof(mask.words), mask.words.data()) != 0) {
    const int code = errno;
    return system_error("run on cores " + number_list_text(cores), code);
  }
  if (!numa_node) return {};
  // Preferred, since a process that is bound to a full node is killed while others have room.
  const KernelMask mask({&*numa_node, 1});
  if (::syscall(SYS_set_mempolicy, MPOL_PREFERRED, mask.words.data(), KernelMask::kBits) == 0) {
    return {};
  }
  const int code = errno;
  if (usable_numa_nodes().size() == 1) return {};  // All memory comes from that one anyway.
  return system_error(fmt::format("take memory from NUMA node {}", *numa_node), code);
}

Result<std::shared_ptr<ChildProcess>> Placement::start(const ChildProcess::Program& program,
                                                       const Socket& socket) const {
  if (cores.empty() && !numa_node) return ChildProcess::start(program, socket);
  // From a thread that then ends, so that nothing of this process's has to be put back.
  Result<std::shared_ptr<ChildProcess>> child = std::shared_ptr<ChildProcess>();
  auto thread = BATON_TRY(start_thread("baton-place", [&] {
    const auto applied = apply_to_this_thread();
    if (applied.is_ok()) child = ChildProcess::start(program, socket);
    if (applied.is_err()) child = applied.error();
  }));
  thread.join();
  return child;
}

Result<void> check_is_unplaced(const SpawnOptions& options) {
  const auto refuse = [](std::string_view option) {
    return Error(ErrorKind::invalid_argument,
                 fmt::format("`{}` is for an actor with a process of its own, and this one would "
                             "share its spawner's",
                             option));
  };
  if (!options.cores.empty()) return refuse("cores");
  if (options.numa_node) return refuse("numa_node");
  if (options.gpus) return refuse("gpus");
  if (options.math_threads != 0) return refuse("math_threads");
  return {};
}

void place_shared_memory(const Fd& memory) noexcept {
  int policy = MPOL_DEFAULT;
  KernelMask nodes;
  if (::syscall(SYS_get_mempolicy, &policy, nodes.words.data(), KernelMask::kBits, nullptr, 0) !=
          0 ||
      policy != MPOL_PREFERRED) {
    return;
  }
  // The policy stays with the file. A window at a time, in case address space is limited.
  constexpr std::uint64_t kWindow = std::uint64_t{1} << 30;
  const auto size = sealed_size(memory).unwrap_or(0);
  for (std::uint64_t offset = 0; offset < size; offset += kWindow) {
    const auto length = std::min(kWindow, size - offset);
    const auto window = Mapping::map(memory, length, offset);
    if (window.is_err()) return;
    ::syscall(SYS_mbind, window->data(), length, policy, nodes.words.data(), KernelMask::kBits, 0);
  }
}

}  // namespace baton::detail
