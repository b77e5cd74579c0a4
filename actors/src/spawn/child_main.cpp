// The child's side of spawning a process: what `baton::host` does.

#include "actors/src/spawn/child_main.hpp"
#include "actors/src/node/core.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <cstdlib>
#include <functional>
#include <thread>

#include "actors/src/remote/connection.hpp"
#include "actors/src/signals/sigterm_watch.hpp"
#include "actors/src/spawn/placement.hpp"
#include "actors/src/spawn/spawn.hpp"
#include "actors/src/wind_down/wind_down.hpp"
#include "baton/detail/thread.hpp"

namespace baton::detail {
namespace {

constexpr int kFailed = 1;

/// How long an orphan may take over its current message and `on_stop`.
constexpr std::chrono::milliseconds kOrphanGrace{500};
/// How much of that it waits for a SIGTERM that is sent to each process in turn.
constexpr std::chrono::milliseconds kSignalSpread{100};
/// The last resort must work without a free descriptor, so no pidfd tells it of the parent's end.
constexpr std::chrono::milliseconds kLookForParent{50};

/// Holds the parent's spawn request for the main thread.
class SpawnInbox final : public Mailbox {
 public:
  explicit SpawnInbox(Messaging& messaging)
      : Mailbox(messaging, {.id = {.number = kSpawnInbox}, .name = "spawn inbox"}) {}

  /// Null if the parent has gone, or has sent this process away.
  EnvelopePtr await_spawn_request() {
    MailPtr mail;
    runtime().scheduler().wait(changed_, kNever, [&](bool /*last*/) {
      mail = pop().mail;
      return mail || is_closed();
    });
    return as_envelope(std::move(mail));
  }

  void finish(Reason reason) override {
    Mailbox::finish(std::move(reason));
    attend();
  }

 private:
  void attend() override { changed_.notify(runtime().futex()); }
  void on_unreferenced() override {}

  Notifier changed_;
};

/// The way back to the parent for the log, which exists before the link does.
struct LogRelay {
  std::mutex mutex;
  std::weak_ptr<Connection> parent;
  decltype(Hosting::on_orphan_log) without_parent = nullptr;

