#include <baton/actor_pool.hpp>
#include <numeric>

#include "tests/actors/cast.hpp"

namespace baton::test {
namespace {

struct RankedMember {
  using Accepts = Messages<WhoAreYou, Tensor, Gate, ActorPool<Puppet>>;

  explicit RankedMember(std::uint32_t bad_rank) {
    if (rank == bad_rank) throw Error(ErrorKind::not_found, "no such GPU");
  }
  [[nodiscard]] std::uint32_t handle(WhoAreYou /*message*/) const { return rank; }
  static Tensor handle(Tensor tensor) { return tensor; }
  static void handle(const Gate& gate) { gate.pass(); }
  static Future<std::vector<int>> handle(const ActorPool<Puppet>& pool) { return pool.ask_all(4); }

  std::uint32_t rank = member_rank();
};

using ActorPools = baton::testing::Test;

TEST_F(ActorPools, MembersKeepTheirRanksAndShareOneTensor) {
  EXPECT_TRUE(fails_with(spawn_pool<RankedMember>(node(), 3, 1U), ErrorKind::not_found, "[1]"));
  EXPECT_TRUE(fails_with(spawn_pool<Puppet>(node(), 0), ErrorKind::invalid_argument, "not 0"));

  const auto pool = spawn_pool<RankedMember>(node(), 2, 3U).unwrap();
  pool.members().unwrap()[1].kill();
  pool.resize(3).get().unwrap();
  EXPECT_THAT(pool.ask_all(WhoAreYou{}).get().unwrap(), ElementsAre(0, 1, 2));
  EXPECT_TRUE(fails_with(pool.resize(4).get(), ErrorKind::not_found, "no such GPU"));

  const Tensor sent = node().tensor<float>({1024}).unwrap().freeze();
  const auto replies = pool.ask_all(sent).get().unwrap();
  for (const Tensor& reply : replies) EXPECT_EQ(reply.data(), sent.data());
}

TEST_F(ActorPools, ABusyProcessIsAvoidedAndMapKeepsOrder) {
  const auto pool = spawn_process_pool<Puppet>(node(), 2).unwrap();
  const auto pids = pool.ask_all(WhoAreYou{}).get().unwrap();
  const auto gate = Gate::make(node());
  pool.members().unwrap()[0].tell(gate).unwrap();
  for (int time = 0; time < 4; ++time) EXPECT_EQ(pool.ask(WhoAreYou{}).get().unwrap(), pids[1]);
  gate.open();

  std::vector<int> numbers(500);
  std::iota(numbers.begin(), numbers.end(), 0);
  int count = 0;
  for (auto& reply : pool.map(numbers)) EXPECT_EQ(reply.unwrap(), 2 * count++);
  EXPECT_EQ(count, 500);

  const auto user = node().spawn<RankedMember>(1U).unwrap();
  EXPECT_THAT(user.ask(pool).get().unwrap(), ElementsAre(8, 8));
  EXPECT_TRUE(fails_with(pool.ask_all(Misbehave{Misbehave::How::fail}).get(), ErrorKind::not_found,
                         "of the pool failed: no such cheese"));
}

TEST_F(ActorPools, LeavingAMapWithdrawsWhatIsQueued) {
  const auto pool =
      spawn_pool<Puppet>(node(), 2, {.member = {.spawn = {.dedicated_thread = true}}}).unwrap();
  const auto gate = Gate::make(node());
  const auto members = pool.members().unwrap();
  members[0].tell(gate).unwrap();
  auto awaited = members[1].ask(Await{});
  {
    // The members look equally busy, so some of these wait at the gate.
    auto replies = pool.map(std::vector{1, 2, 3, 4, 5, 6}, {.ordered = false, .in_flight = 6});
    EXPECT_TRUE(replies.next()->is_ok());
  }
  gate.open();
  EXPECT_THAT(members[0].ask(Recall{}).get().unwrap(), ElementsAre());
  members[1].tell(Settle{1}).unwrap();
  EXPECT_EQ(awaited.get().unwrap(), 1);
}

}  // namespace
}  // namespace baton::test
