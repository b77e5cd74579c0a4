#include <gmock/gmock.h>
#include <pthread.h>

#include <csignal>
#include <future>
#include <random>
#include <utility>

#include "tests/collectives/cast.hpp"
#include "tests/support/process.hpp"

namespace baton::test {
namespace {

TEST_P(EveryBackend, RanksThatDisagreeAllGetAnErrorAndGoOn) {
  if (up_to(2) < 2) GTEST_SKIP() << "needs 2 GPUs";
  run(3, [](testing::Rank& rank) {
    const auto group = join(rank);
    const auto tensor = floats(rank.node(), {1, 1, 1, 1, 1, 1});
    const auto expect = [&](ErrorKind kind, std::string_view words, auto odd_call) {
      EXPECT_TRUE(
          fails_with(rank.number() == 1 ? odd_call() : group.reduce(tensor, 0), kind, words));
    };
    const auto mismatch = ErrorKind::type_mismatch;
    const auto invalid = ErrorKind::invalid_argument;
    expect(mismatch, "rank 0 called reduce(f32[6], sum, root 0), but rank 1 called barrier",
           [&] { return group.barrier(); });
    expect(mismatch, "reduce(f32[2, 3]", [&] { return group.reduce(*tensor.reshape({2, 3}), 0); });
    expect(mismatch, "reduce(i32[6]",
           [&] { return group.reduce(rank.node().tensor<int>({6}).unwrap().share(), 0); });
    expect(mismatch, "max, root 0", [&] { return group.reduce(tensor, 0, Reduction::max); });
    expect(mismatch, "sum, root 1", [&] { return group.reduce(tensor, 1); });

    expect(invalid, "rank 1 cannot begin reduce(f32[6], sum, root 7): the root has to be",
           [&] { return group.reduce(tensor, 7); });
    expect(mismatch, "make a whole of", [&] { return group.all_gather(tensor, tensor); });
    expect(invalid, "may overlap", [&] { return group.all_reduce(*tensor.expand({2, 6})); });
    expect(invalid, "a multiple of the size", [&] {
      const auto five = tensor.slice(0, 0, 5).unwrap();
      return group.all_to_all(five, five);
    });
    expect(invalid, "entry 0 has the index 6", [&]() -> Result<void> {
      const auto index =
          rank.node().copy_of(std::vector<std::int64_t>{6}, {1, 1}).unwrap().freeze();
      const auto value = rank.node().copy_of(std::vector{1.0F}, {1}).unwrap().freeze();
      BATON_TRY(group.all_reduce_sparse({index, value, {6}}));
      return {};
    });

    group.all_reduce(tensor).unwrap();
    EXPECT_THAT(values_of(tensor), ::testing::Each(rank.size()));
  });
}

TEST_P(EveryBackend, SurvivorsNameARankThatIsKilledInAnOperationAndRegroup) {
  if (up_to(2) < 2) GTEST_SKIP() << "needs 2 GPUs";
  struct Seated {
    ActorRef<Player> player;
    pid_t process;
  };
  const int size = up_to(static_cast<int>(scaled(4, 8)));
  std::vector<Seated> table;
  std::vector<Future<pid_t>> joins;
  for (int rank = 0; rank < size; ++rank) {
    table.push_back({node().spawn_process<Player>({.dedicated_thread = true}).unwrap()});
    joins.push_back(table.back().player.ask(Seat{venue_, rank, size}));
  }
  for (int rank = 0; rank < size; ++rank) table[rank].process = joins[rank].get().unwrap();

  std::mt19937_64 random(venue_.seed);
  // First rank 0, at which they met.
  for (std::size_t victim = 0; table.size() > 1; victim = random() % table.size()) {
    const auto rounds = node().copy_of(std::vector{0}, {}).unwrap().share();
    std::vector<Future<void>> ends;
    for (const Seated& each : table) ends.push_back(each.player.ask(AddUntilFailure{rounds}));
    ASSERT_TRUE(eventually(
        [&] { return std::atomic_ref(*rounds.at<int>({}).unwrap()) > 2 * std::ssize(table); }));
    ::kill(table[victim].process, SIGKILL);
    table.erase(table.begin() + victim);
    ends.erase(ends.begin() + victim);

    const auto words = "rank " + std::to_string(victim) + " has died";
    for (auto& end : ends) EXPECT_TRUE(fails_with(end.get(), ErrorKind::closed, words));
    EXPECT_TRUE(
        fails_with(table[0].player.ask(AddUntilFailure{rounds}).get(), ErrorKind::closed, words));
    std::vector<Future<int>> ranks;
    for (const Seated& each : table) ranks.push_back(each.player.ask(Regroup{}));
    for (int rank = 0; rank < std::ssize(ranks); ++rank)
      EXPECT_EQ(ranks[rank].get().unwrap(), rank);
  }
  table[0].player.stop();
  table[0].player.join().unwrap();
}

TEST_P(EveryBackend, LeavingEndsStartedOperationsAndTheOthersRegroup) {
  if (up_to(2) < 2) GTEST_SKIP() << "needs 2 GPUs";
  run(3, [](testing::Rank& rank) {
    const auto group = join(rank);
    if (rank.number() == 1) {
      auto running = group.start_barrier();
      auto waiting = group.start_barrier();
      group.leave();
      EXPECT_TRUE(fails_with(running.get(), ErrorKind::closed, "has left the group"));
      EXPECT_TRUE(fails_with(waiting.get(), ErrorKind::closed, "has left the group"));
      EXPECT_TRUE(fails_with(group.regroup(), ErrorKind::closed, "has left the group"));
    }
    rank.barrier();
    if (rank.number() == 1) return;
    EXPECT_TRUE(fails_with(group.barrier(), ErrorKind::closed, "rank 1 "));
    group.regroup().unwrap();
    EXPECT_EQ(std::pair(group.rank(), group.size()), std::pair(rank.number() / 2, rank.size() - 1));
    group.barrier().unwrap();
  });
}

TEST_P(EveryBackend, ALateRankIsNamedToAllAndToItself) {
  if (up_to(2) < 2) GTEST_SKIP() << "needs 2 GPUs";
  run(2, [](testing::Rank& rank) {
    // The meeting has the same timeout, so on a busy machine it may take a longer one.
    std::optional<Group> group;
    auto options = rank.argument<Venue>().options(rank.number(), rank.size());
    for (auto timeout = 400ms; !group; timeout *= 2) {
      options.timeout = timeout;
      rank.barrier();
      auto attempt = Group::join(rank.node(), options);
      rank.send(1 - rank.number(), attempt.is_ok());
      if (rank.recv<bool>(1 - rank.number()) && attempt.is_ok()) group = *std::move(attempt);
    }
    if (rank.number() == 1) rank.barrier();
    EXPECT_TRUE(fails_with(group->barrier(), ErrorKind::timed_out, "for rank 1 in barrier"));
    if (rank.number() != 1) rank.barrier();
  });
}

/// Every rank of a group, on one node.
std::vector<Group> join_all(const Node& node, const Venue& venue, int size) {
  std::vector<std::future<Result<Group>>> joins;
  for (int rank = 0; rank < size; ++rank) {
    joins.push_back(std::async(std::launch::async,
                               [&, rank] { return Group::join(node, venue.options(rank, size)); }));
  }
  std::vector<Group> groups;
  for (auto& each : joins) groups.push_back(each.get().unwrap());
  return groups;
}

TEST_F(GroupTest, ALateRankRegroupsWithoutOneThatBeganToAndThenLeft) {
  const auto groups = join_all(node(), venue_, 3);
  auto regrouping = std::async(std::launch::async, [&] { return groups[1].regroup(); });
  EXPECT_TRUE(fails_with(groups[2].barrier(), ErrorKind::closed, "rank 1 is regrouping"));
  groups[2].leave();
  groups[1].leave();
  EXPECT_TRUE(fails_with(regrouping.get(), ErrorKind::closed, "has left"));
  groups[0].regroup().unwrap();
  EXPECT_EQ(groups[0].size(), 1);
}

TEST_P(EveryBackend, ADeathEndsTheWaitForARanksNewConnection) {
  if (up_to(2) < 2) GTEST_SKIP() << "needs 2 GPUs";
  const auto doomed = node().spawn_process<Player>({.dedicated_thread = true}).unwrap();
  auto seated = doomed.ask(Seat{venue_, 1, 2});
  const auto group = Group::join(node(), venue_.options(0, 2)).unwrap();
  const pid_t process = seated.get().unwrap();
  doomed.tell(Regroup{}).unwrap();
  EXPECT_TRUE(fails_with(group.barrier(), ErrorKind::closed, "rank 1 is regrouping"));
  suspend(process);

  auto regrouping = std::async(std::launch::async, [&] { return group.regroup(); });
  EXPECT_EQ(regrouping.wait_for(100ms), std::future_status::timeout);
  ::kill(process, SIGKILL);
  // On a busy machine it may hear of the death before it counts that rank in.
  if (const auto first = regrouping.get(); first.is_err()) {
    EXPECT_TRUE(fails_with(first, ErrorKind::closed, "rank 1 was lost"));
    group.regroup().unwrap();
  }
  EXPECT_EQ(group.size(), 1);
}

/// Starts barriers until one is refused.
struct Flooder {
  using Accepts = Messages<SharedTensor>;
  explicit Flooder(const Group* of) : group(of) {}

