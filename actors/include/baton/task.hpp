#pragma once

#if defined(__GNUC__) && !defined(__clang__) && __GNUC__ < 13
#error \
    "<baton/task.hpp> needs Clang, or GCC 13 or later. Older GCC destroys the members of an \
aggregate in a co_await expression twice, which would free a tensor that is in use. \
Context::then and Context::defer do the same job with any compiler."
#endif

#include <coroutine>
#include <exception>
#include <memory>
#include <optional>
#include <type_traits>
#include <utility>

#include "baton/detail/behavior.hpp"
#include "baton/detail/task_run.hpp"

namespace baton {

template <class T = void>
class Task;

namespace detail {

struct Sleep {
  Timeout length;
};

template <class T>
class TaskPromise;

template <class T>
struct FutureAwaiter : std::suspend_always {
  void await_suspend(std::coroutine_handle<> self) const noexcept {
    run.resume_when_ready(self, FutureAccess::slot(future));
  }
  Result<T> await_resume() const { return future.get(); }

  TaskRun& run;
  Future<T>& future;
};

struct SleepAwaiter : std::suspend_always {
  void await_suspend(std::coroutine_handle<> self) const { run.resume_after(self, length); }

  TaskRun& run;
  Timeout length;
};

template <class T>
struct TaskAwaiter : std::suspend_always {
  void await_suspend(std::coroutine_handle<> self) const { task.begin(run, self); }
  T await_resume() { return task.take(); }

  TaskRun& run;
  Task<T> task;
};

/// The part of a promise that is the same whatever the task returns.
class TaskFrame {
 public:
  void join(TaskRun& run, std::coroutine_handle<> caller) noexcept {
    run_ = &run;
    caller_ = caller;
  }

  std::suspend_always initial_suspend() const noexcept { return {}; }
  std::suspend_always final_suspend() const noexcept {
    run_->resume_now(caller_);
    return {};
  }
  void unhandled_exception() noexcept { thrown_ = std::current_exception(); }

  template <class T>
  FutureAwaiter<T> await_transform(Future<T>& future) const noexcept {
    return {{}, *run_, future};
  }
  template <class T>
  FutureAwaiter<T> await_transform(Future<T>&& future) const noexcept {
    return {{}, *run_, future};
  }
  template <class T>
  TaskAwaiter<T> await_transform(Task<T> task) const noexcept {
    return {{}, *run_, std::move(task)};
  }
  SleepAwaiter await_transform(Sleep sleep) const noexcept { return {{}, *run_, sleep.length}; }

 protected:
  void rethrow() const {
    if (thrown_) std::rethrow_exception(thrown_);
  }

 private:
  TaskRun* run_ = nullptr;
  std::coroutine_handle<> caller_;
  std::exception_ptr thrown_;
};

template <class T>
class TaskPromise : public TaskFrame {
 public:
  Task<T> get_return_object() noexcept { return Task<T>(*this); }
  void return_value(T value) { value_.emplace(std::move(value)); }
  T take() {
    rethrow();
    return *std::move(value_);
  }

 private:
  std::optional<T> value_;
};

template <>
class TaskPromise<void> : public TaskFrame {
 public:
  Task<void> get_return_object() noexcept;
  void return_void() const noexcept {}
  void take() const { rethrow(); }
};

template <class T, class M>
class HandlerRun;

}  // namespace detail

/// What a coroutine returns that is a handler, or that a handler awaits. It may `co_await`:
/// - a `Future<U>`, which gives the `Result<U>` that `get` would;
/// - another `Task<U>`, which starts only then, and gives its `U` or throws what it threw;
/// - `sleep_for`.
///
/// What a handler `co_return`s is its reply, and an exception ends the actor, as with any handler.
/// While it waits it takes no thread, and the actor runs nothing else (no message, timer or
/// callback) unless its `max_concurrency` is above 1. `stop` lets it finish. `kill`, a link's
/// failure and the node's shutdown destroy it where it waits, and fail its asker. Cancelling its
/// ask destroys it too, and cancels an ask that it was awaiting.
template <class T>
class [[nodiscard("a task does nothing until it is awaited")]] Task {
 public:
  using promise_type = detail::TaskPromise<T>;

  Task(Task&& other) noexcept : frame_(std::exchange(other.frame_, nullptr)) {}
  Task& operator=(Task other) noexcept {
    std::swap(frame_, other.frame_);
    return *this;
  }
  ~Task() {
    if (frame_) frame_.destroy();
  }

 private:
  friend promise_type;
  friend detail::TaskAwaiter<T>;
  template <class, class>
  friend class detail::HandlerRun;
  using Frame = std::coroutine_handle<promise_type>;

  explicit Task(promise_type& promise) noexcept : frame_(Frame::from_promise(promise)) {}

  void begin(detail::TaskRun& run, std::coroutine_handle<> caller) const {
    if (!frame_) throw Error(ErrorKind::invalid_argument, "this task has been moved from");
    frame_.promise().join(run, caller);
    run.resume_now(frame_);
  }

  /// Destroys the frame, and with it the coroutine's parameters.
  T take() {
    const Task done = std::move(*this);
    return done.frame_.promise().take();
  }

  Frame frame_;
};

/// `co_await sleep_for(delay)` resumes a task no sooner than `delay` from now, by the node's clock.
[[nodiscard("co_await it")]] constexpr detail::Sleep sleep_for(Timeout delay) noexcept {
  return {delay};
}

namespace detail {

inline Task<void> TaskPromise<void>::get_return_object() noexcept { return Task<void>(*this); }

template <class T, class M>
class HandlerRun final : public TaskRun {
 public:
  template <class A>
  HandlerRun(A& actor, M message, Context& context)
      : TaskRun(context),
        message_(std::move(message)),
        task_(call_handler(actor, std::move(*message_), context)) {
    task_.begin(*this, nullptr);
  }

 private:
  void conclude(Responder& responder) override {
    Returns<T>::run([&]() -> T { return finish(); }, responder, context());
  }

  /// Lets go of the frame and then the message, before the asker has the reply.
  T finish() {
    if constexpr (std::is_void_v<T>) {
      task_.take();
      message_.reset();
    } else {
      T value = task_.take();
      message_.reset();
      return value;
    }
  }

  std::optional<M> message_;  // For a handler that takes it by reference.
  Task<T> task_;
};

template <class T>
struct Returns<Task<T>> {
  using Reply = typename Returns<T>::Reply;
  static constexpr bool kKeepsMessage = true;

  template <class A, class M>
  static void start(A& actor, M message, Responder& responder, Context& context) {
    std::unique_ptr<TaskRun> run =
        std::make_unique<HandlerRun<T, M>>(actor, std::move(message), context);
    TaskRun::advance(run, responder);
  }
};

}  // namespace detail
}  // namespace baton
