#pragma once

#include <coroutine>
#include <cstdint>
#include <memory>
#include <optional>
#include <utility>

#include "baton/context.hpp"

namespace baton::detail {

/// One message on its way through a coroutine handler. Between steps the suspended actor owns it,
/// so that ending the actor destroys it. It holds no coroutine code, and builds with any compiler.
class TaskRun {
 public:
  explicit TaskRun(Context& context) noexcept : context_(context) {}
  TaskRun(const TaskRun&) = delete;
  TaskRun& operator=(const TaskRun&) = delete;
  virtual ~TaskRun();

  /// Takes one step. Unless that was the last, the actor takes over `run` and `responder`.
  static void advance(std::unique_ptr<TaskRun>& run, Responder& responder);

  // A coroutine that suspends calls one of these, to say what is resumed next, and when.

  void resume_now(std::coroutine_handle<> next) noexcept { next_ = next; }
  void resume_when_ready(std::coroutine_handle<> next, std::shared_ptr<ReplySlot> slot) noexcept;
  void resume_after(std::coroutine_handle<> next, Timeout delay);

 protected:
  [[nodiscard]] Context& context() const noexcept { return context_; }

 private:
  /// Resumes coroutines until one has to wait or the outermost is done. A loop, unlike symmetric
  /// transfer, takes no stack even where the compiler makes no tail calls.
  void step();
  /// Replies with what the handler returned, or throws what it threw.
  virtual void conclude(Responder& responder) = 0;

  Context& context_;
  std::coroutine_handle<> next_;
  std::coroutine_handle<> waiting_;
  std::shared_ptr<ReplySlot> awaited_;
  std::optional<std::pair<Deadline, std::uint64_t>> timer_;
  bool is_sleeping_ = false;  // For less time than a wind-down gives it.
};

}  // namespace baton::detail
