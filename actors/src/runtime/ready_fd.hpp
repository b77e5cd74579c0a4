#pragma once

#include <cstdint>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include "baton/detail/fd.hpp"
#include "transport/src/memory/notifier.hpp"

namespace baton::detail {

/// For those who wait in `poll`: a descriptor that is readable from a `post` until the next `take`.
/// It makes a system call only when that changes. All of it is thread-safe.
class ReadyFd final : public Waker {
 public:
  /// The descriptor, which the first call opens. What is posted while it is not open is dropped.
  Result<int> open() {
    const std::scoped_lock lock(mutex_);
    if (!event_) event_ = BATON_TRY(EventFd::create());
    return event_->fd().get();
  }
  void close() noexcept {
    const std::scoped_lock lock(mutex_);
    event_.reset();
    tokens_.clear();
  }

  /// `token` says what is ready.
  void post(std::uint64_t token) {
    const std::scoped_lock lock(mutex_);
    if (!event_) return;
    if (tokens_.empty()) event_->set();
    if (tokens_.empty() || tokens_.back() != token) tokens_.push_back(token);
  }
  void wake() override { post(0); }

  /// The tokens since the last call.
  std::vector<std::uint64_t> take() {
    const std::scoped_lock lock(mutex_);
    if (event_ && !tokens_.empty()) event_->clear();
    return std::exchange(tokens_, {});
  }

 private:
  std::mutex mutex_;
  std::optional<EventFd> event_;
  std::vector<std::uint64_t> tokens_;
};

}  // namespace baton::detail
