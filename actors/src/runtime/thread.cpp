#include "baton/detail/thread.hpp"

#include <fmt/core.h>
#include <pthread.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cstdint>
#include <optional>
#include <system_error>
#include <utility>

#include "baton/detail/blocked_signals.hpp"

namespace baton::detail {
namespace {

thread_local std::optional<sigset_t> programs_mask;
std::atomic<bool> restores_mask_at_fork{false};

/// A bit for each id that Linux can give. Unlike a set, it has no lock for a fork to copy.
std::array<std::atomic<std::uint64_t>, (std::size_t{1} << 22) / 64> library_threads;

std::atomic<std::uint64_t>& word_of_thread(pid_t id) noexcept {
  return library_threads[static_cast<std::size_t>(id) / 64 % library_threads.size()];
}

std::uint64_t bit_of_thread(pid_t id) noexcept { return std::uint64_t{1} << (id % 64); }

}  // namespace

bool is_library_thread(pid_t id) noexcept { return (word_of_thread(id) & bit_of_thread(id)) != 0; }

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
      const pid_t id = ::gettid();
      word_of_thread(id) |= bit_of_thread(id);
      run();
      word_of_thread(id) &= ~bit_of_thread(id);
    });
  } catch (const std::system_error& error) {
    return Error(ErrorKind::exhausted,
                 fmt::format("cannot start a thread ({}): use fewer, or raise `ulimit -u`",
                             error.code().message()));
  }
}

}  // namespace baton::detail
