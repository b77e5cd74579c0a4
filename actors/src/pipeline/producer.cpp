// A producer is three parts around one window, so that a `produce` that blocks holds up nothing but
// itself: the member, which runs the user's code; the keeper, which takes the coordinator's orders
// and watches the next stage; and the box for receipts.

#include "actors/src/pipeline/member.hpp"
#include "actors/src/pipeline/window.hpp"
#include "baton/node.hpp"

namespace baton::detail::pipeline {
namespace {

class ProducerControl {
 public:
  static constexpr bool kIsInternal = true;
  using Accepts = Messages<Start, Stop, Route, Resend>;

  ProducerControl(std::shared_ptr<Window> window, AnyRef coordinator, std::uint32_t member)
      : window_(std::move(window)), coordinator_(std::move(coordinator)), member_(member) {}

  void handle(Start /*start*/, Context& context) {
    monitor(*window_->route(), context);
    window_->open();
  }

  void handle(Stop /*stop*/, Context& context) { tell(context, coordinator_, window_->close()); }

  void handle(Route route, Context& context) {
    monitor(route, context);
    window_->reroute(std::move(route));
  }

  std::uint32_t handle(Resend /*resend*/, Context& context) {
    const auto backlog = window_->backlog();
    for (Ticket ticket = backlog.first; const auto& item : backlog.items) {
      item->send(*backlog.route, ticket++, context);
    }
    return backlog.attempts;
  }

  void on_down(const Down& down, Context& context) {
    report_if_lost(down, member_, coordinator_, context);
  }

  void on_undelivered(const Undelivered& undelivered, Context& context) {
    if (undelivered.error().kind() == ErrorKind::closed || undelivered.to() == coordinator_) return;
    tell(context, coordinator_,
         Failed{member_, undelivered.error().context("cannot send an item again")});
  }

 private:
  std::shared_ptr<Window> window_;
  AnyRef coordinator_;
  std::uint32_t member_;
};

/// Takes each receipt on the thread that delivers it. That is mostly the producer's own, as it
/// polls while it waits for room in the window or the pool, so no other thread has to be woken.
class ReceiptBox final : public Mailbox {
 public:
  ReceiptBox(Actor& producer, std::shared_ptr<Window> window)
      : Mailbox(producer.messaging(), {.name = producer.profile().name, .capacity = kMailbox}),
        window_(std::move(window)) {}

 private:
  void attend() override {
    while (const auto envelope = as_envelope(pop().mail)) {
      const auto receipt = detail::open<Receipt>(*envelope);
      if (receipt.is_ok()) window_->acknowledge(*receipt);
    }
  }
  void on_unreferenced() override {}

  std::shared_ptr<Window> window_;
};

class ProducerMember final : public Member, public Outlet {
 public:
  explicit ProducerMember(std::unique_ptr<Producer> role) : role_(std::move(role)) {}

 private:
  Result<void> prepare(Contact& contact, Context& context) override {
    Actor& actor = ContextAccess::actor(context);
    window_ = std::make_shared<Window>(config(),
                                       std::static_pointer_cast<Actor>(actor.shared_from_this()));
    const auto box = std::make_shared<ReceiptBox>(actor, window_);
    contact.receipts = receipts_ = RefAccess::make<AnyRef>(BATON_TRY(box->open()));
    contact.control = control_ = BATON_TRY(
        context.node().spawn<ProducerControl>({.name = actor.profile().name, .mailbox = kMailbox},
                                              window_, config().coordinator, config().member));
    return {};
  }

  /// One item for each `Resume`, so that the actor's timers and orders get their turns in between.
  Result<void> work(Envelope& /*resume*/, Context& context) override {
    if (window_->is_closed() || ContextAccess::actor(context).is_winding_down()) return {};
    const bool produced = BATON_TRY(role_->produce(*this, context));
    if (!produced) {
      tell(context, config().coordinator, window_->close());
    } else if (last_.has_room) {
      resume(ContextAccess::actor(context));
    }
    return {};
  }

  [[nodiscard]] bool keeps_items() const noexcept override { return config().lossless; }

  Dispatch depart(std::shared_ptr<const Kept> kept) override {
    auto place = window_->enter(std::move(kept));
    if (!place) return {};
    last_ = *std::move(place);
    return {.ticket = last_.ticket, .route = last_.route.get()};
  }

  void leave() override {
    if (control_) control_->stop();
    if (receipts_) receipts_->stop();
    window_->clear();
  }

  [[nodiscard]] bool sends_to(const AnyRef& actor) const override {
    return last_.route && last_.route->leads_to(actor);
  }

  std::unique_ptr<Producer> role_;
  std::shared_ptr<Window> window_;
  std::optional<AnyRef> control_;
  std::optional<AnyRef> receipts_;
  Window::Place last_;
};

}  // namespace

Result<std::unique_ptr<Behavior>> behavior_of(std::unique_ptr<Producer> role) {
  return std::unique_ptr<Behavior>(std::make_unique<ProducerMember>(std::move(role)));
}

}  // namespace baton::detail::pipeline
