#include "actors/src/runtime/recording.hpp"

#include <pthread.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <array>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>

#include "baton/detail/immortal.hpp"

namespace baton::detail::tracing {
namespace {

struct ProcessRecording {
  std::mutex mutex;
  std::uint32_t subscriptions = 0;

  // These change only while `has_recorder` is false and there are no `writers`.
  std::optional<TraceLog> log;
  std::uint64_t id = 0;
  std::uint32_t process = 0;
  std::int64_t clock_shift = 0;

  std::atomic<std::uint32_t> writers{0};
  std::atomic<std::uint64_t> last_flow{0};

  [[nodiscard]] std::int64_t time_of(Deadline time) const noexcept {
    return time.time_since_epoch().count() + clock_shift;
  }
};

ProcessRecording& process_recording();

void leave_recording_in_child() {
  watchers = 0;
  has_recorder = false;
  std::construct_at(&process_recording());  // The old one's lock may be held for good.
}

ProcessRecording& process_recording() {
  static Immortal<ProcessRecording> state;
  return state.value;
}

/// Calls `write` if there is a log, which stays mapped meanwhile.
void with_log(auto write) noexcept {
  if (!is_recording()) return;
  ProcessRecording& state = process_recording();
  ++state.writers;
  if (has_recorder) write(state);
  --state.writers;
}

TraceLog::Position append_from_this_thread(ProcessRecording& state, Event& event) noexcept {
  struct Thread {
    std::uint64_t recording;
    std::uint32_t process;  // After a fork it is another thread.
    std::uint32_t id;
    std::array<char, 16> name;
  };
  static constinit thread_local Thread thread{};
  if (thread.recording != state.id || thread.process != state.process) {
    thread = {state.id, state.process, static_cast<std::uint32_t>(::gettid()), {}};
    ::prctl(PR_GET_NAME, thread.name.data());
  }
  event.fields.process = state.process;
  event.fields.thread = thread.id;
  if (event.fields.actor.node == 0) event.track = thread.name.data();
  return state.log->append(event);
}

}  // namespace

Subscription::Subscription() {
  static constinit std::atomic<bool> has_fork_hook{false};
  process_recording();
  if (!has_fork_hook.exchange(true)) ::pthread_atfork(nullptr, nullptr, leave_recording_in_child);
  ++watchers;
}

Subscription::~Subscription() {
  if (generation_.inherited()) return;
  --watchers;
  ProcessRecording& state = process_recording();
  const std::scoped_lock lock(state.mutex);
  if (!records_ || --state.subscriptions != 0) return;
  has_recorder = false;
  while (state.writers != 0) std::this_thread::yield();
  state.log.reset();
}

Result<void> Subscription::record_into(const Fd& memory, std::uint32_t process) {
  auto log = BATON_TRY(TraceLog::open(memory));
  const TraceLog::Origin origin = log.origin();
  ProcessRecording& state = process_recording();
  const std::scoped_lock lock(state.mutex);
  if (records_ || (state.subscriptions != 0 && state.id != origin.id)) {
    return Error(ErrorKind::refused, "another `baton trace` is recording it");
  }
  records_ = true;
  if (state.subscriptions++ != 0) return {};
  const auto own = TraceLog::Origin::here();
  state.log.emplace(std::move(log));
  state.id = origin.id;
  state.process = process;
  state.clock_shift =
      own.time_namespace == origin.time_namespace ? 0 : own.wall_offset - origin.wall_offset;
  state.last_flow = own.id;
  has_recorder = true;
  return {};
}

bool Span::is_recorded() const noexcept {
  bool is_current = false;
  with_log([&](const ProcessRecording& state) { is_current = state.id == recording_; });
  return is_current;
}

void Span::end() const noexcept {
  with_log([&](ProcessRecording& state) {
    if (state.id == recording_) state.log->set_end(position_, state.time_of(Clock::now()));
  });
}

Span record_begin(Event event) noexcept {
  Span span;
  with_log([&](ProcessRecording& state) {
    event.fields.begin = state.time_of(Clock::now());
    span = {state.id, append_from_this_thread(state, event)};
  });
  return span;
}

void record_instant(Event event) noexcept {
  with_log([&](ProcessRecording& state) {
    event.fields.begin = event.fields.end = state.time_of(Clock::now());
    append_from_this_thread(state, event);
  });
}

void record_past(Event event, Deadline began) noexcept {
  with_log([&](ProcessRecording& state) {
    event.fields.begin = began == kNever ? Event::kUnknown : state.time_of(began);
    event.fields.end = state.time_of(Clock::now());
    append_from_this_thread(state, event);
  });
}

std::uint64_t new_flow() noexcept {
  return process_recording().last_flow += 2;  // It is odd.
}

}  // namespace baton::detail::tracing
