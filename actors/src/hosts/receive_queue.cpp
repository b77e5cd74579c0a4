#include "actors/src/hosts/receive_queue.hpp"

#include <algorithm>

namespace baton::detail::hosts {
namespace {

/// A flow pulls its next transfer while less than this is on the way. More would take fresh pages
/// from the pool, and less would leave a fast network idle for a round trip.
constexpr std::uint64_t kPullAheadBytes = 32 << 20;

}  // namespace

Result<void> ReceiveQueue::add(Destination to, const Record& record,
                               std::unique_ptr<WireEnvelope> envelope,
                               std::span<const std::byte> tensors) {
  const auto loans = envelope->frame().loans();
  if (loans.size() > kMaxStorages) return malformed("a frame has too many tensors");
  Incoming incoming{.to = std::move(to), .transfer = record.transfer};
  for (const Loan& loan : loans) {
    if (loan.size == 0 || loan.size > PoolMemory::kMaxSize) {
      return malformed("a tensor cannot have that size");
    }
    incoming.bytes += incoming.sizes.emplace_back(loan.size);
  }
  for (const auto place : envelope->frame().details().getPlaces()) {
    if (place.getLoan() >= loans.size()) return malformed("a place is of no loan");
    incoming.staged_bytes += incoming.sizes[place.getLoan()];
  }
  const bool adds_up = record.transfer == 0
                           ? incoming.bytes == tensors.size()
                           : incoming.bytes != 0 && record.transfer == ++last_transfer_;
  if (!adds_up) return malformed("a frame's tensors do not fit its record");
  incoming.envelope = std::move(envelope);
  incoming.inline_bytes.assign(tensors.begin(), tensors.end());
  enqueue(std::move(incoming));
  return {};
}

void ReceiveQueue::after(std::uint64_t flow, UniqueFunction<void()> call) {
  enqueue(
      {.to = {flow, [then = std::move(call)](const Result<EnvelopePtr>& /*none*/) { then(); }}});
}

void ReceiveQueue::after_all(UniqueFunction<void()> call) {
  if (undelivered_.empty()) return call();
  after_all_.emplace_back(last_serial_, std::move(call));
}

void ReceiveQueue::enqueue(Incoming incoming) {
  const auto flow = incoming.to.flow;
  if (incoming.sizes.empty() && !flows_.contains(flow)) return deliver(incoming);
  incoming.serial = ++last_serial_;
  undelivered_.insert(incoming.serial);
  flows_[flow].unplaced.push_back(std::move(incoming));
  if (!starved_.contains(flow)) advance(flow);
}

void ReceiveQueue::drop_cancelled(std::uint64_t flow, std::uint64_t request) {
  const auto queue = flows_.find(flow);
  if (queue == flows_.end()) return;
  auto& unplaced = queue->second.unplaced;
  const auto found = std::ranges::find_if(unplaced, [&](const Incoming& incoming) {
    return incoming.envelope && incoming.envelope->frame().header().request == request;
  });
  if (found == unplaced.end()) return;
  decline(*found, cancelled_error());
  deliver(*found);
  undelivered_.erase(found->serial);
  unplaced.erase(found);
  advance(flow);
}

void ReceiveQueue::decline(Incoming& incoming, Error why) {
  incoming.failure = std::move(why);
  if (const auto transfer = std::exchange(incoming.transfer, 0)) {
    send_queue_.notify([&](schema::Notice::Builder notice) { notice.setDecline(transfer); });
  }
}

void ReceiveQueue::retry() {
  for (const auto flow : std::exchange(starved_, {})) advance(flow);
}

void ReceiveQueue::salvage() {
  is_salvaging_ = true;
  retry();
}

void ReceiveQueue::advance(std::uint64_t flow) {
  Queue& queue = flows_.at(flow);
  starved_.erase(flow);
  while (true) {
    while (!queue.placed.empty() && queue.placed.front().transfer == 0) {
      deliver(queue.placed.front());
      undelivered_.erase(queue.placed.front().serial);
      queue.placed.pop_front();
    }
    if (queue.unplaced.empty() || queue.pulled_bytes >= kPullAheadBytes) break;
    if (!place(queue, queue.unplaced.front())) {
      starved_.insert(flow);
      break;
    }
    queue.placed.splice(queue.placed.end(), queue.unplaced, queue.unplaced.begin());
  }
  if (queue.placed.empty() && queue.unplaced.empty()) flows_.erase(flow);

  while (!after_all_.empty() &&
         (undelivered_.empty() || *undelivered_.begin() > after_all_.front().first)) {
    after_all_.front().second();
    after_all_.pop_front();
  }
}

bool ReceiveQueue::place(Queue& queue, Incoming& incoming) {
  if (!incoming.envelope) return true;
  auto& blocks = incoming.envelope->frame().table().storages;
  const auto allocated = allocate(queue, incoming);
  if (allocated.is_err() || !*allocated) blocks.clear();
  if (allocated.is_ok() && !*allocated) return false;

  if (allocated.is_err()) {
    decline(incoming, allocated.error());
  } else if (incoming.transfer == 0) {
    auto next = incoming.inline_bytes.begin();
    for (const StorageRef& block : blocks) {
      next = std::ranges::copy_n(next, std::ssize(*block), block->data()).in;
    }
  } else {
    transfers_[incoming.transfer] = &incoming;
    queue.pulled_bytes += incoming.bytes;
    send_queue_.notify([&](schema::Notice::Builder notice) {
      auto pull = notice.initPull();
      pull.setTransfer(incoming.transfer);
      pull.setFlow(incoming.to.flow);
    });
  }
  return true;
}

Result<bool> ReceiveQueue::allocate(const Queue& queue, Incoming& incoming) {
  if (incoming.sizes.empty()) return true;
  Ledger& ledger = pools_.runtime().transport().ledger();
  if (is_salvaging_) {
    if (incoming.transfer != 0) return false;
  } else if (incoming.to.is_busy) {
    // A mailbox that filled the pool would leave its actor no room to make a reply in.
    const bool would_wait = BATON_TRY(incoming.to.is_busy()) || !queue.placed.empty();
    if (would_wait && ledger.usage().bytes + incoming.bytes > ledger.budget() / 2) return false;
  }
  for (const auto size : incoming.sizes) {
    auto block = BATON_TRY(ledger.try_allocate(size));
    if (!block && is_salvaging_) block = BATON_TRY(heap_pool()->allocate(size, cpu()));
    if (!block) {
      blocked_log_.note(pools_, {.lacking = {size}},
                        [] { return std::string("a message from another host"); });
      return false;
    }
    incoming.envelope->frame().table().storages.push_back(std::move(block));
  }
  blocked_log_.clear();
  return true;
}

Result<std::span<std::byte>> ReceiveQueue::place_chunk(const Record& record) {
  const auto found = transfers_.find(record.transfer);
  if (found == transfers_.end()) return malformed("a chunk was not pulled");
  const Incoming& incoming = *found->second;
  const Storage& block = *incoming.envelope->frame().table().storages[incoming.filling];
  if (record.tensor_bytes > block.size() - incoming.filled) {
    return malformed("a chunk runs past its tensor");
  }
  return std::span(block.data() + incoming.filled, record.tensor_bytes);
}

void ReceiveQueue::on_chunk(const Record& record) {
  Incoming& incoming = *transfers_.at(record.transfer);
  incoming.filled += record.tensor_bytes;
  if (incoming.filled != incoming.sizes[incoming.filling]) return;
  incoming.filled = 0;
  if (++incoming.filling == incoming.sizes.size()) end_transfer(incoming);
}

Result<void> ReceiveQueue::on_withdraw(std::uint64_t transfer, Error error) {
  const auto found = transfers_.find(transfer);
  if (found == transfers_.end()) return malformed("what is withdrawn was not pulled");
  found->second->failure = std::move(error);
  end_transfer(*found->second);
  return {};
}

void ReceiveQueue::end_transfer(Incoming& incoming) {
  transfers_.erase(std::exchange(incoming.transfer, 0));
  flows_.at(incoming.to.flow).pulled_bytes -= incoming.bytes;
  advance(incoming.to.flow);
}

void ReceiveQueue::deliver(Incoming& incoming) {
  if (incoming.failure) return incoming.to.deliver(*incoming.failure);
  if (incoming.bytes != 0)
    pools_.runtime().transport().count_copy(incoming.bytes, CopyReason::network);
  pools_.runtime().transport().count_staged(incoming.staged_bytes);
  incoming.to.deliver(EnvelopePtr(std::move(incoming.envelope)));
}

}  // namespace baton::detail::hosts
