#include "transport/src/os/light_mutex.hpp"

#include <gtest/gtest.h>

#include <mutex>
#include <thread>
#include <vector>

namespace baton::detail {
namespace {

TEST(LightMutex, LetsOneThreadInAtATimeAndLeavesNoneWaiting) {
  constexpr int kThreads = 8;
  constexpr int kTurns = 20'000;
  LightMutex mutex;
  int count = 0;
  std::vector<std::jthread> threads;
  while (threads.size() < kThreads) {
    threads.emplace_back([&] {
      for (int turn = 0; turn < kTurns; ++turn) {
        const std::scoped_lock lock(mutex);
        const int before = count;
        if (turn % 500 == 0) std::this_thread::yield();  // So that others fall asleep.
        count = before + 1;
      }
    });
  }
  threads.clear();
  EXPECT_EQ(count, kThreads * kTurns);
}

}  // namespace
}  // namespace baton::detail
