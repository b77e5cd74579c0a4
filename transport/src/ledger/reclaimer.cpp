#include "transport/src/ledger/reclaimer.hpp"

#include <fcntl.h>
#include <sys/inotify.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>

#include "transport/src/ledger/ledger.hpp"

namespace baton::detail {
namespace {

/// A page goes back after it has been free for one or two periods. That leaves a second for
/// punching.
constexpr std::chrono::milliseconds kIdlePeriod{500};

/// Drops come in bursts, and the kernel reports a closed file just before it ends the file's locks.
constexpr std::chrono::milliseconds kSweepDelay{100};
/// How often a pool is swept that would be watched, if the system allowed that.
constexpr std::chrono::seconds kSweepUnwatchedEvery{1};

/// A pool is not worth watching up to twice this node's own claim and this much.
constexpr std::uint64_t kUnwatchedBytes = std::uint64_t{768} << 10;

bool is_worth_watching(Peer& owner) {
  const Fd& file = owner.pool().fd();
  // Another user's pool cannot be watched, nor swept while this node holds any of it.
  return resident_size(file) > (2 * owner.claim().bytes()) + kUnwatchedBytes &&
         owner.pool().claims().complete != 0 &&
         ::faccessat(AT_FDCWD, path_of(file).c_str(), R_OK, AT_EACCESS) == 0;
}

}  // namespace

void Reclaimer::start_giving_back() noexcept {
  give_back_at_ = Clock::now() + kIdlePeriod;
  epoll_.wake();
}

void Reclaimer::sweep(const std::shared_ptr<Peer>& owner) {
  if (closed_) {
    // No thread notices an owner's death any more, but a live one's claim stops a sweep at once.
    if (owner->claim().has_shrunk()) owner->sweep();
  } else if (owner->has_ended()) {
    schedule(owner->id(), owner, kSweepDelay);
  }
}

Deadline Reclaimer::next() const noexcept {
  return std::min(give_back_at_.load(), sweep_at_.load());
}

void Reclaimer::run() {
  if (next() == kNever) return;
  const auto now = Clock::now();
  if (now >= sweep_at_.load()) sweep_due();
  if (now >= give_back_at_.load()) give_back();
}

void Reclaimer::give_back() {
  give_back_at_ = kNever;  // First, because the ledger may start again as soon as it is done.
  const auto progress = ledger_.give_back();
  if (progress == Ledger::GiveBack::unfinished) give_back_at_ = Clock::now();
  if (progress == Ledger::GiveBack::next_period) give_back_at_ = Clock::now() + kIdlePeriod;
}

void Reclaimer::schedule(NodeId id, std::weak_ptr<Peer> owner, Clock::duration delay) {
  const auto time = Clock::now() + delay;
  const std::scoped_lock lock(mutex_);
  due_.insert_or_assign(id, std::move(owner));
  if (time >= sweep_at_.load()) return;
  sweep_at_ = time;
  epoll_.wake();
}

void Reclaimer::sweep_due() {
  std::unique_lock lock(mutex_);
  const auto due = std::exchange(due_, {});
  sweep_at_ = kNever;
  lock.unlock();
  for (const auto& [id, entry] : due) {
    const auto owner = entry.lock();
    if (owner) owner->sweep();
    if (owner && is_worth_watching(*owner)) {
      watch(owner);
    } else {
      stop_watching(id);
    }
  }
  if (by_watch_.empty()) close_inotify();
}

void Reclaimer::watch(const std::shared_ptr<Peer>& owner) {
  const auto [entry, is_new] = watched_.insert({owner->id(), {.owner = owner}});
  int& watch = entry->second.watch;
  if (watch >= 0) return;
  // Most often the other claims are about to shrink, so a watch waits for a second sweep.
  if (!is_new && open_inotify().is_ok()) {
    watch = ::inotify_add_watch(inotify_.get(), path_of(owner->pool().fd()).c_str(), IN_CLOSE);
  }
  if (watch >= 0) by_watch_.insert_or_assign(watch, owner->id());
  // Also with a new watch: a claim may have ended just before it.
  schedule(owner->id(), owner, is_new || watch >= 0 ? kSweepDelay : kSweepUnwatchedEvery);
}

void Reclaimer::stop_watching(NodeId id) {
  const auto entry = watched_.extract(id);
  if (!entry || entry.mapped().watch < 0) return;
  ::inotify_rm_watch(inotify_.get(), entry.mapped().watch);
  by_watch_.erase(entry.mapped().watch);
}

void Reclaimer::on_claims_ended() {
  inotify_event event{};  // An event of a file has no name after it.
  while (::read(inotify_.get(), &event, sizeof(event)) > 0) {
    if ((event.mask & IN_Q_OVERFLOW) != 0) {
      for (const auto& [id, watched] : watched_) schedule(id, watched.owner, kSweepDelay);
    } else if (const auto found = by_watch_.find(event.wd); found != by_watch_.end()) {
      schedule(found->second, watched_.at(found->second).owner, kSweepDelay);
    }
  }
}

Result<void> Reclaimer::open_inotify() {
  if (inotify_) return {};
  auto inotify =
      BATON_TRY(Fd::open("watch a pool", [] { return ::inotify_init1(IN_NONBLOCK | IN_CLOEXEC); }));
  BATON_TRY(epoll_.add(inotify, Epoll::Interest::input, {.source = Event::Source::claims}));
  inotify_ = std::move(inotify);
  return {};
}

void Reclaimer::close_inotify() {
  if (!inotify_) return;
  epoll_.remove(inotify_.get());
  inotify_ = {};
}

void Reclaimer::close() {
  closed_ = true;
  close_inotify();
}

}  // namespace baton::detail
