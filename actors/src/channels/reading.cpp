// The receiver of a queue, and how it travels.

#include "actors/src/channels/queue.hpp"
#include "actors/src/mailbox/reply_slot.hpp"
#include "actors/src/mailbox/stream_senders.hpp"
#include "baton/detail/immortal.hpp"
#include "baton/future.hpp"

namespace baton::detail::channels {
namespace {

/// Stands for a queue's receiver while that is encoded or in another node, so that the ledger tells
/// when it is gone. Its one message is where to move the queue, and `stop` shuts the channel.
class Lease final : public Mailbox {
 public:
  Lease(std::shared_ptr<Queue> queue, Kind kind)
      : Mailbox(queue->messaging(), {.name = receiver_name(kind),
                                     .capacity = queue->profile().capacity,
                                     .overflow = queue->profile().overflow}),
        queue_(std::move(queue)) {
    queue_->count_leases(1);
  }

  [[nodiscard]] const std::shared_ptr<Queue>& queue() const noexcept { return queue_; }

  void obey(Command command) override {
    if (command.order == Command::Order::stop) return queue_->shut();
    if (command.order == Command::Order::news) return note_loss(command.news.text);
    Mailbox::obey(std::move(command));
  }

  void abort(Reason reason) override {
    queue_->abort(std::move(reason));
    if (queue_->has_reader() || !queue_->has_backlog()) return leave();
    runtime().timers().after(kLinger, [this, keep = shared_from_this()] { leave(); });
  }

  /// The queue may have finished, and is then in no survey. Its mail is still to be handed over.
  [[nodiscard]] MailboxStatus status(bool recheck) override {
    auto status = queue_->status(recheck);
    status.id = profile().id;
    if (status.backlog != 0 && !queue_->has_reader() && !is_cut_) {
      status.state = MailboxStatus::State::waiting;
    }
    return status;
  }
  void cut_wait() override { is_cut_ = true; }

 private:
  void attend() override {
    while (const auto envelope = as_envelope(pop().mail)) {
      const auto destination = detail::open<AnyRef>(*envelope);
      if (destination.is_ok()) queue_->move_to(RefAccess::strong_ref(*destination));
    }
  }

  void on_unreferenced() override { finish({}); }

  void note_loss(const std::string& why) {
    const std::scoped_lock lock(loss_mutex_);
    if (loss_.empty()) loss_ = why;
  }

  /// For its node's shutdown. A receiver that has not settled learns of a cut from the lease's end.
  void leave() {
    auto cut = queue_->cut_downstream();
    if (queue_->has_backlog()) {
      const auto why = name_of_process(runtime()) + " shut down before the receiver had taken all";
      note_loss(why);
      if (cut.empty()) cut = why;
    }
    if (cut.empty() || queue_->has_moved()) return finish({});
    runtime().transport().self()->pool().record().left_cut_streams = 1;
    finish({.cause = Cause::error, .text = std::move(cut)});
  }

  void finish(Reason reason) override {
    Mailbox::finish(std::move(reason));
    if (is_counted_.exchange(false)) queue_->count_leases(-1);
    std::unique_lock lock(loss_mutex_);
    const auto loss = loss_;
    lock.unlock();
    if (!queue_->is_leased() && !queue_->has_reader()) queue_->discard(loss);
  }

  std::shared_ptr<Queue> queue_;
  std::mutex loss_mutex_;
  std::string loss_;  // Why what is queued will not be received, unless the receiver is dropped.
  std::atomic<bool> is_counted_{true};
  std::atomic<bool> is_cut_{false};  // A wind-down waits no longer to hand the mail over.
};

class SelectableQueue final : public Selectable {
 public:
  explicit SelectableQueue(Queue& queue) : queue_(queue.shared_from_this(), &queue) {}

  [[nodiscard]] Runtime* runtime() const override { return &queue_->runtime(); }
  [[nodiscard]] bool is_ready() override { return queue_->is_ready(); }
  void add_waker(const std::shared_ptr<Waker>& waker) override { queue_->changed().add(waker); }
  void remove_waker(const Waker& waker) override { queue_->changed().remove(waker); }

