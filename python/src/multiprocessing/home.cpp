#include "python/src/multiprocessing/home.hpp"

#include <algorithm>
#include <optional>
#include <vector>

#include "actors/src/binding/binding.hpp"
#include "python/src/multiprocessing/letters.hpp"
#include "python/src/multiprocessing/offers.hpp"
#include "python/src/multiprocessing/sequencer.hpp"

namespace baton::python::mp {
namespace {

/// How often a home looks at its offers, while it has any out. Taking one sends it no word.
constexpr std::chrono::milliseconds kTick{10};

/// All of its state belongs to `attend`, which runs on one thread at a time.
class Home final : public detail::Mailbox, public detail::Waker {
 public:
  Home(detail::Messaging& messaging, Tally tally)
      : Mailbox(messaging, {.name = "queue", .capacity = SpawnOptions::kMaxMailbox}),
        tally_(std::move(tally)) {}

  void wake() override { poke(); }

  /// The queue's, and not its own mailbox's, which is emptied at once.
  Traffic traffic() override {
    const std::scoped_lock lock(tally_mutex_);
    return tally_ ? Traffic{.queued = tally_->size(), .taken = tally_->taken()} : Traffic{};
  }

 private:
  /// What the home knows of one slot of the tally.
  struct Account {
    std::unique_ptr<Offers> offers;  // Null while the slot is free.
    std::uint64_t arrived = 0;
    std::uint64_t owed_at_first = 0;  // The slot's taken less done when this member got it.
  };

  /// Comes after a member's last message.
  struct Departure final : detail::Mail {
    explicit Departure(std::uint32_t index) : slot(index) {}
    std::uint32_t slot;
  };

  void attend() override {
    const auto keep = self();
    // Once even without mail, for a poke brings none.
    for (Popped popped; !popped.idle; popped = pop()) {
      if (is_closed()) {
        clear();
        continue;
      }
      if (!popped.mail && !is_empty()) continue;
      if (popped.mail) take_in(std::move(popped.mail));
      dispatch(keep);
    }
  }

  void on_unreferenced() override { finish({}); }

  void finish(Reason reason) override {
    const auto keep = self();
    Mailbox::finish(std::move(reason));
    poke();
  }

  void take_in(detail::MailPtr mail) {
    if (mail->envelope() == nullptr) return release(static_cast<Departure&>(*mail).slot);
    auto envelope = detail::as_envelope(std::move(mail));
    const auto stamp = envelope->type() / kStampUnit;
    const auto type = envelope->type() % kStampUnit;
    if (type == kJoin) {
      auto admission = admit(*envelope);
      if (admission.is_err()) return envelope->responder.fail(std::move(admission).error());
      return detail::answer(envelope->responder, *std::move(admission));
    }
    if (type >= accounts_.size()) return;
    Account& account = accounts_[type];
    ++account.arrived;
    if (!account.offers) tally_->slot(static_cast<std::uint32_t>(type)).put = account.arrived;
    envelope->credit = {};
    sequencer_.add(stamp, {.message = std::move(envelope)});
  }

  Result<Admission> admit(detail::Envelope& request) {
    const auto inbox = detail::RefAccess::strong_ref(BATON_TRY(detail::open<AnyRef>(request)));
    const auto free = std::ranges::find_if(accounts_, [](const auto& one) { return !one.offers; });
    const auto index = static_cast<std::uint32_t>(free - accounts_.begin());
    if (index == accounts_.size()) {
      BATON_TRY(tally_->add_slot());
      accounts_.emplace_back();
    }
    Slot& slot = tally_->slot(index);
    accounts_[index].offers = std::make_unique<Offers>(inbox, slot);
    accounts_[index].owed_at_first = slot.taken() - slot.done;
    caf_actor().monitor(inbox->target()->watchable(), [this, keep = self(), index] {
      push_uncounted(std::make_unique<Departure>(index));
    });
    return Admission(tally_->memory(), index);
  }

  void release(std::uint32_t index) {
    Account& account = accounts_[index];
    Slot& slot = tally_->slot(index);
    account.offers->recall(pending_);
    if (sole_ == account.offers.get()) sole_ = nullptr;
    account.offers.reset();

    const auto owed = static_cast<std::int64_t>(slot.taken() - slot.done - account.owed_at_first);
    if (!slot.leaves_in_order.exchange(false) && owed > 0) {
      tally_->header().abandoned += static_cast<std::uint64_t>(owed);
      slot.done += static_cast<std::uint64_t>(owed);
    }
    slot.put = account.arrived;  // It may have died between counting a message and sending it.
    slot.sent = account.arrived;
    slot.want = 0;
    slot.reads = false;
    tally_->header().room.advance(Futex::kAll);
    tally_->header().finished.advance(Futex::kAll);
  }

  void dispatch(const std::shared_ptr<Home>& waker) {
    sequencer_.release(
        *tally_, static_cast<std::uint32_t>(accounts_.size()),
        [&](std::uint32_t slot) { return accounts_[slot].arrived; }, pending_);
    const bool is_tick = ticked_ && ticked_.exchange(false);
    is_ticking_ &= !is_tick;
    readers_.clear();
    for (std::uint32_t index = 0; index < accounts_.size(); ++index) {
      Offers* const offers = accounts_[index].offers.get();
      if (offers == nullptr || !tally_->slot(index).reads) continue;
      offers->settle();
      if (is_tick) offers->recall_if_idle(pending_);
      readers_.push_back(offers);
    }
    Offers* const sole = readers_.size() == 1 ? readers_.front() : nullptr;
    if (sole_ != nullptr && sole_ != sole) sole_->recall(pending_);
    sole_ = sole;

    bool any_out = false;
    const auto first = turn_;
    for (std::size_t count = 0; count < readers_.size(); ++count) {
      Offers& offers = *readers_[(first + count) % readers_.size()];
      const auto before = pending_.size();
      offers.serve(pending_);
      if (pending_.size() != before) turn_ = first + count + 1;
      if (sole != nullptr) offers.send_ahead(pending_);
      offers.flush(waker);
      any_out |= !offers.empty();
    }
    if (!any_out || std::exchange(is_ticking_, true)) return;
    runtime().timers().after(kTick, [waker] {
      waker->ticked_ = true;
      waker->poke();
    });
  }

  void clear() {
    sequencer_.clear();
    pending_.clear();
    accounts_.clear();
    std::optional<Tally> dropped;
    const std::scoped_lock lock(tally_mutex_);
    dropped.swap(tally_);
  }

  std::shared_ptr<Home> self() { return std::static_pointer_cast<Home>(shared_from_this()); }

  std::mutex tally_mutex_;  // Only between `traffic` and `clear`.
  std::optional<Tally> tally_;
  Sequencer sequencer_;
  Entries pending_;
  std::vector<Account> accounts_;
  std::vector<Offers*> readers_;
  Offers* sole_ = nullptr;
  std::size_t turn_ = 0;
  bool is_ticking_ = false;
  std::atomic<bool> ticked_{false};
};

}  // namespace

Result<AnyRef> open_home(const Node& node) {
  const auto home = std::make_shared<Home>(detail::NodeAccess::core(node).messaging(),
                                           BATON_TRY(Tally::create(node)));
  return detail::RefAccess::make<AnyRef>(BATON_TRY(home->open()));
}

}  // namespace baton::python::mp
