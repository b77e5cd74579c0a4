#include "cli/src/machine_checks.hpp"

#include <fmt/core.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <fstream>

#include "baton/baton.hpp"
#include "baton/gpu/device.hpp"
#include "cli/src/survey.hpp"
#include "gpu/src/driver.hpp"
#include "transport/src/memory/link_memory.hpp"
#include "transport/src/os/socket.hpp"

namespace baton::cli {
namespace {

using detail::format_bytes;
using Grade = Finding::Grade;

constexpr rlim_t kUsualDescriptors = 1024;
constexpr rlim_t kDescriptorsPerNode = 16;  // With room for the program's first few.
constexpr rlim_t kDescriptorsPerPeer = 3;
constexpr rlim_t kFewThreads = 512;
constexpr std::uint64_t kUsualMappings = 65530;

rlimit limit_of(decltype(RLIMIT_NOFILE) resource) {
  rlimit limit{.rlim_cur = RLIM_INFINITY, .rlim_max = RLIM_INFINITY};
  ::getrlimit(resource, &limit);
  return limit;
}

Finding outcome(std::string check, const Result<std::string>& found, std::string remedy = "") {
  if (found.is_ok()) return {std::move(check), Grade::ok, *found};
  const bool names_remedy = found.error().kind() == ErrorKind::exhausted;
  return {std::move(check), Grade::broken, found.error().message(),
          names_remedy ? "" : std::move(remedy)};
}

Result<std::string> share_memory() {
  constexpr std::uint64_t kBytes = 4096;
  const auto memory = BATON_TRY(detail::create_shared_memory("baton-doctor", kBytes));
  const auto [sender, receiver] = BATON_TRY(detail::Socket::pair());
  std::array<std::byte, 1> note{};
  BATON_TRY(sender.send(note, std::array{memory.get()}));
  const auto passed = BATON_TRY(receiver.peek(note));
  if (!passed || passed->descriptors.size() != 1) return Error("a socket lost a descriptor");
  BATON_TRY(detail::sealed_size(passed->descriptors[0]));
  BATON_TRY(detail::Mapping::map(passed->descriptors[0], kBytes));
  return "shared memory can be made, sealed, passed and mapped";
}

Finding check_exit_notices() {
  const auto notice =
      detail::Fd::open("watch a process", [] { return ::syscall(SYS_pidfd_open, ::getpid(), 0); });
  if (notice.is_ok()) return {"pidfd", Grade::ok, "a child's exit is announced"};
  return {"pidfd", Grade::limited, notice.error().message() + ", so exits are noticed later",
          "use Linux 5.3 or later, and allow pidfd_open in the seccomp profile"};
}

Finding check_descriptors() {
  const auto [soft, hard] = limit_of(RLIMIT_NOFILE);
  const auto peers = (soft - std::min(soft, kDescriptorsPerNode)) / kDescriptorsPerPeer;
  auto found = fmt::format("`ulimit -n` is {}: enough for about {} linked peers", soft, peers);
  if (soft >= kUsualDescriptors) return {"descriptors", Grade::ok, std::move(found)};
  return {"descriptors", Grade::limited, std::move(found),
          hard >= kUsualDescriptors
              ? fmt::format("run `ulimit -n {}`", hard)
              : "raise the hard limit: LimitNOFILE in systemd, --ulimit nofile in Docker"};
}

Finding check_file_size() {
  const auto limit = limit_of(RLIMIT_FSIZE).rlim_cur;
  if (limit == RLIM_INFINITY) return {"file size", Grade::ok, "`ulimit -f` is unlimited"};
  const auto found = fmt::format("`ulimit -f` allows {}", format_bytes(limit));
  if (limit >= detail::memory_limit()) return {"file size", Grade::ok, found};
  const bool links_fit = limit >= sizeof(detail::LinkMemory);
  return {"file size", links_fit ? Grade::limited : Grade::broken,
          links_fit ? found + ", and no pool can be larger"
                    : found + ", and a link needs " + format_bytes(sizeof(detail::LinkMemory)),
          "run `ulimit -f unlimited`"};
}

Finding check_address_space() {
  const auto limit = limit_of(RLIMIT_AS).rlim_cur;
  if (limit == RLIM_INFINITY) return {"address space", Grade::ok, "`ulimit -v` is unlimited"};
  return {"address space", Grade::limited,
          fmt::format("`ulimit -v` allows {}, and each peer's pool takes up to 256 MiB of that "
                      "before any of it is used",
                      format_bytes(limit)),
          "run `ulimit -v unlimited`, and limit memory with a cgroup"};
}

Finding check_threads() {
  const auto limit = limit_of(RLIMIT_NPROC).rlim_cur;
  if (limit == RLIM_INFINITY) return {"threads", Grade::ok, "`ulimit -u` is unlimited"};
  auto found = fmt::format("`ulimit -u` is {}, and a spawned process takes 3 or more", limit);
  if (limit >= kFewThreads) return {"threads", Grade::ok, std::move(found)};
  return {"threads", Grade::limited, std::move(found), "raise `ulimit -u`"};
}

Finding check_mappings() {
  std::uint64_t limit = 0;
  if (!(std::ifstream("/proc/sys/vm/max_map_count") >> limit)) {
    return {"mappings", Grade::absent, "vm.max_map_count cannot be read"};
  }
  auto found = fmt::format("vm.max_map_count is {}", limit);
  if (limit >= kUsualMappings) return {"mappings", Grade::ok, std::move(found)};
  return {"mappings", Grade::limited, std::move(found),
          fmt::format("run `sysctl vm.max_map_count={}`", kUsualMappings)};
}

Result<std::string> use_pool(const Node& node) {
  BATON_TRY(node.tensor<float>({1}));
  return fmt::format("one starts, with a pool of up to {} of the {} that this process may use",
                     format_bytes(node.stats().pool_bytes), format_bytes(detail::memory_limit()));
}

Finding check_inspection() {
  try {
    const auto own = survey({.pids = {::getpid()}, .timeout_seconds = 30});
    if (own.size() == 1 && own.front().state == NodeStatus::State::running) {
      return {"inspection", Grade::ok, "this user's nodes can be found, and answer"};
    }
    return {"inspection", Grade::limited, "a node that runs here cannot be inspected",
            "unset BATON_INSPECT, and allow abstract Unix sockets in the security profile"};
  } catch (const Error& error) {
    return {"inspection", Grade::limited, error.message(), "mount /proc"};
  }
}

Result<std::string> use_gpu(const Node& node, Device device) {
  const auto info = BATON_TRY(gpu::device_info(device));
  BATON_TRY(node.tensor(DType::f32, {1}, device, std::chrono::seconds(0)));
  return fmt::format("{}, with {} of {} free", detail::printable(info.name),
                     format_bytes(info.free_bytes), format_bytes(info.total_bytes));
}

Finding check_gpu(const Node& node, const detail::Gpu& gpu) {
  auto finding = outcome(to_string(gpu.device), use_gpu(node, gpu.device),
                         "see whether `nvidia-smi` shows it as full, failed or exclusive");
  if (finding.grade != Grade::ok) return finding;
  if (gpu.has_virtual_memory) {
    finding.found += ": shared with no copy, and tensors outlive their producer";
    return finding;
  }
  finding.grade = Grade::limited;
  finding.found += gpu.has_classic_ipc
                       ? ": shared by classic handles, so tensors do not outlive their producer"
                       : ": cannot be shared, so tensors are copied through host memory";
  finding.remedy = "use a GPU and a driver that can export virtual memory as descriptors";
  return finding;
}

}  // namespace

std::vector<Finding> check_machine() {
  std::vector findings{
      outcome("memfd", share_memory(),
              "allow memfd_create and descriptors over Unix sockets in the seccomp profile"),
      check_exit_notices(),
      check_descriptors(),
      check_file_size(),
      check_address_space(),
      check_threads(),
      check_mappings()};

  const auto node = Node::start({.threads = 1});
  findings.push_back(outcome("node", node.is_ok() ? use_pool(*node) : node.error()));
  if (node.is_err()) return findings;
  findings.push_back(check_inspection());

  const auto driver = detail::Driver::load();
  if (driver.is_err()) {
    findings.push_back({"gpu", Grade::absent, driver.error().message()});
    return findings;
  }
  for (const detail::Gpu& gpu : (*driver)->gpus()) findings.push_back(check_gpu(*node, gpu));
  return findings;
}

}  // namespace baton::cli