 private:
  std::shared_ptr<Queue> queue_;
};

/// For a forked child: a lease, and how many messages have been taken from its queue.
using LeaseForChild = std::pair<AnyRef, std::uint64_t>;

/// Only a parent that is stopped takes this long.
constexpr std::chrono::seconds kPatienceForLease{10};

/// Fails if the parent has received since the fork, and so was the first to use the receiver.
Result<StrongRefPtr> lease_from_parent(const Queue& inherited) {
  if (inherited.has_moved()) return taken_over();
  auto reply = inherited.messaging().hooks.ask_for_receiver(inherited);
  auto answered = await_reply(reply, kPatienceForLease);
  if (answered.is_err()) return answered.error().context("cannot use an inherited receiver");
  const auto [lease, taken] = BATON_TRY(detail::open<LeaseForChild>(**answered));
  if (taken != inherited.taken_at_fork()) return taken_over();
  return RefAccess::strong_ref(lease);
}

}  // namespace

bool Queue::lend_receiver(Responder& child) {
  const Kind kind = profile().name == sender_name(Kind::oneshot) ? Kind::oneshot : Kind::channel;
  auto lease = has_moved() ? taken_over() : std::make_shared<Lease>(self(), kind)->open();
  if (lease.is_ok())
    answer(child, LeaseForChild(RefAccess::make<AnyRef>(*std::move(lease)), traffic().taken));
  else
    child.fail(std::move(lease).error());
  return true;
}

/// A receiver that has come from another node has only a lease. It settles here when it is first
/// used, so a node that merely passes it on is no part of the channel.
class Reading::State {
 public:
  State(Kind kind, std::shared_ptr<Queue> queue, StrongRefPtr lease)
      : kind_(kind), lease_(std::move(lease)) {
    if (queue) settle(std::move(queue));
    if (!queue_) unused_.emplace(*lease_->target());
  }
  State(const State&) = delete;
  State& operator=(const State&) = delete;

  ~State() {
    if (!queue_) return;
    if (inherited()) {
      const Immortal<std::shared_ptr<Queue>> abandoned(std::move(queue_));
      return;
    }
    queue_->remove_reader();
    // With a live lease this receiver may have been sent, and the lease will find out.
    if (!queue_->is_leased() && !queue_->has_reader()) queue_->discard();
  }

  [[nodiscard]] bool inherited() const noexcept { return generation_.inherited(); }

  /// Itself, or in a forked child a receiver that has arrived from the parent.
  Result<State*> usable_here() {
    if (!inherited()) [[likely]] {
      return this;
    }
    const auto arrive = [&]() -> Result<std::unique_ptr<State>> {
      if (!settled_ && !lease_) return taken_over();
      auto lease = BATON_TRY(settled_ ? lease_from_parent(*queue_) : replacement_for(*lease_));
      let_go_of_fork_loan();
      return std::make_unique<State>(kind_, nullptr, std::move(lease));
    };
    return BATON_TRY(replacement_.get_or_make(arrive))->usable_here();
  }

  /// If it is inherited and this process has not used it, gives up its hold on it and says true.
  bool let_go_if_unused() {
    if (!inherited()) return false;
    if (State* const replacement = replacement_.get()) return replacement->let_go_if_unused();
    let_go_of_fork_loan();
    return true;
  }

  /// The calling thread has the receiver now.
  void note_holder() noexcept { settled_ ? queue_->holder().note_here() : unused_->note_here(); }

  Result<Queue*> queue() {
    if (settled_) [[likely]] {
      return queue_.get();
    }
    const std::scoped_lock lock(mutex_);
    if (settled_) return queue_.get();
    const Target& home = *BATON_TRY(usable(lease_));
    auto fresh = std::make_shared<Queue>(home.messaging(),
                                         Profile{.name = sender_name(kind_),
                                                 .capacity = home.profile().capacity,
                                                 .overflow = home.profile().overflow,
                                                 .counts_losses = true},
                                         lease_);
    auto address = RefAccess::make<AnyRef>(BATON_TRY(fresh->open()));
    send_eventually(std::move(lease_), std::make_unique<TypedEnvelope<AnyRef>>(std::move(address)));
    settle(std::move(fresh));
    return queue_.get();
  }

  Result<StrongRefPtr> lease() {
    const std::scoped_lock lock(mutex_);
    if (!lease_) lease_ = BATON_TRY(std::make_shared<Lease>(queue_, kind_)->open());
    if (queue_) queue_->holder().note_sent(lease_->target()->profile().id);
    return lease_;
  }

 private:
  void settle(std::shared_ptr<Queue> queue) {
    queue_ = std::move(queue);
    queue_->add_reader();
    queue_->holder().note_here();
    settled_ = true;
  }

