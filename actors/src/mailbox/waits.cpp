#include "actors/src/mailbox/waits.hpp"

#include <algorithm>
#include <array>
#include <bit>

#include "actors/src/mailbox/target.hpp"
#include "actors/src/mailbox/trace_events.hpp"

namespace baton::detail {
namespace {

Party thread_party() noexcept { return std::bit_cast<std::uintptr_t>(&this_thread) | 1ULL << 63; }

}  // namespace

std::string_view awaited_phrase(Wait::Kind kind) {
  constexpr std::array kPhrases{"room in", "a reply from",   "the end of",
                                "room in", "passes mail to", "an item from"};
  const auto index = static_cast<std::size_t>(kind);
  return index < kPhrases.size() ? kPhrases.at(index) : "something of";
}

Party this_party() noexcept {
  return this_thread.actor != nullptr ? this_thread.actor->target().profile().id.number
                                      : thread_party();
}

struct Waiting::Entry : ListedWait {
  std::shared_ptr<Runtime> runtime;
  Waits* list = nullptr;
  Deadline due = kNever;
  bool is_reported = false;
  // `renew` sets the first and then reads the second, and `examine_due` does the reverse.
  std::atomic<bool> has_progressed{false};
  std::atomic<bool> was_examined{false};
  tracing::Span span;

