#include <malloc.h>

#include <atomic>
#include <barrier>
#include <csignal>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <thread>

#include "tests/supervision/cast.hpp"
#include "tests/support/fails_with.hpp"
#include "tests/support/support.hpp"

namespace baton::test {
namespace {

using namespace std::chrono_literals;
using baton::testing::eventually;

struct Usage {
  static Usage now() {
    Usage used{.descriptors = std::distance(std::filesystem::directory_iterator("/proc/self/fd"),
                                            std::filesystem::directory_iterator())};
    std::ifstream maps("/proc/self/maps");
    for (std::string line; std::getline(maps, line);) {
      if (line.find("memfd:") != std::string::npos) ++used.mappings;
    }
    used.heap = ::mallinfo2().uordblks;
    return used;
  }

  long descriptors = 0;
  long mappings = 0;
  std::size_t heap = 0;
};

TEST(SupervisedProcess, AlwaysRejoinsAfterAKillAndCostsNothingMore) {
  // Not the fixture's node, which keeps its log.
  auto node = Node::start({.threads = 1}).unwrap();
  const auto diary = node.spawn<Diary>().unwrap();
  const auto supervisor =
      Supervisor::start(node, {.max_restarts = 1000, .restart_period = 1ms, .min_backoff = 0s})
          .unwrap();
  const auto worker = supervisor.spawn_process<Worker>("a", diary).unwrap();
  const auto outsider = node.spawn_process<Outsider>(worker).unwrap();
  const auto crash = [&](std::int64_t rounds) {
    for (std::int64_t round = 0; round < rounds; ++round) {
      const auto pid = outsider.ask(Do::nothing).get().unwrap().pid;
      const auto sent =
          node.copy_of(std::vector<std::int64_t>(1024, round), {1024}).unwrap().freeze();
      const auto back = worker.ask(sent).get().unwrap();
      auto in_flight = worker.ask(Do::never_reply);
      identify(worker);  // So it has been begun, and is not kept for the next incarnation.
      ::kill(pid, SIGKILL);
      ASSERT_TRUE(fails_with(in_flight.get(), ErrorKind::closed, "signal 9"));
      ASSERT_NE(identify(worker).pid, pid);
      ASSERT_EQ(back.span<std::int64_t>().unwrap().back(), round);
      diary.ask(TakeLines{}).get().unwrap();
    }
    ASSERT_TRUE(
        eventually([&] { return node.stats().live_blocks + node.stats().pinned_bytes == 0; }));
  };
  crash(10);
  const auto before = Usage::now();
  crash(scaled(100, 1000));

  // malloc counts what its threads have cached as in use. CTest turns those caches off.
  const char* tunables = std::getenv("GLIBC_TUNABLES");
  const bool exact = tunables != nullptr && std::strstr(tunables, "tcache_count=0") != nullptr;
  const std::size_t slack = exact ? 8 << 10 : 256 << 10;
  Usage after;
  EXPECT_TRUE(eventually([&] {
    after = Usage::now();
    return after.descriptors <= before.descriptors && after.mappings <= before.mappings &&
           after.heap <= before.heap + slack;
  }));
  std::cout << "descriptors " << before.descriptors << " -> " << after.descriptors << ", mappings "
            << before.mappings << " -> " << after.mappings << ", heap " << before.heap << " -> "
            << after.heap << '\n';
  EXPECT_EQ(node.stats().actors, 2);
}

class RacingKills : public baton::testing::Test {};

TEST_F(RacingKills, NeverStrandRepeatOrReorderAMessage) {
  const auto diary = node().spawn<Diary>({.mailbox = SpawnOptions::kMaxMailbox}).unwrap();
  const auto supervisor =
      Supervisor::start(node(),
                        {.max_restarts = SupervisorOptions::kMaxRestarts, .min_backoff = 0s})
          .unwrap();
  const auto worker = supervisor.spawn<Worker>({.spawn = {.mailbox = 4}}, "a", diary).unwrap();
  std::atomic<int> killers_left = 2;
  const auto keep_killing = [&] {
    for (auto round = scaled(200, 10'000); round > 0; --round) {
      worker.kill();
      const auto reply = worker.ask(Do::nothing).get();
      EXPECT_TRUE(reply.is_ok() || fails_with(reply, ErrorKind::closed, "was killed"));
    }
    --killers_left;
  };
  const std::jthread first(keep_killing);
  const std::jthread second(keep_killing);
  long sent = 0;
  while (killers_left != 0) worker.tell(std::to_string(++sent)).unwrap();
  identify(worker);
  worker.tell(std::to_string(++sent)).unwrap();
  worker.drain();
  worker.join().unwrap();

  long last = 0;
  for (const auto& line : diary.ask(TakeLines{}).get().unwrap()) {
    if (line.ends_with('a')) continue;
    const long previous = std::exchange(last, std::stol(line));
    ASSERT_LT(previous, last);
  }
  EXPECT_EQ(last, sent);
}

struct Tally {
  using Accepts = Messages<long>;

  void handle(long count) const { *total += count; }

  std::atomic<long>* total;
};

class RacingSenders : public baton::testing::Test {};

// Whoever sends to a supervised ref also passes on what comes meanwhile. Each round ends in
// silence, so no later message can rescue one that came just as the other sender was leaving.
TEST_F(RacingSenders, LeaveNoMessageBehind) {
  std::atomic<long> total = 0;
  const auto supervisor = Supervisor::start(node()).unwrap();
  const auto tally = supervisor.spawn<Tally>(&total).unwrap();
  const auto end = std::chrono::steady_clock::now() + std::chrono::seconds(scaled(3, 30));
  std::atomic<bool> is_stranded = false;
  bool is_over = false;
  std::barrier round_begins(
      2, [&]() noexcept { is_over = is_stranded || std::chrono::steady_clock::now() > end; });
  const auto keep_sending = [&](long stride) {
    for (long round = 1;; ++round) {
      round_begins.arrive_and_wait();
      if (is_over) return;
      for (std::atomic<long> delay = round * stride % 101; delay > 0; --delay) {
      }
      tally.tell(1L).unwrap();
      const auto limit = std::chrono::steady_clock::now() + 20s;
      while (total < 2 * round && !is_stranded) {
        if (std::chrono::steady_clock::now() > limit) is_stranded = true;
        std::this_thread::yield();
      }
    }
  };
  {
    const std::jthread first(keep_sending, 1);
    const std::jthread second(keep_sending, 7);
  }
  EXPECT_FALSE(is_stranded) << "after " << total << " messages";
}

}  // namespace
}  // namespace baton::test
