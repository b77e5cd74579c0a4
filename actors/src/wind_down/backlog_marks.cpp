#include "actors/src/wind_down/backlog_marks.hpp"

#include <algorithm>

namespace baton::detail {

bool BacklogMarks::have_fallen(const ProcessTree& tree, const Scope& scope, Deadline now) {
  // Work may pass through this many actors that each take all of their time. A channel that is new
  // after the first of them is one of a loop's.
  constexpr int kLongestChain = 10;
  const auto age = now - start_;
  tree.for_each([&](const MailboxStatus& each) {
    if (each.backlog == 0 || !scope.has(each.id)) return;
    if (age / (each.runs_code() ? kLongestChain : 1) < limit_)
      marks_.try_emplace(each.id, Mark{now});
  });

  bool any = false;
  for (auto& [id, mark] : marks_) {
    const MailboxStatus* mailbox = tree.find(id);
    const std::uint64_t backlog = mailbox != nullptr ? mailbox->backlog : 0;
    if (backlog > mark.highest && now - mark.set_at < limit_) mark.highest = mark.lowest = backlog;
    any |= backlog < mark.lowest;
    mark.lowest = std::min(mark.lowest, backlog);
  }
  return any;
}

}  // namespace baton::detail
