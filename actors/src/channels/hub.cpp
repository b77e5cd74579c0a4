#include "actors/src/channels/hub.hpp"

#include <algorithm>

#include "actors/src/actor/failing_senders.hpp"
#include "actors/src/channels/stream_mailbox.hpp"
#include "actors/src/mailbox/pending_sends.hpp"
#include "actors/src/mailbox/stream_senders.hpp"

namespace baton::detail::channels {
namespace {

/// How many messages a sender's node may have on the way to a hub whose node is not polling.
constexpr std::uint32_t kInletCapacity = 256;

/// One subscriber's copy of a message. It only lends the tensors, which the history keeps.
class HistoryEnvelope final : public Envelope {
 public:
  explicit HistoryEnvelope(History::Entry entry) : entry_(std::move(entry)) { borrowed = true; }

  [[nodiscard]] std::uint64_t type() const override { return entry_.number; }
  void write(const Writer& writer) override { entry_.message->write(writer); }

 private:
  History::Entry entry_;
};

}  // namespace

/// Sends the history to one subscriber as fast as that has room, skipping what is no longer kept.
/// After the last message it says how the stream has ended, and drops its strong ref.
class Hub::Feed final : public Waker, public std::enable_shared_from_this<Feed> {
 public:
  Feed(std::shared_ptr<History> history, StrongRefPtr to, std::uint64_t from)
      : history_(std::move(history)), to_(std::move(to)), next_(from) {}

  void wake() override {
    turn_.run([&] {
      if (!done_ && send_what_fits()) done_ = true;
      if (!done_ || !to_) return;
      auto cut = history_->cut_downstream();
      if (cut.empty() && history_->find(next_).entry.message) {
        cut = name_of_process(history_->runtime()) + " shut down before the receiver had taken all";
      }
      send_end(to_, std::move(cut));
      unsent_.clear();
      to_.reset();
    });
  }

  void stop() {
    done_ = true;
    wake();
  }
  [[nodiscard]] bool is_done() const noexcept { return done_; }

 private:
  /// True if there will never be more to send.
  bool send_what_fits() {
    while (true) {
      if (unsent_.empty()) {
        auto [entry, closed] = history_->find(next_);
        if (!entry.message) return closed;
        unsent_.push(std::make_unique<HistoryEnvelope>(std::move(entry)));
      }
      const auto number = unsent_.first().type();
      const auto sent = unsent_.send_next(*to_->target(), shared_from_this());
      if (!sent) {
        // One that has begun to wait for a GPU is not skipped: each newer one would wait afresh.
        if (!unsent_.first().gpu_wait) unsent_.clear();
        return false;
      }
      if (sent->is_refused()) return true;
      if (sent->error) {
        history_->runtime().losses().report(to_->target()->profile().name, 1,
                                            sent->error->message());
        report_lost_item(*to_->target(), *sent->error);
      }
      next_ = number + 1;
    }
  }

  std::shared_ptr<History> history_;
  std::atomic<bool> done_{false};
  SerialRun turn_;
  StrongRefPtr to_;
  std::uint64_t next_;
  PendingSends unsent_;  // At most one.
};

/// Adds each message to the history as it comes. A request is for a new receiver.
class Hub::Inlet final : public StreamMailbox {
 public:
  Inlet(Kind kind, std::shared_ptr<Hub> hub)
      : StreamMailbox(hub->messaging(), {.name = sender_name(kind), .capacity = kInletCapacity},
                      nullptr),
        hub_(std::move(hub)) {}

  Result<bool> try_send(EnvelopeOffer offered) override {
    if (is_closed()) return refusal();
    accept(offered.take());
    return true;
  }

  void finish(Reason reason) override {
    Mailbox::finish(std::move(reason));
    hub_->history_->close(cut(), cut_downstream());
    hub_->wake_feeds();
  }

 private:
  void attend() override {
    while (auto envelope = as_envelope(pop().mail)) accept(std::move(envelope));
  }

  void accept(EnvelopePtr envelope) {
    if (envelope->responder) return subscribe(envelope->responder);
    hub_->history_->add(std::move(envelope));
    hub_->wake_feeds();
  }