  void let_go_of_fork_loan() {
    if (lease_) lease_->latest().exchange_fork_loan({});
  }

  Generation generation_;
  Replacement<State> replacement_;
  Kind kind_;
  std::mutex mutex_;
  StrongRefPtr lease_;  // Of `queue_` once it is settled, and made only when it is first encoded.
  std::shared_ptr<Queue> queue_;
  std::atomic<bool> settled_{false};
  std::optional<UnusedReceivers::Entry> unused_;
};

Result<std::pair<Writing, Reading>> Reading::open(Messaging& messaging, Kind kind,
                                                  std::uint32_t capacity, Overflow overflow) {
  BATON_TRY(check_opening(messaging.runtime, capacity));
  if (overflow > Overflow::drop_oldest) {
    return Error(ErrorKind::invalid_argument, "overflow must be wait, refuse or drop_oldest");
  }
  auto queue = std::make_shared<Queue>(messaging,
                                       Profile{.name = sender_name(kind),
                                               .capacity = capacity,
                                               .overflow = overflow,
                                               .counts_losses = true},
                                       nullptr);
  Writing writing(BATON_TRY(queue->open()));
  return std::pair(std::move(writing),
                   Reading(std::make_unique<State>(kind, std::move(queue), nullptr)));
}

Reading::Reading(std::unique_ptr<State> state) noexcept : state_(std::move(state)) {}
Reading::Reading(Reading&& other) noexcept : state_(std::move(other.state_)) {
  if (state_) state_->note_holder();
}
Reading& Reading::operator=(Reading&& other) noexcept = default;
Reading::~Reading() = default;

Result<Reading::State*> Reading::state() const {
  if (!state_) return moved_from();
  return state_->usable_here();
}

Result<EnvelopePtr> Reading::take(Patience patience) const {
  auto envelope = take_unless_finished(patience);
  if (envelope.is_ok() && !*envelope) return end_of_stream({});
  return envelope;
}

Result<EnvelopePtr> Reading::take_or_warn(Patience patience) const {
  auto envelope = take(patience);
  if (envelope.is_err() && envelope.error().is_cut_off()) {
    Queue& queue = **(*state())->queue();
    if (queue.should_warn_of_cut())
      queue.runtime().log(LogLevel::warning, envelope.error().message());
  }
  return envelope;
}

Result<EnvelopePtr> Reading::take_unless_finished(Patience patience) const {
  State& self = *BATON_TRY(state());
  Queue& queue = *BATON_TRY(self.queue());
  auto envelope = queue.take(patience);
  if (envelope.is_err() && patience && envelope.error().kind() == ErrorKind::timed_out) {
    return timeout_error(queue, *patience);
  }
  return envelope;
}

Error Reading::timed_out(Timeout timeout) const {
  return timeout_error(*state().unwrap()->queue().unwrap(), timeout);
}

EnvelopePtr Reading::take_queued() const {
  return state().unwrap()->queue().unwrap()->take_queued();
}

void Reading::close() const {
  if (!state_ || state_->let_go_if_unused()) return;
  const auto queue = (*state())->queue();
  if (queue.is_err()) return;
  (*queue)->runtime().poller().drain(false);  // What is in a ring was sent before the close.
  (*queue)->shut();
}

Result<int> Reading::fd() const {
  State& self = *BATON_TRY(state());
  return BATON_TRY(self.queue())->fd();
}

SelectablePtr Reading::selectable() const {
  const auto self = state();
  const auto queue = self.is_ok() ? (*self)->queue() : self.error();
  if (queue.is_err()) return std::make_shared<Selectable>();
  (*queue)->holder().note_here();
  return std::make_shared<SelectableQueue>(**queue);
}

void Reading::write(const Writer& writer) const {
  auto self = state();
  if (self.is_err()) return writer.fail(std::move(self).error());
  auto lease = (*self)->lease();
  if (lease.is_err()) return writer.fail(std::move(lease).error());
  write_strong_ref(writer, *lease);
}

Result<Reading> Reading::read(const Reader& reader, Kind kind) {
  auto strong = BATON_TRY(read_end(reader, receiver_name(kind)));
  const auto* lease = dynamic_cast<const Lease*>(BATON_TRY(usable(strong)));
  auto queue = lease != nullptr ? lease->queue() : nullptr;
  return Reading(std::make_unique<State>(kind, std::move(queue), std::move(strong)));
}

}  // namespace baton::detail::channels
