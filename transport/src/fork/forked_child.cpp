#include "transport/src/fork/forked_child.hpp"

#include <fmt/core.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <fstream>
#include <iterator>
#include <optional>
#include <sstream>

#include "baton/detail/parse_number.hpp"
#include "transport/src/ledger/transport.hpp"

namespace baton::detail {
namespace {

/// The wait status of a process that is exiting or a zombie, and 0 for one that runs.
std::optional<int> status_before_reaping(std::uint32_t pid) {
  constexpr std::size_t kExitCodeField = 52;  // See proc_pid_stat(5).
  constexpr std::size_t kFirstFieldAfterName = 3;
  std::string line;
  std::getline(std::ifstream(fmt::format("/proc/{}/stat", pid)), line, '\0');
  std::istringstream rest(line.substr(line.rfind(')') + 1));
  const std::vector<std::string> fields(std::istream_iterator<std::string>(rest), {});
  if (fields.size() <= kExitCodeField - kFirstFieldAfterName) return std::nullopt;
  if (fields.front() == "X") return std::nullopt;
  const bool is_stopped = fields.front() == "T" || fields.front() == "t";  // The code is a signal.
  return is_stopped ? 0 : parse_number<int>(fields[kExitCodeField - kFirstFieldAfterName]);
}

/// Linux keeps it for a pidfd from 6.15 on. The headers may be older: see `PIDFD_GET_INFO`.
std::optional<int> status_after_reaping(const Fd& process) {
  constexpr std::uint64_t kExitInfo = 8;
  struct Info {
    std::uint64_t mask = kExitInfo;
    std::uint64_t cgroup = 0;
    std::array<std::uint32_t, 11> ids{};
    std::int32_t status = 0;
  } info;
  if (::ioctl(process.get(), _IOWR(0xFF, 11, Info), &info) != 0) return std::nullopt;
  return (info.mask & kExitInfo) != 0 ? std::optional(info.status) : std::nullopt;
}

}  // namespace

void ForkedChild::prepare(NodeId id, const Fd& pool,
                          std::vector<std::weak_ptr<Transport>> transports) {
  auto header = Mapping::map(pool, PoolMemory::kFirstBlock);
  if (header.is_err()) return;
  id_ = id;
  header_ = *std::move(header);
  transports_ = std::move(transports);
  PoolMemory::record_in(header_).set_name(name_);
  set_gift(gift_);
}

void ForkedChild::note_pid(pid_t pid) {
  if (!is_prepared() || pid == 0) return;
  auto& noted = PoolMemory::record_in(header_).forked_pid;
  std::uint32_t unknown = 0;
  noted.compare_exchange_strong(unknown, static_cast<std::uint32_t>(pid));
  for (const auto& entry : transports_) {
    const auto transport = entry.lock();
    if (!transport) continue;
    static_cast<void>(transport->peer_socket().drain());  // The child's introduction may still be there.
    const auto peer = transport->peers().find(id_);
    if (!peer) continue;
    auto process =
        Fd::open("watch a child", [&] { return ::syscall(SYS_pidfd_open, noted.load(), 0); });
    if (process.is_ok()) peer->set_process(*std::move(process));
  }
}

void ForkedChild::set_gift(NodeRecord::Gift gift) {
  if (is_prepared()) PoolMemory::record_in(header_).gift = gift;
}

pid_t newest_child() {
  std::ifstream children("/proc/thread-self/children");
  pid_t newest = 0;
  for (pid_t child = 0; children >> child;) newest = child;
  return newest;
}

bool has_lost_gift(const Peer& holder) {
  const NodeRecord& record = holder.pool().record();
  const NodeRecord::Gift gift = record.gift;
  if (gift == NodeRecord::Gift::none) return false;
  const std::uint32_t pid = record.forked_pid;
  if (pid == 0) return true;  // The child writes it before `fork` returns there.
  auto status = status_before_reaping(pid);
  if (const auto process = holder.process()) {
    if (const auto reaped = status_after_reaping(*process)) status = reaped;
  }
  return status ? *status != 0 : gift == NodeRecord::Gift::certain;
}

}  // namespace baton::detail
