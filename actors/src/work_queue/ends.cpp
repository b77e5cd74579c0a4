// The ends of a typed work queue.

#include <fmt/core.h>

#include "actors/src/channels/stream_mailbox.hpp"
#include "actors/src/mailbox/stream_senders.hpp"
#include "actors/src/work_queue/broker.hpp"
#include "actors/src/work_queue/client.hpp"
#include "actors/src/work_queue/protocol.hpp"
#include "baton/detail/work_queue_ends.hpp"

namespace baton::detail::work_queue {
namespace {

using channels::Kind;

/// All senders are strong refs to one of these, and all receivers to another, so that the ledger
/// tells when either kind is gone. Its mail is their requests to connect.
class EndMailbox final : public channels::StreamMailbox {
 public:
  EndMailbox(std::string name, StrongRefPtr broker)
      : StreamMailbox(broker->target()->messaging(),
                      {.name = std::move(name), .capacity = SpawnOptions::kMaxMailbox}, nullptr),
        broker_(std::move(broker)) {}

 private:
  void attend() override {
    for (auto popped = pop(); !popped.idle; popped = pop()) {
      auto hello = as_envelope(std::move(popped.mail));
      if (hello) static_cast<Mailbox&>(*broker_->target()).deliver(std::move(hello));
    }
  }

  void finish(Reason reason) override {
    const auto keep = shared_from_this();
    Mailbox::finish(std::move(reason));
    if (channels::is_sender(profile())) return send_notice(broker_, kEnd, cut_downstream());
    broker_->target()->obey({.order = Command::Order::stop});
  }

  StrongRefPtr broker_;
};

Result<void> wait_in_one_piece(Timeout timeout, FunctionRef<Result<void>(Timeout)> attempt) {
  return attempt(timeout);
}

class SelectableClient final : public Selectable {
 public:
  explicit SelectableClient(std::shared_ptr<Client> client) noexcept : client_(std::move(client)) {}

  [[nodiscard]] Runtime* runtime() const override { return &client_->runtime(); }
  [[nodiscard]] bool is_ready() override { return client_->is_ready(); }
  void add_waker(const std::shared_ptr<Waker>& waker) override {
    if (!reader_) reader_.emplace(client_->inbox());
    client_->inbox().changed().add(waker);
    client_->want_item();
  }
  void remove_waker(const Waker& waker) override { client_->inbox().changed().remove(waker); }

 private:
  std::shared_ptr<Client> client_;
  std::optional<Inbox::Reader> reader_;  // Its end withdraws the want.
};

}  // namespace

Result<std::pair<Sending, Receiving>> open_ends(Messaging& messaging, std::uint32_t capacity) {
  BATON_TRY(channels::check_opening(messaging.runtime, capacity));
  const auto broker = BATON_TRY(open_broker(messaging, capacity, true));
  const auto open_end = [&](std::string name) {
    return std::make_shared<EndMailbox>(std::move(name), broker)->open();
  };
  Sending sending(BATON_TRY(open_end(channels::sender_name(Kind::work_queue))));
  Receiving receiving(BATON_TRY(open_end(channels::receiver_name(Kind::work_queue))));
  return std::pair(std::move(sending), std::move(receiving));
}

End::End(StrongRefPtr mailbox)
    : mailbox_(std::move(mailbox)), client_(std::make_shared<Replacement<Client>>()) {}

Result<Client*> End::client(Timeout& timeout) const {
  if (BATON_TRY(usable(mailbox_.strong_ref()))->profile().is_imported()) {
    return Error(ErrorKind::invalid_argument,
                 "a work queue works only on the host that made it: use a channel between hosts");
  }
  const auto connect = [&] { return Client::connect(mailbox_.strong_ref(), wait_in_one_piece); };
  Client* found = BATON_TRY(client_->get_or_make(connect));
  while (found->inherited()) found = BATON_TRY(found->replacement().get_or_make(connect));
  const Timers& timers = found->runtime().timers();
  const auto deadline = timers.deadline_after(timeout);
  // Even a shared worker waits for this one round trip, or its first send would always fail.
  Scheduler* const worker_of = std::exchange(this_thread.worker_of, nullptr);
  const bool is_brief = worker_of != nullptr || timeout.length() < kRoundTrip;
  auto admitted = found->await_admission(is_brief ? kRoundTrip : timeout);
  this_thread.worker_of = worker_of;
  timeout = timers.left_until(deadline);
  BATON_TRY(std::move(admitted));
  return found;
}

Result<void> Sending::send(Envelope& item, channels::Patience patience) const {
  Timeout timeout = patience.value_or(kNoWait);
  Client& writer = *BATON_TRY(client(timeout));
  const Timers& timers = writer.runtime().timers();
  const auto deadline = timers.deadline_after(timeout);
  auto reserved = writer.reserve(timeout);
  if (reserved.is_ok()) return writer.send_reserved(item, timers.left_until(deadline));
  if (patience || reserved.error().kind() != ErrorKind::timed_out) return reserved;
  return Error(ErrorKind::full, fmt::format("the work queue is full: it holds {} items",
                                            writer.counters().header().capacity));
}

Result<Sending> Sending::read(const Reader& reader, Kind kind) {
  return Sending(BATON_TRY(channels::read_end(reader, channels::sender_name(kind))));
}

Result<EnvelopePtr> Receiving::take_unless_finished(channels::Patience patience) const {
  if (this_thread.worker_of != nullptr) {
    // To a `try_` call, `would_block` would say that the queue is empty.
    return Error(
        patience ? ErrorKind::would_block : ErrorKind::invalid_argument,
        "a shared worker cannot receive from a work queue, since it would have to wait for "
        "each item to be handed over: spawn the actor with dedicated_thread");
  }
  Timeout timeout = patience.value_or(kNoWait);
  auto reader = client(timeout);
  auto item = reader.is_ok() ? (*reader)->take(timeout) : std::move(reader).error();
  if (item.is_ok()) return item;
  if (is_broker_gone(item.error())) {
    return channels::end_of_stream("the node that made the work queue has ended");
  }
  if (patience || item.error().kind() != ErrorKind::timed_out) return item;
  return Error(ErrorKind::would_block, "the work queue has no item now");
}

Result<EnvelopePtr> Receiving::take(channels::Patience patience) const {
  auto item = take_unless_finished(patience);
  if (item.is_ok() && !*item) return Error(ErrorKind::closed, "the work queue is closed and empty");
  return item;
}

SelectablePtr Receiving::selectable() const {
  Timeout timeout = kNoWait;
  const auto reader = client(timeout);
  if (reader.is_err()) return std::make_shared<Selectable>();
  return std::make_shared<SelectableClient>(std::shared_ptr<Client>(connection(), *reader));
}

Result<Receiving> Receiving::read(const Reader& reader, Kind kind) {
  return Receiving(BATON_TRY(channels::read_end(reader, channels::receiver_name(kind))));
}

}  // namespace baton::detail::work_queue
