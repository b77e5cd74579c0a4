// The parent's side of spawning a process.

#include <fmt/core.h>

#include <cerrno>

#include "actors/src/actor.hpp"
#include "actors/src/birth.hpp"
#include "actors/src/channels/failing_senders.hpp"
#include "actors/src/channels/passed_senders.hpp"
#include "actors/src/core.hpp"
#include "actors/src/proxy.hpp"
#include "actors/src/reply_slot.hpp"
#include "actors/src/supervision/supervised_spawn.hpp"
#include "actors/src/this_thread.hpp"

namespace baton::detail {
namespace {

/// The assignment and the arguments, which stay the caller's.
class AssignmentEnvelope final : public Envelope {
 public:
  AssignmentEnvelope(Assignment assignment, FunctionRef<void(Writer)> write_arguments)
      : assignment_(std::move(assignment)), write_arguments_(write_arguments) {
    borrowed = true;
  }

  [[nodiscard]] std::uint64_t type() const override { return wire_id<Assignment>(); }
  void write(const Writer& writer) override {
    auto slots = writer.list(2);
    if (!slots) return;
    Codec<Assignment>::write(slots[0], assignment_);
    write_arguments_(slots[1]);
  }

 private:
  Assignment assignment_;
  FunctionRef<void(Writer)> write_arguments_;
};

Child::Program program_for(const Core& core, const SpawnOptions& options,
                           const Commission& commission, const Socket& socket,
                           const SupervisedSpawn* supervised) {
  Child::Program program{.arguments = commission.command, .environment = options.environment};
  if (!commission.command.empty()) {
    program.path = commission.command.front();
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
  program.environment[Birthright::kVariable] = Birthright{
      .socket = socket.fd().get(),
      .options = {.threads = options.threads,
                  .pool_bytes = options.pool_bytes,
                  .stall_after = core.options().stall_after,
                  .trusted_users = core.options().trusted_users,
                  .gpu = options.gpu,
                  .hosts = core.options().hosts,
                  .stop_timeout =
                      core.options().stop_timeout}}.to_text();
  if (!core.options().inspectable) program.environment.try_emplace(Peephole::kVariable, "0");
  return program;
}

Error failed_to_greet(Child& child, const Error& error) {
  if (error.kind() == ErrorKind::timed_out) {
    return {error.kind(), "the program did not reach Baton's `host` within start_timeout"};
  }
  if (error.kind() != ErrorKind::closed) return error;
  return {ErrorKind::closed, fmt::format("the program {} before its main had called Baton's `host`",
                                         to_string(child.reap(std::chrono::seconds(1))))};
}

/// Probes `proxy` four times in `limit`, and kills its process if one probe sees them all pass.
void kill_when_stalled(const std::shared_ptr<Target>& proxy, std::chrono::nanoseconds limit,
                       std::shared_ptr<ReplySlot> probe = nullptr, int checks = 0) {
  if (proxy->is_closed()) return;
  Core& core = proxy->core();
  if (probe && !probe->is_ready()) core.remotes().catch_up();
  if (!probe || probe->is_ready()) {
    probe = std::make_shared<ReplySlot>(proxy, kNever);
    proxy->obey({.order = Command::Order::probe, .responder = Responder(probe)});
    checks = 0;
  } else if (++checks == StallCheck::kChecksPerStall) {
    core.remotes().kill_process_of(proxy->profile().id, Cause::stalled);
    return;
  }
  core.timers().after(
      std::max<std::chrono::nanoseconds>(limit / StallCheck::kChecksPerStall, Scheduler::kTick),
      [=] { kill_when_stalled(proxy, limit, probe, checks); });
}

template <class Reply>
Result<Reply> ask_reception(Target& reception, Assignment assignment,
                            FunctionRef<void(Writer)> write_arguments, Deadline deadline) {
  AssignmentEnvelope envelope(std::move(assignment), write_arguments);
  const Timeout left = deadline == kNever ? Timeout::never() : deadline - Clock::now();
  return FutureAccess::future<Reply>(request(reception.pin(), envelope, left, true)).get();
}

/// Has the child construct its actor. A supervised one gets its lasting ref, which needs a name.
Result<AnyRef> assign(Target& reception, const SpawnOptions& options, const Commission& commission,
                      FunctionRef<void(Writer)> write_arguments, SupervisedSpawn* supervised,
                      Deadline deadline) {
  Assignment assignment{commission.type,       commission.protocol, options.name,
                        options.mailbox,       options.overflow,    options.dedicated_thread,
                        commission.is_internal};
  if (supervised != nullptr) {
    auto name = options.name.empty() ? commission.type : options.name;
    if (name.empty() && !supervised->pin()) {
      Assignment question = assignment;
      question.asks_for_type = true;
      name = BATON_TRY(ask_reception<std::string>(
          reception, std::move(question), [](const Writer& /*none*/) {}, deadline));
    }
    assignment.lasting_ref = RefAccess::make<AnyRef>(
        BATON_TRY(supervised->lasting_ref(reception.core(), options, name)));
  }
  return ask_reception<AnyRef>(reception, std::move(assignment), write_arguments, deadline);
}

Result<PinPtr> start_child(Core& core, const SpawnOptions& options, const Commission& commission,
                           FunctionRef<void(Writer)> write_arguments) {
  auto* supervised = SupervisedSpawn::take();
  const auto deadline =
      options.start_timeout.is_never() ? kNever : Clock::now() + options.start_timeout.length();
  auto ends = BATON_TRY(Socket::pair());
  const auto child = BATON_TRY(
      Child::start(program_for(core, options, commission, ends.second, supervised), ends.second));
  ends.second = {};
  auto link = Link::greet(core.transport(), std::move(ends.first), deadline);
  if (link.is_err()) return failed_to_greet(*child, link.error());

  const auto peer = (*link)->peer();
  BATON_TRY(core.remotes().adopt(std::move(*link), child,
                                 options.name.empty() ? commission.type : options.name));
  const auto reception = core.remotes().proxy(
      peer, {.id = {.node = peer->id(), .number = Mailbox::kReception}, .name = "its process"});
  auto ref = assign(*reception, options, commission, write_arguments, supervised, deadline);
  channels::note_arguments(write_arguments);
  if (ref.is_err()) {
    channels::report_replaced(channels::senders_in(write_arguments), {.node = peer->id()});
    child->reap(std::chrono::milliseconds(0));
    if (ref.error().kind() != ErrorKind::timed_out) return std::move(ref).error();
    return Error(ErrorKind::timed_out, "the actor was not constructed within start_timeout");
  }

  auto pin = RefAccess::pin(*ref);
  static_cast<void>(pin->target()->watchable());
  if (!options.kill_when_stalled_for.is_never()) {
    kill_when_stalled(pin->target(), options.kill_when_stalled_for.length());
  }
  return pin;
}

}  // namespace

Result<PinPtr> spawn_there(Core& core, const SpawnOptions& options, const Commission& commission,
                           FunctionRef<void(Writer)> write_arguments) {
  if (core.inherited()) return Generation::error();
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
  auto pin = start_child(core, options, commission, write_arguments);
  if (pin.is_ok()) return pin;
  const auto& what = commission.command.empty() ? commission.type : commission.command.front();
  return pin.error().context("cannot spawn " +
                             in_quotes(options.name.empty() ? what : options.name));
}

}  // namespace baton::detail
