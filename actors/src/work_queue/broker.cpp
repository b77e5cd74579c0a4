#include "actors/src/work_queue/broker.hpp"

#include <algorithm>
#include <map>
#include <optional>
#include <vector>

#include "actors/src/mailbox/mailbox.hpp"
#include "actors/src/mailbox/stream_senders.hpp"
#include "actors/src/work_queue/item_ring.hpp"
#include "actors/src/work_queue/protocol.hpp"
#include "actors/src/work_queue/sequencer.hpp"

namespace baton::detail::work_queue {
namespace {

/// How often a broker looks for idle clients, while it has offers out or has woken a writer.
/// Taking an offer sends it no word.
constexpr std::chrono::milliseconds kTick{10};

/// All of its state belongs to `attend`, which runs on one thread at a time.
class Broker final : public Mailbox, public Waker {
 public:
  Broker(Messaging& messaging, Counters counters, bool reports_losses)
      : Mailbox(messaging, {.name = "queue", .capacity = SpawnOptions::kMaxMailbox}),
        counters_(std::move(counters)),
        reports_losses_(reports_losses) {}

  void wake() override { poke(); }

  /// The queue's, and not its own mailbox's, which is emptied at once.
  Traffic traffic() override {
    const std::scoped_lock lock(counters_mutex_);
    if (!counters_) return {};
    return {.queued = counters_->size(),
            .taken = counters_->taken(),
            .capacity = counters_->header().capacity};
  }

 private:
  /// What the broker knows of one index in the counters.
  struct ClientState {
    std::unique_ptr<Offers> offers;  // Null while the index is free.
    std::uint64_t arrived = 0;
    std::uint64_t owed_at_first = 0;  // Its taken less done when this client got it.
    std::uint64_t taken_from_ring = 0;
    std::uint64_t last_from_ring = 0;  // A stamp.
    bool has_ring = false;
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

  void take_in(MailPtr mail) {
    if (mail->envelope() == nullptr) return static_cast<ClosureMail&>(*mail).closure();
    auto envelope = as_envelope(std::move(mail));
    if (envelope->type() == kEnd) return end_stream(*envelope);
    const auto stamp = envelope->type() / kStampUnit;
    const auto type = envelope->type() % kStampUnit;
    if (type == kChanged) {
      if ((stamp & kRoom) != 0) wake_one_writer();
      return wake_clients(static_cast<Events>(stamp) & ~kRoom);
    }
    if (type == kConnect) {
      auto admission = admit(*envelope);
      if (admission.is_err()) return envelope->responder.fail(std::move(admission).error());
      return answer(envelope->responder, *std::move(admission));
    }
    if (type == kLastTaken) {
      return answer(envelope->responder, last_taken_by(static_cast<std::uint32_t>(stamp)));
    }
    if (type >= clients_.size()) return;
    ClientState& client = clients_[type];
    ++client.arrived;
    if (!client.offers) counters_->client(static_cast<std::uint32_t>(type)).put = client.arrived;
    envelope->credit = {};
    sequencer_.add({.message = std::move(envelope), .stamp = stamp});
  }

  Result<Admission> admit(Envelope& request) {
    const auto inbox = RefAccess::strong_ref(BATON_TRY(detail::open<AnyRef>(request)));
    const auto free = std::ranges::find_if(clients_, [](const auto& one) { return !one.offers; });
    const auto index = static_cast<std::uint32_t>(free - clients_.begin());
    if (index == clients_.size()) {
      BATON_TRY(counters_->add_client());
      clients_.emplace_back();
    }
    ClientCounters& counts = counters_->client(index);
    clients_[index] = {.offers = std::make_unique<Offers>(inbox, counts),
                       .arrived = clients_[index].arrived,
                       .owed_at_first = counts.taken() - counts.done};
    // As mail, so that it comes after the client's last item.
    caf_actor().monitor(inbox->target()->watchable(), [this, keep = self(), index] {
      push_uncounted(std::make_unique<ClosureMail>([this, index] { release(index); }));
    });
    if (cut_) send_notice(inbox, kEnd, *cut_);
    return Admission(RefAccess::make<AnyRef>(resurrect()), counters_->memory(), index);
  }