  void operator()(LogLevel level, std::string_view text) {
    std::unique_lock lock(mutex);
    const auto connection = parent.lock();
    lock.unlock();
    if (connection && !connection->is_closed()) return connection->post_log(level, text);
    if (without_parent != nullptr && level == LogLevel::error) without_parent(level, text);
  }
};

Result<const Hosted*> choose(const Hosting& hosting, const SpawnRequest& spawn_request) {
  const auto& types = hosting.types;
  std::string names;
  for (const Hosted& hosted : types) {
    const auto sound = check_protocol(spawn_request.protocol, hosted.protocol);
    if (hosted.type == spawn_request.type || (spawn_request.type.empty() && types.size() == 1)) {
      BATON_TRY(sound);
      return &hosted;
    }
    if (spawn_request.type.empty() && sound.is_ok()) return &hosted;
    names += (names.empty() ? "" : ", ") + hosted.type;
  }
  if (spawn_request.type.empty()) {
    return Error(ErrorKind::type_mismatch,
                 fmt::format("nothing in the program's {} suits the ref: it has {}",
                             hosting.listing, names));
  }
  return Error(ErrorKind::not_found, fmt::format("add {} to the program's {}, which has {}",
                                                 spawn_request.type, hosting.listing, names));
}

/// It has no actor if the parent has only asked for the type.
Result<NewActor> create_actor(Core& core, const Hosting& hosting, const Reader& request,
                              Responder& parent) {
  const auto parts = BATON_TRY(request.list(2));
  const auto spawn_request = BATON_TRY(decode<SpawnRequest>(parts[0]));
  const Hosted& hosted = *BATON_TRY(choose(hosting, spawn_request));
  if (spawn_request.asks_for_type) {
    answer(parent, hosted.type);
    return NewActor{};
  }
  auto created = NewActor::create(
      core.messaging(),
      {.name = spawn_request.name,
       .mailbox = spawn_request.mailbox,
       .overflow = spawn_request.overflow,
       .dedicated_thread = spawn_request.dedicated_thread || hosting.on_this_thread,
       .max_concurrency = spawn_request.max_concurrency,
       .rank = spawn_request.rank},
      hosted.type, Mailbox::kHosted, spawn_request.is_internal,
      [&] { return hosting.make(core.node(), hosted, parts[1], parent); });
  if (created.is_ok() && spawn_request.lasting_ref) {
    created->actor->set_lasting_ref(RefAccess::strong_ref(*spawn_request.lasting_ref));
  }
  return created;
}

/// Runs the assigned actor to its end.
Result<Reason> run_spawn_request(Core& core, SpawnInbox& spawn_inbox, const Hosting& hosting) {
  auto request = spawn_inbox.await_spawn_request();
  if (!request) return Reason{};
  Result<NewActor> created = Error("the spawn request is empty");
  const auto read = request->consume([&](const Reader& reader) {
    created = create_actor(core, hosting, reader, request->responder);
  });
  if (read.is_err() || created.is_err()) {
    auto error = read.is_err() ? read.error() : created.error();
    request->responder.fail(error);
    return error;
  }
  const auto actor = created->actor;
  if (!actor) return run_spawn_request(core, spawn_inbox, hosting);
  ::prctl(PR_SET_NAME, actor->profile().name.c_str());
  core.transport().self()->pool().record().set_name(actor->profile().name);
  answer(request->responder, RefAccess::make<AnyRef>(std::move(created->strong)));
  request.reset();
  // An order to leave may have come while there was no actor to take it.
  if (spawn_inbox.is_closed()) actor->abort({});
  hosting.on_this_thread ? actor->run_here() : actor->start();
  core.scheduler().stand_by(actor->ended(), kNever,
                            [&](bool /*last*/) { return actor->has_ended(); });
  auto reason = actor->down().reason;
  if (const auto why = actor->dropping_at_end();
      reason.is_normal() && why != channels::Dropping::none) {
    core.remotes().report_all_senders_lost(describe(why));
  }
  return reason;
}

/// Ends the process once `is_due` has held for `kOrphanGrace`, unless it has exited by then. A
/// thread or an exit handler could keep it for good.
void leave_when(std::function<bool()> is_due, int code) {
  auto thread = start_thread("baton-leave", [is_due = std::move(is_due), code] {
    do {
      while (!is_due()) std::this_thread::sleep_for(kLookForParent);
      std::this_thread::sleep_for(kOrphanGrace);
    } while (!is_due());
    ::_exit(code);
  });
  if (thread.is_ok()) thread->detach();
}

void leave_as_orphan(Core& core, SpawnInbox& spawn_inbox) {
  leave_when([] { return true; }, kFailed);
  core.timers().after(kOrphanGrace - kSignalSpread, [] { ::_exit(kFailed); });
  spawn_inbox.abort({});
  if (const auto actor = core.messaging().registry.find(Mailbox::kHosted)) actor->abort({});
  // Now, so that every generation's grace runs at about the same time.
  core.remotes().abandon_children();
}

/// How the actor ended, and what is left of its parent.
struct Served {
  Reason reason;
  std::shared_ptr<Peer> parent;
};

Result<Served> serve(Core& core, Socket& socket, LogRelay& log, const Hosting& hosting) {
  const auto spawn_inbox = std::make_shared<SpawnInbox>(core.messaging());
  const auto open = BATON_TRY(spawn_inbox->open());
  const auto surveyor = BATON_TRY(core.surveyor().open_inbox());
  auto link = BATON_TRY(Link::await_hello(core.transport(), socket));
  auto parents_node = link->peer();
  const auto parent = BATON_TRY(core.remotes().adopt(std::move(link)));
  {
    const std::scoped_lock lock(log.mutex);
    log.parent = parent;
  }
  core.losses().set_parent(parent);
  const auto sigterm = std::make_shared<SigtermWatch>(core.remotes(), std::move(parents_node));
  sigterm->start();
  core.remotes().on_lost(parent->peer_id(), [&core, spawn_inbox, sigterm] {
    core.timers().after(kSignalSpread, [=, &core] {
      if (!sigterm->adopt_orphan()) leave_as_orphan(core, *spawn_inbox);
    });
  });
  auto reason = BATON_TRY(run_spawn_request(core, *spawn_inbox, hosting));
  if (!reason.is_normal()) core.remotes().report_all_senders_lost(to_string(reason));
  parent->post_down(Mailbox::kHosted, reason);
  if (reason.cause == Cause::error || spawn_inbox->is_closed()) core.hurry(WindDown::kPromptGrace);
  // The parent kills a child that lingers, unless it keeps hearing this.
  core.shutdown([&, said_at = Clock::now()]() mutable {
    if (spawn_inbox->is_closed()) core.hurry(WindDown::kPromptGrace);
    core.spare_stop_hooks(spawn_inbox->is_closed());  // The parent decides how long that may take.
    if (Clock::now() - said_at < ChildProcess::kGrace / 10.0) return;
    said_at = Clock::now();
    parent->post_down(Mailbox::kHosted, reason);
  });
  return Served{std::move(reason), sigterm->parent()};
}

}  // namespace

// NOLINTBEGIN(concurrency-mt-unsafe): nothing of Baton's changes the environment once main is past
// `host`.

bool is_spawned_process() { return std::getenv(ChildConfig::kVariable) != nullptr; }

int serve_parent(const std::vector<Hosted>& types) {
  const auto make = [](const Node& /*node*/, const Hosted& hosted, const Reader& arguments,
                       Responder& /*parent*/) { return hosted.make(arguments); };
  return serve_parent(Hosting{.types = types, .make = make});
}

int serve_parent(const Hosting& hosting) {
  auto child_config = ChildConfig::from_text(std::getenv(ChildConfig::kVariable));
  ::unsetenv(ChildConfig::kVariable);
  if (!child_config) return kFailed;
  auto fd = Fd::open("find the parent's socket", [&] {
    return ::fcntl(child_config->socket, F_SETFD, FD_CLOEXEC) == 0 ? child_config->socket : -1;
  });
  if (fd.is_err()) return kFailed;
  Socket socket(std::move(*fd));

  LogRelay log;
  log.without_parent = hosting.on_orphan_log;
  child_config->options.on_log = std::ref(log);
  auto node = Node::start(std::move(child_config->options));
  if (node.is_err()) {
    static_cast<void>(
        send_packet(socket, {.kind = Packet::Kind::refusal, .text = node.error().message()}));
    return kFailed;
  }
  Core& core = NodeAccess::core(*node);
  place_shared_memory(core.transport().self()->pool().fd());
  const pid_t parents_pid = ::getppid();
  const auto served = serve(core, socket, log, hosting);
  const int code = served.is_ok() && served->reason.is_normal() ? 0 : kFailed;
  // The parent kills it before that, and says so, unless it has died with a script in between.
  const auto latest =
      Clock::now() + core.options().stop_timeout.length() + (2 * ChildProcess::kGrace);
  const auto is_due = [=, parent = served.is_ok() ? served->parent : nullptr] {
    // SIGTERM ends the parent first, and the work that is left here should be finished all the
    // same.
    const bool is_orphan = ::getppid() != parents_pid && !SigtermWatch::has_come(parent.get());
    return is_orphan || Clock::now() >= latest;
  };
  leave_when(is_due, code);
  return code;
}

// NOLINTEND(concurrency-mt-unsafe)

}  // namespace baton::detail
