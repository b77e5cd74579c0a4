#include "baton/detail/thread.hpp"

#include <fmt/core.h>
#include <pthread.h>

#include <atomic>
#include <optional>
#include <system_error>
#include <utility>

#include "baton/detail/blocked_signals.hpp"

namespace baton::detail {
namespace {

thread_local std::optional<sigset_t> programs_mask;
std::atomic<bool> restores_mask_at_fork{false};

}  // namespace

void restore_signal_mask() noexcept {
  if (const auto mask = std::exchange(programs_mask, {})) {
    ::pthread_sigmask(SIG_SETMASK, &*mask, nullptr);
  }
}

Result<std::thread> start_thread(const char* name, UniqueFunction<void()> body) {
  if (!restores_mask_at_fork.exchange(true))
    ::pthread_atfork(nullptr, nullptr, restore_signal_mask);
  const BlockedSignals blocked;
  const sigset_t mask = programs_mask.value_or(blocked.before());
  try {
    return std::thread([name, mask, run = std::move(body)] {
      programs_mask = mask;
      ::pthread_setname_np(::pthread_self(), name);
      run();
    });
  } catch (const std::system_error& error) {
    return Error(ErrorKind::exhausted,
                 fmt::format("cannot start a thread ({}): use fewer, or raise `ulimit -u`",
                             error.code().message()));
  }
}

}  // namespace baton::detail
