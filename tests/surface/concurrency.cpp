#include "tests/surface/surface.hpp"

namespace surface {

struct CancelPoller {
  using Accepts = baton::Messages<int>;

  static bool handle(int /*work*/, baton::Context& context) { return context.is_cancelled(); }
};

TEST_F(Surface, Concurrency) {
  const baton::SpawnOptions options{.max_concurrency = baton::SpawnOptions::kMaxConcurrency};
  CHECK(!node().spawn<CancelPoller>(options)->ask(0).get().unwrap());
}

}  // namespace surface
