// Many tensors, large ones and many peers, with little to spare.

#include <gmock/gmock.h>
#include <unistd.h>

#include "tests/support/process.hpp"
#include "tests/support/support.hpp"
#include "tests/survival/keeper.hpp"

namespace baton::test {
namespace {

using ::testing::Each;
using ::testing::HasSubstr;
using ::testing::StartsWith;

constexpr std::int64_t kMiB = 1 << 20;

class Limits : public testing::Test {
 protected:
  Limits() { start_node({.threads = 1}); }

  KeeperRef spawn(std::uint64_t pool_bytes = kMiB) { return spawn_keeper(node(), pool_bytes); }

  /// What it costs a consumer to hold `tensors` from each of `producers`, sent through `relays`.
  Footprint cost_of_fan_in(int producers, int relays, int tensors) {
    const auto consumer = spawn();
    const auto before = Footprint::of(pid_of(consumer));
    std::vector<KeeperRef> keepers;
    for (int index = 0; index < relays + producers; ++index) {
      keepers.push_back(spawn(8 * kMiB));
      if (index < relays) ask(keepers.back(), RelayTo{consumer});
    }
    for (int index = relays; index < relays + producers; ++index) {
      for (int relay = 0; relay < relays; ++relay) {
        keepers[index].tell(Make{.count = tensors / relays}).unwrap();
        keepers[index].tell(Pass{keepers[relay]}).unwrap();
      }
    }
    EXPECT_TRUE(comes_to_hold(consumer, producers * tensors));
    const auto after = Footprint::of(pid_of(consumer));
    ask(consumer, Drop{});
    for (const auto& keeper : keepers) EXPECT_TRUE(comes_clean(keeper));
    EXPECT_THAT(log(), Each(HasSubstr("has stalled")));
    return {.descriptors = after.descriptors - before.descriptors,
            .mappings = after.mappings - before.mappings,
            .private_kib = after.private_kib - before.private_kib,
            .shared_kib = after.shared_kib - before.shared_kib};
  }
};

TEST_F(Limits, HeldTensorsTakeNoDescriptorsOrMappings) {
  const SoftLimit limit(0, RLIMIT_NOFILE, lowest_free_descriptor() + 64);
  const auto count = scaled(20'000, 200'000);
  const auto producer = spawn(64 * kMiB);
  const auto consumer = spawn();
  const auto before = Footprint::of(pid_of(consumer));
  ask(producer, Make{.count = count});
  ask(producer, Pass{consumer});
  ASSERT_TRUE(comes_to_hold(consumer, count));
  const auto after = Footprint::of(pid_of(consumer));
  EXPECT_LE(after.descriptors - before.descriptors, 3);
  EXPECT_LT(after.mappings - before.mappings, kSanitized ? 1000 : 20);
  ask(consumer, Drop{});
  EXPECT_TRUE(comes_clean(producer));
}

TEST_F(Limits, HundredsOfProducersFitInTheUsualDescriptorLimit) {
  const SoftLimit limit(0, RLIMIT_NOFILE, 1024);
  // Under a sanitizer, so many processes would take gigabytes.
  const int producers = kSanitized ? 24 : 256;
  EXPECT_LE(cost_of_fan_in(producers, 4, 16).descriptors, (2 * producers) + (3 * 4));
}

TEST_F(Limits, TenTimesThePeersAndTensorsCostTenTimesAsMuch) {
  const auto few = cost_of_fan_in(4, 1, 1000);
  const auto many = cost_of_fan_in(40, 1, 1000);
  std::cout << "few: " << few << "\nmany: " << many << '\n';
  EXPECT_LE(many.descriptors, 10 * few.descriptors);
  if (kSanitized) return;  // Its own memory would be counted.
  EXPECT_LE(many.mappings, 10 * few.mappings);
  EXPECT_LE(many.private_kib, 15 * few.private_kib);  // Vectors double.
  EXPECT_LE(many.shared_kib, 11 * few.shared_kib);
}

TEST_F(Limits, PastTheBudgetIsAnErrorWithBothSizes) {
  const auto keeper = spawn(2 * kMiB);
  const auto never = keeper.ask(Make{.words = 3 * kMiB / 8}).get().error();
  EXPECT_TRUE(says(never, ErrorKind::exhausted, "3.0 MiB"));
  EXPECT_TRUE(says(never, ErrorKind::exhausted, "2.0 MiB"));
  const auto not_now = keeper.ask(Make{.count = 3, .words = kMiB / 8}).get().error();
  EXPECT_TRUE(says(not_now, ErrorKind::exhausted, "1.0 MiB in a pool of 2.0 MiB"));
  EXPECT_TRUE(says(not_now, ErrorKind::exhausted, "pool_bytes"));
  EXPECT_TRUE(comes_to_hold(keeper, 2));
}

TEST_F(Limits, FullJournalBlocksNoDropAndRecovers) {
  constexpr int kTensors = 2000;
  const auto owner = spawn();
  const auto holder = spawn();
  const auto other = spawn();
  ask(owner, Make{.count = kTensors});
  {
    // A sender makes the account's journal, and this one gets room for 510 records.
    const auto tensors = ask(owner, Surrender{});
    const SoftLimit limit(0, RLIMIT_FSIZE, 3 * 4096);
    ask(holder, Keep{tensors});
  }
  const auto owner_pid = pid_of(owner);
  suspend(owner_pid);

  std::int64_t batches = 0;
  while (holder.ask(Offer{other}).get(kPatience)) ++batches;
  EXPECT_EQ(batches, 5);
  ask(holder, Drop{});
  EXPECT_TRUE(comes_clean(holder));

  resume(owner_pid);
  EXPECT_TRUE(
      testing::eventually([&] { return ask(owner, Audit{}).live_blocks == Keeper::kBatch; }));
  ask(owner, Scribble{});
  EXPECT_TRUE(comes_to_hold(other, batches * Keeper::kBatch));
  ask(other, Drop{});
  EXPECT_TRUE(comes_clean(owner));
}

TEST_F(Limits, ReplyThatWaitsForAStoppedOwnerIsLoggedThoughItHoldsUpTheLink) {
  const auto owner = spawn();
  const auto holder = spawn(64 * kMiB);
  ask(owner, Make{.count = 2000});
  {
    const auto tensors = ask(owner, Surrender{});
    const SoftLimit limit(0, RLIMIT_FSIZE, 3 * 4096);  // As above.
    ask(holder, Keep{tensors});
  }
  const auto owner_pid = pid_of(owner);
  suspend(owner_pid);
  auto reply = holder.ask(Surrender{});
  EXPECT_TRUE(testing::eventually([&] {
    return ::testing::Value(log(), ::testing::Contains(HasSubstr("is not reading its journal")));
  }));
  owner.kill();
  EXPECT_EQ(reply.get(kPatience).unwrap().size(), 2000);
}

TEST_F(Limits, StoppedOwnerOrHolderDelaysNobodyElse) {
  const auto owner = spawn();
  const auto relay = spawn(64 * kMiB);  // Large messages wait in their sender's pool.
  const auto holder = spawn();
  const auto bystander = spawn();
  ask(owner, Make{.count = 1000});
  ask(owner, Pass{relay});
  ASSERT_TRUE(comes_to_hold(relay, 1000));

  const auto owner_pid = pid_of(owner);
  const auto holder_pid = pid_of(holder);
  suspend(owner_pid);
  ask(relay, Offer{bystander});
  ASSERT_TRUE(comes_to_hold(bystander, Keeper::kBatch));
  ask(bystander, Drop{});
  resume(owner_pid);

  suspend(holder_pid);
  std::int64_t offered = 0;
  while (relay.ask(Offer{holder}).get(kPatience)) offered += Keeper::kBatch;
  ask(relay, Pass{bystander});
  ASSERT_TRUE(comes_to_hold(bystander, 1000));
  ask(bystander, Drop{});
  EXPECT_TRUE(
      testing::eventually([&] { return ask(owner, Audit{}).live_blocks == Keeper::kBatch; }));
  ask(owner, Scribble{});
  resume(holder_pid);
  EXPECT_TRUE(comes_to_hold(holder, offered));
}

class HugeTensors : public testing::Test {};

TEST_F(HugeTensors, SizesAndOffsetsPastFourGibibytesCrossProcesses) {
  constexpr std::int64_t kWords = 5 * 1024 * kMiB / 8;
  start_node({.threads = 1, .pool_bytes = 6 * 1024 * kMiB});
  auto huge = node().tensor<std::uint64_t>({kWords}).unwrap();
  std::ranges::copy(std::array{7, 8, 9}, huge.span<std::uint64_t>()->end() - 3);
  const Marked tail{std::move(huge).freeze().slice(0, -3, kWords).unwrap(), 7};
  const auto beyond = Marked::make(node(), 16, 1).unwrap();

  const auto keeper = spawn_keeper(node());
  ask(keeper, Keep{{tail, beyond}});
  EXPECT_TRUE(comes_to_hold(keeper, 2));
  EXPECT_EQ(ask(keeper, Surrender{}).at(0).tensor.data(), tail.tensor.data());
  EXPECT_EQ(node().stats().bytes_copied, 0U);
}

TEST_F(HugeTensors, GibibyteArrivesWithoutDevShm) {
  EXPECT_TRUE(passes_in_fork([] {
    if (!mount_privately("/dev/shm", 4096)) {
      std::cout << "/dev/shm cannot be hidden here, only seen to be unused\n";
    }
    const std::int64_t bytes = (kSanitized ? 32 : 1024) * kMiB;  // Each word would be checked.
    const auto node = Node::start({.threads = 1, .pool_bytes = 1024 * kMiB}).unwrap();
    const auto keeper = spawn_keeper(node);
    ask(keeper, Keep{{Marked::make(node, bytes / 8, 1).unwrap()}});
    const auto report = ask(keeper, Audit{});
    EXPECT_TRUE(report.held == 1 && report.damaged == 0) << report;
    EXPECT_THAT(shared_mappings(report.pid), Each(StartsWith("/memfd:baton-")));
  }));
}

TEST(FileSizeLimit, GivesErrorsAndNeverASignal) {
  const auto attempt = [](rlim_t bytes, std::uint64_t pool_bytes) -> Result<void> {
    const SoftLimit limit(0, RLIMIT_FSIZE, bytes);
    const auto node = BATON_TRY(Node::start({.threads = 1, .pool_bytes = pool_bytes}));
    const auto keeper = BATON_TRY(node.spawn_process<Keeper>());
    const auto words = static_cast<std::int64_t>(node.stats().pool_bytes / 8);
    return keeper.ask(Keep{{BATON_TRY(Marked::make(node, words, 1))}}).get();
  };
  for (const rlim_t bytes : {0L, 4096L, kMiB / 8, 3 * kMiB}) {
    EXPECT_TRUE(says(attempt(bytes, 0).error(), ErrorKind::exhausted, "ulimit -f")) << bytes;
  }
  EXPECT_TRUE(says(attempt(4 * kMiB, 4 * kMiB).error(), ErrorKind::exhausted, "ulimit -f"));
  EXPECT_TRUE(attempt(4 * kMiB, 0));
}

}  // namespace
}  // namespace baton::test