  [[nodiscard]] tracing::Event event(const Target* actor) const noexcept {
    return tracing::event_of(actor, tracing::Event::Kind::wait,
                             target ? std::string_view(target->profile().name) : "",
                             static_cast<std::uint64_t>(kind));
  }
};

void Waiting::begin(Wait::Kind kind, Target& target, Blocks blocks) {
  LongWait* whole = blocks == Blocks::thread ? this_thread.long_wait : nullptr;
  Waiting& into = whole != nullptr ? whole->waiting_ : *this;
  if (into.entry_ && into.entry_->kind == kind && into.entry_->target.get() == &target) return;
  into.enter(target.messaging(),
             {.kind = kind, .blocks = blocks, .target = target.shared_from_this()});
}

void Waiting::begin_for_memory(Messaging& messaging, const Allocation& allocation) {
  Waiting& into = this_thread.long_wait != nullptr ? this_thread.long_wait->waiting_ : *this;
  if (into.entry_ && into.entry_->kind == Wait::Kind::memory) return;
  into.enter(messaging, {.kind = Wait::Kind::memory, .allocation = allocation});
}

void Waiting::enter(Messaging& messaging, ListedWait wait) {
  end();
  const Target* actor = this_thread.actor != nullptr ? &this_thread.actor->target() : nullptr;
  const bool is_for_actor = actor != nullptr && (wait.target || &actor->messaging() == &messaging);
  Messaging& node = is_for_actor ? actor->messaging() : messaging;
  Runtime& home = node.runtime;
  if (home.inherited()) return;
  auto entry = std::make_unique<Entry>();
  static_cast<ListedWait&>(*entry) = std::move(wait);
  entry->runtime = home.shared_from_this();
  entry->party = is_for_actor ? this_party() : thread_party();
  if (this_thread.worker_of == nullptr) entry->thread = thread_party();
  if (is_for_actor) entry->handling = this_thread.handling;
  if (tracing::is_recording() && home.options().inspectable) {
    entry->span = tracing::record_begin(entry->event(actor));
  }
  Waits& waits = node.waits;
  entry->list = &waits;
  const auto now = home.timers().now();
  const std::scoped_lock lock(waits.mutex_);
  entry->id = ++waits.last_id_;
  waits.entries_.emplace(entry->party, entry.get());
  waits.start(*entry, now);
  entry_.reset(entry.release());
}

void Waiting::renew() noexcept {
  if (!entry_ || entry_->has_progressed) return;
  entry_->has_progressed = true;
  if (!entry_->was_examined) return;
  Waits& waits = *entry_->list;
  const std::scoped_lock lock(waits.mutex_);
  waits.start(*entry_, entry_->runtime->timers().now());
}

void Waiting::Remove::operator()(Entry* entry) const noexcept {
  if (entry->runtime->inherited()) return;
  const std::unique_ptr<Entry> struck(entry);  // Destroyed unlocked.
  if (tracing::is_recording() && entry->runtime->options().inspectable &&
      !entry->span.is_recorded()) {
    const Target* actor = this_thread.actor != nullptr ? &this_thread.actor->target() : nullptr;
    tracing::record_past(entry->event(actor), kNever);
  }
  Waits& waits = *entry->list;
  if (entry->kind == Wait::Kind::memory) waits.last_allocated_ = entry->runtime->timers().now();
  const std::scoped_lock lock(waits.mutex_);
  const auto [first, last] = waits.entries_.equal_range(entry->party);
  waits.entries_.erase(std::find_if(first, last, [&](auto& each) { return each.second == entry; }));
}

LongWait::Slice::Slice(LongWait& whole, bool is_last) noexcept : outer_(this_thread.long_wait) {
  whole.is_last_ = is_last;
  if (outer_ == nullptr) this_thread.long_wait = &whole;
}

LongWait::Slice::~Slice() { this_thread.long_wait = outer_; }

bool LongWait::is_timeout_final() noexcept {
  return this_thread.long_wait == nullptr || this_thread.long_wait->is_last_;
}

std::vector<Wait> Waits::all() {
  const std::scoped_lock lock(mutex_);
  std::vector<Wait> waits;
  waits.reserve(entries_.size());
  for (const auto& [party, entry] : entries_) {
    Wait& wait =
        waits.emplace_back(Wait{.waiter = is_thread(party) ? 0 : party, .kind = entry->kind});
    if (!entry->target) continue;
    wait.target = entry->target->profile().id;
    wait.name = entry->target->profile().name;
  }
  return waits;
}

std::vector<ListedWait> Waits::of(Party party) {
  std::vector<ListedWait> waits;
  const std::scoped_lock lock(mutex_);
  const auto [first, last] = entries_.equal_range(party);
  for (auto each = first; each != last; ++each) waits.push_back(*each->second);
  if (!waits.empty() || !is_thread(party)) return waits;
  for (const auto& [other, entry] : entries_) {
    if (entry->thread == party) waits.push_back(*entry);
  }
  return waits;
}

std::vector<ListedWait> Waits::of_kind(Wait::Kind kind) {
  std::vector<ListedWait> waits;
  const std::scoped_lock lock(mutex_);
  for (const auto& [party, entry] : entries_) {
    if (entry->kind == kind) waits.push_back(*entry);
  }
  return waits;
}

Waiting::Entry* Waits::entry_of(Party party, std::uint64_t id) {
  const auto [first, last] = entries_.equal_range(party);
  const auto found = std::find_if(first, last, [&](auto& each) { return each.second->id == id; });
  return found == last ? nullptr : found->second;
}

std::optional<ListedWait> Waits::find(Party party, std::uint64_t id) {
  const std::scoped_lock lock(mutex_);
  if (const Waiting::Entry* entry = entry_of(party, id)) return *entry;
  return std::nullopt;
}

void Waits::renew(Party party) {
  const std::scoped_lock lock(mutex_);
  const auto [first, last] = entries_.equal_range(party);
  for (auto each = first; each != last; ++each) start(*each->second, runtime_.timers().now());
}

bool Waits::mark_reported(Party party, std::uint64_t id) {
  const std::scoped_lock lock(mutex_);
  Waiting::Entry* entry = entry_of(party, id);
  return entry != nullptr && !std::exchange(entry->is_reported, true);
}

bool Waits::is_reported(Party party, std::uint64_t id) {
  const std::scoped_lock lock(mutex_);
  const Waiting::Entry* entry = entry_of(party, id);
  return entry == nullptr || entry->is_reported;
}

void Waits::start(Waiting::Entry& entry, Deadline now) {
  entry.was_examined = false;
  entry.has_progressed = false;
  entry.since = now;
  entry.due = examiner_.first_look(entry);
  arm(entry.due);
}

// The timer is left to run when its wait ends, so that a stream of short waits costs the service
// thread one wake-up in a period, and not one each.
void Waits::arm(Deadline due) {
  if (due >= (timer_ ? timer_->first : kNever) || runtime_.scheduler().is_manual()) return;
  if (timer_) runtime_.timers().cancel(*timer_);
  timer_ = runtime_.timers().at(due, [this] { examine_due(); });
}

bool Waits::examine_due() {
  std::vector<ListedWait> due;
  {
    const auto now = runtime_.timers().now();
    const std::scoped_lock lock(mutex_);
    if (timer_) runtime_.timers().cancel(*std::exchange(timer_, std::nullopt));
    auto next = kNever;
    for (const auto& [party, entry] : entries_) {
      if (entry->due <= now) {
        entry->was_examined = true;
        if (entry->has_progressed && !runtime_.scheduler().is_manual()) {
          start(*entry, now);
        } else {
          entry->has_progressed = false;
          entry->due = examiner_.next_look(*entry, now);
          due.push_back(*entry);
        }
      }
      next = std::min(next, entry->due);
    }
    arm(std::max(next, now + Scheduler::kTick));
  }
  examiner_.examine(due);
  return !due.empty();
}

}  // namespace baton::detail
