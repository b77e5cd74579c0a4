#include "actors/src/discovery/call.hpp"

#include "actors/src/remote/manual_stepper.hpp"
#include "transport/src/peer/address.hpp"

namespace baton::detail {
namespace {

/// A manual node's clock would leap to the deadline before another process could answer.
constexpr std::chrono::seconds kManualAnswerPatience{5};

Result<Packet> await_answer(Runtime& runtime, ManualStepper& manual, const Socket& socket,
                            Deadline deadline) {
  if (runtime.scheduler().is_manual()) {
    manual.run_until_idle();  // It may be calling itself.
    static_cast<void>(socket.wait_readable(Clock::now() + kManualAnswerPatience));
  }
  const auto arrived = std::make_shared<Notifier>();
  const auto watch = BATON_TRY(runtime.service().watch(
      socket.fd(), [arrived, &runtime] { arrived->notify(runtime.futex()); }));
  Result<std::optional<Packet>> answer = std::nullopt;
  const auto woke = runtime.scheduler().stand_by(*arrived, deadline, [&](bool /*last*/) {
    answer = peek_packet(socket);
    return answer.is_err() || answer->has_value();
  });
  if (woke != Scheduler::Woke::ready) {
    return wait_error(woke, "the listener, which may be stopped or out of descriptors", "");
  }
  return *BATON_TRY(std::move(answer));
}

}  // namespace

Result<std::shared_ptr<Peer>> call(Runtime& runtime, ManualStepper& manual,
                                   std::string_view address, Deadline deadline) {
  const auto socket = BATON_TRY(connect_to(address, runtime.options().trusted_users));
  // A listener that has hung up may have said why first.
  const auto sent = send_packet(socket, {.kind = Packet::Kind::wake});
  if (sent.is_err() && sent.error().kind() != ErrorKind::closed) return sent.error();

  auto answer = BATON_TRY(await_answer(runtime, manual, socket, deadline));
  if (answer.kind == Packet::Kind::refusal) {
    return Error(ErrorKind::refused, "the listener refused: " + printable(answer.text));
  }
  if (answer.kind != Packet::Kind::welcome) {
    return Error(ErrorKind::malformed, "the listener did not answer with a welcome");
  }
  return runtime.transport().peers().admit(answer, 0);
}

Result<bool> answer_call(const Peer& self, const Socket& caller) {
  auto packet = peek_packet(caller);
  if (packet.is_ok()) {
    if (!*packet) return false;
    if ((*packet)->kind == Packet::Kind::wake) {
      BATON_TRY(self.present(caller, {.kind = Packet::Kind::welcome}));
      return true;
    }
    packet = Error(ErrorKind::malformed, "the caller did not begin with a wake packet");
  }
  // Whatever its version, the caller can read ours from this.
  static_cast<void>(
      send_packet(caller, {.kind = Packet::Kind::refusal, .text = packet.error().message()}));
  return packet.error();
}

}  // namespace baton::detail
