#include "actors/src/runtime/service_thread.hpp"

#include <algorithm>

#include "actors/src/runtime/scheduler.hpp"
#include "actors/src/runtime/timers.hpp"
#include "baton/detail/thread.hpp"
#include "transport/src/ledger/transport.hpp"

namespace baton::detail {
namespace {

constexpr std::chrono::milliseconds kLongestRetry{32};

}  // namespace

ServiceThread::Watch& ServiceThread::Watch::operator=(Watch other) noexcept {
  std::swap(service_, other.service_);
  std::swap(fd_, other.fd_);
  std::swap(id_, other.id_);
  return *this;
}

ServiceThread::Watch::~Watch() {
  if (service_ == nullptr) return;
  service_->transport_.epoll().remove(fd_);
  std::unique_lock lock(service_->mutex_);
  const auto callback = service_->callbacks_.extract(id_);
  lock.unlock();
}

Result<void> ServiceThread::start() {
  thread_ = BATON_TRY(start_thread("baton-service", [this] { run(); }));
  return {};
}

void ServiceThread::stop() {
  stopped_ = true;
  transport_.epoll().wake();
  if (thread_.joinable()) thread_.join();
}

Result<ServiceThread::Watch> ServiceThread::watch(const Fd& fd, UniqueFunction<void()> on_event) {
  std::unique_lock lock(mutex_);
  const auto id = ++last_watch_;
  callbacks_.emplace(id, std::make_shared<UniqueFunction<void()>>(std::move(on_event)));
  lock.unlock();
  Watch watch(*this, fd.get(), id);
  BATON_TRY(transport_.epoll().add(fd, Epoll::Interest::input,
                                   {.source = Event::Source::other, .id = id}));
  return watch;
}

void ServiceThread::run() {
  while (!stopped_) {
    const bool was_watched = scheduler_.is_watched();
    step(std::min(
        {timers_.next(), transport_.reclaimer().next(), was_watched ? next_tick_ : kNever}));
    const auto now = Clock::now();
    if (was_watched && now < next_tick_) continue;
    if (was_watched) scheduler_.tick();
    next_tick_ = now + Scheduler::kTick;
  }
}

bool ServiceThread::step(Deadline deadline) {
  transport_.epoll().wait(deadline, events_);
  for (const Event& event : events_) handle(event);
  const bool fired = timers_.fire();
  transport_.reclaimer().run();
  if (!retry_scheduled_ && transport_.take_retry()) schedule_retry();
  return fired || !events_.empty();
}

void ServiceThread::handle(const Event& event) {
  switch (event.source) {
    case Event::Source::claims:
      return transport_.reclaimer().on_claims_ended();
    case Event::Source::other: {
      std::unique_lock lock(mutex_);
      const auto found = callbacks_.find(event.id);
      const Callback callback = found == callbacks_.end() ? nullptr : found->second;
      lock.unlock();
      if (callback) (*callback)();
      return;
    }
    default:
      return handler_.on_event(event);
  }
}

void ServiceThread::schedule_retry() {
  // It backs off only while each retry asks for the next.
  const bool in_a_row = Clock::now() - last_retry_ < Scheduler::kTick;
  retry_delay_ = in_a_row ? std::min(2 * retry_delay_, kLongestRetry) : Scheduler::kTick;
  retry_scheduled_ = true;
  timers_.after(retry_delay_, [this] {
    retry_scheduled_ = false;
    handler_.retry();
    last_retry_ = Clock::now();
  });
}

}  // namespace baton::detail
