#include "tests/surface/surface.hpp"

namespace surface {

struct CancelPoller {
  using Accepts = baton::Messages<int>;

  static bool handle(int /*work*/, baton::Context& context) { return context.is_cancelled(); }
};

TEST_F(Surface, Concurrency) {
  CHECK(!node().spawn<CancelPoller>({.max_concurrency = 2})->ask(0).get().unwrap());
}

}  // namespace surface
