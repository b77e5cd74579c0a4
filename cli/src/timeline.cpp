#include "cli/src/timeline.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>
#include <tuple>

#include "actors/src/mailbox/mailbox.hpp"

namespace baton::cli {
namespace {

class TimelineBuilder {
 public:
  explicit TimelineBuilder(const Recording& recording) : timeline_{.recording = recording} {
    std::map<pid_t, std::size_t> by_pid;
    process_of_.resize(recording.nodes.size());
    for (std::size_t index = 0; index < recording.nodes.size(); ++index) {
      const Recording::Node& node = recording.nodes[index];
      if (node.id == 0) continue;
      nodes_[node.id] = index;
      auto& processes = timeline_.processes;
      const auto [known, is_new] = by_pid.emplace(node.process.pid, processes.size());
      const bool is_another = is_new || node.process.pid == 0;
      if (is_another)
        processes.push_back({node.process.pid, node.process.name, node.command, node.left});
      process_of_[index] = is_another ? processes.size() - 1 : known->second;
      auto& ended = processes[process_of_[index]].ended;
      ended = std::min(ended, node.left) == Event::kUnknown ? Event::kUnknown
                                                            : std::max(ended, node.left);
    }
  }

  Timeline build() && {
    recording().log.read([&](const Event& event) { add(event); });
    for (const auto& [actor, event] : ends_) add_end(event);
    for (const NodeStatus& status : recording().last_survey) add_lasting(status);
    for (Timeline::Slice& slice : timeline_.slices) {
      if (slice.is_unfinished) slice.end = std::max(slice.begin, end_of(slice.track));
    }
    assign_lanes(timeline_.slices);
    return std::move(timeline_);
  }

 private:
  using Kind = Event::Kind;
  /// An actor, or a process's index and a thread.
  using TrackKey = std::tuple<ActorId, std::size_t, std::uint32_t>;
  /// What a survey too can tell of an event.
  using EventKey = std::tuple<std::size_t, ActorId, Kind, std::string_view>;

  [[nodiscard]] const Recording& recording() const { return timeline_.recording; }

  void add(Event event) {
    Event::Fields& fields = event.fields;
    if (fields.process >= recording().nodes.size() || recording().nodes[fields.process].id == 0) {
      return;
    }
    if (is_unfinished(event)) unfinished_.insert(key_of(event));
    if (fields.begin > recording().ended) return;
    if (event.kind == Kind::end) return note_end(event);
    const std::pair future(fields.process, fields.value);
    if (event.kind == Kind::ask) asks_[future] = fields.flow;
    if (event.kind == Kind::reply) {
      const auto ask = asks_.extract(future);
      if (!ask.empty()) fields.flow = ask.mapped();
    }
    add_slice(event);
  }

  void add_slice(const Event& event) {
    const Event::Fields& fields = event.fields;
    const bool began_earlier = fields.begin == Event::kUnknown;
    const auto begin = began_earlier ? recording().nodes[fields.process].joined : fields.begin;
    timeline_.slices.push_back({.begin = begin,
                                .end = std::max(begin, fields.end),
                                .flow = fields.flow,
                                .value = fields.value,
                                .call = fields.call,
                                .name = event.name,
                                .track = track_of(event),
                                .kind = event.kind,
                                .began_earlier = began_earlier,
                                .is_unfinished = is_unfinished(event)});
  }

  [[nodiscard]] bool is_unfinished(const Event& event) const {
    return event.fields.end == Event::kUnknown || event.fields.end > recording().ended;
  }

  [[nodiscard]] EventKey key_of(const Event& event) const {
    return {process_of_[event.fields.process], event.fields.actor, event.kind, event.name};
  }

