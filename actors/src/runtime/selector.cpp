#include <deque>
#include <random>
#include <unordered_map>

#include "actors/src/runtime/runtime.hpp"
#include "baton/detail/immortal.hpp"
#include "baton/select.hpp"

namespace baton {
namespace detail {
namespace {

/// The keys of the sources that may be ready, in the order in which to look at them.
class SelectCandidates {
 public:
  void push(std::size_t key) {
    const std::scoped_lock lock(mutex_);
    keys_.push_back(key);
    is_empty_ = false;
  }
  std::optional<std::size_t> pop() {
    if (is_empty_) return std::nullopt;
    const std::scoped_lock lock(mutex_);
    const auto key = keys_.front();
    keys_.pop_front();
    is_empty_ = keys_.empty();
    return key;
  }

  Notifier notifier;
  std::shared_ptr<Runtime> runtime;  ///< Of the first source that has one. It does the waiting.

 private:
  std::mutex mutex_;
  std::deque<std::size_t> keys_;
  std::atomic<bool> is_empty_{true};
};

/// Makes one source a candidate, unless it is one already.
class CandidateWaker final : public Waker {
 public:
  CandidateWaker(std::shared_ptr<SelectCandidates> candidates, std::size_t key) noexcept
      : candidates_(std::move(candidates)), key_(key) {}

  void queue() {
    if (!is_queued_.exchange(true)) candidates_->push(key_);
  }
  void note_popped() noexcept { is_queued_ = false; }

  void wake() override {
    queue();
    candidates_->notifier.notify(candidates_->runtime->futex());
  }

 private:
  std::shared_ptr<SelectCandidates> candidates_;
  std::size_t key_;
  std::atomic<bool> is_queued_{false};
};

Error nothing_to_select() {
  return {ErrorKind::invalid_argument,
          "there is nothing to select from: no receiver, and no future that has a reply to give"};
}

}  // namespace
}  // namespace detail

class Selector::State {
 public:
  State() = default;
  State(const State&) = delete;
  State& operator=(const State&) = delete;
  ~State() {
    for (const auto& [key, entry] : entries_) entry.source->remove_waker(*entry.waker);
  }

  [[nodiscard]] bool inherited() const noexcept { return generation_.inherited(); }
  [[nodiscard]] bool empty() const noexcept { return entries_.empty(); }

  std::size_t add(detail::SelectablePtr source) {
    const auto key = next_key_++;
    if (!source || inherited()) return key;
    if (detail::Runtime* runtime = source->runtime(); runtime != nullptr && !candidates_->runtime) {
      candidates_->runtime = runtime->shared_from_this();
    }
    auto waker = std::make_shared<detail::CandidateWaker>(candidates_, key);
    waker->queue();
    entries_.emplace(key, Entry{std::move(source), std::move(waker)});
    return key;
  }

  void remove(std::size_t key) {
    if (inherited()) return;
    const auto entry = entries_.extract(key);
    if (entry) entry.mapped().source->remove_waker(*entry.mapped().waker);
  }

  Result<std::size_t> next(Timeout timeout) {
    using Woke = detail::Scheduler::Woke;
    if (inherited()) return detail::Generation::error();
    if (empty()) return detail::nothing_to_select();
    std::optional<std::size_t> ready = find_ready();
    if (ready) return *ready;

    detail::Runtime& runtime = *candidates_->runtime;
    detail::RunningActor* const actor = detail::this_thread.actor;
    actor != nullptr ? actor->release_unwound_senders()
                     : runtime.scheduler().user_threads().note_call();
    const auto check = [&](bool /*last*/) { return (ready = find_ready()).has_value(); };
    auto woke = Woke::timed_out;
    if (timeout.length().count() == 0) {
      runtime.poller().try_poll();
      ready = find_ready();
    } else {
      const auto deadline = runtime.timers().deadline_after(timeout);
      woke = runtime.scheduler().wait(candidates_->notifier, deadline, check);
    }
    if (ready) return *ready;
    return detail::wait_error(woke, "a future or a receiver", "use Context::then");
  }

 private:
  struct Entry {
    detail::SelectablePtr source;
    std::shared_ptr<detail::CandidateWaker> waker;
  };

  std::optional<std::size_t> find_ready() {
    while (const auto key = candidates_->pop()) {
      const auto found = entries_.find(*key);
      if (found == entries_.end()) continue;
      const auto& [source, waker] = found->second;
      waker->note_popped();
      if (!source->is_ready()) {
        source->add_waker(waker);
        if (!source->is_ready()) continue;
      }
      // A receiver may have more, and waits behind the others for its next turn.
      source->is_single() ? remove(*key) : waker->queue();
      return key;
    }
    return std::nullopt;
  }

  detail::Generation generation_;
  std::shared_ptr<detail::SelectCandidates> candidates_ =
      std::make_shared<detail::SelectCandidates>();
  std::unordered_map<std::size_t, Entry> entries_;
  std::size_t next_key_ = 0;
};

void Selector::Delete::operator()(State* state) const noexcept {
  std::unique_ptr<State> owned(state);
  if (!state->inherited()) return;
  const detail::Immortal<std::unique_ptr<State>> abandoned(std::move(owned));
}

std::size_t Selector::insert(detail::SelectablePtr source) {
  if (!state_) state_.reset(std::make_unique<State>().release());
  return state_->add(std::move(source));
}

void Selector::remove(std::size_t key) {
  if (state_) state_->remove(key);
}

bool Selector::empty() const noexcept { return !state_ || state_->empty(); }

Result<std::size_t> Selector::next(Timeout timeout) {
  if (!state_) return detail::nothing_to_select();
  return state_->next(timeout);
}

Result<std::size_t> detail::select_one(std::vector<SelectablePtr> sources, Timeout timeout) {
  // Unseeded, so that a test on a manual node runs the same each time.
  thread_local std::minstd_rand random;  // NOLINT(bugprone-random-generator-seed)
  std::size_t chosen = 0;
  std::size_t ready = 0;
  for (std::size_t index = 0; index < sources.size(); ++index) {
    if (sources[index] && sources[index]->is_ready() && random() % ++ready == 0) chosen = index;
  }
  if (ready != 0) return chosen;
  Selector selector;
  for (auto& source : sources) selector.insert(std::move(source));
  return selector.next(timeout);
}

}  // namespace baton
