#include "actors/src/runtime/caf_actor.hpp"

#include <caf/actor_config.hpp>
#include <caf/actor_proxy.hpp>
#include <caf/actor_system.hpp>
#include <caf/actor_system_config.hpp>
#include <caf/detail/simple_actor_clock.hpp>
#include <caf/local_actor.hpp>
#include <caf/logger.hpp>
#include <caf/make_actor.hpp>
#include <caf/resumable.hpp>
#include <caf/scheduler/abstract_coordinator.hpp>
#include <caf/system_messages.hpp>
#include <map>
#include <mutex>

#include "actors/src/runtime/scheduler.hpp"

namespace baton::detail {
namespace {

/// Hands CAF's runnable actors to the workers that also poll the rings.
class CafCoordinator final : public caf::scheduler::abstract_coordinator {
 public:
  CafCoordinator(caf::actor_system& system, Scheduler& workers)
      : abstract_coordinator(system), workers_(workers) {}

  void enqueue(caf::resumable* job) override { workers_.enqueue(job); }
  caf::actor_clock& clock() noexcept override { return clock_; }

  // The base class would start a printer, on a thread.
  void start() override {}
  void stop() override { workers_.run_remaining(); }

 private:
  Scheduler& workers_;
  caf::detail::simple_actor_clock clock_;  // Stays empty: see `Timers`.
};

/// A CAF actor that leaves queueing to its job. CAF's own mailbox has no bound, lets a `down_msg`
/// overtake skipped messages, and costs a second allocation for each.
class LocalActor final : public caf::local_actor, public caf::resumable {
 public:
  using caf::local_actor::enqueue;

  explicit LocalActor(caf::actor_config& config) : local_actor(config) {}

  void launch(caf::execution_unit* /*unit*/, bool /*lazy*/, bool /*hide*/) override {
    intrusive_ptr_add_ref(ctrl());
    home_system().scheduler().enqueue(this);
  }

  resume_result resume(caf::execution_unit* /*unit*/, std::size_t max_throughput) override {
    const auto status = job->run(max_throughput);
    if (status == Job::Status::again) return resume_later;
    if (status == Job::Status::idle) return awaiting_message;
    job.reset();
    return done;
  }

  void intrusive_ptr_add_ref_impl() override { intrusive_ptr_add_ref(ctrl()); }
  void intrusive_ptr_release_impl() override { intrusive_ptr_release(ctrl()); }

  /// CAF sends these actors nothing but the `down_msg` of a monitor.
  void enqueue(caf::mailbox_element_ptr element, caf::execution_unit* /*unit*/) override {
    if (!element->content().match_elements<caf::down_msg>()) return;
    const auto& source = element->content().get_as<caf::down_msg>(0).source;
    std::unique_lock lock(monitors_mutex_);
    auto entry = monitors_.extract(caf::actor_cast<caf::actor_control_block*>(source));
    lock.unlock();
    if (entry.empty()) return;
    for (auto& [id, on_down] : entry.mapped()) on_down();
  }

  CafActor::MonitorId watch(caf::actor_control_block* other, UniqueFunction<void()> on_down) {
    std::unique_lock lock(monitors_mutex_);
    const auto id = ++last_monitor_;
    if (ended_) return id;
    const auto [entry, is_first] = monitors_.try_emplace(other);
    entry->second.emplace(id, std::move(on_down));
    lock.unlock();
    if (is_first) monitor(other->get(), caf::message_priority::normal);
    return id;
  }

  void unwatch(caf::actor_control_block* other, CafActor::MonitorId id) {
    Callbacks::node_type callback;  // Destroyed unlocked: it may own what it watched.
    const std::scoped_lock lock(monitors_mutex_);
    const auto entry = monitors_.find(other);
    if (entry == monitors_.end()) return;
    callback = entry->second.extract(id);
    if (!entry->second.empty()) return;
    monitors_.erase(entry);
    demonitor(other->address());
  }

  void end(caf::error reason) {
    std::unique_lock lock(monitors_mutex_);
    ended_ = true;
    const auto monitors = std::exchange(monitors_, {});
    lock.unlock();
    for (const auto& [other, callbacks] : monitors) demonitor(other->address());
    cleanup(std::move(reason), nullptr);
  }

  std::shared_ptr<Job> job;

 private:
  using Callbacks = std::map<CafActor::MonitorId, UniqueFunction<void()>>;

  std::mutex monitors_mutex_;
  std::map<caf::strong_actor_ptr, Callbacks> monitors_;
  CafActor::MonitorId last_monitor_ = 0;
  bool ended_ = false;
};

/// Messages go by way of `Proxy` and its link, so all that CAF does with this is monitor it.
class ProxyActor final : public caf::actor_proxy {
 public:
  using caf::actor_proxy::actor_proxy;
  using caf::actor_proxy::enqueue;

  void enqueue(caf::mailbox_element_ptr /*element*/, caf::execution_unit* /*unit*/) override {}
  void kill_proxy(caf::execution_unit* unit, caf::error reason) override {
    cleanup(std::move(reason), unit);
  }
};

template <class Actor>
caf::actor_control_block* make(caf::actor_system& system) {
  caf::actor_config config;
  return caf::make_actor<Actor, caf::strong_actor_ptr>(system.next_actor_id(), system.node(),
                                                       &system, config)
      .release();
}

LocalActor& as_local(caf::actor_control_block* actor) {
  return *static_cast<LocalActor*>(actor->get());
}

}  // namespace

ActorSystem::ActorSystem(Scheduler& scheduler)
    : config_(std::make_unique<caf::actor_system_config>()) {
  config_->module_factories.emplace_back([&scheduler](caf::actor_system& system) {
    scheduler.attach(system);
    return std::make_unique<CafCoordinator>(system, scheduler).release();
  });
  system_ = std::make_unique<caf::actor_system>(*config_);
  // CAF has left this thread a reference to its logger, for which another's destructor would wait.
  caf::logger::set_current_actor_system(nullptr);
}

ActorSystem::~ActorSystem() = default;

CafActor::CafActor(const ActorSystem& system, Kind kind)
    : actor_(kind == Kind::local ? make<LocalActor>(system.get()) : make<ProxyActor>(system.get())),
      kind_(kind) {}

CafActor::~CafActor() {
  end(true);
  intrusive_ptr_release(actor_);
}

void CafActor::set_job(std::shared_ptr<Job> job) { as_local(actor_).job = std::move(job); }

[[gnu::noinline]] void CafActor::schedule() { as_local(actor_).launch(nullptr, false, true); }

bool CafActor::run_job(std::size_t budget) {
  auto& job = as_local(actor_).job;
  const auto status = job->run(budget);
  // That may destroy this.
  if (status == Job::Status::done) std::exchange(job, nullptr).reset();
  return status == Job::Status::again;
}

CafActor::MonitorId CafActor::monitor(CafActor& other, UniqueFunction<void()> on_down) {
  return as_local(actor_).watch(other.actor_, std::move(on_down));
}

void CafActor::demonitor(const CafActor& other, MonitorId id) {
  as_local(actor_).unwatch(other.actor_, id);
}

void CafActor::end(bool normally) {
  auto reason = normally ? caf::error() : make_error(caf::exit_reason::unknown);
  if (kind_ == Kind::local) {
    as_local(actor_).end(std::move(reason));
  } else {
    static_cast<ProxyActor*>(actor_->get())->kill_proxy(nullptr, std::move(reason));
  }
}

}  // namespace baton::detail
