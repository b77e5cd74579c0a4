// The receiver of a watch or a broadcast, and how it travels.

#include <fmt/core.h>

#include <algorithm>

#include "actors/src/channels/cursor_readiness.hpp"
#include "actors/src/channels/hub.hpp"
#include "actors/src/channels/stream_mailbox.hpp"
#include "actors/src/mailbox/stream_senders.hpp"
#include "baton/detail/immortal.hpp"

namespace baton::detail::channels {
namespace {

/// Fills a history with what a hub in another node feeds it.
class Mirror final : public StreamMailbox {
 public:
  Mirror(std::shared_ptr<History> history, const std::shared_ptr<Target>& hub)
      : StreamMailbox(history->messaging(),
                      {.name = "subscriber", .capacity = hub->profile().capacity}, hub),
        history_(std::move(history)) {}

  void finish(Reason reason) override {
    history_->close(cut());
    Mailbox::finish(std::move(reason));
  }

  /// For when its receivers are gone. The registry keeps it until the hub has heard of that.
  void discard() {
    finish({});
    history_->clear();
  }

 private:
  void attend() override {
    while (auto envelope = as_envelope(pop().mail)) {
      const auto number = envelope->type();
      history_->add(std::move(envelope), number);
    }
  }

  std::shared_ptr<History> history_;
};

}  // namespace

/// What a receiver and its copies read from: the hub's own history, or a mirror's.
class Cursor::Source {
 public:
  /// A mirror starts at the message with the number `from`.
  Source(StrongRefPtr hub, std::uint64_t from) : hub_(std::move(hub)) {
    const Target& target = *hub_->target();
    if (const auto* local = dynamic_cast<const Hub*>(&target)) {
      history_ = local->history();
      return;
    }
    const auto capacity = target.profile().capacity;
    history_ = std::make_shared<History>(target.messaging(), capacity);
    auto mirror = std::make_shared<Mirror>(history_, hub_->target());
    auto opened = mirror->open();
    if (opened.is_err()) {
      history_->close();
      return;
    }
    mirror_ = std::move(mirror);
    Subscription wanted(RefAccess::make<AnyRef>(*std::move(opened)), from);
    send_eventually(hub_, std::make_unique<TypedEnvelope<Subscription>>(std::move(wanted)));
  }
  Source(const Source&) = delete;
  Source& operator=(const Source&) = delete;

  ~Source() {
    if (inherited()) {
      const Immortal abandoned(std::pair(std::move(history_), std::move(mirror_)));
    } else if (mirror_) {
      mirror_->discard();
    }
  }

  /// Itself, or in a forked child a mirror of all that the hub keeps.
  Result<const Source*> usable_here() const {
    if (!inherited()) [[likely]] {
      return this;
    }
    const auto subscribe = [&]() -> Result<std::unique_ptr<Source>> {
      return std::make_unique<Source>(BATON_TRY(replacement_for(*hub_)), 0);
    };
    return BATON_TRY(replacement_.get_or_make(subscribe))->usable_here();
  }

  [[nodiscard]] const StrongRefPtr& hub() const noexcept { return hub_; }
  [[nodiscard]] const std::shared_ptr<History>& history() const noexcept { return history_; }

 private:
  [[nodiscard]] bool inherited() const noexcept { return generation_.inherited(); }

