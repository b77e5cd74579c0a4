#include "actors/src/actor_pool/member.hpp"

#include <algorithm>
#include <mutex>

#include "actors/src/remote/proxy.hpp"
#include "actors/src/runtime/spare_memory.hpp"

namespace baton::detail::actor_pool {

/// One message's place in the list of a member's work.
class Load::Ticket {
 public:
  /// `asker` is empty for a tell.
  Ticket(std::shared_ptr<Load> load, const Responder& asker) noexcept
      : port(asker.port()), ask(asker.id()), load_(std::move(load)) {
    const std::scoped_lock lock(load_->mutex_);
    next = std::exchange(load_->first_, this);
    if (next != nullptr) next->link_ = &next;
    link_ = &load_->first_;
    ++load_->tickets_;
  }
  Ticket(const Ticket&) = delete;
  Ticket& operator=(const Ticket&) = delete;
  ~Ticket() { release(); }

  void release() noexcept {
    const auto load = std::move(load_);
    if (!load) return;
    const std::scoped_lock lock(load->mutex_);
    *link_ = next;
    if (next != nullptr) next->link_ = link_;
    --load->tickets_;
  }

  const std::shared_ptr<ReplyPort> port;
  const AskId ask;
  Ticket* next = nullptr;

 private:
  std::shared_ptr<Load> load_;
  Ticket** link_ = nullptr;  // What points at it.
};

/// It releases its ticket first, so that whoever has the reply finds the member free.
class Load::CountedAsk final : public ReplyPort {
 public:
  CountedAsk(std::shared_ptr<Load> load, Responder asker) noexcept
      : ticket_(std::move(load), asker), asker_(std::move(asker)) {}

  [[nodiscard]] Responder take_asker() noexcept { return std::move(asker_); }

  void answer(std::uint64_t /*request*/, EnvelopeOffer reply) override {
    ticket_.release();
    asker_.answer(reply);
  }
  void fail(std::uint64_t /*request*/, Error error) override {
    ticket_.release();
    asker_.fail(std::move(error));
  }
  [[nodiscard]] bool is_closed() override { return ticket_.port->is_closed(); }
  [[nodiscard]] bool is_cancelled(std::uint64_t /*request*/) override {
    return ticket_.port->is_cancelled(ticket_.ask.request);
  }
  void on_cancel(std::uint64_t /*request*/, UniqueFunction<void()> call) override {
    ticket_.port->on_cancel(ticket_.ask.request, std::move(call));
  }
  [[nodiscard]] AskId ask_id(std::uint64_t /*request*/) const override { return ticket_.ask; }

 private:
  Ticket ticket_;
  Responder asker_;
};

class Load::CountedTell final : public Creditor {
 public:
  explicit CountedTell(std::shared_ptr<Load> load) noexcept : ticket_(std::move(load), {}) {}

  void post_room() override {}
  [[nodiscard]] CreditCounters& flow() noexcept { return unread_; }

 private:
  Ticket ticket_;
  CreditCounters unread_{};
};

bool Load::has(AskId ask) {
  const std::scoped_lock lock(mutex_);
  const Ticket* ticket = first_;
  while (ticket != nullptr && ticket->ask != ask) ticket = ticket->next;
  return ticket != nullptr;
}

bool Load::is_any_wanted(SupervisedRef& member) {
  std::vector<std::pair<std::shared_ptr<ReplyPort>, std::uint64_t>> askers;
  std::unique_lock lock(mutex_);
  for (const Ticket* ticket = first_; ticket != nullptr; ticket = ticket->next) {
    askers.emplace_back(ticket->port, ticket->ask.request);
  }
  lock.unlock();
  return tells_in_process(member) != 0 || std::ranges::any_of(askers, [](const auto& asker) {
           const auto& [port, request] = asker;
           return !port || !(port->is_cancelled(request) || port->is_closed());
         });
}

std::uint32_t Load::tells_in_process(SupervisedRef& member) const {
  if (!has_told_a_process_) return 0;
  const auto incarnation = member.destination();
  auto* proxy = incarnation ? dynamic_cast<Proxy*>(incarnation->target().get()) : nullptr;
  return proxy != nullptr ? proxy->unfinished_tells() : 0;
}

void Load::count(Envelope& envelope, const Target& incarnation) {
  uncount(envelope);
  if (envelope.responder) {
    auto deadline = envelope.responder.deadline();
    auto port = std::allocate_shared<CountedAsk>(SpareAllocator<CountedAsk>(), shared_from_this(),
                                                 std::move(envelope.responder));
    envelope.responder = Responder(std::move(port), 0, std::move(deadline));
  } else if (incarnation.profile().id.node == incarnation.runtime().id()) {
    const auto tell = std::make_shared<CountedTell>(shared_from_this());
    envelope.credit = Credit(tell, tell->flow());
  } else {
    if (!has_told_a_process_) has_told_a_process_ = true;
    return;
  }
  envelope.counts_as_load = true;
}

void Load::uncount(Envelope& envelope) {
  if (!std::exchange(envelope.counts_as_load, false)) return;
  if (envelope.responder) {
    envelope.responder = static_cast<CountedAsk&>(*envelope.responder.port()).take_asker();
  } else {
    envelope.credit = {};
  }
}

MailQueue Load::reroute(MailQueue messages) {
  const auto router = router_.lock();
  MailQueue own;
  MailQueue for_any;
  while (auto envelope = as_envelope(messages.pop())) {
    uncount(*envelope);
    (router && envelope->is_for_any_member ? for_any : own).push(std::move(envelope));
  }
  if (router) router->take_back(std::move(for_any));
  return own;
}

void Load::note_available() {
  if (const auto router = router_.lock()) router->note_member_available();
}

void Load::note_ended() {
  if (const auto router = router_.lock()) router->note_member_ended();
}

bool Load::pool_has_mail() {
  const auto router = router_.lock();
  return router && router->has_mail();
}

StrongRefPtr Member::running_incarnation() const {
  auto incarnation = mailbox().is_closed() ? nullptr : mailbox().destination();
  return incarnation && !incarnation->target()->is_closed() ? incarnation : nullptr;
}

}  // namespace baton::detail::actor_pool
