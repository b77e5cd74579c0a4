#include "cli/src/recorder.hpp"

#include <fmt/core.h>
#include <poll.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include <algorithm>
#include <set>

#include "actors/src/inspection/watchers.hpp"

namespace baton::cli {
namespace {

using detail::Clock;
using detail::Watchers;

/// Nothing announces that the log is full.
constexpr std::chrono::milliseconds kLookAtLog{20};

std::int64_t event_time_now() { return Clock::now().time_since_epoch().count(); }

detail::Listener listen_for_new_nodes() {
  for (int index = 0; index < Watchers::kRecorders; ++index) {
    auto listener = detail::Listener::open(Watchers::recorder_address(index), {});
    if (listener.is_ok() || listener.error().kind() != ErrorKind::invalid_argument) {
      return std::move(listener).unwrap();
    }
  }
  throw Error(ErrorKind::exhausted,
              fmt::format("this user has {} recordings under way, which is the most: wait for one",
                          Watchers::kRecorders));
}

std::string not_recorded(const Process& process, std::string_view why) {
  return fmt::format("cannot record {} ({}): {}", detail::in_quotes(process.name), process.pid,
                     detail::printable(why));
}

bool is_alive(pid_t pid) {
  const char state = Process::read(pid).state;
  return state != '?' && state != 'Z';
}

}  // namespace

Recorder::Recorder(Scope scope, std::uint64_t memory_bytes)
    : scope_(std::move(scope)),
      memory_(detail::create_shared_memory("baton-trace", memory_bytes).unwrap()),
      recording_{.log = TraceLog::create(memory_).unwrap(), .began = event_time_now()},
      listener_(listen_for_new_nodes()) {
  for (const pid_t pid : scope_.pids) {
    if (is_alive(pid)) continue;
    throw Error(ErrorKind::not_found, fmt::format("there is no process {}", pid));
  }
  ::sigemptyset(&signals_);
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) ::sigaddset(&signals_, signal);
  signal_queue_ = detail::Fd::open("watch for signals", [&] {
                    return ::signalfd(-1, &signals_, SFD_CLOEXEC | SFD_NONBLOCK);
                  }).unwrap();
  ::pthread_sigmask(SIG_BLOCK, &signals_, nullptr);

  for (const auto& address : detail::InspectAddress::list().unwrap()) {
    if (auto attachment = Attachment::to(address, scope_)) add(*std::move(attachment));
  }
  const auto deadline = Clock::now() + Timeout(Seconds(scope_.timeout_seconds)).length();
  while (awaits_answers() && !is_interrupted_ && Clock::now() < deadline) step(deadline);
  if (!recording_.gaps.empty()) throw Error(ErrorKind::refused, recording_.gaps.front());
}

Recorder::~Recorder() {
  signalfd_siginfo signal{};
  while (::read(signal_queue_.get(), &signal, sizeof(signal)) > 0) {
  }
  ::pthread_sigmask(SIG_UNBLOCK, &signals_, nullptr);
}

std::size_t Recorder::node_count() const {
  std::set<NodeId> ids;  // One that was just starting has two connections.
  for (const auto& node : recording_.nodes) {
    if (node.id != 0) ids.insert(node.id);
  }
  return ids.size();
}

void Recorder::add(Attachment attachment) {
  const auto index = recording_.nodes.size();
  const auto joined = event_time_now();
  const Watchers::Request request{static_cast<std::uint32_t>(index)};
  const int memory = memory_.get();
  const auto sent = attachment.socket.send(std::as_bytes(std::span(&request, 1)), {&memory, 1});
  if (sent.is_err()) {
    if (!is_alive(attachment.process.pid)) return;
    return recording_.gaps.push_back(not_recorded(attachment.process, sent.error().message()));
  }
  recording_.nodes.push_back(
      {.process = attachment.process, .command = attachment.process.command(), .joined = joined});
  sockets_.emplace(index, std::move(attachment.socket));
}

void Recorder::accept_new_nodes() {
  while (true) {
    auto caller = listener_->accept();
    if (caller.is_err() && caller.error().kind() == ErrorKind::refused) continue;
    if (caller.is_err()) {
      recording_.gaps.push_back("cannot record more processes: " + caller.error().message());
      return listener_.reset();
    }
    if (!*caller) return;
    auto process = Process::read(pid_behind(**caller));
    if (scope_.has(process)) add({std::move(process), **std::move(caller)});
  }
}

bool Recorder::read_from(Recording::Node& node, const detail::Socket& socket) {
  Watchers::Answer answer;
  const auto datagram = socket.peek(std::as_writable_bytes(std::span(&answer, 1)));
  if (datagram.is_err()) {
    node.left = event_time_now();
    return false;
  }
  if (!*datagram) return true;
  socket.pop();
  answer.refusal.back() = 0;
  if (answer.version != Watchers::kVersion) {
    recording_.gaps.push_back(not_recorded(
        node.process, "it has another release of Baton: use the command of that release"));
  } else if (answer.refusal.front() != 0) {
    recording_.gaps.push_back(not_recorded(node.process, answer.refusal.data()));
  } else {
    node.id = answer.node;
  }
  return node.id != 0;
}

void Recorder::step(detail::Deadline deadline) {
  std::vector<pollfd> sources{{.fd = signal_queue_.get(), .events = POLLIN},
                              {.fd = listener_ ? listener_->fd().get() : -1, .events = POLLIN}};
  for (const auto& [index, socket] : sockets_) {
    sources.push_back({.fd = socket.fd().get(), .events = POLLIN});
  }
  const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now());
  ::poll(sources.data(), sources.size(), static_cast<int>(std::max(left.count(), 0L)));
  is_interrupted_ = sources[0].revents != 0;
  auto source = sources.begin() + 2;
  for (auto each = sockets_.begin(); each != sockets_.end(); ++source) {
    const bool goes_on =
        source->revents == 0 || read_from(recording_.nodes[each->first], each->second);
    each = goes_on ? std::next(each) : sockets_.erase(each);
  }
  if (sources[1].revents != 0) accept_new_nodes();
}

bool Recorder::awaits_answers() const {
  return std::ranges::any_of(sockets_, [&](const auto& entry) {
    const Recording::Node& node = recording_.nodes[entry.first];
    return node.id == 0 && node.process.state != 'T';
  });
}

bool Recorder::has_scope_ended() const {
  return sockets_.empty() && !scope_.pids.empty() && std::ranges::none_of(scope_.pids, is_alive);
}

void Recorder::run_until(detail::Deadline deadline) {
  while (!is_interrupted_ && recording_.log.dropped() == 0 && Clock::now() < deadline &&
         !has_scope_ended()) {
    step(std::min(deadline, Clock::now() + kLookAtLog));
  }
}

Recording Recorder::finish() && {
  step(Clock::now());
  listener_.reset();
  recording_.ended = event_time_now();
  recording_.dropped = recording_.log.dropped();
  // The nodes still record, so whatever this shows and the log does not began before the recording.
  recording_.last_survey = survey(scope_);
  for (const auto& [index, socket] : std::exchange(sockets_, {})) {
    const Recording::Node& node = recording_.nodes[index];
    if (node.id != 0) continue;
    recording_.gaps.push_back(not_recorded(node.process, "it is stopped, or did not answer"));
  }
  if (recording_.dropped != 0) {
    recording_.gaps.push_back(fmt::format(
        "the memory was full, so the recording ended early and dropped its last {} events: raise "
        "--memory",
        recording_.dropped));
  }
  return std::move(recording_);
}

}  // namespace baton::cli