  void handle(const SharedTensor& count) const {
    while (!group->start_barrier().is_ready()) ++std::atomic_ref(*count.at<int>({}).unwrap());
  }

  const Group* group;
};

TEST_F(GroupTest, ACallerThatIsKilledWhileItWaitsForRoomLeavesNoOperationBehind) {
  const auto groups = join_all(node(), venue_, 2);
  const auto count = node().copy_of(std::vector{0}, {}).unwrap().share();
  const auto flooder = node().spawn<Flooder>({.dedicated_thread = true}, groups.data()).unwrap();
  flooder.tell(count).unwrap();
  ASSERT_TRUE(eventually([&] {
    return std::cmp_greater_equal(std::atomic_ref(*count.at<int>({}).unwrap()).load(),
                                  Group::kMaxStarted);
  }));
  flooder.kill();
  flooder.join().unwrap();
  groups[1].leave();
  groups[0].regroup().unwrap();
  EXPECT_EQ(groups[0].size(), 1);
}

TEST_F(GroupTest, NoCopyOnAGpuOutlastsLeaving) {
  BATON_NEEDS_SIMULATOR();
  venue_.backend = GroupBackend::nccl;
  const auto group = Group::join(node(), venue_.options(0, 1)).unwrap();
  const auto part = floats(node(), {1}).to(cuda(0)).unwrap();
  const auto before = floats(node(), {2}).to(cuda(1)).unwrap();
  const auto whole = floats(node(), {0}).to(cuda(1)).unwrap();
  const auto stream = gpu::Stream::create(cuda(1)).unwrap();
  const Gate gate;
  gate.hold(stream);
  {
    // The group's copy to `whole` has to follow this one.
    const gpu::StreamGuard guard(stream);
    gpu::copy(before, whole).unwrap();
  }
  auto started = group.start_all_gather(part, whole);
  EXPECT_TRUE(fails_with(started.get(100ms), ErrorKind::timed_out, ""));
  auto leaving = std::async(std::launch::async, [&] { group.leave(); });
  const bool has_left = leaving.wait_for(300ms) == std::future_status::ready;
  gate.open();
  leaving.get();
  // On a busy machine it may have left before it queued the copy.
  const auto values = values_of(whole);
  EXPECT_TRUE(!has_left || values[0] == 2) << "it was written after the rank had left";
}

/// While it lives no thread can start, because no address space holds its stack.
class NoMoreThreads {
 public:
  NoMoreThreads() { set_stack_bytes(std::size_t{1} << 60); }
  NoMoreThreads(const NoMoreThreads&) = delete;
  NoMoreThreads& operator=(const NoMoreThreads&) = delete;
  ~NoMoreThreads() { set_stack_bytes(before_); }

