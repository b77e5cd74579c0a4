#include "actors/src/streams/stream_inbox.hpp"

#include <fmt/core.h>

#include "baton/detail/dependent_call.hpp"
#include "baton/detail/stream_source.hpp"
#include "baton/future.hpp"

namespace baton::detail {
namespace {

/// If `message` is the failure of a future among its arguments, that ends the stream instead.
Result<EnvelopePtr> stream_request_for(Envelope& message, InboxRef inbox) {
  const auto type = message.type();
  auto content = BATON_TRY(open<Encoded>(message));
  if (message.failure) {
    return EnvelopePtr(std::make_unique<TypedEnvelope<StreamEnd>>(
        StreamEnd{.error = *message.failure, .raised = std::move(content)}));
  }
  return EnvelopePtr(std::make_unique<TypedEnvelope<StreamRequest>>(
      StreamRequest{type, std::move(inbox), std::move(content)}, kStreamRequestId));
}

}  // namespace

Result<StreamInbox::Opened> StreamInbox::open_for(const StrongRefPtr& actor, EnvelopeOffer message,
                                                  Timeout timeout) {
  const Profile& asked = BATON_TRY(usable(actor))->profile();
  auto inbox = std::make_shared<StreamInbox>(actor, timeout);
  InboxRef address{.target = inbox};
  // If the reply takes another way than the items, they can be lost while it is not. The end of a
  // strong ref then tells, but it wakes the service thread, which a short stream would notice.
  if (asked.is_actor && !asked.is_imported()) {
    BATON_TRY(inbox->messaging().registry.add(inbox->profile(), inbox));
  } else {
    address.hold = BATON_TRY(inbox->open());
  }
  if (auto* const call = dynamic_cast<DependentCall*>(&*message)) {
    call->then([address](Envelope& made) { return stream_request_for(made, address); });
    return Opened{std::move(inbox), message.take()};
  }
  auto request = stream_request_for(*message, std::move(address));
  if (request.is_ok()) return Opened{std::move(inbox), *std::move(request)};
  inbox->stop_reading();
  return std::move(request).error();
}

StreamInbox::StreamInbox(const StrongRefPtr& actor, Timeout timeout)
    : Mailbox(actor->target()->messaging(), {.name = "stream", .capacity = kStreamWindow}),
      source_(actor->target()),
      deadline_(runtime().timers().deadline_after(timeout)),
      actor_(actor) {
  if (this_thread.actor != nullptr) opener_ = this_thread.actor->target().weak_from_this();
}

void StreamInbox::follow(const std::shared_ptr<ReplySlot>& ask) {
  {
    const std::scoped_lock lock(state_mutex_);
    ask_ = ask;
  }
  ask->on_ready([inbox = self(), ask] { inbox->on_reply(ask->take()); });
}

void StreamInbox::on_reply(Result<EnvelopePtr> reply) {
  auto end = reply.is_ok() ? detail::open<StreamEnd>(**reply) : reply.error();
  if (end.is_ok()) return note_end(*std::move(end));
  if (has_end_) return;
  // Word of a death may have come by a supervisor, ahead of the last items. They are read later,
  // because the caller may be reading a ring.
  runtime().timers().soon([inbox = self(), error = std::move(end).error()] {
    inbox->messaging().hooks.catch_up();
    inbox->fail(error);
  });
}

void StreamInbox::note_end(StreamEnd end) {
  StrongRefPtr actor;
  {
    const std::scoped_lock lock(state_mutex_);
    if (has_end_) return;
    actor.swap(actor_);
    error_ = std::move(end.error);
    if (end.raised.reader().kind() != WireKind::none) {
      raised_ = std::make_shared<ReplySlot>(source_, kNever);
      Responder responder(raised_);
      answer(responder, std::move(end.raised));
    } else if (error_ && error_->kind() == ErrorKind::timed_out &&
               runtime().timers().has_passed(deadline_)) {
      error_ = Error(ErrorKind::timed_out,
                     fmt::format("timed out waiting for the end of the stream from {}",
                                 in_quotes(source_->profile().name)));
    }
    items_ = end.items;
    has_end_ = true;
  }
  attend();
}

void StreamInbox::fail(Error error) {
  note_end({.items = kUnknown, .error = std::move(error)});
  cancel_ask();
  seal();
}

void StreamInbox::cancel_ask() {
  std::unique_lock lock(state_mutex_);
  const auto ask = ask_.lock();
  lock.unlock();
  if (!ask) return;
  ask->dismiss();
  ask->cancel();
}

void StreamInbox::seal() {
  const auto keep = self();
  close_for({});
  if (is_sealed_.exchange(true)) return;
  end({}, [&] { note_finished(); });
  attend();
  note_announced();
}

void StreamInbox::finish(Reason /*reason*/) {
  fail({ErrorKind::closed, fmt::format("the stream from {} is cut off: this node has shut down",
                                       in_quotes(source_->profile().name))});
}

void StreamInbox::stop_reading(std::optional<Error> why) {
  const bool is_read = is_over() && is_empty();
  {
    const std::scoped_lock lock(state_mutex_);
    if (is_stopped_) return;
    if (!is_read) {
      error_ = std::move(why);
      raised_.reset();
      items_ = 0;
      has_end_ = true;
    }
    is_stopped_ = true;
  }
  cancel_ask();
  seal();
  while (pop().mail) {
  }
  attend();
  StrongRefPtr actor;
  const std::scoped_lock lock(state_mutex_);
  actor.swap(actor_);
}

bool StreamInbox::is_over() { return has_end_ && (is_sealed_ || traffic().taken >= items_); }

Result<EnvelopePtr> StreamInbox::outcome() {
  const std::scoped_lock lock(state_mutex_);
  if (error_) return *error_;
  if (traffic().taken >= items_) return EnvelopePtr();
  return Error::cut_off(fmt::format("the stream from {} is cut off: its last items were lost",
                                    in_quotes(source_->profile().name)));
}

StreamInbox::Taken StreamInbox::try_take() {
  const bool was_over = is_over();
  auto item = is_stopped_ ? nullptr : as_envelope(pop().mail);
  if (item) {
    notify_room();  // The producer may be held up by the size of the items, and not their number.
    if (has_fd_) update_fd();
    return Result<EnvelopePtr>(std::move(item));
  }
  // Another thread may have taken the last item meanwhile.
  if (was_over || (has_end_ && traffic().taken >= items_)) return outcome();
  return std::nullopt;
}

Result<void> StreamInbox::take(Timeout timeout, Taken& taken) {
  taken = try_take();
  if (taken) return {};
  Scheduler& scheduler = runtime().scheduler();
  this_thread.actor == nullptr ? scheduler.user_threads().note_call()
                               : this_thread.actor->release_unwound_senders();
  auto woke = Scheduler::Woke::timed_out;
  if (timeout.length().count() == 0) {
    runtime().poller().try_poll();
    taken = try_take();
  } else {
    Waiting waiting;
    ++sleepers_;
    woke = scheduler.wait(changed_, runtime().timers().deadline_after(timeout), [&](bool last) {
      if (last) waiting.begin(Wait::Kind::reply, *source_);
      taken = try_take();
      return taken.has_value();
    });
    --sleepers_;
  }
  if (taken) return {};
  return wait_error(woke, "an item from " + in_quotes(source_->profile().name),
                    "use Context::then with Stream::ready");
}

std::shared_ptr<ReplySlot> StreamInbox::raised() {
  const std::scoped_lock lock(state_mutex_);
  return is_over() && is_empty() ? raised_ : nullptr;
}

bool StreamInbox::is_ready() {
  pop(true);  // Has the next item call `attend`.
  return !is_empty() || is_over();
}

std::shared_ptr<ReplySlot> StreamInbox::ready() {
  auto slot = std::make_shared<ReplySlot>(source_, kNever);
  {
    const std::scoped_lock lock(state_mutex_);
    std::erase_if(listeners_, [](const auto& listener) { return listener.expired(); });
    listeners_.push_back(slot);
    has_listeners_ = true;
  }
  if (is_ready()) attend();
  return slot;
}

void StreamInbox::attend() {
  changed_.notify(runtime().futex());
  if (has_fd_) update_fd();
  if (!has_listeners_ || !is_ready()) return;
  std::unique_lock lock(state_mutex_);
  has_listeners_ = false;
  const auto listeners = std::exchange(listeners_, {});
  lock.unlock();
  for (const auto& listener : listeners) {
    Responder responder(listener.lock());
    answer(responder, std::monostate{});
  }
}

Result<int> StreamInbox::fd() {
  const int number = BATON_TRY(fd_.open());
  has_fd_ = true;
  update_fd();
  return number;
}

void StreamInbox::update_fd() {
  const std::scoped_lock lock(state_mutex_);
  if (is_ready()) return fd_.wake();
  fd_.take();
}

void StreamInbox::close_fd() {
  if (has_fd_.exchange(false)) fd_.close();
}

void StreamInbox::obey(Command command) {
  if (command.order != Command::Order::probe) return Mailbox::obey(std::move(command));
  if (!is_probed_.exchange(true)) end_once_unread(0, kUnknown);
}

// An actor reads for as long as it has work, which a wind-down waits for in any case. Nobody can
// say what a thread will do, so that gets a short while, and only if it is seen to be reading.
void StreamInbox::end_once_unread(int looks, std::uint64_t activity) {
  constexpr std::chrono::milliseconds kBetweenLooks{50};
  constexpr int kMostLooksAtAThread = 40;
  if (has_end_) return;
  auto seen = traffic().taken;
  bool is_read = sleepers_ != 0 || has_listeners_;
  const auto opener = std::dynamic_pointer_cast<Mailbox>(opener_.lock());
  if (opener) {
    const auto status = opener->status(false);
    is_read = status.backlog != 0 || status.expects_replies;
    seen = status.taken;
  }
  if ((!is_read && seen == activity) || (!opener && looks == kMostLooksAtAThread)) {
    return fail(
        {ErrorKind::closed, fmt::format("the stream from {} is cut off: that actor is winding down",
                                        in_quotes(source_->profile().name))});
  }
  runtime().timers().after(
      kBetweenLooks, [inbox = self(), looks, seen] { inbox->end_once_unread(looks + 1, seen); });
}

std::shared_ptr<StreamInbox> StreamInbox::self() {
  return std::static_pointer_cast<StreamInbox>(shared_from_this());
}

}  // namespace baton::detail
