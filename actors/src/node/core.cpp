#include "actors/src/node/core.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "actors/src/actor/actor.hpp"
#include "actors/src/hosts/handshake.hpp"
#include "actors/src/wind_down/stop_hooks.hpp"
#include "actors/src/wind_down/wind_down.hpp"
#include "transport/src/fork/fork_loans.hpp"
#include "transport/src/os/cpu_limits.hpp"

namespace baton::detail {
namespace {

using Woke = Scheduler::Woke;

constexpr std::uint32_t kMostDefaultThreads = 16;

/// How long a node that is shutting down waits for a slow peer to take its last replies.
constexpr std::chrono::seconds kLastFlush{1};
/// The same while one of them awaits the GPU.
constexpr std::chrono::seconds kLastGpuWork{30};

std::uint32_t default_threads() { return std::min(CpuLimits().cores(), kMostDefaultThreads); }

}  // namespace

Result<std::shared_ptr<Core>> Core::start(NodeOptions options, Mode mode) {
  if (options.threads > NodeOptions::kMaxThreads) {
    return Error(ErrorKind::invalid_argument,
                 fmt::format("a node has at most {} threads, not {}", NodeOptions::kMaxThreads,
                             options.threads));
  }
  if (options.stall_after.length() < Scheduler::kTick) {
    return Error(ErrorKind::invalid_argument, "stall_after must be a millisecond or more");
  }
  if (options.hosts.lost_after.length() < hosts::Greeting::kLeastLostAfter) {
    return Error(ErrorKind::invalid_argument, "lost_after must be 100 ms or more");
  }
  if (options.gpu.sharing > GpuSharing::staging) {
    return Error(ErrorKind::invalid_argument, "gpu.sharing must be best, classic or staging");
  }
  const auto threads = options.threads != 0 ? options.threads : default_threads();
  std::shared_ptr<Core> core;
  auto started = [&]() -> Result<void> {
    try {
      auto transport = BATON_TRY(Transport::create(options.pool_bytes));
      lend_at_fork(transport);
      core = std::make_shared<Core>(std::move(options), transport, mode);
      transport->set_pool_for_copies(std::shared_ptr<Pool>(core, &core->pools_));
      core->pools_.gpus().on_work_done = [weak = std::weak_ptr(core)] {
        const auto node = weak.lock();
        if (!node) return;
        // Sending runs users' codecs and may wait for the completion thread, which this is.
        node->timers_.soon([&remotes = node->remotes_] {
          remotes.flush();
          remotes.notify_room();
        });
      };
      if (mode == Mode::manual) return {};
      core->inspect_server_.open();
      BATON_TRY(core->service_.start());
      return core->scheduler_.start(threads);
    } catch (const std::exception& exception) {
      return Error(ErrorKind::system, fmt::format("cannot start a node: {}", exception.what()));
    }
  }();
  if (started.is_ok()) return core;
  if (core) core->hurry({});
  if (core) core->shutdown();
  return std::move(started).error();
}

Core::Core(NodeOptions options, std::shared_ptr<Transport> transport, Mode mode)
    : Runtime(std::move(options), std::move(transport), mode, *this) {
  if (mode == Mode::manual)
    scheduler_.set_manual([this](Deadline deadline) { return manual_.step(deadline); });
}

void Core::on_event(const Event& event) {
  if (event.source == Event::Source::link) return remotes_.on_link_event(event.id, event.hung_up);
  if (event.source == Event::Source::peer) {
    if (remotes_.peer_monitor().inspect(event.id)) remotes_.lose(event.id, "");
    return;
  }
  remotes_.accept_links();
  read_ledger();
}

void Core::retry() {
  transport_->flush_accounts();
  remotes_.accept_links();
  read_ledger();
  remotes_.retry();
}

void Core::read_ledger() {
  Ledger& ledger = transport_->ledger();
  remotes_.peer_monitor().meet_new_peers();
  ledger.settle();
  transport_->tend_slabs();
  pools_.gpus().answer_gpu_query();

  auto news = ledger.take_news();
  for (const NodeId offender : news.offenders) remotes_.cut(offender, "its journal is damaged");
  if (news.released_tokens.empty()) return;
  remotes_.catch_up();  // What a holder sent before it let go comes first.
  for (auto& token : news.released_tokens) lost_senders_.token_released(std::move(token));
}

void Core::trace(Mailbox& mailbox, Command&& command) {
  hangs_.probes().receive(std::static_pointer_cast<Mailbox>(mailbox.shared_from_this()),
                          std::move(command));
}

std::string Core::hosted_name(NodeId node) {
  if (node != id()) return remotes_.hosted_name(node);
  const auto hosted = registry_.find(Mailbox::kHosted);
  return hosted ? hosted->profile().name : "";
}

void Core::shutdown(UniqueFunction<void()> on_survey) {
  const Actor* actor = Actor::current();
  if (inherited() || (actor != nullptr && &actor->runtime() == this)) return;
  std::call_once(shutdown_, [&] {
    // Another node's handler may own this one, and has to wait like anyone else.
    const auto outer = std::exchange(this_thread, {});
    scheduler_.user_threads().withdraw();
    callbacks_.excuse_if_current();
    wind_down(on_survey);
    end_actors(on_survey);
    // What fails from here on does so only because this node is leaving.
    remotes_.catch_up();
    unread_failures_.close();
    other_hosts_.close();
    losses_.close();
    const auto start = Clock::now();
    // No one event announces room in every ring and socket, and the end of the GPU's work.
    while (!remotes_.flush() &&
           Clock::now() - start < (remotes_.awaits_gpu() ? kLastGpuWork : kLastFlush)) {
      std::this_thread::sleep_for(Scheduler::kTick);
    }
    is_stuck_ = !registry_.is_empty();
    static_cast<void>(await_end_of_actors(kNever));
    scheduler_.stop();
    service_.stop();
    inspect_server_.close();
    threads_.join_all();

    remotes_.close();
    remotes_.peer_monitor().close();
    monitors_.end(true);
    registry_.clear();
    timers_.close();
    callbacks_.close();
    transport_->close();
    pools_.gpus().close();
    this_thread = outer;
    log_.close();
  });
}

void Core::wind_down(const UniqueFunction<void()>& on_survey) {
  if (registry_.is_empty() && remotes_.has_no_children()) return;
  WindDown ending(surveyor_, {.limit = options_.stop_timeout, .is_abandoned = [&] {
                                if (on_survey) on_survey();
                                return is_hurried();
                              }});
  ending.finish_work();
  ending.stop_in_waves();
}

void Core::end_actors(const UniqueFunction<void()>& on_survey) {
  const auto latest = timers_.deadline_after(ChildProcess::kGrace);
  is_closing_ = true;
  const auto surveyor = registry_.find(Mailbox::kSurveyor);
  for (const auto& mailbox : registry_.close()) {
    if (mailbox != surveyor) mailbox->abort({});
  }
  remotes_.dismiss_children();
  if (is_hurried()) await_stop_hooks(surveyor_, on_survey);
  spares_stop_hooks_ = false;
  if (surveyor) surveyor->abort({});
  // In slices: `on_survey` is a heartbeat, which may `hurry`, and a manual clock must not leap.
  constexpr std::chrono::milliseconds kSlice{20};
  while (!await_end_of_actors(timers_.deadline_after(kSlice))) {
    if (timers_.now() < std::min(latest, kill_at_.load())) continue;
    if (!remotes_.has_leaving_children()) break;
    if (on_survey) on_survey();
    // A spawned process that was sent away leaves it to its parent how long that may take.
    if (is_hurried() && !(spares_stop_hooks_ && losses_.parent())) break;
  }
  remotes_.kill_children();
  scheduler_.stand_by(remotes_.changed(), kNever,
                      [&](bool /*last*/) { return remotes_.has_no_children(); });
  if (await_end_of_actors(timers_.deadline_after(5 * kSlice))) return;
  for (const auto& mailbox : registry_.all()) {
    const auto status = mailbox->status(false);
    if (status.kind != MailboxStatus::Kind::actor || mailbox->has_ended()) continue;
    log(LogLevel::error,
        in_quotes(mailbox->profile().name) +
            " is stuck in a handler as its node shuts down: only an actor in a process of its own "
            "can be cut short");
  }
}

bool Core::await_end_of_actors(Deadline deadline) {
  const auto await = [&](Notifier& notifier, auto is_over) {
    return scheduler_.stand_by(notifier, deadline, [&](bool /*last*/) { return is_over(); }) ==
           Woke::ready;
  };
  return await(remotes_.changed(), [&] { return remotes_.has_no_children(); }) &&
         await(registry_.emptied(), [&] { return registry_.is_empty(); });
}

Stats Core::stats() {
  if (inherited()) return {};
  const auto usage = transport_->ledger().usage();
  return {.live_blocks = usage.blocks,
          .live_bytes = usage.bytes,
          .peak_bytes = usage.peak_bytes,
          .pool_bytes = transport_->ledger().budget(),
          .borrowed_blocks = transport_->borrowed_blocks(),
          .pinned_bytes = transport_->pinned_bytes(),
          .bytes_copied = transport_->copies().bytes(),
          .bytes_staged = transport_->bytes_staged(),
          .messages_dropped = dropped_,
          .messages_lost = losses_.count(),
          .asks_expired = expired_,
          .failures_unread = unread_failures_.count(),
          .actors = registry_.actors(),
          .blocked_actors = static_cast<std::uint64_t>(blocked_.load()),
          .stalled_actors = stalls_.count(),
          .deadlocks = hangs_.probes().deadlock_count(),
          .peers = remotes_.linked_count(),
          .restarts = restarts_,
          .hosts = other_hosts_.bridge_count()};
}

}  // namespace baton::detail