 private:
  void set_stack_bytes(std::size_t bytes) {
    pthread_attr_t defaults;
    ::pthread_getattr_default_np(&defaults);
    ::pthread_attr_getstacksize(&defaults, &before_);
    ::pthread_attr_setstacksize(&defaults, bytes);
    ::pthread_setattr_default_np(&defaults);
    ::pthread_attr_destroy(&defaults);
  }

  std::size_t before_ = 0;
};

TEST_F(GroupTest, JoiningWithoutAThreadToSpareIsAnError) {
  BATON_NEEDS_SIMULATOR();
  venue_.backend = GroupBackend::nccl;
  const Node& running = node();
  const NoMoreThreads limit;
  EXPECT_TRUE(fails_with(Group::join(running, venue_.options(0, 1)), ErrorKind::exhausted,
                         "cannot start a thread"));
}

TEST_F(GroupTest, LeavingNeedsNoThreadToSpare) {
  BATON_NEEDS_SIMULATOR();
  venue_.backend = GroupBackend::nccl;
  const auto group = Group::join(node(), venue_.options(0, 1)).unwrap();
  {
    const NoMoreThreads limit;
    group.leave();
  }
  EXPECT_TRUE(fails_with(group.barrier(), ErrorKind::closed, "has left"));
}

TEST_F(GroupTest, NcclRefusesTwoRanksOnOneGpu) {
  BATON_NEEDS_SIMULATOR();
  venue_.backend = GroupBackend::nccl;
  const auto join_as = [&, &shared = node()](int rank) {
    auto options = venue_.options(rank, 2);
    options.device = cuda(0);
    return Group::join(shared, options);
  };
  auto other = std::async(std::launch::async, join_as, 1);
  EXPECT_TRUE(fails_with(join_as(0), ErrorKind::invalid_argument, "Duplicate GPU"));
  EXPECT_TRUE(fails_with(other.get(), ErrorKind::invalid_argument, "Duplicate GPU"));
}

}  // namespace
}  // namespace baton::test
