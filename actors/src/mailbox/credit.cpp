// What a receiver writes in a link's shared memory about each message.

#include "baton/detail/envelope.hpp"
#include "transport/src/memory/link_memory.hpp"

namespace baton::detail {

void Credit::give_back() noexcept {
  if (!creditor_ || std::exchange(returned_, true)) return;
  ++flow_->taken;
  // One attempt, for the sender can write there too. If it has just done so, it is told now.
  auto left = flow_->sender_waiting.load();
  if (left == 0) return;
  if (flow_->sender_waiting.compare_exchange_strong(left, left - 1) && left != 1) return;
  creditor_->post_room();
}

void Credit::set_aside() noexcept {
  if (!creditor_ || std::exchange(is_aside_, true)) return;
  ++flow_->others_finished;
  if (is_kept()) creditor_->mark_set_aside(receipt_);
}

void Credit::finish() noexcept {
  give_back();
  begin();
  if (is_aside_) --flow_->others_finished;
  ++(is_tell_ ? flow_->tells_finished : flow_->others_finished);
  if (is_tell_ && flow_->sender_waiting > CreditCounters::kSenderGone)
    creditor_->recount_orphaned_tells();
}

}  // namespace baton::detail
