// What a forked child inherits.

#include <gmock/gmock.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <functional>
#include <optional>

#include "baton/baton.hpp"
#include "baton/replay.hpp"
#include "baton/weights.hpp"
#include "tests/support/process.hpp"
#include "tests/support/support.hpp"
#include "tests/survival/keeper.hpp"
#include "transport/src/ledger/lendable.hpp"
#include "transport/src/peer/peer.hpp"

namespace baton::test {
namespace {

/// A forked child that runs `steps` one by one, and stops before each until it is told to go on.
class SteppedChild {
 public:
  explicit SteppedChild(const std::vector<std::function<bool()>>& steps,
                        const std::function<pid_t()>& fork = ::fork)
      : pid_(fork()) {
    if (pid_ != 0) {
      EXPECT_TRUE(stops());
      return;
    }
    for (const auto& step : steps) {
      static_cast<void>(::raise(SIGSTOP));
      if (!step()) ::_exit(1);
    }
    static_cast<void>(::raise(SIGSTOP));
    ::_exit(0);
  }
  SteppedChild(const SteppedChild&) = delete;
  SteppedChild& operator=(const SteppedChild&) = delete;
  ~SteppedChild() {
    if (!is_alive_) return;
    ::kill(pid_, SIGKILL);
    ::waitpid(pid_, nullptr, 0);
  }

  [[nodiscard]] bool passes_next_step() { return ::kill(pid_, SIGCONT) == 0 && stops(); }

 private:
  bool stops() {
    int status = 0;
    is_alive_ = ::waitpid(pid_, &status, WUNTRACED) == pid_ && WIFSTOPPED(status);
    return is_alive_;
  }