  std::uint32_t track_of(const Event& event) {
    const Event::Fields& fields = event.fields;
    const auto process = process_of_[fields.process];
    const bool is_actor = fields.actor.node != 0;
    const auto key = is_actor ? TrackKey(fields.actor, 0, 0) : TrackKey({}, process, fields.thread);
    const auto [found, is_new] = tracks_.try_emplace(key, timeline_.tracks.size());
    if (!is_new) return found->second;

    std::string name(event.track);
    if (!is_actor)
      name = fields.thread == 0 ? "a thread" : fmt::format("{} (thread {})", name, fields.thread);
    if (is_actor && fields.actor.number == detail::Mailbox::kHosted) {
      timeline_.processes[process].name = name;
    }
    // Perfetto takes tracks of one name for lanes of one track.
    if (const auto count = ++namesakes_[{process, name}]; count > 1) {
      name += fmt::format(" #{}", count);
    }
    timeline_.tracks.push_back({process, std::move(name)});
    return found->second;
  }

  /// Every node that has a ref to an actor may report its end. Its own knows best, and then its
  /// process's parent.
  void note_end(const Event& event) {
    if (!nodes_.contains(event.fields.actor.node)) return;
    const auto rank = [&](const Event& one) {
      return std::pair(is_own(one), static_cast<Cause>(one.fields.value) != Cause::link_lost);
    };
    const auto [known, is_new] = ends_.emplace(event.fields.actor, event);
    if (!is_new && rank(event) > rank(known->second)) known->second = event;
  }

  [[nodiscard]] bool is_own(const Event& event) const {
    return process_of_[nodes_.at(event.fields.actor.node)] == process_of_[event.fields.process];
  }

  void add_end(Event event) {
    const ActorId actor = event.fields.actor;
    // What others know as an actor may be the mailbox of a supervised one.
    const bool is_known = is_own(event) || actor.number == detail::Mailbox::kHosted ||
                          tracks_.contains({actor, 0, 0});
    if (!is_known) return;
    event.fields.process = static_cast<std::uint32_t>(nodes_.at(actor.node));
    add_slice(event);
    track_ends_[timeline_.slices.back().track] = event.fields.begin;
  }

  /// What began before the recording and outlasted it has left no event.
  void add_lasting(const NodeStatus& status) {
    const auto node = nodes_.find(status.node);
    if (node == nodes_.end() || recording().log.dropped() != 0) return;
    std::map<std::uint64_t, std::string_view> names;
    const auto add_for = [&](std::uint64_t number, Event event) {
      event.fields.actor = number != 0 ? ActorId{status.node, number} : ActorId{};
      event.fields.process = static_cast<std::uint32_t>(node->second);
      event.track = names[number];
      if (!unfinished_.contains(key_of(event))) add_slice(event);
    };
    for (const Snapshot::Mailbox& mailbox : status.snapshot.mailboxes) {
      names[mailbox.number] = mailbox.name;
      if (mailbox.method.empty()) continue;
      add_for(mailbox.number, {.kind = Kind::handler, .name = mailbox.method});
    }
    for (const detail::Wait& wait : status.snapshot.waits) {
      if (wait.kind == detail::Wait::Kind::forward) continue;
      add_for(wait.waiter, {.kind = Kind::wait,
                            .fields = {.value = static_cast<std::uint64_t>(wait.kind)},
                            .name = wait.name});
    }
  }

  [[nodiscard]] std::int64_t end_of(std::uint32_t track) const {
    auto end = recording().ended;
    const auto process_ended = timeline_.processes[timeline_.tracks[track].process].ended;
    if (process_ended != Event::kUnknown) end = std::min(end, process_ended);
    const auto own = track_ends_.find(track);
    return own == track_ends_.end() ? end : std::min(end, own->second);
  }

  Timeline timeline_;
  std::map<NodeId, std::size_t> nodes_;  // Indices into the recording's.
  std::vector<std::size_t> process_of_;  // For each of those.
  std::map<TrackKey, std::uint32_t> tracks_;
  std::map<std::pair<std::size_t, std::string>, int> namesakes_;
  std::map<std::pair<std::uint32_t, std::uint64_t>, std::uint64_t> asks_;  // Flows, by future.
  std::map<ActorId, Event> ends_;
  std::map<std::uint32_t, std::int64_t> track_ends_;
  std::set<EventKey> unfinished_;
};

}  // namespace

Timeline Timeline::of(const Recording& recording) { return TimelineBuilder(recording).build(); }

}  // namespace baton::cli
