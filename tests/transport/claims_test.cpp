// Claims and sweeps, with the test as every holder.

#include "transport/src/memory/claims.hpp"

#include <gtest/gtest.h>
#include <unistd.h>

#include <array>
#include <cstring>
#include <deque>
#include <thread>

#include "tests/support/process.hpp"
#include "tests/transport/property.hpp"
#include "transport/src/ledger/transport.hpp"

namespace baton::detail {
namespace {

/// A pool whose owner has filled it and then died.
class Claims : public ::testing::Test {
 protected:
  static constexpr std::uint64_t kBytes = 1 << 20;

  Claims() {
    OpenClaim::for_owner(*pool_).unwrap();
    std::memset(pool_->address(PoolMemory::kFirstBlock, kBytes).unwrap(), 1, kBytes);
  }

  static ByteRange page(std::uint64_t index) {
    const auto begin = PoolMemory::kFirstBlock + (index * page_size());
    return {begin, begin + page_size()};
  }

  PoolMemory& pool() { return *pool_; }

 private:
  std::unique_ptr<PoolMemory> pool_ =
      PoolMemory::open(create_shared_memory("baton-pool", PoolMemory::file_size_for(
                                                              PoolMemory::kFirstBlock + kBytes))
                           .unwrap())
          .unwrap();
};

TEST_F(Claims, OpenOneStopsSweepsFromItsIssueToItsEnd) {
  auto issued = OpenClaim::issue(pool()).unwrap();
  EXPECT_FALSE(claimed_pages(pool()));
  auto received = OpenClaim::receive(issued).unwrap();
  issued = {};
  EXPECT_FALSE(claimed_pages(pool()));
  received = {};
  EXPECT_TRUE(claimed_pages(pool()));
}

TEST_F(Claims, OnlyOneThatIsMadeForAChildIsInherited) {
  const auto is_inherited = [](const auto& make) {
    const auto before = test::Footprint::of(::getpid()).claims;
    const auto claim = make().unwrap();
    return !test::passes_in_fork([&] {
      if (test::Footprint::of(::getpid()).claims > before) ::_exit(1);
    });
  };
  EXPECT_FALSE(is_inherited([&] { return OpenClaim::receive(*OpenClaim::issue(pool())); }));
  EXPECT_TRUE(is_inherited([&] { return OpenClaim::for_child(pool()); }));
}

TEST_F(Claims, UserWhoCannotMakeOneEndsSweepsForGood) {
  if (::geteuid() != 0) GTEST_SKIP() << "only root can become another user";
  EXPECT_TRUE(test::passes_in_fork([] {
    const auto node = Transport::create(kBytes).unwrap();
    node->close();
    PoolMemory& pool = node->self()->pool();
    ASSERT_EQ(::seteuid(65'534), 0);
    EXPECT_TRUE(ExactClaim(pool).add(std::array{page(0)}).is_err());
    EXPECT_TRUE(claimed_pages(pool));
    EXPECT_FALSE(OpenClaim::issue(pool).unwrap());
    EXPECT_FALSE(claimed_pages(pool));
  }));
}

TEST_F(Claims, ExactOnesCoverThePagesOfTheirBlocksAndNoOthers) {
  EXPECT_TRUE(rc::check([&] {
    std::array<ExactClaim, 2> claims{ExactClaim(pool()), ExactClaim(pool())};
    std::vector<std::pair<std::size_t, ByteRange>> held;
    for (auto offset = PoolMemory::kFirstBlock; offset < kBytes / 2;) {
      const ByteRange block{offset, offset + test::pick(1, 64U << test::pick(0, 12))};
      offset = (block.end + kCacheLine - 1) / kCacheLine * kCacheLine;
      for (auto copies = test::pick(0, 2); copies != 0; --copies) {
        held.emplace_back(test::pick(0, 1), block);
        claims.at(held.back().first).add(std::array{block}).unwrap();
      }
    }
    while (!held.empty()) {
      std::swap(held[test::pick(0, held.size() - 1)], held.back());
      claims.at(held.back().first).remove(held.back().second);
      held.pop_back();
      auto pages = claimed_pages(pool()).value();
      PageSet expected;
      for (const auto& [holder, block] : held) expected.insert(block);
      RC_ASSERT(pages.bytes() == expected.bytes());
      for (const auto& [holder, block] : held) pages.erase(block);
      RC_ASSERT(pages.bytes() == 0U);
    }
  }));
}

TEST_F(Claims, SlotsRunOutAndADeadHoldersIsClearedForTheNext) {
  std::deque<ExactClaim> claims;
  while (claims.size() < PoolMemory::kClaimSlots) {
    const auto block = page(claims.empty() ? 0 : 1);
    claims.emplace_back(pool()).add(std::array{block}).unwrap();
  }
  ExactClaim late(pool());
  EXPECT_EQ(late.add(std::array{page(2)}).error().kind(), ErrorKind::full);
  claims.pop_front();
  late.add(std::array{page(2)}).unwrap();
  const auto run = claimed_pages(pool())->first_run(pool().blocks());
  EXPECT_EQ(run.begin, page(1).begin);
  EXPECT_EQ(run.end, page(2).end);
}

TEST_F(Claims, BlockThatIsPassedBackAndForthIsClaimedInEverySweep) {
  std::array<ExactClaim, 2> claims{ExactClaim(pool()), ExactClaim(pool())};
  // Each keeps its slot, so that a sweep reads two bitmaps.
  for (auto& claim : claims) claim.add(std::array{page(1)}).unwrap();
  claims[0].add(std::array{page(0)}).unwrap();
  const std::jthread passer([&](const std::stop_token& stop) {
    for (std::size_t turn = 0; !stop.stop_requested(); ++turn) {
      const auto open = OpenClaim::issue(pool()).unwrap();
      claims.at(turn % 2).remove(page(0));
      claims.at((turn + 1) % 2).add(std::array{page(0)}).unwrap();
    }
  });
  for (int sweep = 0; sweep < 100'000; ++sweep) {
    const auto pages = claimed_pages(pool());
    ASSERT_TRUE(!pages || pages->bytes() == 2 * page_size());
  }
}

TEST(GivingBack, NeverTakesAPageFromABlockThatIsAllocatedMeanwhile) {
  constexpr std::uint64_t kBytes = 24 << 20;
  const auto node = Transport::create(kBytes).unwrap();
  {
    const std::jthread service([&](const std::stop_token& stop) {
      while (!stop.stop_requested()) node->ledger().give_back();
    });
    for (int round = 0; round < 20; ++round) {
      auto block = node->ledger().try_allocate(kBytes).unwrap();
      ASSERT_TRUE(block);
      const auto marks = [&](auto visit) {
        for (auto at = kBytes; at != 0; at -= page_size()) visit(block->data()[at - 1]);
      };
      marks([](std::byte& mark) { mark = std::byte{1}; });
      int lost = 0;
      marks([&](std::byte mark) { lost += mark == std::byte{1} ? 0 : 1; });
      ASSERT_EQ(lost, 0);
      // The next round begins once the first of its pages have gone.
      block = {};
      while (resident_size(node->self()->pool().fd()) >= kBytes) std::this_thread::yield();
    }
  }
  node->close();
}

}  // namespace
}  // namespace baton::detail
