#include "baton/detail/dependent_call.hpp"

#include "actors/src/actor/actor.hpp"
#include "actors/src/mailbox/awaited_replies.hpp"

namespace baton::detail {
namespace {

bool is_the_running_actor(const Target& target) {
  const Actor* const actor = Actor::current();
  return actor != nullptr && (&target == actor || actor->is_supervised_as(target));
}

}  // namespace

DependentCall::DependentCall(const StrongRefPtr& to)
    : awaited_(std::make_shared<AwaitedReplies>()) {
  if (usable(to).is_err()) return;  // So does the send fail.
  to_ = to->target();
  ++to_->call_lines().uses;
}

DependentCall::~DependentCall() {
  if (to_) --to_->call_lines().uses;
}

UniqueFunction<void()> DependentCall::expect(const ReplySlot& reply) {
  if (reply.is_ready()) return [] {};
  const ActorId source = reply.source()->profile().id;
  awaited_->add(source);
  awaited_->needs_sender |= is_the_running_actor(*reply.source());
  return [awaited = awaited_, source] { awaited->note_arrival(source); };
}

void DependentCall::await(const std::shared_ptr<ReplySlot>& reply) {
  if (!is_ready(reply.get())) reply->on_ready(expect(*reply));
}

Result<EnvelopePtr> DependentCall::resolve() {
  EnvelopePtr message;
  try {
    message = BATON_TRY(make_message());
  } catch (...) {
    return Error(ErrorKind::type_mismatch, "cannot pass the reply on: " + current_exception_text());
  }
  const auto input_failure = message->failure ? std::optional(*message->failure) : std::nullopt;
  if (wrap_) message = BATON_TRY(wrap_(*message));
  if (input_failure) {
    responder.answer(message);
    return *input_failure;
  }
  if (enclose_ != nullptr) message = enclose_(std::move(message));
  message->trace_flow = trace_flow;
  message->responder = std::move(responder);
  message->sender = sender;
  return message;
}

}  // namespace baton::detail
