#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <utility>

#include "actors/src/runtime/runtime.hpp"

namespace baton::detail {

/// One value that a thread waits for and another gives. Copies share it, so the waiter may give up.
template <class T>
class PendingAnswer {
 public:
  explicit PendingAnswer(Runtime& runtime) : runtime_(&runtime) {}

  /// Gives it. Call it at most once.
  void operator()(T value) const {
    state_->value.emplace(std::move(value));
    state_->has_come = true;
    state_->notifier.notify(runtime_->futex());
  }

  [[nodiscard]] bool has_come() const noexcept { return state_->has_come; }
  [[nodiscard]] Scheduler::Woke await(Deadline deadline) const {
    return runtime_->scheduler().stand_by(state_->notifier, deadline,
                                          [&](bool /*last*/) { return has_come(); });
  }
  /// Once it has come.
  [[nodiscard]] T take() const { return *std::move(state_->value); }

 private:
  struct State {
    std::optional<T> value;
    std::atomic<bool> has_come{false};
    Notifier notifier;
  };

  Runtime* runtime_;
  std::shared_ptr<State> state_ = std::make_shared<State>();
};

}  // namespace baton::detail
