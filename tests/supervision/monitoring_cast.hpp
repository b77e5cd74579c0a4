#pragma once

#include <unistd.h>

#include <baton/baton.hpp>
#include <chrono>
#include <csignal>
#include <thread>

// The actors of monitoring_test.cpp.

namespace baton::test {

inline constexpr int kDown = -1;

/// Writes down the numbers that it gets, slowly, and the end of the actor that it is shown.
struct Collector {
  using Accepts = Messages<int, AnyRef>;

  void handle(int number) {
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
    written.send(number).unwrap();
  }
  void handle(const AnyRef& other, Context& context) { context.monitor(other); }
  void on_down(const Down& /*down*/) { written.send(kDown).unwrap(); }

  Sender<int> written;
};

struct Reporter {
  using Accepts = Messages<int>;

  void handle(int count, Context& context) {
    for (int number = 0; number < count; ++number) collector.tell(number).unwrap();
    if (dies) ::kill(::getpid(), SIGKILL);
    context.self<Reporter>().stop();
  }

  ActorRef<Collector> collector;
  bool dies;
};

}  // namespace baton::test
