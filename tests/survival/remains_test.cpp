// What is left when processes die.

#include <gmock/gmock.h>
#include <sys/inotify.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <random>
#include <set>

#include "baton/detail/fd.hpp"
#include "tests/support/process.hpp"
#include "tests/support/support.hpp"
#include "tests/survival/keeper.hpp"

namespace baton::test {
namespace {

using ::testing::Each;
using ::testing::StartsWith;

/// Learns from the kernel when it has freed the pools that some processes had open.
class MemoryWatch {
 public:
  /// Checks too that the process has opened nothing with a name, which could outlast it.
  void add(pid_t process) {
    namespace fs = std::filesystem;
    for (const auto& entry : fs::directory_iterator("/proc/" + std::to_string(process) + "/fd")) {
      std::error_code closed;
      const auto file = fs::read_symlink(entry, closed).string();
      if (file.starts_with("/memfd:baton-pool")) {
        const int watch = ::inotify_add_watch(events_.get(), entry.path().c_str(), IN_DELETE_SELF);
        // A descriptor that came in a packet may have been closed since it was listed.
        EXPECT_TRUE(watch >= 0 || errno == ENOENT) << entry.path();
        if (watch >= 0) watches_.insert(watch);
      } else if (file.starts_with('/') && !file.starts_with("/memfd:")) {
        const auto inherited = "/proc/self/fd" / entry.path().filename();
        EXPECT_EQ(file, fs::read_symlink(inherited, closed));
      }
    }
    EXPECT_THAT(shared_mappings(process), Each(StartsWith("/memfd:baton-")));
  }

  /// How many of the pools are left.
  std::size_t left() {
    inotify_event event{};
    while (::read(events_.get(), &event, sizeof(event)) > 0) watches_.erase(event.wd);
    return watches_.size();
  }

 private:
  detail::Fd events_ = detail::Fd::open("watch files", [] {
                         return ::inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
                       }).unwrap();
  std::set<int> watches_;
};

class Remains : public testing::Test {
 protected:
  // Orphans become this process's children, so their numbers stay theirs until it reaps them.
  Remains() { ::prctl(PR_SET_CHILD_SUBREAPER, 1); }
  ~Remains() override { ::prctl(PR_SET_CHILD_SUBREAPER, 0); }

  struct Family {
    std::vector<KeeperRef> keepers;  // The parent of the others comes first.
    std::vector<pid_t> pids;
  };

  static Family raise_family(const Node& node) {
    const auto parent = node.spawn_process<Keeper>(SpawnOptions{.dedicated_thread = true}).unwrap();
    Family family{.keepers = ask(parent, Breed{3})};
    family.keepers.insert(family.keepers.begin(), parent);
    for (const auto& keeper : family.keepers) family.pids.push_back(pid_of(keeper));
    return family;
  }

  /// Sets tensors going round the family for good.
  static void circulate(const Family& family) {
    const auto next = [&](std::size_t index) { return family.keepers[(index + 1) % 4]; };
    for (std::size_t index = 0; index < 4; ++index) {
      ask(family.keepers[index], RelayTo{next(index)});
      ask(family.keepers[index], Make{.count = 3});
      ask(family.keepers[index], Offer{next(index)});
    }
  }

  static void reap_orphans(const Family& family) {
    ASSERT_TRUE(family.keepers[0].join(kPatience));
    for (const pid_t pid : std::span(family.pids).subspan(1)) {
      EXPECT_TRUE(testing::eventually([&] { return ::waitpid(pid, nullptr, WNOHANG) == pid; }));
    }
  }
};

TEST_F(Remains, KillingEveryProcessAtOnceLeavesNothing) {
  MemoryWatch memory;
  for (auto round = scaled(5, 100); round != 0; --round) {
    {
      // This node only watches, and holds none of the family's tensors.
      const auto node = Node::start({.threads = 1}).unwrap();
      const auto family = raise_family(node);
      circulate(family);
      for (const pid_t pid : family.pids) memory.add(pid);
      EXPECT_GE(memory.left(), family.pids.size());
      // Stopped first, so that none of them gets to clean up after another.
      // The parent has to be known to have stopped, or it may yet reap a child.
      suspend(family.pids.front());
      for (const pid_t pid : family.pids) ::kill(pid, SIGSTOP);
      for (auto pid = family.pids.rbegin(); pid != family.pids.rend(); ++pid) ::kill(*pid, SIGKILL);
      reap_orphans(family);
    }
    ASSERT_TRUE(testing::eventually([&] { return memory.left() == 0; })) << memory.left();
  }
}

TEST_F(Remains, TensorsOutliveTheFirstProcessAndThoseItTakesWithIt) {
  std::mt19937_64 random(seed());
  for (auto round = scaled(5, 100); round != 0; --round) {
    const auto family = raise_family(node());
    std::vector<Marked> held;
    for (const auto& keeper : family.keepers) {
      ask(keeper, Make{});
      held.push_back(ask(keeper, Surrender{}).at(0));
    }
    circulate(family);
    for (auto asks = random() % 20; asks != 0; --asks) ask(family.keepers[asks % 4], Audit{});
    family.keepers[0].kill();
    reap_orphans(family);
    for (const auto& keeper : family.keepers) EXPECT_TRUE(keeper.join(kPatience));
    EXPECT_TRUE(std::ranges::all_of(held, &Marked::is_intact));
  }
}

TEST_F(Remains, DeadOwnersPoolGoesWithItsLastTensorThoughTheRelayLivesOn) {
  constexpr std::int64_t kBytes = 1 << 19;
  const auto owner = spawn_keeper(node());
  const auto relay = spawn_keeper(node());
  const auto holder = spawn_keeper(node());
  const auto heir = spawn_keeper(node());
  MemoryWatch memory;
  memory.add(pid_of(owner));
  const auto before = memory.left();

  ask(relay, RelayTo{holder});
  ask(owner, Make{.words = kBytes / 8});
  ask(owner, Pass{relay});
  ASSERT_TRUE(comes_to_hold(holder, 1));
  owner.kill();
  EXPECT_TRUE(testing::eventually([&] { return ask(holder, Audit{}).pinned_bytes >= kBytes; }));
  EXPECT_TRUE(comes_clean(relay));

  ask(holder, Pass{heir});
  ASSERT_TRUE(comes_to_hold(heir, 1));
  EXPECT_TRUE(comes_clean(holder));
  EXPECT_TRUE(testing::eventually([&] { return ask(heir, Audit{}).pinned_bytes >= kBytes; }));
  EXPECT_EQ(memory.left(), before);

  ask(heir, Drop{});
  EXPECT_TRUE(comes_clean(heir));
  EXPECT_TRUE(testing::eventually([&] { return memory.left() == before - 1; }));
}

TEST_F(Remains, ForkedChildDoesNotHideItsParentsDeath) {
  const auto parent = spawn_keeper(node());
  ask(parent, Keep{{Marked::make(node(), 16, 1).unwrap()}});
  const pid_t child = ask(parent, Linger{});
  EXPECT_EQ(node().stats().live_blocks, 1U);

  ::kill(pid_of(parent), SIGKILL);
  EXPECT_TRUE(parent.join(kPatience));
  EXPECT_EQ(::waitpid(child, nullptr, WNOHANG), 0);
  EXPECT_EQ(node().stats().live_blocks, 1U) << "the child holds what it has inherited";
  ::kill(child, SIGKILL);
  ::waitpid(child, nullptr, 0);
  EXPECT_TRUE(testing::eventually([&] { return node().stats().live_blocks == 0; }));
}

}  // namespace
}  // namespace baton::test
