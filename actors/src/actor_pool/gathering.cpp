#include "actors/src/actor_pool/gathering.hpp"

#include <fmt/core.h>

#include <mutex>

#include "actors/src/mailbox/reply_slot.hpp"
#include "baton/detail/actor_pool.hpp"
#include "baton/value.hpp"

namespace baton::detail::actor_pool {
namespace {

/// The members' replies as one list. It opens none of them.
class Replies final : public Envelope {
 public:
  explicit Replies(std::vector<EnvelopePtr> replies) noexcept : replies_(std::move(replies)) {}

  [[nodiscard]] std::uint64_t type() const override { return 0; }
  void write(const Writer& writer) override {
    const auto labelled = writer.alternative(kRepliesLabel);
    if (!labelled) return;
    const auto places = labelled->list(replies_.size());
    for (std::size_t rank = 0; places && rank < replies_.size(); ++rank) {
      replies_[rank]->write(places[rank]);
    }
  }
  Result<void> consume(FunctionRef<void(Reader)> read) override {
    return transcode([&](Writer writer) { write(writer); }, [&] { replies_.clear(); }, read);
  }

 private:
  std::vector<EnvelopePtr> replies_;
};

/// Passes on a reply that describes a failure, as a Python exception does: a variant that holds the
/// error's kind, its text and more. The text is given `context`.
void answer_with_failure(Responder& asker, Envelope& reply, const std::string& context) {
  const Error failure = reply.failure->context(context);
  auto described = open<Value>(reply);
  auto* variant = described.is_ok() ? described->get_if<Value::Alternative>() : nullptr;
  auto* parts =
      variant != nullptr && variant->value ? variant->value->get_if<Value::List>() : nullptr;
  if (parts == nullptr || parts->size() < 2) return asker.fail(failure);
  (*parts)[1] = failure.message();
  TypedEnvelope<Value> onward(*std::move(described));
  onward.failure = std::make_unique<Error>(failure);
  asker.answer(onward);
}

class Gathering {
 public:
  Gathering(Responder asker, std::size_t size)
      : asker_(std::move(asker)), replies_(size), left_(size) {}

  void add(std::uint32_t rank, ReplySlot& slot) {
    auto reply = slot.take();
    const bool has_failed = reply.is_err() || (*reply)->failure;
    std::unique_lock lock(mutex_);
    if (!asker_) return;
    if (!has_failed) replies_[rank] = std::move(*reply);
    if (!has_failed && --left_ != 0) return;
    auto asker = std::move(asker_);
    auto replies = std::move(replies_);
    lock.unlock();

    if (!has_failed) {
      EnvelopePtr list = std::make_unique<Replies>(std::move(replies));
      return asker.answer(list);
    }
    const auto context = fmt::format("rank {} of the pool failed", rank);
    if (reply.is_err()) return asker.fail(reply.error().context(context));
    answer_with_failure(asker, **reply, context);
  }

 private:
  std::mutex mutex_;
  Responder asker_;
  std::vector<EnvelopePtr> replies_;
  std::size_t left_;
};

}  // namespace

std::vector<Responder> gather(Responder asker, const Members& members) {
  std::vector<std::shared_ptr<ReplySlot>> slots;
  std::vector<Responder> responders;
  slots.reserve(members.size());
  responders.reserve(members.size());
  for (const Member& member : members) {
    slots.push_back(ReplySlot::make(member.ref->target(), kNever));
    responders.emplace_back(slots.back(), 0, asker.deadline());
  }
  asker.on_cancel([parts = std::vector<std::weak_ptr<ReplySlot>>(slots.begin(), slots.end())] {
    for (const auto& part : parts) {
      if (const auto slot = part.lock()) slot->cancel();
    }
  });
  const auto gathering = std::make_shared<Gathering>(std::move(asker), members.size());
  for (const Member& member : members) {
    const auto& slot = slots[member.rank];
    slot->on_ready([gathering, slot, rank = member.rank] { gathering->add(rank, *slot); });
  }
  return responders;
}

}  // namespace baton::detail::actor_pool
