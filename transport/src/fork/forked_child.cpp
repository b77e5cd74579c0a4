#include "transport/src/fork/forked_child.hpp"

#include <sys/syscall.h>
#include <unistd.h>

#include <fstream>

#include "transport/src/ledger/transport.hpp"

namespace baton::detail {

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
    static_cast<void>(
        transport->peer_socket().drain());  // The child's introduction may still be there.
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

}  // namespace baton::detail
