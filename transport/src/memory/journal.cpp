#include "transport/src/memory/journal.hpp"

#include <algorithm>
#include <atomic>

#include "transport/src/os/crash_point.hpp"
#include "transport/src/os/processor.hpp"

namespace baton::detail {
namespace {

constexpr std::uint64_t kChunkBytes = 4096;
constexpr std::uint32_t kSlotsPerChunk = 256;
constexpr std::uint64_t kMinBytes = 3 * kChunkBytes;
constexpr std::uint64_t kMaxBytes = std::uint64_t{16} << 20;
constexpr std::size_t kLaggingChunks = 16;

// A slot's first word is its sequence number, kind and block. The number tells a new record from
// one left by the chunk's last use, so the two ends share no counter and few cache lines.
constexpr int kKindShift = 32;
constexpr int kSequenceShift = 35;
constexpr std::uint32_t kSequenceMask = (1U << (64 - kSequenceShift)) - 1;
constexpr std::uint8_t kKindMask = 7;
constexpr std::uint8_t kNextChunk = 7;  // The kind of a chunk's last slot.

enum class Attention : std::uint32_t { quiet, wanted, woken };

}  // namespace

struct JournalCursor::Header {
  alignas(kCacheLine) std::atomic<Attention> attention;
  alignas(kCacheLine) std::atomic<std::uint64_t> finished_chunks;
};

struct JournalCursor::Slot {
  std::atomic<std::uint64_t> word;
  std::atomic<AccountId> account;
};

Result<Fd> create_journal() {
  const auto size = std::clamp(file_size_limit(), kMinBytes, kMaxBytes);
  return create_shared_memory("baton-journal", size - (size % kChunkBytes));
}

Result<Mapping> JournalCursor::map(const Fd& memory) {
  const auto size = BATON_TRY(sealed_size(memory));
  if (size < kMinBytes || size > kMaxBytes) {
    return Error(ErrorKind::malformed, "a journal has an impossible size");
  }
  return Mapping::map(memory, size);
}

JournalCursor::Header& JournalCursor::header() const noexcept { return memory_.at<Header>(0); }

JournalCursor::Slot& JournalCursor::slot() const noexcept {
  static_assert(sizeof(Slot) * kSlotsPerChunk == kChunkBytes);
  return memory_.at<Slot>((chunk_ * kChunkBytes) + (index_ * sizeof(Slot)));
}

std::uint32_t JournalCursor::chunk_count() const noexcept {
  return static_cast<std::uint32_t>(memory_.size() / kChunkBytes);
}

bool JournalCursor::at_last_slot() const noexcept { return index_ == kSlotsPerChunk - 1; }

void JournalCursor::advance() noexcept {
  ++index_;
  sequence_ = (sequence_ + 1) & kSequenceMask;
}

void JournalCursor::enter(std::uint32_t chunk) noexcept {
  advance();
  chunk_ = chunk;
  index_ = 0;
}

bool JournalWriter::append(Record record) {
  if (at_last_slot()) {
    const auto next = take_chunk();
    if (!next) return false;
    BATON_CRASH_POINT(journal_before_next_chunk);
    write(kNextChunk, *next, 0);
    enter(*next);
  }
  write(static_cast<std::uint8_t>(record.kind), record.block, record.account);
  advance();
  return true;
}

bool JournalWriter::should_wake_owner(bool urgent) noexcept {
  const bool lagging = std::exchange(lagging_, false);
  const auto attention = header().attention.load();
  if (attention == Attention::woken) return false;
  if (attention == Attention::quiet && !urgent && !lagging) return false;
  header().attention = Attention::woken;
  BATON_CRASH_POINT(journal_before_wake);
  return true;
}

void JournalWriter::prefetch() const noexcept { prefetch_to_write(&slot()); }

[[gnu::noinline]] std::optional<std::uint32_t> JournalWriter::take_chunk() {
  if (chain_.size() > 1 && header().finished_chunks.load() > reused_) {
    ++reused_;
    chain_.push_back(chain_.front());
    chain_.pop_front();
    return chain_.back();
  }
  lagging_ = chain_.size() >= kLaggingChunks;
  const auto fresh = static_cast<std::uint32_t>(chain_.size()) + 1;
  if (fresh == chunk_count()) return std::nullopt;
  return chain_.emplace_back(fresh);
}

void JournalWriter::write(std::uint8_t kind, BlockId block, AccountId account) noexcept {
  // Relaxed: the store to `word` below publishes it to the load of `word` in `peek`.
  slot().account.store(account, std::memory_order_relaxed);
  BATON_CRASH_POINT(journal_half_written);
  slot().word =
      (std::uint64_t{sequence()} << kSequenceShift) | (std::uint64_t{kind} << kKindShift) | block;
}

void JournalReader::listen(bool on_any_drop) noexcept {
  const auto attention = on_any_drop ? Attention::wanted : Attention::quiet;
  if (header().attention != attention) header().attention = attention;
}

std::optional<Record> JournalReader::peek() noexcept {
  while (!damaged_) {
    const std::uint64_t word = slot().word;
    const auto age = (sequence() - (word >> kSequenceShift)) & kSequenceMask;
    if (word == 0 || age != 0) {
      damaged_ = word != 0 && age > capacity();
      break;
    }
    const auto kind = static_cast<std::uint8_t>((word >> kKindShift) & kKindMask);
    const auto block = static_cast<BlockId>(word);
    if (!at_last_slot()) {
      const Record record{.kind = Record::Kind{kind}, .block = block, .account = slot().account};
      damaged_ = record.kind < Record::Kind::lend || record.kind > Record::Kind::seal;
      if (!damaged_) return record;
    } else if (kind != kNextChunk || block == 0 || block >= chunk_count()) {
      damaged_ = true;
    } else {
      enter(block);
      header().finished_chunks = ++finished_;
      BATON_CRASH_POINT(journal_chunk_read);
    }
  }
  return std::nullopt;
}

std::uint64_t JournalReader::capacity() const noexcept {
  return std::uint64_t{chunk_count()} * kSlotsPerChunk;
}

}  // namespace baton::detail
