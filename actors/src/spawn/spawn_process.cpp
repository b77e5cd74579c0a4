// The parent's side of spawning a process.

#include <fmt/core.h>

#include <cerrno>

#include "actors/src/channels/passed_senders.hpp"
#include "actors/src/mailbox/construction_reply.hpp"
#include "actors/src/mailbox/stream_senders.hpp"
#include "actors/src/node/core.hpp"
#include "actors/src/remote/proxy.hpp"
#include "actors/src/spawn/child_environment.hpp"
#include "actors/src/spawn/process_template.hpp"
#include "actors/src/spawn/spawn.hpp"
#include "actors/src/supervision/supervised_spawn.hpp"

namespace baton::detail {
namespace {

/// The spawn request and the arguments, which stay the caller's.
class SpawnRequestEnvelope final : public Envelope {
 public:
  SpawnRequestEnvelope(SpawnRequest spawn_request, FunctionRef<void(Writer)> write_arguments)
      : spawn_request_(std::move(spawn_request)), write_arguments_(write_arguments) {
    borrowed = true;
  }

  [[nodiscard]] std::uint64_t type() const override { return wire_id<SpawnRequest>(); }
  void write(const Writer& writer) override {
    auto slots = writer.list(2);
    if (!slots) return;
    Codec<SpawnRequest>::write(slots[0], spawn_request_);
    write_arguments_(slots[1]);
  }

