#include <sched.h>

#include "tests/surface/surface.hpp"

namespace surface {

TEST_F(Surface, Placement) {
  baton::SpawnOptions options{.cores = {static_cast<std::uint32_t>(::sched_getcpu())},
                              .numa_node = std::nullopt,
                              .gpus = std::vector<std::uint32_t>{},
                              .math_threads = 2};
  CHECK(node().spawn_process<Adder>(options, 1)->ask(1).get().unwrap() == 2);
  options.numa_node = 9999;
  CHECK(fails(node().spawn_process<Adder>(options, 1), ErrorKind::invalid_argument));
}

}  // namespace surface
