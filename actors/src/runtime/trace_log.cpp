#include "actors/src/runtime/trace_log.hpp"

#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>
#include <atomic>
#include <chrono>

#include "baton/time.hpp"
#include "transport/src/os/ids.hpp"

namespace baton::detail::tracing {
namespace {

/// Raise it with any change to the layout.
constexpr std::uint64_t kLogVersion = 1;
constexpr std::uint64_t kFirstRecord = 2 * kCacheLine;
constexpr std::uint64_t kRecordAlignment = 8;

constexpr std::uint64_t aligned_for_record(std::uint64_t bytes) {
  return (bytes + kRecordAlignment - 1) & ~(kRecordAlignment - 1);
}

}  // namespace

struct TraceLog::Header {
  std::uint64_t version;
  Origin origin;
  alignas(kCacheLine) std::atomic<std::uint64_t> used;
  std::atomic<std::uint64_t> dropped;
};

/// The texts follow it. A writer sets `size` first and `is_complete` last, so whatever a killed one
/// leaves is either all zeros or says how much to skip.
struct TraceLog::Record {
  std::atomic<std::uint32_t> size;
  std::atomic<std::uint8_t> is_complete;
  Event::Kind kind;
  std::uint8_t track_bytes;
  std::uint8_t name_bytes;
  Event::Fields fields;
};

TraceLog::Origin TraceLog::Origin::here() {
  struct stat status{};
  ::stat("/proc/self/ns/time", &status);
  const std::chrono::nanoseconds wall = std::chrono::system_clock::now().time_since_epoch();
  return {.id = random_id() | 1,
          .time_namespace = status.st_ino,
          .wall_offset = (wall - Clock::now().time_since_epoch()).count()};
}

Result<TraceLog> TraceLog::map(const Fd& memory) {
  static_assert(sizeof(Header) <= kFirstRecord);
  const auto size = BATON_TRY(sealed_size(memory));
  if (size <= kFirstRecord) return Error(ErrorKind::malformed, "the recording has no memory");
  auto mapping = BATON_TRY(Mapping::map(memory, size));
  ::madvise(mapping.data(), size, MADV_DONTFORK);
  ::madvise(mapping.data(), size, MADV_DONTDUMP);
  return TraceLog(std::move(mapping));
}

Result<TraceLog> TraceLog::create(const Fd& memory) {
  auto log = BATON_TRY(map(memory));
  log.header().version = kLogVersion;
  log.header().origin = Origin::here();
  return log;
}

Result<TraceLog> TraceLog::open(const Fd& memory) {
  auto log = BATON_TRY(map(memory));
  if (log.header().version == kLogVersion) return log;
  return Error(ErrorKind::refused,
               "it has another release of Baton: use the command of that release");
}

TraceLog::Header& TraceLog::header() const noexcept { return mapping_.at<Header>(0); }

const TraceLog::Origin& TraceLog::origin() const noexcept { return header().origin; }

std::uint64_t TraceLog::dropped() const noexcept { return header().dropped; }

TraceLog::Position TraceLog::append(const Event& event) noexcept {
  const auto track = event.track.substr(0, kMaxTextBytes);
  const auto name = event.name.substr(0, kMaxTextBytes);
  const auto size = aligned_for_record(sizeof(Record) + track.size() + name.size());
  const std::uint64_t room = mapping_.size() - kFirstRecord;
  const std::uint64_t used = header().used.fetch_add(size) & ~(kRecordAlignment - 1);
  if (used > room || size > room - used) {
    ++header().dropped;
    return 0;
  }
  const Position position = kFirstRecord + used;
  auto& record = mapping_.at<Record>(position);
  record.size = static_cast<std::uint32_t>(size);
  record.kind = event.kind;
  record.track_bytes = static_cast<std::uint8_t>(track.size());
  record.name_bytes = static_cast<std::uint8_t>(name.size());
  record.fields = event.fields;
  std::ranges::copy(name,
                    std::ranges::copy(track, &mapping_.at<char>(position + sizeof(Record))).out);
  record.is_complete.store(1, std::memory_order_release);  // Pairs with the load in `read`.
  return position;
}

void TraceLog::set_end(Position position, std::int64_t time) noexcept {
  // Relaxed: a reader that misses it takes the event to have lasted.
  std::atomic_ref(mapping_.at<Record>(position).fields.end).store(time, std::memory_order_relaxed);
}

void TraceLog::read(FunctionRef<void(const Event&)> visit) const {
  const auto end = kFirstRecord + std::min(header().used.load(), mapping_.size() - kFirstRecord);
  for (Position position = kFirstRecord; position + sizeof(Record) <= end;) {
    const auto& record = mapping_.at<Record>(position);
    const std::uint64_t size = record.size;
    if (size > end - position) return;
    if (record.is_complete != 0) {
      const std::size_t track = record.track_bytes;
      const std::size_t name = record.name_bytes;
      if (sizeof(Record) + track + name > size) return;
      const auto* text = reinterpret_cast<const char*>(mapping_.data() + position + sizeof(Record));
      Event event{record.kind, record.fields, {text, track}, {text + track, name}};
      if (event.kind == Event::Kind::handler) event.fields.call = position;
      visit(event);
    }
    position += std::max(aligned_for_record(size), kRecordAlignment);
  }
}

}  // namespace baton::detail::tracing