  void release(std::uint32_t index) {
    ClientState& client = clients_[index];
    ClientCounters& counts = counters_->client(index);
    client.offers->recall(pending_);
    settle_ring();
    note_last_taken(index);
    if (sole_ == client.offers.get()) sole_ = nullptr;
    client.offers.reset();

    const auto owed = static_cast<std::int64_t>(counts.taken() + client.taken_from_ring -
                                                counts.done - client.owed_at_first);
    if (!counts.closes_cleanly.exchange(false) && owed > 0) {
      counters_->header().abandoned += static_cast<std::uint64_t>(owed);
      counts.done += static_cast<std::uint64_t>(owed);
    }
    counts.put = client.arrived;  // It may have died between counting an item and sending it.
    counts.sent = client.arrived;
    counts.want = 0;
    counts.reads = false;
    wake_clients(kAllEvents);
  }

  /// For a client that takes no more, and whose takings have been settled.
  void note_last_taken(std::uint32_t index) {
    const std::uint32_t mark = counters_->client(index).mark.exchange(0);
    if (mark == 0) return;
    for (const auto stamp :
         {clients_[index].offers->last_taken(), clients_[index].last_from_ring}) {
      if (stamp != 0) last_taken_[mark].push_back(stamp);
    }
  }

  Stamps last_taken_by(std::uint32_t mark) {
    settle_ring();
    for (std::uint32_t index = 0; index < clients_.size(); ++index) {
      if (!clients_[index].offers || counters_->client(index).mark != mark) continue;
      clients_[index].offers->settle();
      note_last_taken(index);
    }
    return std::exchange(last_taken_[mark], {});
  }

  void settle_ring() {
    if (!ring_) return;
    ring_->settle([&](std::uint32_t index, std::uint64_t stamp) {
      if (index >= clients_.size()) return;
      ++clients_[index].taken_from_ring;
      clients_[index].last_from_ring = stamp;
    });
  }

  /// Without room for a ring, each item is offered.
  void fill_ring() {
    if (!ring_) {
      auto made = ItemRing::create(messaging().hooks.node(), *counters_);
      if (made.is_err()) return;
      ring_.emplace(*std::move(made));
    }
    ring_->fill(pending_);
  }

  /// False unless it was waiting for one of `events`.
  bool wake_client(std::size_t index, Events events) {
    std::atomic<Events>& awaited = counters_->client(static_cast<std::uint32_t>(index)).awaited;
    if (!clients_[index].offers || (awaited & events) == 0) return false;
    if ((awaited.fetch_and(~events) & events) == 0) return false;
    send_notice(clients_[index].offers->inbox(), kWake);
    return true;
  }

  void wake_clients(Events events) {
    for (std::size_t at = 0; events != 0 && at < clients_.size(); ++at) wake_client(at, events);
  }

  /// In turn. The writer has to pass that on.
  void wake_one_writer() {
    for (std::size_t count = 0; count < clients_.size(); ++count) {
      if (!wake_client(writers_turn_++ % clients_.size(), kRoom)) continue;
      has_woken_writer_ = true;
      return;
    }
  }

  /// A writer that is stopped keeps no room from the others.
  void wake_writers_if_idle() {
    const bool is_passed_on = (counters_->header().awaited & kRoom) != 0;
    if (std::exchange(has_woken_writer_, false) && !is_passed_on) wake_clients(kRoom);
  }

  void end_stream(Envelope& notice) {
    cut_ = detail::open<std::string>(notice).unwrap_or("");
    for (const ClientState& client : clients_) {
      if (client.offers) send_notice(client.offers->inbox(), kEnd, *cut_);
    }
  }

