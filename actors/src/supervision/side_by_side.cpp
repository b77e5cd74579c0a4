#include "actors/src/supervision/side_by_side.hpp"

#include <thread>

#include "actors/src/actor/actor.hpp"
#include "baton/detail/thread.hpp"

namespace baton::detail {
namespace {

class SideBySide {
 public:
  SideBySide(Runtime& runtime, std::size_t count, OnFailure on_failure,
             FunctionRef<Result<void>(std::size_t)> start)
      : runtime_(runtime), on_failure_(on_failure), start_(start), outcomes_(count), left_(count) {}

  std::vector<Result<void>> run() {
    // As no actor: the caller is at work all this while, and a wind-down must not cut its wait.
    const auto outer = std::exchange(this_thread, {.interrupted = this_thread.interrupted});
    if (runtime_.scheduler().is_manual()) {
      for (std::size_t index = 0; index < outcomes_.size(); ++index) finish(index, attempt(index));
    } else {
      run_on_threads();
    }
    this_thread = outer;
    return std::move(outcomes_);
  }

 private:
  void run_on_threads() {
    std::vector<std::thread> threads;
    threads.reserve(outcomes_.size());
    for (std::size_t index = 0; index < outcomes_.size(); ++index) {
      auto thread = start_thread("baton-start", [this, index] {
        this_thread.interrupted = &interrupted_;
        finish(index, attempt(index));
      });
      thread.is_ok() ? threads.push_back(*std::move(thread)) : finish(index, thread.error());
    }
    runtime_.scheduler().stand_by(finished_, kNever, [&](bool /*last*/) { return left_ == 0; });
    if (left_ != 0) interrupt();
    for (std::thread& thread : threads) thread.join();
  }

  Result<void> attempt(std::size_t index) {
    if (interrupted_) return Error(ErrorKind::closed, "the start was given up");
    try {
      return start_(index);
    } catch (const Error& error) {
      return error;
    } catch (...) {
      return Error(current_exception_text());
    }
  }

  void finish(std::size_t index, Result<void> outcome) {
    if (outcome.is_err() && on_failure_ == OnFailure::interrupt_others) {
      const std::scoped_lock lock(mutex_);
      if (!first_error_) first_error_ = outcome.error();
      outcome = *first_error_;
      interrupt();
    }
    outcomes_[index] = std::move(outcome);
    if (--left_ == 0) finished_.notify(runtime_.futex());
  }

  void interrupt() {
    if (!interrupted_.exchange(true)) runtime_.futex().wake_all(~NodeFutex::kWorkers);
  }

  Runtime& runtime_;
  OnFailure on_failure_;
  FunctionRef<Result<void>(std::size_t)> start_;
  std::vector<Result<void>> outcomes_;
  std::atomic<std::size_t> left_;
  std::atomic<bool> interrupted_{false};
  Notifier finished_;
  std::mutex mutex_;
  std::optional<Error> first_error_;
};

}  // namespace

std::vector<Result<void>> start_side_by_side(Runtime& runtime, std::size_t count,
                                             OnFailure on_failure,
                                             FunctionRef<Result<void>(std::size_t)> start) {
  return SideBySide(runtime, count, on_failure, start).run();
}

}  // namespace baton::detail
