// Resident memory follows what is alive, and a dead owner costs little else.

#include <fcntl.h>
#include <gmock/gmock.h>
#include <sys/resource.h>
#include <unistd.h>

#include <baton/discovery.hpp>
#include <filesystem>
#include <thread>

#include "tests/support/process.hpp"
#include "tests/support/support.hpp"
#include "tests/survival/keeper.hpp"
#include "transport/src/os/shared_memory.hpp"

namespace baton::test {
namespace {

/// The size of most tensors here.
constexpr std::uint64_t kPiece = 1 << 20;
constexpr std::int64_t kPieceWords = kPiece / 8;
constexpr std::uint64_t kLargePool = 256 * kPiece;

/// The largest pool that a process has open. This keeps it from being freed, as a forked child
/// does.
class ResidentPool {
 public:
  explicit ResidentPool(pid_t process) {
    namespace fs = std::filesystem;
    std::uintmax_t largest = 0;
    for (const auto& entry : fs::directory_iterator("/proc/" + std::to_string(process) + "/fd")) {
      std::error_code closed;
      if (!fs::read_symlink(entry, closed).string().starts_with("/memfd:baton-pool")) continue;
      if (fs::file_size(entry) <= largest) continue;
      largest = fs::file_size(entry);
      file_ = detail::Fd::open("find a pool", [&] {
                return ::open(entry.path().c_str(), O_PATH | O_CLOEXEC);
              }).unwrap();
    }
  }

  [[nodiscard]] std::uint64_t bytes() const { return detail::resident_size(file_); }

  /// Whether it comes within the bound for a live owner, or a dead one, with `pieces` held.
  [[nodiscard]] auto follows_live(std::uint64_t pieces) const {
    return shrinks_to(2 * pieces + 32);
  }
  [[nodiscard]] auto follows_dead(std::uint64_t pieces) const { return shrinks_to(2 * pieces + 1); }

 private:
  [[nodiscard]] ::testing::AssertionResult shrinks_to(std::uint64_t pieces) const {
    const bool shrank = testing::eventually([&] { return bytes() <= pieces * kPiece; });
    return ::testing::AssertionResult(shrank) << bytes() << " bytes are resident";
  }

  detail::Fd file_;
};

class Memory : public testing::Test {
 protected:
  Memory() {
    start_node({.threads = 1, .pool_bytes = 4 * kPiece, .stall_after = Timeout::never()});
  }

  KeeperRef spawn(std::uint64_t pool_bytes = kPiece) { return spawn_keeper(node(), pool_bytes); }

  static std::vector<Marked> take(const KeeperRef& owner, std::int64_t count,
                                  std::int64_t words = kPieceWords) {
    ask(owner, Make{.count = count, .words = words});
    return ask(owner, Surrender{});
  }

  /// A ref to `keeper` that belongs to the node `to`.
  static KeeperRef hand_over(const KeeperRef& keeper, const Node& from, const Node& to) {
    const auto address = "memory-" + std::to_string(::getpid());
    from.listen(address).unwrap();
    from.expose("keeper", keeper).unwrap();
    return to.lookup<KeeperRef>(address, "keeper", kPatience).unwrap();
  }

  static void end(const KeeperRef& keeper, bool killed) {
    killed ? keeper.kill() : keeper.stop();
    ASSERT_TRUE(keeper.join(kPatience));
  }

  /// Whether the process comes to wake no thread for longer than any of its timers would take.
  static bool falls_asleep(pid_t process) {
    return testing::eventually([&] {
      const auto before = context_switches(process);
      std::this_thread::sleep_for(std::chrono::milliseconds(1100));
      return context_switches(process) == before;
    });
  }