  /// Brings `readers_` and `sole_` up to date.
  void find_readers(bool is_tick) {
    readers_.clear();
    for (std::uint32_t index = 0; index < clients_.size(); ++index) {
      Offers* const offers = clients_[index].offers.get();
      if (offers == nullptr || !counters_->client(index).reads) continue;
      if (ring_ && !std::exchange(clients_[index].has_ring, true)) {
        send_notice(offers->inbox(), kRing, ring_->memory());
      }
      offers->settle();
      if (is_tick) offers->recall_if_idle(pending_);
      readers_.push_back(offers);
    }
    Offers* const sole = readers_.size() == 1 ? readers_.front() : nullptr;
    if (sole_ != nullptr && sole_ != sole) sole_->recall(pending_);
    sole_ = sole;
  }

  void dispatch(const std::shared_ptr<Broker>& waker) {
    sequencer_.release(
        *counters_, static_cast<std::uint32_t>(clients_.size()),
        [&](std::uint32_t index) { return clients_[index].arrived; }, pending_);
    const bool is_tick = ticked_ && ticked_.exchange(false);
    is_ticking_ &= !is_tick;
    if (is_tick) wake_writers_if_idle();
    find_readers(is_tick);
    settle_ring();

    // What is in the ring is older than what is pending.
    const bool is_ring_first = ring_ && !ring_->empty();
    bool needs_tick = has_woken_writer_;
    const auto first = readers_turn_;
    for (std::size_t count = 0; count < readers_.size(); ++count) {
      Offers& offers = *readers_[(first + count) % readers_.size()];
      if (is_ring_first) {
        offers.redirect(pending_);
      } else {
        const auto before = pending_.size();
        offers.serve(pending_);
        if (pending_.size() != before) readers_turn_ = first + count + 1;
        if (sole_ != nullptr) offers.send_ahead(pending_);
      }
      offers.flush(waker);
      needs_tick |= !offers.empty();
    }
    if (readers_.size() > 1 && !pending_.empty()) fill_ring();
    if (!needs_tick || std::exchange(is_ticking_, true)) return;
    runtime().timers().after(kTick, [waker] {
      waker->ticked_ = true;
      waker->poke();
    });
  }

  void report_losses() {
    const Error why("its last receiver is gone, or the node that made it has shut down");
    for (const ClientState& client : clients_) {
      if (client.offers) client.offers->recall(pending_);
    }
    for (const Item& item : pending_) channels::report_senders_lost_in(*item.message, why);
    runtime().losses().report("work queue", counters_->size(), why.message());
  }

  void clear() {
    sequencer_.release_all(pending_);
    if (ring_) ring_->close();
    ring_.reset();
    if (std::exchange(reports_losses_, false)) report_losses();
    pending_.clear();
    clients_.clear();
    std::optional<Counters> dropped;
    const std::scoped_lock lock(counters_mutex_);
    dropped.swap(counters_);
  }

  std::shared_ptr<Broker> self() { return std::static_pointer_cast<Broker>(shared_from_this()); }

  std::mutex counters_mutex_;  // Only between `traffic` and `clear`.
  std::optional<Counters> counters_;
  bool reports_losses_;
  Sequencer sequencer_;
  Items pending_;
  std::optional<ItemRingWriter> ring_;
  std::vector<ClientState> clients_;
  std::map<std::uint32_t, Stamps> last_taken_;  // By the mark of a client that has gone.
  std::vector<Offers*> readers_;
  Offers* sole_ = nullptr;
  std::optional<std::string> cut_;  // Set once every sender is gone.
  std::size_t readers_turn_ = 0;
  std::size_t writers_turn_ = 0;
  bool has_woken_writer_ = false;  // Since the last tick.
  bool is_ticking_ = false;
  std::atomic<bool> ticked_{false};
};

}  // namespace

Result<StrongRefPtr> open_broker(Messaging& messaging, std::uint64_t capacity,
                                 bool reports_losses) {
  auto counters = BATON_TRY(Counters::create(messaging.hooks.node(), capacity));
  return std::make_shared<Broker>(messaging, std::move(counters), reports_losses)->open();
}

}  // namespace baton::detail::work_queue
