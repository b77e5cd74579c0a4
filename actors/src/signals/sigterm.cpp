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

}  // namespace baton::detail
