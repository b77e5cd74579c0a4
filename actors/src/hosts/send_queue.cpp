#include "actors/src/hosts/send_queue.hpp"

#include <algorithm>
#include <cstring>

#include "actors/src/wire/wire_envelope.hpp"

namespace baton::detail::hosts {

std::byte* SendQueue::extend(std::size_t bytes) {
  next_.resize(next_.size() + bytes);
  return &next_[next_.size() - bytes];
}

void SendQueue::append(std::span<const std::byte> bytes) {
  std::memcpy(extend(bytes.size()), bytes.data(), bytes.size());
}

void SendQueue::add(OutFrame& frame, std::vector<Extent> extents, std::uint64_t to) {
  std::uint64_t total = 0;
  for (const Extent& extent : extents) total += extent.size;
  const bool is_inline =
      total <= Record::kMaxInlineBytes && std::ranges::none_of(extents, &Extent::awaits_gpu);
  const Record record{.to = to,
                      .transfer = is_inline ? 0 : ++last_transfer_,
                      .frame_bytes = static_cast<std::uint32_t>(frame.size()),
                      .tensor_bytes = is_inline ? static_cast<std::uint32_t>(total) : 0};
  append(record);
  frame.copy_to(extend(record.frame_bytes));
  for (Extent& extent : extents) {
    if (is_inline) {
      append({extent.storage->data() + extent.begin, extent.size});
    } else {
      offered_[record.transfer].extents.push_back(std::move(extent));
    }
  }
}

void SendQueue::notify(FunctionRef<void(schema::Notice::Builder)> describe) {
  OutFrame frame;
  describe(frame.details().initNotice());
  add(frame);
}

void SendQueue::add_heartbeat() {
  if (!next_.empty() || !batch_rest_.empty() || !chunk_rest_.empty()) return;
  append(Record{});
  progress_ -= sizeof(Record);
}

Result<void> SendQueue::on_pull(std::uint64_t transfer, std::uint64_t flow) {
  const auto offer = offered_.extract(transfer);
  if (offer.empty()) return malformed("what is pulled was not offered");
  offer.mapped().id = transfer;
  pulled_[flow].push_back(std::move(offer.mapped()));
  return {};
}

void SendQueue::on_staged(std::uint64_t flow, Result<StorageRef> staged) {
  const auto found = pulled_.find(flow);
  Transfer& transfer = found->second.front();
  if (staged.is_ok()) {
    transfer.is_being_staged = false;
    transfer.extents.front().storage = *std::move(staged);
    transfer.extents.front().awaits_gpu = false;
    return;
  }
  notify([&](schema::Notice::Builder notice) {
    auto withdraw = notice.initWithdraw();
    withdraw.setTransfer(transfer.id);
    write_error(withdraw, staged.error());
  });
  pop_transfer(found);
}

Result<bool> SendQueue::write_some(tls::ByteStream& stream) {
  if (batch_rest_.empty() && chunk_rest_.empty()) begin_batch();
  if (batch_rest_.empty() && chunk_rest_.empty()) return false;
  for (auto* rest : {&batch_rest_, &chunk_rest_}) {
    const auto count = BATON_TRY(stream.write(*rest));
    progress_ += count;
    *rest = rest->subspan(count);
    if (!rest->empty()) return false;
  }
  chunk_ = {};
  batch_.clear();
  if (batch_.capacity() > 4 * Record::kMaxChunkBytes) batch_.shrink_to_fit();
  return !next_.empty() || !pulled_.empty();
}

void SendQueue::begin_batch() {
  auto flow = pulled_.upper_bound(last_flow_);
  for (auto untried = pulled_.size(); untried != 0; --untried, ++flow) {
    if (flow == pulled_.end()) flow = pulled_.begin();
    if (take_chunk(flow)) break;
  }
  batch_.swap(next_);
  batch_rest_ = batch_;
}

bool SendQueue::take_chunk(Flows::iterator flow) {
  Transfer& transfer = flow->second.front();
  Extent& extent = transfer.extents.front();
  if (extent.awaits_gpu) {
    if (!std::exchange(transfer.is_being_staged, true)) stage_(flow->first, extent.storage);
    return false;
  }
  const auto size = std::min<std::uint64_t>(extent.size, Record::kMaxChunkBytes);
  append(Record{.transfer = transfer.id, .tensor_bytes = static_cast<std::uint32_t>(size)});
  chunk_ = extent.storage;
  chunk_rest_ = {chunk_->data() + extent.begin, size};
  last_flow_ = flow->first;

  extent.begin += size;
  extent.size -= size;
  if (extent.size == 0) transfer.extents.pop_front();
  if (transfer.extents.empty()) pop_transfer(flow);
  return true;
}

void SendQueue::pop_transfer(Flows::iterator flow) {
  flow->second.pop_front();
  if (flow->second.empty()) pulled_.erase(flow);
}

}  // namespace baton::detail::hosts
