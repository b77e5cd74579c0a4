#include "actors/src/signals/sigterm.hpp"

#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <csignal>

namespace baton::detail {
namespace {

std::atomic<void (*)()> sigterm_callback{nullptr};
std::atomic<pid_t> sigterm_catcher{0};

void handle_sigterm(int /*number*/) {
  const int saved = errno;
  if (::getpid() == sigterm_catcher) {
    sigterm_callback.load()();
  } else {
    ::kill(::getpid(), SIGTERM);
  }
  errno = saved;
}

std::atomic<void (*)()> sigterm_listener{nullptr};
std::atomic<void (*)(int)> programs_sigterm_handler{nullptr};

void pass_on_sigterm(int number) {
  sigterm_listener.load()();
  programs_sigterm_handler.load()(number);
}

bool is_sigterm_action(void (*handler)(int)) {
  struct sigaction action{};
  ::sigaction(SIGTERM, nullptr, &action);
  return action.sa_handler == handler;
}

void release_sigterm() {
  if (is_sigterm_action(handle_sigterm)) static_cast<void>(std::signal(SIGTERM, SIG_DFL));
}

}  // namespace

bool catch_sigterm(void (*on_sigterm)()) {
  if (!is_sigterm_action(SIG_DFL)) return false;
  sigterm_callback = on_sigterm;
  if (sigterm_catcher.exchange(::getpid()) == 0)
    ::pthread_atfork(nullptr, nullptr, release_sigterm);
  struct sigaction action{};
  action.sa_handler = handle_sigterm;
  action.sa_flags = static_cast<int>(SA_RESTART | SA_RESETHAND);
  return ::sigaction(SIGTERM, &action, nullptr) == 0;
}

void overhear_sigterm(void (*on_sigterm)()) {
  struct sigaction action{};
  ::sigaction(SIGTERM, nullptr, &action);
  const auto handler = action.sa_handler;
  const bool is_batons = handler == handle_sigterm || handler == pass_on_sigterm;
  // One with `SA_SIGINFO` is a library's, which may pass the signal on to this one.
  const bool is_plain = (action.sa_flags & SA_SIGINFO) == 0;
  if (handler == SIG_DFL || handler == SIG_IGN || is_batons || !is_plain) return;
  // So may a plain one that has come after Python's, and it must not be called in a loop.
  void (*first)(int) = nullptr;
  if (!programs_sigterm_handler.compare_exchange_strong(first, handler) && first != handler) return;
  sigterm_listener = on_sigterm;
  action.sa_handler = pass_on_sigterm;
  ::sigaction(SIGTERM, &action, nullptr);
}

}  // namespace baton::detail
