#pragma once

#include <atomic>
#include <memory>
#include <mutex>

#include "actors/src/channels/history.hpp"
#include "actors/src/runtime/ready_fd.hpp"

namespace baton::detail::channels {

/// Whether a cursor has a message or the close to report, for its descriptor and for `select`.
/// Its cursor tells it of each move. All of it is thread-safe.
class CursorReadiness final : public Selectable,
                              public Waker,
                              public std::enable_shared_from_this<CursorReadiness> {
 public:
  CursorReadiness(std::shared_ptr<History> history, std::uint64_t next) noexcept
      : history_(std::move(history)), next_(next) {}

  [[nodiscard]] bool inherited() const noexcept { return generation_.inherited(); }

  void move_to(std::uint64_t next) {
    next_ = next;
    if (has_fd_ && !inherited()) wake();
  }

  Result<int> fd() {
    const int number = BATON_TRY(fd_.open());
    has_fd_ = true;
    wake();
    return number;
  }

  /// For when its cursor is gone.
  void close() noexcept {
    const std::scoped_lock lock(mutex_);
    has_fd_ = false;
    fd_.close();
    history_->remove_waker(*this);
  }

  /// Brings the descriptor up to date.
  void wake() override {
    const std::scoped_lock lock(mutex_);
    if (!has_fd_) return;
    history_->on_change(shared_from_this());
    if (is_ready()) return fd_.wake();
    fd_.take();
  }

  [[nodiscard]] Runtime* runtime() const override { return &history_->runtime(); }
  [[nodiscard]] bool is_ready() override { return history_->has_news(next_); }
  void add_waker(const std::shared_ptr<Waker>& waker) override { history_->on_change(waker); }
  void remove_waker(const Waker& waker) override { history_->remove_waker(waker); }

 private:
  Generation generation_;
  std::shared_ptr<History> history_;
  std::atomic<std::uint64_t> next_;
  std::mutex mutex_;
  ReadyFd fd_;
  std::atomic<bool> has_fd_{false};
};

}  // namespace baton::detail::channels
