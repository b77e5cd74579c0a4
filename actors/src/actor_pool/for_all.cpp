#include "actors/src/actor_pool/for_all.hpp"

#include <algorithm>

#include "actors/src/actor_pool/gathering.hpp"
#include "actors/src/mailbox/trace_events.hpp"
#include "baton/detail/dependent_call.hpp"
#include "baton/detail/encoded.hpp"

namespace baton::detail::actor_pool {
namespace {

/// What a `ForAll` is written as: a message's type, and the message.
using Unwrapped = std::pair<std::uint64_t, Encoded>;

/// One member's envelope. It only lends the tensors, which all of them keep together.
class MembersCopy final : public Envelope {
 public:
  explicit MembersCopy(std::shared_ptr<const Unwrapped> shared) noexcept
      : type_(shared->first), shared_(std::move(shared)) {
    borrowed = true;
  }

  [[nodiscard]] std::uint64_t type() const override { return type_; }
  void write(const Writer& writer) override {
    if (shared_) Codec<Encoded>::write(writer, shared_->second);
  }
  Result<void> consume(FunctionRef<void(Reader)> read) override {
    return transcode([&](Writer writer) { write(writer); }, [&] { shared_.reset(); }, read);
  }

 private:
  std::uint64_t type_;
  std::shared_ptr<const Unwrapped> shared_;
};

}  // namespace

Result<bool> try_send_to_all(Envelope& wrapped, const Members& members) {
  const auto has_room = [&](const Member& member) {
    SupervisedRef& mailbox = member.mailbox();
    return mailbox.profile().overflow == Overflow::drop_oldest || mailbox.is_closed() ||
           mailbox.backlog() < mailbox.profile().capacity + wrapped.extra_room;
  };
  if (!std::ranges::all_of(members, has_room)) return false;

  auto opened = open<Unwrapped>(wrapped);
  wrapped.is_unwritable = opened.is_err();
  const auto shared = std::make_shared<const Unwrapped>(BATON_TRY(std::move(opened)));
  std::vector<Responder> askers;
  if (wrapped.responder) askers = gather(std::move(wrapped.responder), members);
  for (const Member& member : members) {
    EnvelopePtr copy = std::make_unique<MembersCopy>(shared);
    copy->sender = wrapped.sender;
    copy->extra_room = SpawnOptions::kMaxMailbox;  // Others may have taken the room meanwhile.
    if (!askers.empty()) copy->responder = std::move(askers[member.rank]);
    if (tracing::is_recording()) tracing::record_send(member.mailbox(), *copy);
    if (member.mailbox().try_send(copy).unwrap_or(false)) continue;
    member.mailbox().deliver(std::move(copy));  // It has closed, and says so as for any other.
  }
  return true;
}

}  // namespace baton::detail::actor_pool

namespace baton::detail {

EnvelopePtr ForAll::wrap(EnvelopePtr message) {
  auto* const call = dynamic_cast<DependentCall*>(message.get());
  if (call == nullptr) return std::make_unique<ForAll>(std::move(message));
  call->then(&ForAll::wrap);
  return message;
}

void ForAll::write(const Writer& writer) {
  const auto parts = writer.list(2);
  if (!parts || !message_) return;
  parts[0].unsigned_integer(message_->type());
  message_->write(parts[1]);
}

Result<void> ForAll::consume(FunctionRef<void(Reader)> read) {
  return transcode([&](Writer writer) { write(writer); }, [&] { message_.reset(); }, read);
}

}  // namespace baton::detail
