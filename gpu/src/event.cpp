#include "baton/gpu/event.hpp"

#include <fmt/core.h>

#include <cstring>
#include <map>

#include "gpu/src/event_state.hpp"
#include "gpu/src/fence.hpp"
#include "gpu/src/stream_state.hpp"

namespace baton {
namespace detail {
namespace {

/// This process's interprocess events, because the driver lets no process open its own.
class OwnEvents {
 public:
  static OwnEvents& get() {
    static OwnEvents& immortal = *std::make_unique<OwnEvents>().release();
    return immortal;
  }

  void add(const std::shared_ptr<EventState>& state) {
    const std::scoped_lock lock(mutex_);
    events_[state->ticket->handle] = state;
  }

  void remove(const cu::IpcHandle& handle) {
    const std::scoped_lock lock(mutex_);
    events_.erase(handle);
  }

  Result<gpu::Event> find(const cu::IpcHandle& handle) {
    const std::scoped_lock lock(mutex_);
    const auto found = events_.find(handle);
    auto state = found == events_.end() ? nullptr : found->second.lock();
    if (!state) return Error(ErrorKind::not_found, "the event has been destroyed");
    return EventAccess::make(std::move(state));
  }

 private:
  std::mutex mutex_;
  std::map<cu::IpcHandle, std::weak_ptr<EventState>> events_;
};

unsigned flags_for(gpu::EventKind kind) {
  if (kind == gpu::EventKind::timing) return 0;
  return cu::kEventWithoutTiming | (kind == gpu::EventKind::plain ? 0 : cu::kEventInterprocess);
}

}  // namespace

EventState::~EventState() {
  if (Driver::is_forked()) return;
  if (ticket && ticket->process == driver().process()) OwnEvents::get().remove(ticket->handle);
  const ContextScope scope(gpu);
  driver().destroy_event(handle);
}

Result<EventTicket> EventTicket::from_bytes(std::span<const std::byte> bytes) {
  EventTicket ticket{.magic = 0};
  if (bytes.size() == sizeof ticket) std::memcpy(&ticket, bytes.data(), sizeof ticket);
  if (ticket.magic != EventTicket::kMagic) {
    return Error(ErrorKind::malformed, "these bytes are not from Event::to_bytes");
  }
  return ticket;
}

Result<gpu::Event> EventAccess::import(std::span<const std::byte> bytes, StorageRef anchor) {
  const auto ticket = BATON_TRY(EventTicket::from_bytes(bytes));
  const Gpu& gpu = *BATON_TRY(Gpu::open(ticket.uuid, "the event"));
  if (ticket.process == driver().process()) return OwnEvents::get().find(ticket.handle);

  const ContextScope scope(gpu);
  cu::Event handle = nullptr;
  BATON_TRY(check(driver().open_event(&handle, ticket.handle), "open another process's event"));
  auto state = std::make_shared<EventState>(gpu, handle);
  state->ticket = ticket;
  state->anchor = std::move(anchor);
  return make(std::move(state));
}

Result<bool> has_finished(cu::Code code) {
  if (code == cu::Code::not_ready) return false;
  BATON_TRY(check(code, "follow work on a GPU"));
  return true;
}

}  // namespace detail

namespace gpu {

namespace cu = detail::cu;
using detail::check;
using detail::ContextScope;
using detail::driver;

Result<Event> Event::create(Device device, EventKind kind) {
  const detail::Gpu& gpu = *BATON_TRY(detail::Gpu::open(device));
  if (kind == EventKind::interprocess && !gpu.has_classic_ipc) {
    return Error(ErrorKind::unsupported, to_string(device) + " has no interprocess events");
  }
  const ContextScope scope(gpu);
  cu::Event handle = nullptr;
  BATON_TRY(check(driver().create_event(&handle, detail::flags_for(kind)), "create an event"));
  auto state = std::make_shared<detail::EventState>(gpu, handle);
  if (kind == EventKind::interprocess) {
    detail::EventTicket ticket{.process = driver().process(), .uuid = gpu.uuid};
    BATON_TRY(check(driver().export_event(&ticket.handle, handle), "export an event"));
    state->ticket = ticket;
    state->anchor = detail::StorageRef(*std::make_unique<detail::EventAnchor>(state).release());
    detail::OwnEvents::get().add(state);
  }
  return Event(std::move(state));
}

Result<Event> Event::from_bytes(std::span<const std::byte> bytes) {
  return detail::EventAccess::import(bytes, {});
}

Device Event::device() const noexcept { return state_->gpu.device; }

Result<void> Event::record(const Stream& stream) const {
  if (stream.device() != device()) {
    return Error(ErrorKind::invalid_argument,
                 fmt::format("an event of {} cannot be recorded on a stream of {}",
                             to_string(device()), to_string(stream.device())));
  }
  const ContextScope scope(state_->gpu);
  return check(driver().record_event(state_->handle, detail::StreamAccess::state(stream).handle),
               "record an event");
}

Result<bool> Event::is_done() const {
  const ContextScope scope(state_->gpu);
  return detail::has_finished(driver().query_event(state_->handle));
}

Result<void> Event::synchronize(Timeout timeout) const {
  return detail::poll_until([&] { return is_done(); }, timeout);
}

Result<std::chrono::nanoseconds> Event::elapsed_since(const Event& start) const {
  if (start.device() != device()) {
    return Error(ErrorKind::invalid_argument,
                 fmt::format("time cannot be measured from {} to {}: use events of one GPU",
                             to_string(start.device()), to_string(device())));
  }
  const ContextScope scope(state_->gpu);
  float milliseconds = 0;
  const auto code = driver().elapsed(&milliseconds, start.state_->handle, state_->handle);
  if (code == cu::Code::not_ready) {
    return Error(ErrorKind::would_block, "an event is not done yet: synchronize it first");
  }
  if (code == cu::Code::invalid_handle) {
    return Error(ErrorKind::invalid_argument,
                 "both events must be created with EventKind::timing, and recorded");
  }
  BATON_TRY(check(code, "time work on a GPU"));
  return std::chrono::round<std::chrono::nanoseconds>(
      std::chrono::duration<double, std::milli>(milliseconds));
}

Result<std::vector<std::byte>> Event::to_bytes() const {
  if (!state_->ticket) {
    return Error(ErrorKind::invalid_argument,
                 "an event can leave its process only if it is created with "
                 "EventKind::interprocess");
  }
  const auto bytes = std::as_bytes(std::span(&*state_->ticket, 1));
  return std::vector(bytes.begin(), bytes.end());
}

}  // namespace gpu
}  // namespace baton
