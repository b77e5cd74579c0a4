#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "actors/src/mailbox/target.hpp"

// Who has the senders of a channel, for a reader that waits in vain.

namespace baton::detail::channels {

/// Something in this node that has a sender which the program cannot close.
struct SenderKeeper {
  std::string description;
  bool is_in_transit = false;  ///< The sender will reach a process that uses it.
};
using KeeperPtr = std::shared_ptr<const SenderKeeper>;

/// The keepers of one channel's senders. Each is listed for as long as it lives.
class SenderKeepers {
 public:
  void add(const KeeperPtr& keeper);
  [[nodiscard]] std::vector<KeeperPtr> all();

 private:
  std::mutex mutex_;
  std::vector<std::weak_ptr<const SenderKeeper>> keepers_;
};

/// Lists `keeper` with the channel of `sender`, if that was made in this node.
void note_keeper(const StrongRefPtr& sender, const KeeperPtr& keeper);

class Queue;

/// The error for a wait of `timeout` for an item. After a long one it names the holders.
[[nodiscard]] Error timeout_error(Queue& queue, Timeout timeout);

}  // namespace baton::detail::channels
