// No frame goes unnoticed, whichever thread has read the one before it, and no handler
// sleeps through what happens to its actor.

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

enum class SleepsIn : std::uint8_t { wait_of_other_node, stand_by_of_other_node, poll };

/// A handler that sleeps for ever, and not on the futex of its own node.
class SleepingElsewhere : public baton::testing::Test,
                          public ::testing::WithParamInterface<SleepsIn> {
 protected:
  using Woke = detail::Scheduler::Woke;

  /// Returns once the handler has run `prepare` and is asleep.
  ActorRef<Script> start_sleeper(const Node& home, std::function<void(Context&)> prepare = {}) {
    const auto play = [this, &core = detail::NodeAccess::core(home), prepare](Context& context) {
      if (prepare) prepare(context);
      woke_ = sleep(core.scheduler());
    };
    auto sleeper = home.spawn<Script>({.dedicated_thread = true}, play).unwrap();
    sleeper.tell(Recall{}).unwrap();
    auto& mailbox =
        dynamic_cast<detail::Mailbox&>(*detail::RefAccess::strong_ref(sleeper)->target());
    EXPECT_TRUE(eventually(
        [&] { return mailbox.status(false).state == detail::MailboxStatus::State::waiting; }));
    return sleeper;
  }

  std::atomic<Woke> woke_{Woke::ready};

 private:
  Woke sleep(detail::Scheduler& own) {
    if (GetParam() == SleepsIn::poll) return own.await_readable(unset_.fd().get(), detail::kNever);
    detail::Scheduler& other = detail::NodeAccess::core(other_).scheduler();
    const auto never = [](bool /*last*/) { return false; };
    return GetParam() == SleepsIn::wait_of_other_node
               ? other.wait(silent_, detail::kNever, never)
               : other.stand_by(silent_, detail::kNever, never);
  }

  Node other_ = Node::start().unwrap();
  detail::Notifier silent_;
  detail::EventFd unset_ = detail::EventFd::create().unwrap();
};

TEST_P(SleepingElsewhere, KillEndsTheWait) {
  const auto sleeper = start_sleeper(node());
  sleeper.kill();
  EXPECT_EQ(sleeper.join(30s).unwrap().cause, Cause::killed);
  EXPECT_EQ(woke_, Woke::interrupted);
}

TEST_P(SleepingElsewhere, WindDownCutsTheWait) {
  std::optional home = Node::start({.stop_timeout = Timeout::never()}).unwrap();
  const auto sleeper = start_sleeper(*home);
  home.reset();
  EXPECT_EQ(woke_, Woke::cut);
}

TEST_P(SleepingElsewhere, OutboxDrainsAsRoomComes) {
  constexpr int kCount = 8;
  const auto puppet = node().spawn<Puppet>({.mailbox = 1}).unwrap();
  const Held held(node(), puppet);
  const auto sleeper = start_sleeper(node(), [&](Context& context) {
    for (int number = 0; number < kCount; ++number) context.tell(puppet, number);
  });
  held.open();
  EXPECT_EQ(diary_of(puppet, kCount), numbers_below(kCount));
  sleeper.kill();
  sleeper.join(30s).unwrap();
}

INSTANTIATE_TEST_SUITE_P(Waking, SleepingElsewhere,
                         ::testing::Values(SleepsIn::wait_of_other_node,
                                           SleepsIn::stand_by_of_other_node, SleepsIn::poll));

}  // namespace
}  // namespace baton::test
