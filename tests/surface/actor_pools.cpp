#include <baton/actor_pool.hpp>
#include <baton/pool_map.hpp>

#include "tests/surface/surface.hpp"

namespace surface {

TEST_F(Surface, ActorPools) {
  static_assert(baton::PoolOptions::kMaxSize >= 1024);
  const baton::PoolOptions options{
      .member = {.spawn = {.name = "adder", .rank = 0}},
      .for_rank = [](std::uint32_t rank, baton::ChildOptions& own) { own.spawn.mailbox += rank; },
      .max_restarts = 1,
      .restart_period = 60s};
  const baton::ActorPool<Adder> pool = baton::spawn_pool<Adder>(node(), 1, options, 1).unwrap();
  CHECK(pool.resize(2).get().is_ok() && pool.members(60s)->back().name() == "adder[1]");
  CHECK(pool.ask_all(0).get().unwrap() == (std::vector{1, 1}) && pool.tell_all(0).is_ok());
  CHECK(baton::member_rank() == baton::SpawnOptions{}.rank);

  const baton::MapOptions how{.ordered = true, .in_flight = 2, .timeout = 60s};
  baton::PoolMap<int> replies = pool.map(std::vector{0, 0, 0}, how);
  baton::PoolMap<int> moved = std::move(replies);
  CHECK(moved.next()->unwrap() == 1);
  baton::PoolMap<int>::Iterator at = moved.begin();
  CHECK((*at).unwrap() == 1);
  at++;
  CHECK(++at == moved.end());

  CHECK(baton::spawn_pool<Adder>(node(), 1, 2)->ask(1).get().unwrap() == 3);
  CHECK(baton::spawn_process_pool<Adder>(node(), 1, 3)->ask(1).get().unwrap() == 4);
  CHECK(baton::spawn_process_pool<Adder>(node(), 1, options, 4)->ask(1).get().unwrap() == 5);
}

}  // namespace surface
