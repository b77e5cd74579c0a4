#pragma once

#include <sys/types.h>

#include <memory>
#include <string>
#include <vector>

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
  void prepare(NodeId id, const Fd& pool, std::vector<std::weak_ptr<Transport>> transports);
  [[nodiscard]] bool is_prepared() const noexcept { return header_.data() != nullptr; }
  /// In the parent, before anything can have reaped the child.
  void note_pid(pid_t pid);
  /// In either process.
  void set_gift(NodeRecord::Gift gift);

 private:
  std::string name_;
  NodeRecord::Gift gift_;
  NodeId id_ = 0;
  Mapping header_;
  std::vector<std::weak_ptr<Transport>> transports_;
};

/// The calling thread's newest child, for a fork's hook, which is not told. 0 if that is unknown.
[[nodiscard]] pid_t newest_child();

}  // namespace baton::detail
