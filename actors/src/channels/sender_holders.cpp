#include "actors/src/channels/sender_holders.hpp"

#include <set>

#include "actors/src/channels/queue.hpp"
#include "actors/src/mailbox/lost_senders.hpp"

namespace baton::detail::channels {
namespace {

std::set<std::string> holders_of_senders(Queue& queue) {
  std::set<std::string> holders;
  for (const auto& keeper : queue.keepers().all()) holders.insert(keeper->description);
  if (holders.empty() && queue.ref_count() != 0) holders.insert("this process");
  Transport& transport = queue.runtime().transport();
  transport.ledger().read_journals();
  transport.ledger().for_each_token_holder([&](std::uint64_t tag, const Peer& holder) {
    if (tag != queue.profile().id.number || &holder == transport.self().get()) return;
    holders.insert(describe(EndedNode::of(holder)));
  });
  return holders;
}

}  // namespace

void SenderKeepers::add(const KeeperPtr& keeper) {
  const std::scoped_lock lock(mutex_);
  if (keepers_.size() == keepers_.capacity()) {
    std::erase_if(keepers_, [](const auto& entry) { return entry.expired(); });
    keepers_.reserve(2 * keepers_.size());
  }
  keepers_.push_back(keeper);
}

std::vector<KeeperPtr> SenderKeepers::all() {
  std::vector<KeeperPtr> living;
  const std::scoped_lock lock(mutex_);
  for (const auto& entry : keepers_) {
    if (auto keeper = entry.lock()) living.push_back(std::move(keeper));
  }
  return living;
}

void note_keeper(const StrongRefPtr& sender, const KeeperPtr& keeper) {
  auto* queue = dynamic_cast<Queue*>(sender->target().get());
  if (queue != nullptr && !queue->inherited()) queue->keepers().add(keeper);
}

Error timeout_error(Queue& queue, Timeout timeout) {
  constexpr std::size_t kMostNamed = 8;
  auto error = wait_error(Scheduler::Woke::timed_out, "a message", "");
  const Timeout stall_after = queue.runtime().options().stall_after;
  if (stall_after.is_never() || timeout.length() < stall_after.length()) return error;
  if (queue.has_upstream()) return error;  // Only the node that made it knows the holders.
  std::string names;
  std::size_t count = 0;
  for (const auto& holder : holders_of_senders(queue)) {
    if (++count > kMostNamed) {
      names += "; and more";
      break;
    }
    names += (names.empty() ? "" : "; ") + holder;
  }
  if (names.empty()) return error;
  return {
      ErrorKind::timed_out,
      error.message() + ". The stream ends when every sender is gone, and one is held by " + names};
}

}  // namespace baton::detail::channels