  void subscribe(Responder& responder) {
    auto hub = hub_->upgrade();
    if (!hub) {
      return responder.fail(
          {ErrorKind::closed, "every receiver is gone: keep one to hold the channel open"});
    }
    answer(responder, Place(RefAccess::make<AnyRef>(std::move(hub)), hub_->history_->end()));
  }

  std::shared_ptr<Hub> hub_;
};

Result<Hub::StrongRefs> Hub::create(Kind kind, const std::shared_ptr<History>& history,
                                    std::uint32_t capacity) {
  const auto hub = std::make_shared<Hub>(kind, history, capacity);
  const auto inlet = std::make_shared<Inlet>(kind, hub);
  hub->inlet_ = inlet;
  StrongRefs strong_refs;
  strong_refs.inlet = BATON_TRY(inlet->open());
  strong_refs.hub = BATON_TRY(hub->open());
  return strong_refs;
}

Hub::Hub(Kind kind, std::shared_ptr<History> history, std::uint32_t capacity)
    : Mailbox(history->messaging(), {.name = receiver_name(kind), .capacity = capacity}),
      history_(std::move(history)) {}

void Hub::attend() {
  while (const auto envelope = as_envelope(pop().mail)) {
    const auto wanted = detail::open<Subscription>(*envelope);
    if (wanted.is_ok()) add_feed(RefAccess::strong_ref(wanted->first), wanted->second);
  }
}

void Hub::add_feed(StrongRefPtr to, std::uint64_t from) {
  const auto subscriber = to->target();
  const auto feed = std::make_shared<Feed>(history_, std::move(to), from);
  {
    const std::scoped_lock lock(feeds_mutex_);
    if (is_closed()) return;
    auto more = std::make_shared<Feeds>(*feeds_);
    more->push_back(feed);
    feeds_ = std::move(more);
  }
  // The monitor keeps the proxy, which would otherwise go with the feed's strong ref and report
  // nothing.
  caf_actor().monitor(subscriber->watchable(),
                      [this, keep = shared_from_this(), subscriber, feed] { remove_feed(feed); });
  feed->wake();
}

void Hub::remove_feed(const std::shared_ptr<Feed>& feed) {
  feed->stop();
  {
    const std::scoped_lock lock(feeds_mutex_);
    auto fewer = std::make_shared<Feeds>(*feeds_);
    std::erase(*fewer, feed);
    feeds_ = std::move(fewer);
  }
  if (leaving_) finish_if_all_is_fed();
}

std::shared_ptr<const Hub::Feeds> Hub::feeds() {
  const std::scoped_lock lock(feeds_mutex_);
  return feeds_;
}

void Hub::wake_feeds() {
  const auto all = feeds();
  for (const auto& feed : *all) feed->wake();
}

void Hub::close_inlet() {
  if (const auto inlet = inlet_.lock()) inlet->finish({});
}

void Hub::abort(Reason reason) {
  if (const auto inlet = inlet_.lock()) inlet->abort(std::move(reason));
  leaving_ = true;
  finish_if_all_is_fed();
  if (!is_closed())
    runtime().timers().after(kLinger, [this, keep = shared_from_this()] { finish({}); });
}

void Hub::finish_if_all_is_fed() {
  const auto all = feeds();
  if (std::ranges::all_of(*all, &Feed::is_done)) finish({});
}

void Hub::on_unreferenced() {
  history_->close();
  history_->clear();
  finish({});
}

void Hub::finish(Reason reason) {
  const auto keep = shared_from_this();
  close_inlet();
  // A receiver that has not subscribed yet learns of a cut from the hub's end.
  if (auto cut = history_->cut_downstream(); leaving_ && !cut.empty()) {
    runtime().transport().self()->pool().record().left_cut_streams = 1;
    reason = {.cause = Cause::error, .text = std::move(cut)};
  }
  Mailbox::finish(std::move(reason));
  std::unique_lock lock(feeds_mutex_);
  const auto all = std::exchange(feeds_, std::make_shared<Feeds>());
  lock.unlock();
  for (const auto& feed : *all) feed->stop();
}

}  // namespace baton::detail::channels