  Generation generation_;
  mutable Replacement<Source> replacement_;
  StrongRefPtr hub_;
  std::shared_ptr<History> history_;
  std::shared_ptr<Mirror> mirror_;
};

Result<std::pair<Writing, Cursor>> Cursor::open(Messaging& messaging, Kind kind,
                                                std::uint32_t capacity, EnvelopePtr initial) {
  BATON_TRY(check_opening(messaging.runtime, capacity));
  const auto history = std::make_shared<History>(messaging, capacity);
  if (initial) history->add(std::move(initial));
  auto strong_refs = BATON_TRY(Hub::create(kind, history, capacity));
  return std::pair(Writing(std::move(strong_refs.inlet)),
                   Cursor(std::make_shared<Source>(std::move(strong_refs.hub), 0), history->end()));
}

Result<History*> Cursor::history() const {
  if (!source_) return moved_from();
  return BATON_TRY(source_->usable_here())->history().get();
}

Cursor::OwnReadiness::~OwnReadiness() {
  if (state && state->inherited()) {
    const Immortal abandoned(std::move(state));
  } else if (state) {
    state->close();
  }
}

Result<std::shared_ptr<CursorReadiness>> Cursor::readiness() const {
  if (!source_) return moved_from();
  if (!readiness_.state || readiness_.state->inherited()) {
    const auto& messages = BATON_TRY(source_->usable_here())->history();
    readiness_ = {};
    readiness_.state = std::make_shared<CursorReadiness>(messages, next_);
  }
  return readiness_.state;
}

Result<int> Cursor::fd() const { return BATON_TRY(readiness())->fd(); }

SelectablePtr Cursor::selectable() const {
  auto made = readiness();
  return made.is_ok() ? *std::move(made) : std::make_shared<Selectable>();
}

void Cursor::move_to(std::uint64_t next) {
  next_ = next;
  if (readiness_.state) readiness_.state->move_to(next);
}

Result<Cursor::Step> Cursor::step(Patience patience) {
  History& messages = *BATON_TRY(history());
  auto entry = BATON_TRY(messages.await(next_, patience));
  if (const auto missed = entry.number - next_; missed != 0) {
    move_to(entry.number);
    return Step{.missed = missed};
  }
  move_to(next_ + 1);
  return Step{.message = std::move(entry.message)};
}

Cursor Cursor::at_end() const {
  const auto messages = history();
  return {source_, messages.is_ok() ? std::max(next_, (*messages)->end()) : next_};
}

Result<void> Cursor::on_change(std::shared_ptr<Waker> waker) const {
  BATON_TRY(history())->on_change(std::move(waker));
  return {};
}

Result<SharedEnvelope> Cursor::see(std::uint64_t from, Timeout timeout) {
  History& messages = *BATON_TRY(history());
  auto entry = BATON_TRY(messages.await(from, timeout));
  move_to(entry.number + 1);
  return std::move(entry.message);
}

Result<bool> Cursor::has_changed() const {
  History& messages = *BATON_TRY(history());
  const auto [entry, closed] = messages.find(next_);
  if (!entry.message && closed) return messages.end_error();
  return entry.message != nullptr;
}

Result<void> Cursor::await_change(Timeout timeout) {
  BATON_TRY(see(next_, timeout));
  return {};
}

Result<void> Cursor::await(Timeout timeout, FunctionRef<Result<bool>(Envelope&)> accept) {
  const Timers& clock = BATON_TRY(history())->runtime().timers();
  const auto deadline = clock.deadline_after(timeout);
  auto message = BATON_TRY(latest(timeout));
  while (!BATON_TRY(accept(*std::exchange(message, nullptr)))) {
    const Timeout left = timeout.is_never() ? timeout : Timeout(deadline - clock.now());
    // A sender that is faster than `accept` must not put the deadline off.
    if (left.length().count() == 0) return wait_error(Scheduler::Woke::timed_out, "a value", "");
    message = BATON_TRY(see(next_, left));
  }
  return {};
}

void Cursor::write(const Writer& writer) const {
  if (auto messages = history(); messages.is_err()) return writer.fail(std::move(messages).error());
  Codec<Place>::write(writer, {RefAccess::make<AnyRef>((*source_->usable_here())->hub()), next_});
}

Result<Cursor> Cursor::read(const Reader& reader, Kind kind) {
  const auto place = BATON_TRY(reader.list(2));
  auto hub = BATON_TRY(read_end(place[0], receiver_name(kind)));
  BATON_TRY(usable(hub));
  const auto next = BATON_TRY(Codec<std::uint64_t>::read(place[1]));
  // A watch needs its value even if it has seen it.
  return Cursor(std::make_shared<Source>(std::move(hub), kind == Kind::watch ? 0 : next), next);
}

Error lag_error(std::uint64_t missed) {
  return {ErrorKind::full,
          fmt::format("the receiver fell behind and missed {} message{}: receive sooner, or raise "
                      "the capacity",
                      missed, missed == 1 ? "" : "s")};
}

}  // namespace baton::detail::channels
