#pragma once

#include <sys/syscall.h>
#include <sys/types.h>
#include <unistd.h>

#include <fstream>
#include <memory>
#include <string>
#include <vector>

#include "transport/src/ledger/transport.hpp"
#include "transport/src/memory/node_record.hpp"
#include "transport/src/os/ids.hpp"
#include "transport/src/os/shared_memory.hpp"

namespace baton::detail {

class Transport;

/// The child of a fork that is given senders. Until it uses them it holds them with no node, and so
/// cannot say that it ends in order. Its parent therefore writes down who it is, and the owner of a
/// token asks the system how it ended.
class ForkedChild {
 public:
  ForkedChild(std::string name, NodeRecord::Gift gift) : name_(std::move(name)), gift_(gift) {}

  /// Just before the fork, with the child's id and pool, and the parent's transports.
  void prepare(NodeId id, const Fd& pool, std::vector<std::weak_ptr<Transport>> transports) {
    auto header = Mapping::map(pool, PoolMemory::kFirstBlock);
    if (header.is_err()) return;
    id_ = id;
    header_ = *std::move(header);
    transports_ = std::move(transports);
    PoolMemory::record_in(header_).set_name(name_);
    set_gift(gift_);
  }

  [[nodiscard]] bool is_prepared() const noexcept { return header_.data() != nullptr; }
  /// In the parent, before anything can have reaped the child.
  void note_pid(pid_t pid) {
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

  /// In either process.
  void set_gift(NodeRecord::Gift gift) {
    if (is_prepared()) PoolMemory::record_in(header_).gift = gift;
  }

 private:
  std::string name_;
  NodeRecord::Gift gift_;
  NodeId id_ = 0;
  Mapping header_;
  std::vector<std::weak_ptr<Transport>> transports_;
};

/// The calling thread's newest child, for a fork's hook, which is not told. 0 if that is unknown.
[[nodiscard]] inline pid_t newest_child() {
  std::ifstream children("/proc/thread-self/children");
  pid_t newest = 0;
  for (pid_t child = 0; children >> child;) newest = child;
  return newest;
}

}  // namespace baton::detail
