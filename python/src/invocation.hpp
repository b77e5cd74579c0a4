#pragma once

#include <nanobind/nanobind.h>

#include <array>
#include <memory>

#include "python/src/call_request.hpp"
#include "python/src/gil.hpp"
#include "python/src/thread_variables.hpp"

namespace baton::python {

/// One call of a method, from its decoded arguments to its reply. All of it needs the GIL.
class Invocation {
 public:
  /// While one exists, the calling thread is running `invocation`, or none if that is null.
  class Running {
   public:
    explicit Running(Invocation* invocation) noexcept
        : outer_(std::exchange(being_run, invocation)),
          scope_(invocation != nullptr ? invocation->held_ : std::span<PyObject* const>()) {}
    Running(const Running&) = delete;
    Running& operator=(const Running&) = delete;
    ~Running() { being_run = outer_; }

   private:
    Invocation* outer_;
    NativeScope scope_;  // So that `move` can account for every reference to an array.
  };

  /// `arguments` is the list `[kwargs or None, *args]`. `deadline` may be null, and has to last.
  Invocation(nb::handle runner, nb::object arguments, Request request, bool is_asked,
             const detail::AskDeadline* deadline) noexcept
      : held_{runner.inc_ref().ptr(), arguments.release().ptr(), nullptr},
        request_(std::move(request)),
        deadline_(deadline),
        is_asked_(is_asked) {}
  Invocation(const Invocation&) = delete;
  Invocation& operator=(const Invocation&) = delete;
  ~Invocation() { drop_objects(); }

  /// That of the plain method which the calling thread is running, or null.
  [[nodiscard]] static Invocation* current() noexcept { return being_run; }

  /// All of it, on the actor's own thread. It throws what ends the actor, and then gives
  /// `unanswered` the asker.
  void run(nb::handle method, detail::Responder& unanswered);

  // The steps of that, for a `ConcurrentCall`.

  void call(nb::handle method);
  [[nodiscard]] bool has_coroutine() const noexcept { return PyCoro_CheckExact(held_[kResult]); }
  [[nodiscard]] nb::object take_result() noexcept;
  void set_result(nb::object result);
  void answer();
  /// For a method that has raised its result: fails the ask, or throws what ends the actor.
  void recover(detail::Responder& unanswered);
  /// Fails the asker, though the method may still be running.
  void abandon(const Error& why);

  [[nodiscard]] nb::handle runner() const noexcept { return held_[kRunner]; }
  /// `None` once it has returned.
  [[nodiscard]] nb::handle arguments() const noexcept {
    return held_[kArguments] == nullptr ? Py_None : held_[kArguments];
  }
  [[nodiscard]] const detail::AskDeadline* deadline() const noexcept { return deadline_; }
  [[nodiscard]] bool is_asked() const noexcept { return is_asked_; }
  /// The promise's, if it has been deferred.
  [[nodiscard]] Request& request() { return deferred_ ? nb::cast<Request&>(deferred_) : request_; }
  /// The request, as a promise. Invalid the second time.
  nb::object defer(detail::Actor& actor);

 private:
  static constexpr std::size_t kRunner = 0;
  static constexpr std::size_t kArguments = 1;
  static constexpr std::size_t kResult = 2;

  void complete_coroutine();
  /// Gives the `DroppedSenders` or `None`.
  nb::object fail_ask(const nb::python_error& error);
  void drop_objects();

  static inline constinit thread_local Invocation* being_run = nullptr;

  std::array<PyObject*, 3> held_;
  nb::object deferred_;
  Request request_;
  const detail::AskDeadline* deadline_;
  bool is_asked_;
};

class ConcurrentCall;

/// What a task has of the invocation that it runs, until that is over: `_core.Call`.
struct CallHandle {
  Invocation* invocation = nullptr;
  std::shared_ptr<detail::Actor> actor;
  std::shared_ptr<ConcurrentCall> owner;  ///< Null if the actor waits for the task.
  std::uint64_t handling = 0;             ///< As `ListedWait::handling`.
};

}  // namespace baton::python
