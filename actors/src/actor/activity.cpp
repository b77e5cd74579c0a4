#include "actors/src/actor/activity.hpp"

#include <array>
#include <functional>
#include <mutex>
#include <string>

#include "actors/src/mailbox/trace_events.hpp"
#include "baton/detail/envelope.hpp"

namespace baton::detail {

struct HandlerSpan::Call {
  const char* method;
  std::shared_ptr<MethodTimes> times;
  tracing::Span span;
  Deadline began = Clock::now();
  Generation generation;
};

void HandlerSpan::End::operator()(Call* call) const noexcept {
  if (call->generation.inherited()) return;
  const std::unique_ptr<Call> ended(call);
  call->span = {};
  call->times->add(call->method, Clock::now() - call->began);
}

std::uint64_t HandlerSpan::position() const noexcept { return call_ ? call_->span.position() : 0; }

[[gnu::noinline]] void Activity::take_flow(Envelope& message) noexcept {
  // If the handler passes the envelope on, that is another send.
  const auto flow = std::exchange(message.trace_flow, 0);
  if (tracing::is_recording()) flow_ = flow;
}

[[gnu::noinline]] void Activity::open_span(const char* method) {
  span_ = {};
  if (!tracing::is_visible(actor_)) return;
  if (!times_) {
    const std::scoped_lock lock(times_mutex_);
    times_ = std::make_shared<MethodTimes>();
  }
  auto event = tracing::event_of(&actor_, tracing::Event::Kind::handler, method);
  event.fields.flow = std::exchange(flow_, 0);
  span_.call_.reset(std::make_unique<HandlerSpan::Call>(
                        HandlerSpan::Call{method, times_, tracing::record_begin(event)})
                        .release());
}

[[gnu::noinline]] void Activity::close_span() noexcept {
  end_span(span_, method());
  if (flow_ == 0) return;
  auto event = tracing::event_of(&actor_, tracing::Event::Kind::queued, {});
  event.fields.flow = std::exchange(flow_, 0);
  if (tracing::is_visible(actor_)) tracing::record_instant(event);
}

void Activity::end_span(HandlerSpan& span, const char* method) const noexcept {
  const bool is_recorded = span && span.call_->span.is_recorded();
  span = {};
  if (!tracing::is_recording() || is_recorded || method == nullptr ||
      !tracing::is_visible(actor_)) {
    return;
  }
  tracing::record_past(tracing::event_of(&actor_, tracing::Event::Kind::handler, method), kNever);
}

MethodTimes::ByMethod Activity::method_times() const {
  std::unique_lock lock(times_mutex_);
  const auto times = times_;
  lock.unlock();
  return times ? times->read() : MethodTimes::ByMethod();
}

// It takes no lock, which a fork could leave held.
const char* lasting_name(std::string_view name) {
  struct Entry {
    std::string name;
    const Entry* next;
  };
  static constinit std::array<std::atomic<const Entry*>, 256> lists{};
  auto& list = lists.at(std::hash<std::string_view>()(name) % lists.size());
  for (const Entry* entry = list; entry != nullptr; entry = entry->next) {
    if (entry->name == name) return entry->name.c_str();
  }
  auto added = std::make_unique<Entry>(Entry{std::string(name), list});
  while (!list.compare_exchange_weak(added->next, added.get())) {
  }
  return added.release()->name.c_str();
}

}  // namespace baton::detail
