// No frame goes unnoticed, whichever thread has read the one before it.

#include <semaphore>

#include "actors/src/node/core.hpp"
#include "tests/actors/cast.hpp"

namespace baton::test {
namespace {

/// Keeps the service thread from its events, as a busy machine may.
class LateService {
 public:
  explicit LateService(detail::Core& core) {
    core.timers().soon([steps = steps_] {
      steps->begun.release();
      steps->over.acquire();
    });
    steps_->begun.acquire();
  }
  LateService(const LateService&) = delete;
  LateService& operator=(const LateService&) = delete;
  ~LateService() { steps_->over.release(); }

 private:
  struct Steps {
    std::binary_semaphore begun{0};
    std::binary_semaphore over{0};
  };
  std::shared_ptr<Steps> steps_ = std::make_shared<Steps>();
};

using Waking = baton::testing::Test;

TEST_F(Waking, ThreadThatReadsAWakePacketAlongWithAnIntroductionLeavesTheLinkAttended) {
  start_node({.threads = 1, .stall_after = Timeout::never()});
  detail::Core& core = detail::NodeAccess::core(node());
  const auto far = node().spawn_process<Keeper>().unwrap();
  const auto near = node().spawn<Keeper>().unwrap();
  const auto has_sent = filled(node(), {1}, 0).share();
  const Held only_worker(node(), node().spawn<Puppet>().unwrap());
  ASSERT_TRUE(eventually([&] { return !core.scheduler().is_watched(); }));
  {
    const LateService late(core);
    // Its first tensor needs an introduction, and with no thread asleep here it sends a wake
    // packet.
    far.tell(Produce{near, near, 1, 1}).unwrap();
    far.tell(Fill{has_sent, has_sent, 1}).unwrap();
    const std::atomic_ref flag(*has_sent.at<float>({0}).unwrap());
    ASSERT_TRUE(eventually([&] { return flag != 0; }));
    core.poller().drain(false);  // As a thread does that finds its message and leaves.
  }
  const auto reply = far.ask(WhoAreYou{});
  EXPECT_TRUE(eventually([&] { return reply.is_ready(); }));
}

}  // namespace
}  // namespace baton::test
