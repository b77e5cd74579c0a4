#pragma once

#include <pthread.h>

#include <csignal>

namespace baton::detail {

/// While it lives, the calling thread takes no signal that is sent to the process. A thread that it
/// starts meanwhile never does, and so leaves those to the program's handlers, `sigwait` or
/// `signalfd`.
class BlockedSignals {
 public:
  BlockedSignals() noexcept {
    sigset_t signals;
    ::sigfillset(&signals);
    // A thread causes these itself, or is sampled by them.
    for (const int own : {SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGPIPE, SIGPROF, SIGSEGV, SIGSYS,
                          SIGTRAP, SIGTTIN, SIGTTOU, SIGURG, SIGVTALRM, SIGXFSZ}) {
      ::sigdelset(&signals, own);
    }
    ::pthread_sigmask(SIG_BLOCK, &signals, &before_);
  }
  BlockedSignals(const BlockedSignals&) = delete;
  BlockedSignals& operator=(const BlockedSignals&) = delete;
  ~BlockedSignals() { ::pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

  [[nodiscard]] const sigset_t& before() const noexcept { return before_; }

 private:
  sigset_t before_{};
};

}  // namespace baton::detail
