#include "baton/detail/map_window.hpp"

#include <algorithm>
#include <mutex>

#include "actors/src/actor_pool/requests.hpp"
#include "actors/src/mailbox/reply_slot.hpp"

namespace baton::detail {

/// What other threads tell a window.
struct MapWindow::News {
  void announce() {
    has_come = true;
    if (pool) notifier.notify(pool->runtime().futex());
  }

  std::shared_ptr<Target> pool;
  Notifier notifier;
  std::atomic<bool> has_come{false};
  std::atomic<std::uint32_t> width{1};
  LightMutex mutex;
  std::vector<Finished> finished;
};

MapWindow::MapWindow(AnyRef pool, bool is_ordered, std::uint32_t in_flight)
    : pool_(std::move(pool)),
      is_ordered_(is_ordered),
      in_flight_(in_flight),
      news_(std::make_shared<News>()),
      round_began_at_(Clock::now()) {
  // If it cannot be used, each ask fails at once, and says why.
  if (const auto target = usable(RefAccess::strong_ref(pool_)); target.is_ok()) {
    news_->pool = (*target)->shared_from_this();
    ask_for_width(round_began_at_);
  }
}

bool MapWindow::has_room() const {
  // How many replies may wait behind one that is slow, for each that can be worked on.
  constexpr std::size_t kLookAhead = 32;
  if (in_flight_ != 0) return held_ < in_flight_;
  const std::size_t most_running = width_ * depth_;
  if (running_ >= most_running) return false;
  return held_ < 2 * most_running || (!is_next_ready() && held_ < kLookAhead * width_);
}

MapWindow::Entry MapWindow::add() {
  if (free_.empty()) {
    free_.push_back(places_.size());
    places_.emplace_back();
  }
  const std::size_t place = free_.back();
  free_.pop_back();
  places_[place] = {.asked_at = Clock::now()};
  if (is_ordered_) line_.push_back(place);
  ++held_;
  ++running_;
  return {place, [news = news_, place] {
            const auto now = Clock::now();
            std::unique_lock lock(news->mutex);
            news->finished.push_back({place, now});
            lock.unlock();
            news->announce();
          }};
}

std::optional<std::size_t> MapWindow::take() {
  if (!is_next_ready()) return std::nullopt;
  const std::size_t place = line_.front();
  line_.pop_front();
  free_.push_back(place);
  --held_;
  return place;
}

Result<void> MapWindow::wait(Timeout timeout) {
  if (!news_->pool) return {};
  Target& pool = *news_->pool;
  if (pool.inherited()) return Generation::error();
  Waiting waiting;
  const auto woke = pool.runtime().scheduler().wait(
      news_->notifier, pool.runtime().timers().deadline_after(timeout), [&](bool last) {
        if (last) waiting.begin(Wait::Kind::reply, pool);
        return news_->has_come.load();
      });
  if (woke == Scheduler::Woke::ready) return {};
  return wait_error(woke, "a reply from " + in_quotes(pool.profile().name),
                    "ask, and use Context::then");
}

void MapWindow::collect_news() {
  if (!news_->has_come || (news_->pool && news_->pool->inherited())) return;
  news_->has_come = false;
  {
    const std::scoped_lock lock(news_->mutex);
    collected_.swap(news_->finished);
  }
  width_ = news_->width;
  for (const auto& [place, at] : collected_) {
    places_[place].is_ready = true;
    if (!is_ordered_) line_.push_back(place);
    --running_;
    adapt_depth(places_[place].asked_at, at);
  }
  constexpr std::chrono::milliseconds kWidthLastsFor{20};  // The pool may have been resized.
  if (!collected_.empty() && collected_.back().at - width_asked_at_ > kWidthLastsFor) {
    ask_for_width(collected_.back().at);
  }
  collected_.clear();
}

void MapWindow::adapt_depth(Deadline asked_at, Deadline finished_at) {
  constexpr std::size_t kDeep = 16;
  constexpr std::size_t kRound = 128;  // Items.
  constexpr std::chrono::microseconds kQuick{200};
  // After an item this slow, there may be more of its kind.
  constexpr std::chrono::milliseconds kSlow{30};
  constexpr std::size_t kWaryRounds = 8;
  if (finished_at - asked_at > kSlow) {
    depth_ = 1;
    wary_rounds_ = kWaryRounds;
  }
  if (++finished_in_round_ < kRound) return;
  finished_in_round_ = 0;
  const auto round = finished_at - std::exchange(round_began_at_, finished_at);
  const bool were_quick = round * width_ < kQuick * kRound;
  depth_ = were_quick && wary_rounds_ == 0 ? kDeep : 1;
  if (wary_rounds_ != 0) --wary_rounds_;
}

void MapWindow::ask_for_width(Deadline now) {
  width_asked_at_ = now;
  if (in_flight_ != 0 || !news_->pool) return;
  TypedEnvelope<actor_pool::MeasureWidth> question(actor_pool::MeasureWidth{});
  const auto slot = actor_pool::ask_pool(RefAccess::strong_ref(pool_), question);
  slot->on_ready([news = news_, slot] {
    auto reply = slot->take();
    if (reply.is_err()) return;
    news->width = std::max(open<std::uint32_t>(**reply).unwrap_or(1), 1U);
    news->announce();
  });
}

void call_when_ready(ReplySlot& slot, UniqueFunction<void()> call) {
  slot.on_ready(std::move(call));
}

void abandon(ReplySlot& slot) {
  if (!slot.cancel()) slot.dismiss();
}

}  // namespace baton::detail
