#include "cli/src/perfetto.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <array>
#include <climits>
#include <unordered_map>

#include "baton/detail/text.hpp"
#include "transport/src/os/ids.hpp"

namespace baton::cli {
namespace {

// The numbers of the fields that are used, by message of perfetto_trace.proto.
namespace field {
constexpr int kPacket = 1;
namespace packet {
constexpr int kTimestamp = 8, kSequence = 10, kEvent = 11, kTrack = 60;
}  // namespace packet
namespace track {
constexpr int kId = 1, kName = 2, kProcess = 3, kParent = 5;
}  // namespace track
namespace process {
constexpr int kPid = 1, kCommand = 2, kName = 6;
}  // namespace process
namespace event {
constexpr int kArgument = 4, kType = 9, kTrack = 11, kCategory = 22, kName = 23, kFlow = 47;
}  // namespace event
namespace argument {
constexpr int kBool = 2, kNumber = 3, kName = 10;
}  // namespace argument
}  // namespace field

enum class EventType : std::uint8_t { begin = 1, end = 2, instant = 3 };

/// A message of Protocol Buffers.
class Proto {
 public:
  Proto& number(int field, std::uint64_t value) {
    varint(static_cast<std::uint64_t>(field) << 3);
    varint(value);
    return *this;
  }
  Proto& fixed64(int field, std::uint64_t value) {
    varint((static_cast<std::uint64_t>(field) << 3) | 1);
    for (int shift = 0; shift < 64; shift += 8) bytes_ += static_cast<char>(value >> shift);
    return *this;
  }
  Proto& text(int field, std::string_view value) {
    varint((static_cast<std::uint64_t>(field) << 3) | 2);
    varint(value.size());
    bytes_ += value;
    return *this;
  }
  Proto& message(int field, const Proto& value) { return text(field, value.bytes_); }

  [[nodiscard]] const std::string& bytes() const noexcept { return bytes_; }

 private:
  void varint(std::uint64_t value) {
    for (; value >= 0x80; value >>= 7) bytes_ += static_cast<char>(value | 0x80);
    bytes_ += static_cast<char>(value);
  }

  std::string bytes_;
};

void add_argument(Proto& event, std::string_view name, int kind, std::uint64_t value) {
  event.message(field::event::kArgument,
                Proto().text(field::argument::kName, name).number(kind, value));
}

std::string host_name() {
  std::array<char, HOST_NAME_MAX + 1> name{};
  ::gethostname(name.data(), name.size() - 1);
  return detail::printable(name.data());
}

class PerfettoWriter {
 public:
  PerfettoWriter(const Timeline& timeline, std::ostream& out) : timeline_(timeline), out_(out) {}

  void write() {
    write_summary();
    for (const Timeline::Process& process : timeline_.processes) write_process(process);
    std::uint32_t track = 0;
    for (const Timeline::Slice& slice : timeline_.slices) {
      if (std::exchange(track, slice.track) != slice.track) close_lanes();
      write_slice(slice);
    }
    close_lanes();
  }

 private:
  using Kind = Event::Kind;

  struct Lane {
    std::uint64_t id = 0;
    std::vector<std::int64_t> ends;  // Of the slices that are open, the outermost first.
  };

  void write_packet(Proto& packet) {
    packet.number(field::packet::kSequence, sequence_);
    out_ << Proto().message(field::kPacket, packet).bytes();
  }

  std::uint64_t write_track(Proto& track) {
    write_packet(
        Proto().message(field::packet::kTrack, track.number(field::track::kId, ++last_id_)));
    return last_id_;
  }

  void write_event(std::uint64_t track, std::int64_t time, EventType type, Proto event = {}) {
    event.number(field::event::kType, static_cast<std::uint64_t>(type))
        .number(field::event::kTrack, track);
    write_packet(
        Proto()
            .number(field::packet::kTimestamp, time + timeline_.recording.log.origin().wall_offset)
            .message(field::packet::kEvent, event));
  }

  static Proto named(std::string_view category, std::string_view name) {
    Proto event;
    event.text(field::event::kCategory, category).text(field::event::kName, name);
    return event;
  }