  pid_t pid_;
  bool is_alive_ = true;
};

class Fork : public testing::Test {};

TEST_F(Fork, InheritedNodesAndFuturesFailClearlyAndFreeNothing) {
  auto remote = std::optional(spawn_keeper(node()));
  auto local = std::optional(node().spawn<Keeper>().unwrap());
  ask(*remote, Make{});
  auto tensors = ask(*remote, Surrender{});
  tensors.push_back(Marked::make(node(), 16, 1).unwrap());
  const auto pid = pid_of(*remote);
  suspend(pid);
  auto future = std::optional(remote->ask(Audit{}));

  EXPECT_TRUE(passes_in_fork([&] {
    const auto names_fork = [](const Error& error) {
      return says(error, ErrorKind::closed, "fork");
    };
    EXPECT_TRUE(names_fork(node().tensor<float>({1}).error()));
    EXPECT_TRUE(names_fork(node().spawn<Keeper>().error()));
    EXPECT_TRUE(names_fork(node().spawn_process<Keeper>().error()));
    EXPECT_TRUE(names_fork(future->get().error()));
    for (const auto& marked : tensors) {
      EXPECT_TRUE(marked.is_intact());
      EXPECT_TRUE(marked.tensor.clone());
    }
    EXPECT_TRUE(std::move(tensors[1].tensor).try_into_mut().is_err());
    tensors.clear();
    future.reset();
    remote.reset();
    local.reset();
    const Node destroyed = std::move(node());
  }));

  resume(pid);
  EXPECT_TRUE(future->get(kPatience));
  ask(*remote, Scribble{});
  EXPECT_EQ(ask(*remote, Audit{}).live_blocks, 1U);
  EXPECT_EQ(ask(*local, Audit{}).live_blocks, 1U);
  EXPECT_TRUE(std::ranges::all_of(tensors, &Marked::is_intact));
}

TEST_F(Fork, ChildOfABusyProcessCanStartANodeOfItsOwn) {
  if (kSanitized) GTEST_SKIP() << "a sanitizer's own locks do not survive a fork among threads";
  const auto remote = spawn_keeper(node());
  const auto local = node().spawn<Keeper>().unwrap();
  const auto inherited = Marked::make(node(), 16, 1).unwrap();
  ask(remote, RelayTo{local});
  ask(local, RelayTo{remote});
  local.tell(Keep{{inherited}}).unwrap();

  for (auto round = scaled(10, 500); round != 0; --round) {
    ASSERT_TRUE(passes_in_fork([&] {
      const auto fresh = Node::start({.threads = 1}).unwrap();
      const auto keeper = spawn_keeper(fresh);
      ask(keeper, Keep{{inherited, Marked::make(fresh, 16, 2).unwrap()}});
      EXPECT_TRUE(comes_to_hold(keeper, 2));
      EXPECT_EQ(fresh.stats().bytes_copied, 0U);
    }));
  }
  remote.kill();
  local.kill();
}

TEST_F(Fork, ChildKeepsWhatItsParentDropsUntilItDropsThatToo) {
  const auto remote = spawn_keeper(node());
  const auto small = Node::start({.threads = 1, .pool_bytes = 1 << 20}).unwrap();
  const auto local = small.spawn<Keeper>().unwrap();
  ask(remote, Make{});
  auto tensors = ask(remote, Surrender{});
  tensors.push_back(Marked::make(small, 16, 1).unwrap());
  SteppedChild child({[&] { return std::ranges::all_of(tensors, &Marked::is_intact); },
                      [&] { return tensors.clear(), true; }});

  EXPECT_TRUE(std::move(tensors[1].tensor).try_into_mut().is_err());
  tensors.clear();
  for (const auto& owner : {remote, local}) {
    ask(owner, Scribble{});
    EXPECT_EQ(ask(owner, Audit{}).live_blocks, 1U);
  }
  ASSERT_TRUE(child.passes_next_step());
  ASSERT_TRUE(child.passes_next_step());
  EXPECT_TRUE(comes_clean(remote));
  EXPECT_TRUE(comes_clean(local));
}

TEST_F(Fork, GrandchildKeepsWhatBothItsElderProcessesDrop) {
  const auto remote = spawn_keeper(node());
  ask(remote, Make{});
  auto tensors = ask(remote, Surrender{});
  std::optional<SteppedChild> grandchild;
  SteppedChild child({[&] {
                        grandchild.emplace(std::vector<std::function<bool()>>{
                            [&] { return tensors[0].is_intact(); }});
                        return tensors.clear(), true;
                      },
                      [&] {
                        const bool passes = grandchild->passes_next_step();
                        grandchild.reset();
                        return passes;
                      }});
  tensors.clear();
  ASSERT_TRUE(child.passes_next_step());
  ask(remote, Scribble{});
  EXPECT_EQ(ask(remote, Audit{}).live_blocks, 1U);
  EXPECT_TRUE(child.passes_next_step());
  EXPECT_TRUE(comes_clean(remote));
}

TEST_F(Fork, ChildOfAStoppedOwnersHolderIsSafeOnceThatOnesPeerSocketIsFull) {
  const auto remote = spawn_keeper(node());
  ask(remote, Make{});
  auto tensors = ask(remote, Surrender{});
  const auto pid = pid_of(remote);
  suspend(pid);
  const auto owner =
      detail::Lendable::from(*detail::TensorAccess::storage(tensors[0].tensor)).owner();
  while (detail::send_packet(*owner->peer_socket(), {.kind = detail::Packet::Kind::wake})) {
  }
  std::optional<SteppedChild> child(
      std::in_place, std::vector<std::function<bool()>>{[&] { return tensors[0].is_intact(); }});
  tensors.clear();
  resume(pid);
  ask(remote, Scribble{});
  EXPECT_TRUE(child->passes_next_step());
  child.reset();
  EXPECT_TRUE(passes_in_fork([] {}));  // At which the parent learns that it may let go.
  EXPECT_TRUE(comes_clean(remote));
}

class ForkedHandles : public testing::Test {
 protected:
  void SetUp() override {
    if (kSanitized) GTEST_SKIP() << "a sanitizer's own locks do not survive a fork among threads";
  }
};

TEST_F(ForkedHandles, RefsOfEveryKindWorkInAChildAndAGrandchild) {
  const auto remote = spawn_keeper(node());
  const auto local = node().spawn<Keeper>().unwrap();
  const auto supervisor = Supervisor::start(node()).unwrap();
  const auto supervised = supervisor.spawn<Keeper>().unwrap();
  const auto weak = remote.downgrade();
  const auto ended = node().spawn<Keeper>().unwrap();
  ended.kill();
  ended.join().unwrap();
  const pid_t parent = ::getpid();
  const pid_t other = pid_of(remote);
  const auto use_all = [&] {
    EXPECT_EQ(pid_of(weak.upgrade().value()), other);
    EXPECT_EQ(pid_of(remote), other);
    EXPECT_EQ(pid_of(local), parent);
    EXPECT_EQ(pid_of(supervised), parent);
    EXPECT_EQ(ended.join().unwrap().cause, Cause::killed);
    EXPECT_TRUE(says(supervisor.spawn<Keeper>().error(), ErrorKind::closed, "fork"));
  };
  EXPECT_TRUE(passes_in_fork([&] {
    EXPECT_TRUE(passes_in_fork(use_all));
    use_all();
    EXPECT_TRUE(passes_in_fork(use_all));
  }));
  EXPECT_EQ(pid_of(supervised), parent);
}

TEST_F(ForkedHandles, ChildThatDestroysASupervisorStopsNothing) {
  auto supervisor = std::optional(Supervisor::start(node()).unwrap());
  const auto supervised = supervisor->spawn<Keeper>().unwrap();
  EXPECT_TRUE(passes_in_fork([&] { supervisor.reset(); }));
  EXPECT_EQ(pid_of(supervised), ::getpid());
}

TEST_F(ForkedHandles, ChildHoldsARefFromItsFirstUse) {
  auto keeper = std::optional(node().spawn<Keeper>().unwrap());
  auto down = node().monitor(*keeper);
  const auto works = [&] { return keeper->ask(Audit{}).get(kPatience).is_ok(); };
  SteppedChild idle({[&] { return !works(); }});
  SteppedChild user({works, works, [&] { return keeper.reset(), true; }});
  ASSERT_TRUE(user.passes_next_step());
  keeper.reset();
  ASSERT_TRUE(user.passes_next_step());
  ASSERT_TRUE(user.passes_next_step());
  EXPECT_TRUE(down.get(kPatience));
  EXPECT_TRUE(idle.passes_next_step());
}

TEST_F(ForkedHandles, ChildHoldsWhatItIsGivenFromTheForkOn) {
  auto ends = node().channel<int>(4).unwrap();
  auto sender = std::optional(std::move(ends.sender));
  const SteppedChild idle({});
  SteppedChild child(
      {[&] { return sender->send(7).is_ok(); }, [&] { return sender.reset(), true; }},
      [&] { return fork_with(*sender).unwrap(); });
  sender.reset();
  ASSERT_TRUE(child.passes_next_step());
  EXPECT_EQ(ends.receiver.recv(kPatience).unwrap(), 7);
  EXPECT_EQ(ends.receiver.try_recv().error().kind(), ErrorKind::would_block);
  ASSERT_TRUE(child.passes_next_step());
  EXPECT_EQ(ends.receiver.recv(kPatience).error().kind(), ErrorKind::closed);
}

TEST_F(ForkedHandles, ChildThatDiesBeforeUsingAGivenSenderCutsTheStream) {
  for (const bool is_killed_at_once : {true, false}) {
    auto ends = node().channel<int>(4).unwrap();
    auto sender = std::optional(std::move(ends.sender));
    const pid_t child = fork_with(*sender).unwrap();
    if (child == 0) {
      static_cast<void>(::raise(is_killed_at_once ? SIGSTOP : SIGKILL));
      ::_exit(0);
    }
    if (is_killed_at_once) ::kill(child, SIGKILL);
    sender.reset();
    ::waitpid(child, nullptr, 0);
    const auto item = ends.receiver.next(kPatience);
    ASSERT_TRUE(item.is_err() && item.error().is_cut_off());
    EXPECT_THAT(item.error().message(),
                ::testing::HasSubstr("\" (pid " + std::to_string(child) + ")"));
  }
}

TEST_F(ForkedHandles, ChildThatExitsWithZeroOrMerelyInheritsASenderCutsNothing) {
  auto ends = node().channel<int>(4).unwrap();
  auto sender = std::optional(std::move(ends.sender));
  {
    const SteppedChild killed({});
  }
  const pid_t child = fork_with(*sender).unwrap();
  if (child == 0) ::_exit(0);
  sender.reset();
  EXPECT_EQ(ends.receiver.next(kPatience).unwrap(), std::nullopt);
  ::waitpid(child, nullptr, 0);
}

TEST_F(ForkedHandles, ReceiverGoesToTheProcessThatUsesItFirst) {
  auto ends = node().channel<int>(4).unwrap();
  for (int number = 0; number < 4; ++number) ends.sender.send(number).unwrap();
  const auto gets = [&](int number) {
    return [&, number] { return ends.receiver.recv(kPatience).unwrap_or(-1) == number; };
  };
  const auto is_refused = [&]() -> bool {
    return says(ends.receiver.recv(kPatience).error(), ErrorKind::closed, "taken this receiver");
  };
  SteppedChild after_the_parent({is_refused});
  EXPECT_TRUE(gets(0)());
  EXPECT_TRUE(after_the_parent.passes_next_step());

  SteppedChild first({gets(1), gets(2)});
  SteppedChild second({is_refused});
  EXPECT_TRUE(first.passes_next_step());
  EXPECT_TRUE(second.passes_next_step());
  EXPECT_TRUE(is_refused());
  EXPECT_TRUE(first.passes_next_step());
}

TEST_F(ForkedHandles, ReplayAndWeightsWorkInAChild) {
  const auto replay = Replay::create(node(), {.capacity = 4}).unwrap();
  auto weights = Weights::create(node()).unwrap();
  const auto bias = node().copy_of(std::vector{0.5F}, {1}).unwrap().freeze();
  weights.publisher.publish({{"bias", bias}}).get().unwrap();
  EXPECT_TRUE(passes_in_fork([&] {
    EXPECT_EQ(weights.reader.latest(kPatience).unwrap().number, 1U);
    EXPECT_EQ(weights.publisher.publish({{"bias", bias}}).get(kPatience).unwrap(), 2U);
    EXPECT_EQ(weights.reader.wait_for(2, kPatience).unwrap().number, 2U);
    EXPECT_EQ(replay.insert(bias).unwrap(), 0U);
  }));
  EXPECT_EQ(replay.stats().unwrap().size, 1U);
}

}  // namespace
}  // namespace baton::test