 private:
  SpawnRequest spawn_request_;
  FunctionRef<void(Writer)> write_arguments_;
};

Result<ChildProcess::Program> program_for(const Runtime& runtime, const SpawnOptions& options,
                                          const SpawnSpec& spec, const Socket& socket,
                                          const SupervisedSpawn* supervised) {
  ChildProcess::Program program{.arguments = spec.command};
  program.environment = BATON_TRY(child_environment(options));
  if (!spec.command.empty()) {
    program.path = spec.command.front();
  } else if (!options.executable.empty()) {
    program.path = options.executable;
    program.arguments = {options.executable};
  } else if (supervised != nullptr && !supervised->own_executable().empty()) {
    program.path = supervised->own_executable();
    program.arguments = {program_invocation_name};
  } else {
    program.path =
        "/proc/self/exe";  // The very file that is running, even if it has been replaced.
    program.arguments = {program_invocation_name};
  }
  program.environment[ChildConfig::kVariable] = ChildConfig{
      .socket = socket.fd().get(),
      .options = {
          .threads = options.threads,
          .pool_bytes = options.pool_bytes,
          .stall_after = runtime.options().stall_after,
          .trusted_users = runtime.options().trusted_users,
          .gpu = options.gpu,
          .hosts = runtime.options().hosts,
          .stop_timeout =
              runtime.options().stop_timeout}}.to_text();
  if (!runtime.options().inspectable)
    program.environment.try_emplace(InspectServer::kVariable, "0");
  return program;
}

Result<std::shared_ptr<ChildProcess>> start_process(Runtime& runtime, const SpawnOptions& options,
                                                    const SpawnSpec& spec, const Socket& socket,
                                                    const SupervisedSpawn* supervised,
                                                    Deadline deadline) {
  const bool is_restart = supervised != nullptr && supervised->strong_ref();
  const auto placement = BATON_TRY(Placement::of(options, is_restart));
  const auto program = BATON_TRY(program_for(runtime, options, spec, socket, supervised));
  if (!spec.process_template) return placement.start(program, socket);
  return spec.process_template->start(
      {runtime, options.name, spec.preload, program, placement, socket, deadline});
}

Error failed_to_greet(ChildProcess& child, const Error& error) {
  if (error.kind() == ErrorKind::timed_out) {
    return {error.kind(), "the program did not reach Baton's `host` within start_timeout"};
  }
  if (error.kind() != ErrorKind::closed) return error;
  return {ErrorKind::closed, fmt::format("the program {} before its main had called Baton's `host`",
                                         to_string(child.reap(std::chrono::seconds(1))))};
}

/// Probes `proxy` four times in `limit`, and kills its process if one probe sees them all pass.
void kill_when_stalled(Remotes& remotes, const std::shared_ptr<Target>& proxy,
                       std::chrono::nanoseconds limit, std::shared_ptr<ReplySlot> probe = nullptr,
                       int checks = 0) {
  if (proxy->is_closed()) return;
  if (probe && !probe->is_ready()) remotes.catch_up();
  if (!probe || probe->is_ready()) {
    probe = std::make_shared<ReplySlot>(proxy, kNever);
    proxy->obey({.order = Command::Order::probe, .responder = Responder(probe)});
    checks = 0;
  } else if (is_debugger_at_prompt()) {
    checks = 0;
  } else if (++checks == Stalls::kChecksPerStall) {
    remotes.kill_process_of(proxy->profile().id, Cause::stalled);
    return;
  }
  remotes.runtime().timers().after(
      std::max<std::chrono::nanoseconds>(limit / Stalls::kChecksPerStall, Scheduler::kTick),
      [=, &remotes] { kill_when_stalled(remotes, proxy, limit, probe, checks); });
}

template <class Reply>
Result<Reply> ask_spawn_inbox(Target& spawn_inbox, SpawnRequest spawn_request,
                              FunctionRef<void(Writer)> write_arguments, Deadline deadline) {
  SpawnRequestEnvelope envelope(std::move(spawn_request), write_arguments);
  const Timeout left = deadline == kNever ? Timeout::never() : deadline - Clock::now();
  auto slot = ReplySlot::make(spawn_inbox.shared_from_this(), kNever);
  envelope.responder = Responder(slot);
  BATON_TRY(send(spawn_inbox.strong_ref(), envelope, left));
  return take_construction_reply<Reply>(std::move(slot), deadline);
}

/// Has the child construct its actor. A supervised one gets its lasting ref, which needs a name.
Result<AnyRef> assign(Target& spawn_inbox, const SpawnOptions& options, const SpawnSpec& spec,
                      FunctionRef<void(Writer)> write_arguments, SupervisedSpawn* supervised,
                      Deadline deadline) {
  SpawnRequest spawn_request{spec.type,
                             spec.protocol,
                             options.name,
                             options.mailbox,
                             options.overflow,
                             options.dedicated_thread,
                             options.max_concurrency,
                             options.rank,
                             spec.is_internal};
  if (supervised != nullptr) {
    auto name = options.name.empty() ? spec.type : options.name;
    if (name.empty() && !supervised->strong_ref()) {
      SpawnRequest question = spawn_request;
      question.asks_for_type = true;
      name = BATON_TRY(ask_spawn_inbox<std::string>(
          spawn_inbox, std::move(question), [](const Writer& /*none*/) {}, deadline));
    }
    spawn_request.lasting_ref = RefAccess::make<AnyRef>(
        BATON_TRY(supervised->lasting_ref(spawn_inbox.messaging(), options, name)));
  }
  return ask_spawn_inbox<AnyRef>(spawn_inbox, std::move(spawn_request), write_arguments, deadline);
}

Result<StrongRefPtr> start_child(Remotes& remotes, const SpawnOptions& options,
                                 const SpawnSpec& spec, FunctionRef<void(Writer)> write_arguments) {
  auto* supervised = SupervisedSpawn::take();
  const auto deadline =
      options.start_timeout.is_never() ? kNever : Clock::now() + options.start_timeout.length();
  auto ends = BATON_TRY(Socket::pair());
  const auto child =
      BATON_TRY(start_process(remotes.runtime(), options, spec, ends.second, supervised, deadline));
  ends.second = {};
  auto link = Link::greet(remotes.runtime().transport(), std::move(ends.first), deadline);
  if (link.is_err()) return failed_to_greet(*child, link.error());

  const auto peer = (*link)->peer();
  BATON_TRY(
      remotes.adopt(std::move(*link), child, options.name.empty() ? spec.type : options.name));
  const auto spawn_inbox = remotes.proxy(
      peer, {.id = {.node = peer->id(), .number = Mailbox::kSpawnInbox}, .name = "its process"});
  auto ref = assign(*spawn_inbox, options, spec, write_arguments, supervised, deadline);
  channels::note_arguments(write_arguments);
  if (ref.is_err()) {
    channels::report_replaced(channels::senders_in(write_arguments), {.node = peer->id()});
    child->reap(std::chrono::milliseconds(0));
    const bool was_raised = !ErrorAccess::details(ref.error()).empty();
    if (was_raised || ref.error().kind() != ErrorKind::timed_out) return std::move(ref).error();
    return Error(ErrorKind::timed_out, "the actor was not constructed within start_timeout");
  }

  auto strong = RefAccess::strong_ref(*ref);
  static_cast<void>(strong->target()->watchable());
  if (!options.kill_when_stalled_for.is_never()) {
    kill_when_stalled(remotes, strong->target(), options.kill_when_stalled_for.length());
  }
  return strong;
}

}  // namespace

Result<StrongRefPtr> spawn_there(const Node& node, const SpawnOptions& options,
                                 const SpawnSpec& spec, FunctionRef<void(Writer)> write_arguments) {
  Remotes& remotes = NodeAccess::core(node).remotes();
  if (remotes.runtime().inherited()) return Generation::error();
  BATON_TRY(check(options));
  if (options.threads > NodeOptions::kMaxThreads) {
    return Error(ErrorKind::invalid_argument,
                 fmt::format("a node has at most {} threads", NodeOptions::kMaxThreads));
  }
  if (this_thread.worker_of != nullptr) {
    return wait_error(Scheduler::Woke::would_block, "a process to start",
                      "do it outside the handler");
  }
  if (is_spawned_process()) {
    // Otherwise each child would run main again, and spawn another.
    return Error(ErrorKind::invalid_argument,
                 "this process was spawned to host an actor: begin main with Baton's `host`");
  }
  auto strong = start_child(remotes, options, spec, write_arguments);
  if (strong.is_ok()) return strong;
  const auto& what = spec.command.empty() ? spec.type : spec.command.front();
  return strong.error().context("cannot spawn " +
                                in_quotes(options.name.empty() ? what : options.name));
}

}  // namespace baton::detail