  void write_summary() {
    const Recording& recording = timeline_.recording;
    const auto track =
        write_track(Proto().text(field::track::kName, "baton trace on " + host_name()));
    auto whole = named("recording", "recording");
    add_argument(whole, "dropped_events", field::argument::kNumber, recording.dropped);
    write_event(track, recording.began, EventType::begin, whole);
    for (const auto& gap : recording.gaps) {
      write_event(track, recording.ended, EventType::instant, named("gap", gap));
    }
    write_event(track, recording.ended, EventType::end);
  }

  void write_process(const Timeline::Process& process) {
    // Perfetto takes process 0 for the kernel's. Real ids end at 2^22.
    const auto pid = process.pid != 0 ? process.pid : (1 << 22) + process_ids_.size();
    const auto id = write_track(
        Proto().message(field::track::kProcess,
                        Proto()
                            .number(field::process::kPid, pid)
                            .text(field::process::kCommand, detail::printable(process.command))
                            .text(field::process::kName, detail::printable(process.name))));
    process_ids_.push_back(id);
    if (process.ended == Event::kUnknown) return;
    write_event(id, process.ended, EventType::instant, named("exit", "node ended"));
  }

  /// The events of a lane have to be written in order, where their times are equal.
  void close_until(Lane& lane, std::int64_t time) {
    for (; !lane.ends.empty() && lane.ends.back() <= time; lane.ends.pop_back()) {
      write_event(lane.id, lane.ends.back(), EventType::end);
    }
  }

  void close_lanes() {
    for (Lane& lane : std::exchange(lanes_, {})) close_until(lane, INT64_MAX);
  }

  void write_slice(const Timeline::Slice& slice) {
    const Timeline::Track& track = timeline_.tracks[slice.track];
    while (lanes_.size() <= slice.lane) {
      lanes_.push_back(
          {write_track(Proto()
                           .text(field::track::kName, detail::printable(track.name))
                           .number(field::track::kParent, process_ids_[track.process]))});
    }
    Lane& lane = lanes_[slice.lane];
    close_until(lane, slice.begin);
    Proto event = describe(slice);
    // A flow goes through all the slices that have its id, in order. So a file may lack any of
    // them.
    if (slice.flow != 0) event.fixed64(field::event::kFlow, slice.flow);
    if (slice.kind == Kind::copy)
      add_argument(event, "bytes", field::argument::kNumber, slice.value);
    if (slice.began_earlier) add_argument(event, "began_earlier", field::argument::kBool, 1);
    if (slice.is_unfinished) add_argument(event, "unfinished", field::argument::kBool, 1);
    const bool lasts = slice.end != slice.begin;
    write_event(lane.id, slice.begin, lasts ? EventType::begin : EventType::instant,
                std::move(event));
    if (lasts) lane.ends.push_back(slice.end);
  }

  Proto describe(const Timeline::Slice& slice) {
    const auto [found, is_new] = names_.try_emplace(slice.name);
    if (is_new) found->second = detail::printable(slice.name);
    const std::string& name = found->second;
    switch (slice.kind) {
      case Kind::handler:
        return named("handler", name);
      case Kind::wait: {
        const auto kind = static_cast<detail::Wait::Kind>(slice.value);
        return named("wait", fmt::format("wait for {} {}", awaited_phrase(kind),
                                         kind == detail::Wait::Kind::memory ? "a pool" : name));
      }
      case Kind::copy:
        return named("copy", fmt::format("copy {} ({})", detail::format_bytes(slice.value), name));
      case Kind::tell:
        return named("send", "tell " + name);
      case Kind::ask:
        return named("send", "ask " + name);
      case Kind::reply:
        return named("reply", "reply from " + name);
      case Kind::queued:
        return named("taken", "message taken");
      case Kind::end:
        return named("end", name);
      case Kind::restart:
        return named("restart", "restart " + name);
    }
    return named("unknown", name);
  }

  const Timeline& timeline_;
  std::ostream& out_;
  std::uint64_t last_id_ = detail::random_id();
  std::uint64_t sequence_ = 2 + (detail::random_id() % INT32_MAX);
  std::vector<std::uint64_t> process_ids_;
  std::vector<Lane> lanes_;  // Of the track that is being written.
  std::unordered_map<std::string_view, std::string> names_;
};

}  // namespace

void write_perfetto(const Timeline& timeline, std::ostream& out) {
  PerfettoWriter(timeline, out).write();
}

}  // namespace baton::cli
