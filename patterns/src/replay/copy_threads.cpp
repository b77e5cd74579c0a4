#include "patterns/src/replay/copy_threads.hpp"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <span>
#include <system_error>
#include <utility>

#include "baton/detail/blocked_signals.hpp"

namespace baton::detail::replay {
namespace {

constexpr std::size_t kShareBytes = std::size_t{96} << 10;
/// Fewer are done before a helper has woken.
constexpr std::size_t kLeastSharesForHelp = 8;
constexpr int kMostCopyHelpers = 3;

}  // namespace

struct CopyThreads::Job {
  explicit Job(std::vector<Copy> all) : copies(std::move(all)) {
    for (std::size_t first = 0, end = 0; first < copies.size(); first = end) {
      for (std::size_t bytes = 0; end < copies.size() && bytes < kShareBytes; ++end) {
        bytes += copies[end].size;
      }
      shares.emplace_back(&copies[first], end - first);
    }
  }

  void work() {
    for (std::size_t share = begun++; share < shares.size(); share = begun++) {
      for (const auto& [from, to, size] : shares[share]) {
        from != nullptr ? std::memcpy(to, from, size) : std::memset(to, 0, size);
      }
      if (++done == shares.size()) done.notify_one();
    }
  }

  std::vector<Copy> copies;
  std::vector<std::span<const Copy>> shares;
  std::atomic<std::size_t> begun = 0;
  std::atomic<unsigned> done = 0;
};

void CopyThreads::copy(std::vector<Copy> copies) {
  const auto job = std::make_shared<Job>(std::move(copies));
  if (job->shares.size() >= kLeastSharesForHelp) {
    if (!std::exchange(has_started_, true)) start_helpers();
    {
      const std::scoped_lock lock(mutex_);
      job_ = job;
    }
    posted_.notify_all();
  }
  job->work();
  for (unsigned done = job->done; done != job->shares.size(); done = job->done) {
    job->done.wait(done);
  }
}

void CopyThreads::start_helpers() try {
  cpu_set_t cores;
  const bool knows_cores = ::sched_getaffinity(0, sizeof cores, &cores) == 0;
  const int count = std::min(kMostCopyHelpers, knows_cores ? CPU_COUNT(&cores) - 1 : 0);
  const BlockedSignals blocked;
  while (std::cmp_less(helpers_.size(), count)) {
    helpers_.emplace_back([this](const std::stop_token& stop) { help(stop); });
  }
} catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): the others copy it all.
}

void CopyThreads::help(const std::stop_token& stop) {
  for (std::shared_ptr<Job> job; true; job->work()) {
    std::unique_lock lock(mutex_);
    if (!posted_.wait(lock, stop, [&] { return job_ != job; })) return;
    job = job_;
  }
}

}  // namespace baton::detail::replay
