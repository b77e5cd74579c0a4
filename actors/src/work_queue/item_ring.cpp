#include "actors/src/work_queue/item_ring.hpp"

#include <array>
#include <cstring>
#include <memory>

namespace baton::detail::work_queue {
namespace {

constexpr std::size_t kSlots = 2048;
constexpr std::size_t kWords = std::size_t{28} << 10;
constexpr std::size_t kMostWordsOfAnItem = kWords / 8;

/// A slot's state is `unclaimed(position)`, plus one more than the index of whoever has claimed it.
constexpr std::uint64_t kClaims = std::uint64_t{2} * Counters::kMaxClients;
constexpr std::uint64_t unclaimed(std::uint64_t position) { return (position + 1) * kClaims; }

/// A reader's copy of an item.
class CopiedItem final : public Envelope {
 public:
  CopiedItem() noexcept {}  // NOLINT(modernize-use-equals-default): that would clear the buffer.

  [[nodiscard]] std::uint64_t type() const override { return 0; }
  void write(const Writer& writer) override { writer.copy(Reader(payload.bytes(), table_)); }
  Result<void> consume(FunctionRef<void(Reader)> read) override {
    read(Reader(payload.bytes(), table_));
    return {};
  }

  ByteBuffer payload;

 private:
  InTable table_;
};

}  // namespace

// A slow reader may copy what is being overwritten, and then fails to claim it. So all is atomic.
// The relaxed writes pair with the relaxed reads through `state`, which is written after the one
// and both read before and claimed after the other.
struct ItemRing::Slot {
  std::atomic<std::uint64_t> state;
  std::atomic<std::uint32_t> start;
  std::atomic<std::uint32_t> words;
};

struct ItemRing::Shared {
  std::array<Slot, kSlots> slots;
  std::array<std::atomic<std::uint64_t>, kWords> words;
};

Result<ItemRing> ItemRing::create(const Node& node, const Counters& counters) {
  auto memory =
      BATON_TRY(node.try_tensor<std::uint8_t>({static_cast<std::int64_t>(sizeof(Shared))}));
  std::construct_at(static_cast<std::array<Slot, kSlots>*>(memory.data()));
  return open(std::move(memory).share(), counters.header());
}

Result<ItemRing> ItemRing::open(SharedTensor memory, Counters::Header& header) {
  const auto bytes = BATON_TRY(memory.bytes());
  if (bytes.size() != sizeof(Shared)) return Error(ErrorKind::malformed, "this is no queue's ring");
  return ItemRing(std::move(memory), *reinterpret_cast<Shared*>(bytes.data()), header.ring_head);
}

ItemRing::Slot& ItemRing::slot(std::uint64_t position) const noexcept {
  return shared_->slots[position % kSlots];
}

std::uint64_t ItemRing::first_unclaimed() const noexcept {
  for (std::uint64_t position = *head_;;) {
    const std::uint64_t state = slot(position).state;
    if (state <= unclaimed(position)) return position;
    // It is claimed, or even used again, in which case the head has moved.
    if (head_->compare_exchange_strong(position, position + 1)) ++position;
  }
}

bool ItemRing::has_item() const noexcept {
  const auto position = first_unclaimed();
  return slot(position).state >= unclaimed(position);
}

EnvelopePtr ItemRing::take(std::uint32_t client) const {
  std::unique_ptr<CopiedItem> item;
  while (true) {
    auto position = first_unclaimed();
    Slot& first = slot(position);
    std::uint64_t state = first.state;
    if (state < unclaimed(position)) return nullptr;
    if (state != unclaimed(position)) continue;

    const std::size_t start = first.start.load(std::memory_order_relaxed) % kWords;
    const auto count =
        std::min<std::size_t>(first.words.load(std::memory_order_relaxed), kWords - start);
    if (!item) item = std::make_unique<CopiedItem>();
    item->payload.clear();
    std::byte* const copy = item->payload.extend(count * kWordBytes);
    for (std::size_t at = 0; at < count; ++at) {
      const auto word = shared_->words[start + at].load(std::memory_order_relaxed);
      std::memcpy(copy + (at * kWordBytes), &word, kWordBytes);
    }
    if (!first.state.compare_exchange_strong(state, state + client + 1)) continue;
    head_->compare_exchange_strong(position, position + 1);
    return item;
  }
}

void ItemRingWriter::fill(Items& pending) {
  for (; !pending.empty() && entries_.size() < kSlots; pending.pop_front()) {
    Item& item = pending.front();
    // Room for the largest, with what is skipped at the end, so that none is encoded in vain.
    const auto used = empty() ? 0 : end_ - entries_.front().start;
    if (item.needs_offer || used + (2 * kMostWordsOfAnItem) > kWords) return;
    OutTable written;
    item.message->write(Writer(written));
    item.needs_offer = written.error || written.from_another_host || !written.storages.empty() ||
                       !written.references.empty() ||
                       written.payload.size() > kMostWordsOfAnItem * kWordBytes;
    if (item.needs_offer) return;
    add(written.payload.bytes(), item.stamp);
  }
}

void ItemRingWriter::add(std::span<const std::byte> payload, std::uint64_t stamp) {
  const std::size_t count = payload.size() / kWordBytes;
  if (const auto left = kWords - (end_ % kWords); count > left) end_ += left;
  const std::size_t start = end_ % kWords;
  for (std::size_t at = 0; at < count; ++at) {
    std::uint64_t word = 0;
    std::memcpy(&word, &payload[at * kWordBytes], kWordBytes);
    ring_.shared_->words[start + at].store(word, std::memory_order_relaxed);
  }
  const auto position = first_ + entries_.size();
  ItemRing::Slot& slot = ring_.slot(position);
  slot.start.store(static_cast<std::uint32_t>(start), std::memory_order_relaxed);
  slot.words.store(static_cast<std::uint32_t>(count), std::memory_order_relaxed);
  slot.state.store(unclaimed(position), std::memory_order_release);  // For any load of it.
  entries_.push_back({stamp, end_});
  end_ += count;
}

void ItemRingWriter::settle(FunctionRef<void(std::uint32_t, std::uint64_t)> on_taken) {
  if (empty()) return;
  for (const auto head = ring_.first_unclaimed(); first_ < head && !empty(); ++first_) {
    on_taken(static_cast<std::uint32_t>((ring_.slot(first_).state - 1) % kClaims),
             entries_.front().stamp);
    entries_.pop_front();
  }
}

void ItemRingWriter::close() {
  // From the last, so that what is claimed meanwhile has no gap before it.
  for (auto position = first_ + entries_.size(); position-- > first_;) {
    auto state = unclaimed(position);
    ring_.slot(position).state.compare_exchange_strong(state, 0);
  }
  static_cast<void>(ring_.first_unclaimed());
}

}  // namespace baton::detail::work_queue