  static bool all_intact(const std::vector<Marked>& tensors) {
    return std::ranges::all_of(tensors, &Marked::is_intact);
  }
};

TEST_F(Memory, IdlePoolGivesBackAllButWhatIsHeld) {
  const auto owner = spawn(kLargePool);
  const ResidentPool pool(pid_of(owner));
  auto held = take(owner, 128);
  EXPECT_GE(pool.bytes(), 128 * kPiece);
  std::erase_if(held, [index = 0](const auto&) mutable { return index++ % 16 != 0; });
  EXPECT_TRUE(pool.follows_live(held.size()));
  ask(owner, Make{.count = 128, .words = kPieceWords});
  EXPECT_TRUE(comes_to_hold(owner, 128));
  EXPECT_TRUE(all_intact(held));
}

TEST_F(Memory, OwnerThatHasFallenAsleepStillFollowsAHoldersDropAndDeath) {
  const auto owner = spawn(kLargePool);
  const auto holder = spawn();
  const auto pid = pid_of(owner);
  const ResidentPool pool(pid);
  ask(holder, Keep{take(owner, 40)});
  auto held = take(owner, 100);
  ASSERT_TRUE(falls_asleep(pid));
  held.clear();
  EXPECT_TRUE(pool.follows_live(40));
  ASSERT_TRUE(falls_asleep(pid));
  end(holder, true);
  EXPECT_TRUE(pool.follows_live(0));
}

class DeadOwner : public Memory, public ::testing::WithParamInterface<bool> {};
INSTANTIATE_TEST_SUITE_P(, DeadOwner, ::testing::Bool(),
                         [](const auto& killed) { return killed.param ? "Killed" : "Exited"; });

TEST_P(DeadOwner, PoolFollowsHoldersAsTheyDropExitAndAreKilled) {
  const auto owner = spawn(kLargePool);
  const ResidentPool pool(pid_of(owner));
  const std::vector holders{spawn(), spawn(), spawn()};
  ask(holders[0], Keep{take(owner, 40)});
  ask(holders[1], Keep{take(owner, 14)});
  ask(holders[2], Keep{take(owner, 4)});
  auto small = take(owner, 100, 24);
  ask(owner, Make{.count = 100, .words = kPieceWords});

  end(owner, GetParam());
  EXPECT_TRUE(pool.follows_dead(58));
  EXPECT_TRUE(comes_to_hold(holders[0], 40));
  ask(holders[0], Drop{});
  EXPECT_TRUE(pool.follows_dead(18));
  EXPECT_TRUE(comes_to_hold(holders[1], 14));
  end(holders[1], false);
  EXPECT_TRUE(pool.follows_dead(4));
  EXPECT_TRUE(comes_to_hold(holders[2], 4));
  // Those that go share their pages with those that stay.
  std::erase_if(small, [index = 0](const auto&) mutable { return index++ % 10 != 0; });
  end(holders[2], true);
  EXPECT_TRUE(pool.follows_dead(0));
  EXPECT_TRUE(all_intact(small));
  EXPECT_TRUE(testing::eventually([&] { return node().stats().pinned_bytes == pool.bytes(); }));
}

TEST_P(DeadOwner, HolderThatSleepsLearnsOfTheDeathOfOneItNeverMet) {
  const auto owner = spawn(kLargePool);
  const ResidentPool pool(pid_of(owner));
  const auto modest = spawn();
  const auto greedy = spawn();
  ask(modest, Keep{take(owner, 1)});
  ask(greedy, Keep{take(owner, 20)});
  end(owner, GetParam());
  ASSERT_TRUE(falls_asleep(pid_of(modest)));
  end(greedy, true);
  EXPECT_TRUE(pool.follows_dead(1));
  EXPECT_TRUE(comes_to_hold(modest, 1));
  ask(modest, Drop{});
  EXPECT_TRUE(pool.follows_dead(0));
}

TEST_P(DeadOwner, FramesToAStoppedHolderKeepTheirPagesThoughTheSenderIsKilled) {
  const auto owner = spawn(kLargePool);
  const ResidentPool pool(pid_of(owner));
  const auto relay = spawn();
  const auto holder = spawn();
  ask(relay, Offer{holder});  // An empty message, which makes the link.
  ask(relay, Keep{take(owner, 4)});
  auto own = take(owner, 20);
  end(owner, GetParam());
  const auto pid = pid_of(holder);
  suspend(pid);
  ask(relay, Offer{});
  end(relay, true);
  own.clear();
  // This node's last act is a sweep, and nobody else is left running.
  EXPECT_TRUE(testing::eventually([&] { return Footprint::of(::getpid()).pools == 2; }));
  resume(pid);
  EXPECT_TRUE(comes_to_hold(holder, 4));
  EXPECT_TRUE(pool.follows_dead(4));
  EXPECT_TRUE(comes_to_hold(holder, 4));
}

TEST_P(DeadOwner, NodeThatHasShutDownKeepsItsTensorsAndGivesThemBack) {
  const auto owner = spawn(kLargePool);
  const ResidentPool pool(pid_of(owner));
  std::vector<Marked> held;
  {
    const auto brief = Node::start({.threads = 1, .pool_bytes = kPiece}).unwrap();
    const auto keeper = brief.spawn<Keeper>().unwrap();
    ask(hand_over(keeper, brief, node()), Keep{take(owner, 20)});
    held = ask(keeper, Surrender{});
  }
  const auto small = take(owner, 1, 16);
  ask(owner, Make{.count = 60, .words = kPieceWords});
  end(owner, GetParam());
  EXPECT_TRUE(pool.follows_dead(20));
  EXPECT_TRUE(all_intact(held));
  held.resize(2);
  EXPECT_TRUE(pool.follows_dead(2));
  EXPECT_TRUE(all_intact(held) && all_intact(small));
}

TEST_F(Memory, HolderWithoutDescriptorsLosesNothingAndSweepsOnceItHasOne) {
  if (kSanitized) GTEST_SKIP() << "a sanitizer needs descriptors to check memory";
  const auto owner = spawn(kLargePool);
  const ResidentPool pool(pid_of(owner));
  const auto holder = spawn();
  ask(owner, Make{.count = 2, .words = kPieceWords});
  ask(owner, Pass{holder});
  ASSERT_TRUE(comes_to_hold(holder, 2));
  ask(owner, Make{.count = 12, .words = kPieceWords});
  {
    const SoftLimit limit(pid_of(holder), RLIMIT_NOFILE, 1);
    end(owner, true);
    EXPECT_TRUE(testing::eventually([&] { return ask(holder, Audit{}).pinned_bytes != 0; }));
    EXPECT_TRUE(comes_to_hold(holder, 2));
  }
  EXPECT_TRUE(pool.follows_dead(2));
  EXPECT_TRUE(comes_to_hold(holder, 2));
}

TEST_F(Memory, OwnerThatExitsGivesBackWhatIsFreeThoughAHolderIsStopped) {
  const auto owner = spawn(kLargePool);
  const ResidentPool pool(pid_of(owner));
  const auto holder = spawn();
  ask(holder, Keep{take(owner, 2)});
  const auto pid = pid_of(holder);
  suspend(pid);
  ask(owner, Make{.count = 12, .words = kPieceWords});
  end(owner, false);
  EXPECT_TRUE(pool.follows_dead(2));
  resume(pid);
  EXPECT_TRUE(comes_to_hold(holder, 2));
}

TEST_F(Memory, OwnerThatHasShutDownKeepsItsOwnTensorsAndThoseOnLoan) {
  auto owner = std::optional(Node::start({.threads = 1, .pool_bytes = kLargePool}).unwrap());
  const ResidentPool pool(::getpid());
  const auto make = [&](std::size_t count) {
    std::vector<Marked> made;
    while (made.size() < count) made.push_back(*Marked::make(*owner, kPieceWords, made.size()));
    return made;
  };
  const auto holder = spawn();
  auto own = make(4);
  ask(hand_over(holder, node(), *owner), Keep{make(12)});
  make(40);
  owner.reset();
  EXPECT_TRUE(pool.follows_dead(16));
  EXPECT_TRUE(comes_to_hold(holder, 12));
  ask(holder, Drop{});
  EXPECT_TRUE(pool.follows_dead(4));
  own.resize(1);
  EXPECT_TRUE(pool.follows_dead(1));
  EXPECT_TRUE(all_intact(own));
}

class ManyDeadOwners : public Memory {
 protected:
  std::vector<Marked> collect(std::int64_t owners) {
    std::vector<Marked> tensors;
    while (std::ssize(tensors) < owners) {
      const auto owner = spawn();
      tensors.push_back(take(owner, 1, tensors.size() % 8 == 0 ? 8192 : 16).at(0));
      end(owner, tensors.size() % 2 == 0);
    }
    return tensors;
  }
};

TEST_F(ManyDeadOwners, CostADescriptorEachAndTravelInOneMessage) {
  const auto owners = kSanitized ? 100 : scaled(900, 3000);
  const SoftLimit limit(0, RLIMIT_NOFILE, static_cast<rlim_t>(owners) + 124);
  const auto holder = spawn();
  const auto pid = pid_of(holder);
  const auto before = Footprint::of(pid);
  ask(holder, Keep{collect(owners)});
  EXPECT_TRUE(comes_to_hold(holder, owners));
  EXPECT_TRUE(testing::eventually([&] {
    const auto after = Footprint::of(pid);
    return after.descriptors <= before.descriptors + owners &&
           after.journals <= before.journals + 2;
  })) << Footprint::of(pid);

  const auto returned = ask(holder, Surrender{});
  EXPECT_EQ(std::ssize(returned), owners);
  EXPECT_TRUE(all_intact(returned));
  EXPECT_TRUE(comes_clean(holder));
}

TEST_F(ManyDeadOwners, SenderThatTriesSeldomGetsThroughAndOneThatGivesUpPinsNothing) {
  const auto holder = spawn();
  const auto pid = pid_of(holder);
  const auto before = Footprint::of(pid).pools;
  const Keep keep{collect(40)};
  // Each attempt meets a stopped holder, so it makes only the introductions that a socket takes.
  const auto attempt = [&] {
    suspend(pid);
    const bool sent = holder.try_tell(keep).is_ok();
    resume(pid);
    return sent;
  };
  ASSERT_FALSE(attempt());
  EXPECT_TRUE(testing::eventually([&] { return Footprint::of(pid).pools > before; }));
  EXPECT_TRUE(comes_clean(holder));
  EXPECT_TRUE(testing::eventually([&] {
    std::this_thread::sleep_for(std::chrono::milliseconds(200));
    return attempt();
  }));
  EXPECT_TRUE(comes_to_hold(holder, 40));
}

}  // namespace
}  // namespace baton::test
