#include "transport/src/memory/prefaulter.hpp"

#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <exception>
#include <mutex>
#include <thread>
#include <utility>

#include "baton/detail/blocked_signals.hpp"
#include "baton/detail/immortal.hpp"
#include "baton/detail/small_vector.hpp"

namespace baton::detail {
namespace {

using Steady = std::chrono::steady_clock;

/// So many bytes without a hole are taken for the start of a fill.
constexpr std::uint64_t kFillBytes = std::uint64_t{512} << 10;
/// A stretch is this many times what has been filled, within its bounds.
constexpr std::uint64_t kAheadFactor = 3;
constexpr int kMostShortRuns = 8;
constexpr std::size_t kMostWatched = 256;

constexpr std::chrono::seconds kWatchFor{1};
/// Between looks it sleeps for an eighth of the time since the last progress, and at least this.
constexpr std::chrono::microseconds kLeastPause{100};

std::uint64_t huge_page_floor(std::uint64_t offset) { return offset & ~(kHugePageBytes - 1); }

/// The first run of pages `within` a range that somebody has touched. Empty if there is none.
ByteRange first_written_run(const Fd& file, ByteRange within) {
  const off_t begin = ::lseek(file.get(), static_cast<off_t>(within.begin), SEEK_DATA);
  if (begin < 0 || std::cmp_greater_equal(begin, within.end)) return {};
  const off_t end = std::max(begin, ::lseek(file.get(), begin, SEEK_HOLE));
  return {static_cast<std::uint64_t>(begin), std::min(static_cast<std::uint64_t>(end), within.end)};
}

}  // namespace

class Prefaulter::Worker {
 public:
  void watch(const Fd& file, ByteRange block) {
    const std::scoped_lock lock(mutex_);
    if (stopped_ || watched_.size() >= kMostWatched) return;
    if (!running_) {
      if (thread_.joinable()) thread_.join();
      const BlockedSignals blocked;
      thread_ = std::thread([this, &file] { run(file); });
      running_ = true;
    }
    watched_.push_back({block});
    changed_.notify_all();
  }

  void forget(ByteRange range) {
    std::unique_lock lock(mutex_);
    std::erase_if(watched_, [&](const Watched& each) { return each.range.overlaps(range); });
    if (!current_.overlaps(range)) return;
    drops_current_ = true;
    changed_.wait(lock, [&] { return !drops_current_; });
  }

  void stop() {
    std::unique_lock lock(mutex_);
    stopped_ = true;
    drops_current_ = !current_.empty();
    watched_.clear();
    changed_.notify_all();
    std::thread thread = std::move(thread_);
    lock.unlock();
    if (thread.joinable()) thread.join();
  }

 private:
  /// Part of a block in which no fill has been seen.
  struct Watched {
    ByteRange range;
    std::uint64_t filled = 0;  // By the writer that is expected at its start.
    Steady::time_point since = Steady::now();
  };
  using Remains = SmallVector<Watched, 2>;

  /// The run of pages in `watched` that a writer is lengthening. Empty if there is none.
  static ByteRange find_fill(const Fd& file, const Watched& watched) {
    ByteRange rest = watched.range;
    for (int count = 0; count < kMostShortRuns; ++count) {
      const ByteRange run = first_written_run(file, rest);
      const bool is_expected = watched.filled != 0 && run.begin == watched.range.begin;
      if (run.empty() || is_expected || run.size() >= kFillBytes) return run;
      rest.begin = run.end;
    }
    return {};
  }

  void run(const Fd& file) {
    ::pthread_setname_np(::pthread_self(), "baton-prefault");
    std::unique_lock lock(mutex_);
    while (!watched_.empty()) {
      for (auto left = watched_.size(); left != 0 && !watched_.empty(); --left) {
        look_at_first(file, lock);
      }
      if (watched_.empty()) break;
      const auto quiet = Steady::now() - std::ranges::max(watched_, {}, &Watched::since).since;
      changed_.wait_for(lock, std::max<Steady::duration>(quiet / 8, kLeastPause));
    }
    running_ = false;
  }

  void look_at_first(const Fd& file, std::unique_lock<std::mutex>& lock) {
    const Watched first = watched_.front();
    watched_.pop_front();
    current_ = first.range;
    lock.unlock();
    const Remains remains = advance(file, first);
    lock.lock();
    current_ = {};
    if (drops_current_.exchange(false)) return changed_.notify_all();
    for (const Watched& part : remains) {
      if (part.range.size() >= 2 * kHugePageBytes) watched_.push_back(part);
    }
  }

  /// Commits the stretch after a fill, if there is one, and gives what is still to be watched.
  Remains advance(const Fd& file, const Watched& watched) {
    const ByteRange all = watched.range;
    const ByteRange fill = find_fill(file, watched);
    if (fill.empty())
      return Steady::now() - watched.since < kWatchFor ? Remains{watched} : Remains();
    const std::uint64_t filled = fill.size() + (fill.begin == all.begin ? watched.filled : 0);
    const std::uint64_t length = std::clamp(kAheadFactor * filled, kLeastBytes, kMostAheadBytes);
    const std::uint64_t begin = huge_page_floor(fill.end + kHugePageBytes - 1);
    const ByteRange ahead{begin, huge_page_floor(std::min(begin + length, all.end))};
    commit(file, ahead);
    return {{{all.begin, fill.begin}, 0, watched.since},
            {{std::max(begin, ahead.end), all.end}, filled + ahead.size()}};
  }

  void commit(const Fd& file, ByteRange pages) {
    if (pages.empty()) return;
    // A mapping of its own, so that no page counts twice towards the process's resident size.
    const auto mapping = Mapping::map(file, pages.size(), pages.begin);
    if (mapping.is_err()) return;
    for (auto at = pages.begin; at < pages.end && !drops_current_; at += kHugePageBytes) {
      // Where the writer has caught up, each would hold up the other. This regains the lead.
      if (!first_written_run(file, {at, at + kHugePageBytes}).empty()) continue;
      commit_huge_page(file, at, mapping->data() + (at - pages.begin));
    }
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Watched> watched_;
  ByteRange current_;  // What the thread has taken out of `watched_`, and works on unlocked.
  std::atomic<bool> drops_current_{false};
  bool running_ = false;
  bool stopped_ = false;
  std::thread thread_;
};

Prefaulter::Prefaulter() : worker_(std::make_unique<Worker>()) {}

Prefaulter::~Prefaulter() {
  if (!generation_.inherited()) {
    stop();
    return;
  }
  const Immortal<std::unique_ptr<Worker>> abandoned(std::move(worker_));
}

void Prefaulter::watch(const Fd& file, ByteRange block) noexcept {
  try {
    worker_->watch(file, block);
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
    // The writer faults its own pages in.
  }
}

void Prefaulter::forget(ByteRange range) noexcept { worker_->forget(range); }

void Prefaulter::stop() noexcept { worker_->stop(); }

}  // namespace baton::detail
