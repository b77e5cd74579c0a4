#include "actors/src/runtime/service_thread.hpp"

#include <algorithm>

#include "actors/src/node/core.hpp"
#include "baton/detail/thread.hpp"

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
  service_->core_.transport().epoll().remove(fd_);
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
  core_.transport().epoll().wake();
  if (thread_.joinable()) thread_.join();
}

Result<ServiceThread::Watch> ServiceThread::watch(const Fd& fd, UniqueFunction<void()> on_event) {
  std::unique_lock lock(mutex_);
  const auto id = ++last_watch_;
  callbacks_.emplace(id, std::make_shared<UniqueFunction<void()>>(std::move(on_event)));
  lock.unlock();
  Watch watch(*this, fd.get(), id);
  BATON_TRY(core_.transport().epoll().add(fd, Epoll::Interest::input,
                                          {.source = Event::Source::other, .id = id}));
  return watch;
}

void ServiceThread::run() {
  Scheduler& scheduler = core_.scheduler();
  while (!stopped_) {
    const bool was_watched = scheduler.is_watched();
    step(std::min({core_.timers().next(), core_.transport().reclaimer().next(),
                   was_watched ? next_tick_ : kNever}));
    const auto now = Clock::now();
    if (was_watched && now < next_tick_) continue;
    if (was_watched) scheduler.tick();
    next_tick_ = now + Scheduler::kTick;
  }
}

bool ServiceThread::step(Deadline deadline) {
  core_.transport().epoll().wait(deadline, events_);
  for (const Event& event : events_) handle(event);
  const bool fired = core_.timers().fire();
  core_.transport().reclaimer().run();
  if (!retry_scheduled_ && core_.transport().take_retry()) schedule_retry();
  return fired || !events_.empty();
}

void ServiceThread::handle(const Event& event) {
  switch (event.source) {
    case Event::Source::wake:
    case Event::Source::peer_socket:
      core_.remotes().accept_links();
      return read_ledger();
    case Event::Source::peer:
      if (core_.peer_monitor().inspect(event.id)) core_.remotes().lose(event.id, "");
      return;
    case Event::Source::link:
      return core_.remotes().on_link_event(event.id, event.hung_up);
    case Event::Source::claims:
      return core_.transport().reclaimer().on_claims_ended();
    case Event::Source::other: {
      std::unique_lock lock(mutex_);
      const auto found = callbacks_.find(event.id);
      const Callback callback = found == callbacks_.end() ? nullptr : found->second;
      lock.unlock();
      if (callback) (*callback)();
    }
  }
}

void ServiceThread::read_ledger() {
  Ledger& ledger = core_.transport().ledger();
  core_.peer_monitor().meet_new_peers();
  ledger.settle();
  core_.transport().tend_slabs();
  core_.gpus().answer_gpu_query();
  auto news = ledger.take_news();
  for (const NodeId offender : news.offenders) {
    core_.remotes().cut(offender, "its journal is damaged");
  }
  if (news.released_tokens.empty()) return;
  core_.remotes().catch_up();  // What a holder sent before it let go comes first.
  for (auto& token : news.released_tokens) core_.lost_senders().token_released(std::move(token));
}

void ServiceThread::schedule_retry() {
  // It backs off only while each retry asks for the next.
  const bool in_a_row = Clock::now() - last_retry_ < Scheduler::kTick;
  retry_delay_ = in_a_row ? std::min(2 * retry_delay_, kLongestRetry) : Scheduler::kTick;
  retry_scheduled_ = true;
  core_.timers().after(retry_delay_, [this] {
    retry_scheduled_ = false;
    core_.transport().flush_accounts();
    core_.remotes().accept_links();
    read_ledger();
    core_.remotes().retry();
    last_retry_ = Clock::now();
  });
}

}  // namespace baton::detail
