// What becomes of the messages that a connection has sent: those that it keeps for a supervisor,
// and the tells that are lost with the peer.

#include <algorithm>
#include <limits>

#include "actors/src/mailbox/forwarder.hpp"
#include "actors/src/mailbox/stream_senders.hpp"
#include "actors/src/remote/connection.hpp"
#include "actors/src/remote/connection_frames.hpp"

namespace baton::detail {

void Connection::keep_messages_for(std::shared_ptr<Forwarder> keeper) {
  const std::scoped_lock lock(mutex_);
  if (!link_) return;
  kept_ = std::make_unique<KeptMessages>(out_->receipts);
  keeper_ = std::move(keeper);
}

void Connection::drop_begun_messages() {
  MailQueue begun;  // Dropped unlocked.
  const std::scoped_lock lock(mutex_);
  if (kept_) begun = kept_->take_begun();
}

void Connection::mark_set_aside(std::uint32_t receipt) {
  in_->receipts.states[receipt] = Receipts::State::set_aside;
}

void Connection::mark_begun(std::uint32_t receipt) {
  Receipts& receipts = in_->receipts;
  receipts.states[receipt] = Receipts::State::begun;
  if (receipts.sender_waiting != 0 && receipts.sender_waiting.exchange(0) != 0) post_room();
}

void Connection::return_kept_messages() {
  drop_begun_messages();
  std::unique_lock lock(mutex_);
  if (!kept_) return;
  auto entries = std::exchange(kept_, nullptr)->take_rest();
  const auto keeper = std::move(keeper_);
  MailQueue returned;
  for (auto& [envelope, request, receipt, flow] : entries) {
    if (out_->receipts.states[receipt] == Receipts::State::begun) continue;
    if (request == 0) {
      --tells_out_[flow].count;
    } else {
      // The child may have refused it, and died before it wrote the receipt.
      Request* const asked = find_request(request);
      if (asked == nullptr || asked->receipt != receipt) continue;
      envelope->responder = std::move(asked->responder);
    }
    returned.push(std::move(envelope));
  }
  lock.unlock();
  MailQueue passed_again;
  while (auto envelope = as_envelope(returned.pop())) {
    channels::report_replaced(channels::senders_in(*envelope), {.node = peer_id_});
    passed_again.push(std::move(envelope));
  }
  keeper->take_back(std::move(passed_again));
}

void Connection::report_lost_tells(bool has_exited,
                                   FunctionRef<Error(std::uint64_t number)> error_for) {
  std::unique_lock lock(mutex_);
  const auto flows = tells_out_;
  // A peer that lives on answers for all that it has read.
  auto most = std::numeric_limits<std::uint64_t>::max();
  if (!has_exited && out_->is_left != 0)
    most = tells_sent_ - std::min(tells_sent_, out_->tells_read.load());
  lock.unlock();
  for (std::size_t flow = 0; flow < flows.size(); ++flow) {
    const auto& [name, number, count] = flows[flow];
    const auto unfinished = static_cast<std::int32_t>(count - out_->flows[flow].tells_finished);
    auto lost = std::min<std::uint64_t>(most, std::max(unfinished, 0));
    most -= lost;
    if (has_exited && number == Mailbox::kHosted) lost += in_->orphaned_tells.exchange(0);
    if (lost == 0) continue;
    runtime_->losses().report(name, lost, error_for(number).message());
  }
  if (!has_exited) return;
  for (UnsentTells::Entry& unsent : in_->unsent_tells.entries) {
    if (unsent.count == 0) continue;
    runtime_->losses().report(
        printable(unsent.name()), unsent.count.exchange(0),
        "the sender's outbox ended with its process: " + error_for(Mailbox::kHosted).message());
  }
}

void Connection::announce_leaving() {
  in_->tells_read = reading_ ? std::numeric_limits<std::uint64_t>::max() : tells_read_;
  in_->is_left = 1;
}

void Connection::orphan_tells() {
  if (hosted_.shared == nullptr) return;
  hosted_.shared->sender_waiting =
      2 * CreditCounters::kSenderGone;  // Each message may count it down by one.
  recount_orphaned_tells();
}

void Connection::recount_orphaned_tells() {
  const auto parent = std::static_pointer_cast<Connection>(runtime_->losses().parent());
  if (!parent || parent.get() == this || reading_ || hosted_.shared == nullptr) return;
  const std::scoped_lock lock(mutex_);
  const std::uint32_t left = hosted_.tells - hosted_.shared->tells_finished;
  parent->out_->orphaned_tells += left - std::exchange(hosted_.orphaned, left);
}

void Connection::post_lost(std::string_view name, std::uint64_t count, std::string_view why) {
  post_frame([to = clipped(name), count, text = clipped(why)](OutFrame& frame) {
    auto lost = frame.details().initLost();
    lost.setName(to);
    lost.setCount(count);
    lost.setWhy(text);
  });
}

}  // namespace baton::detail
