// Kills and stops each role of a pipeline at each step of the transport.

#include <gmock/gmock.h>

#include <baton/testing.hpp>
#include <csignal>

#include "tests/support/process.hpp"
#include "tests/support/support.hpp"
#include "tests/survival/board.hpp"
#include "tests/survival/role.hpp"
#include "transport/src/os/crash_point.hpp"

namespace baton::test {
namespace {

#define BATON_NAME(point) #point,
constexpr std::array kPoints{BATON_EACH_CRASH_POINT(BATON_NAME)};
#undef BATON_NAME

constexpr std::array kRoleNames{"producer", "relay", "consumer"};

/// What becomes of a role that has been stopped, once the others have shown that they can work.
enum class Then : std::uint8_t { resume, kill };

/// One run of three processes, of which one walks into a trap.
class Trial {
 public:
  Trial(Node& node, Trap trap, Then then) : node_(node), trap_(trap), then_(then) {
    for (int role = 0; role < kRoles; ++role) {
      const SpawnOptions options{.name = kRoleNames.at(role),
                                 .dedicated_thread = true,
                                 .pool_bytes = 1 << 19,
                                 .gpu = {.pool_bytes = 2 << 20}};
      roles_.push_back(node.spawn_process<Role>(options, score_.descriptor(), role).unwrap());
    }
    victim_pid_ = victim().ask(Audit{}).get(kPatience)->pid;
    score_->trap = trap;
    score_->armed = true;
  }
  Trial(const Trial&) = delete;
  Trial& operator=(const Trial&) = delete;
  ~Trial() {
    for (const auto& role : roles_) role.kill();
    for (const auto& role : roles_) EXPECT_TRUE(role.join(kPatience));
  }

  /// Whether the trap was sprung.
  bool run() {
    stream();
    check_holdings();
    // A seal has something to say only in a role that outlives the link and holds tensors from it.
    if (!score_->sprung && is_at("seal_")) dismiss((trap_.role + kRoles - 1) % kRoles);
    if (!score_->sprung) dismiss(trap_.role);
    if (score_->sprung) await("the trap to be dealt with", [&] { return dealt_with_; });
    check_holdings();
    check_release();
    EXPECT_EQ(score_->faults, 0);
    return score_->sprung;
  }

 private:
  void stream() {
    order(kProducer, Produce{{roles_[kProducer], roles_[kConsumer], roles_[kRelay]}});
    for (int role = 0; role < kRoles; ++role) {
      order(role, Audit{});  // It has sent all that it will.
      const int next = (role + 1) % kRoles;
      await("every successful send to arrive",
            [&] { return gone_[next] || score_->received[next] >= score_->sent[role]; });
    }
    if (!score_->sprung || !is_fatal()) {
      EXPECT_EQ(score_->received[kProducer], kParcels);
    }
  }

  void check_holdings() {
    for (int role = 0; role < kRoles; ++role) order(role, Scribble{});
    for (int role = 0; role < kRoles; ++role) {
      const auto report = ask(role, Audit{});
      EXPECT_TRUE(report.is_err() || report->damaged == 0) << *report;
    }
  }

  void check_release() {
    for (int role = 0; role < kRoles; ++role) order(role, Drop{});
    for (int role = 0; role < kRoles; ++role) {
      await(std::string("the ") + kRoleNames.at(role) + " to have no blocks", [&] {
        const auto report = ask(role, Audit{});
        return report.is_err() || report->is_clean();
      });
    }
  }

  /// Each survivor takes a tensor from the one before, gives one, and reuses what it can.
  void check_survivors_work() {
    auto token = Marked::make(node_, 16, 1).unwrap();
    for (int turn = 0; turn < 2 * kRoles; ++turn) {
      const int role = turn % kRoles;
      if (role == trap_.role || gone_[role]) continue;
      token = roles_[role].ask(Swap{token}).get(kPatience).unwrap();
      roles_[role].ask(Scribble{}).get(kPatience).unwrap();
      EXPECT_EQ(roles_[role].ask(Audit{}).get(kPatience)->damaged, 0);
    }
    EXPECT_TRUE(token.is_intact());
  }

  void dismiss(int role) {
    dismissed_[role] = true;
    gone_[role] = role != trap_.role;
    roles_[role].stop();
    await("a role to leave", [&] { return has_ended(role); });
    gone_[role] = true;
  }

  /// Fails only if the role was meant to end.
  template <class M>
  Result<detail::ReplyOf<Role, M>> ask(int role, M message) {
    auto future = roles_[role].ask(std::move(message));
    std::optional<decltype(future.get())> reply;
    await("a reply", [&] {
      reply.emplace(future.get(std::chrono::milliseconds(1)));
      return reply->is_ok() || reply->error().kind() != ErrorKind::timed_out;
    });
    const bool doomed = dismissed_[role] || (role == trap_.role && score_->sprung && is_fatal());
    EXPECT_TRUE(reply->is_ok() || doomed) << reply->error();
    return *std::move(reply);
  }

  template <class M>
  void order(int role, M message) {
    static_cast<void>(ask(role, std::move(message)));
  }

  void await(const std::string& what, const std::function<bool()>& done) {
    const auto attend = [&] {
      deal_with_trap();
      return done();
    };
    if (!testing::eventually(attend, kPatience)) throw Error("waited in vain for " + what);
  }

  void deal_with_trap() {
    if (dealt_with_ || !score_->sprung) return;
    if (trap_.signal == SIGSTOP) {
      if (!is_stopped(victim_pid_)) return;
      check_survivors_work();
      then_ == Then::resume ? resume(victim_pid_) : victim().kill();
    }
    if (is_fatal()) gone_[trap_.role] = victim().join(kPatience).is_ok();
    dealt_with_ = true;
  }

  bool has_ended(int role) { return roles_[role].join(std::chrono::seconds(0)).is_ok(); }
  bool is_fatal() const { return trap_.signal != SIGSTOP || then_ == Then::kill; }
  bool is_at(std::string_view prefix) const {
    return trap_.point != Trap::kAnyPoint &&
           std::string_view(kPoints.at(trap_.point)).starts_with(prefix);
  }
  const ActorRef<Role>& victim() const { return roles_[trap_.role]; }

  Node& node_;
  Trap trap_;
  Then then_;
  Board<Score> score_;
  std::vector<ActorRef<Role>> roles_;
  pid_t victim_pid_ = 0;
  std::array<bool, kRoles> dismissed_{};
  std::array<bool, kRoles> gone_{};
  bool dealt_with_ = false;
};

class Crash : public testing::Test {
 protected:
  Crash() { start_node({.threads = 1}); }
  ~Crash() override {
    EXPECT_THAT(log(), ::testing::Not(::testing::Contains(::testing::HasSubstr("link to node"))));
  }

  /// Whether the role got as far as the trap.
  bool run(Trap trap, Then then = Then::kill) {
    const auto what =
        (::testing::Message() << "the " << kRoleNames.at(trap.role) << ", after " << trap.passes
                              << " passes, to be " << (then == Then::kill ? "killed" : "resumed"))
            .GetString();
    SCOPED_TRACE(what);
    try {
      return Trial(node(), trap, then).run();
    } catch (const Error& error) {
      throw error.context(what);
    }
  }
};

class AtCrashPoint : public Crash, public ::testing::WithParamInterface<int> {
 protected:
  /// Traps each role the first time that it passes the point, and at some later times.
  void trap_each_role(int signal) {
    const bool on_gpu = Marked::device != cpu();
    if (!on_gpu && std::string_view(kPoints.at(GetParam())).starts_with("slab_")) {
      GTEST_SKIP() << "only GPU memory is in slabs";
    }
    // Starting CUDA takes each process most of a second, so one trial has to do outside the soak.
    const bool is_brief = on_gpu && scaled(1, 0) == 1;
    std::mt19937_64 random(seed() + GetParam());
    bool reached = false;
    for (int turn = 0; turn < kRoles && !(is_brief && reached); ++turn) {
      const int role = (turn + GetParam() + signal) % kRoles;
      Trap trap{.role = role, .point = GetParam(), .signal = signal};
      for (int round = 0; round < (is_brief ? 1 : scaled(2, 12)); ++round) {
        const bool resumed = signal == SIGSTOP && (round + role) % 2 == 0;
        if (!run(trap, resumed ? Then::resume : Then::kill)) break;
        reached = true;
        trap.passes += 1 + static_cast<int>(random() % (2 + trap.passes));
      }
    }
    EXPECT_TRUE(reached) << "no role passes this point";
  }
};

TEST_P(AtCrashPoint, KilledRoleHarmsNobody) { trap_each_role(SIGKILL); }

TEST_P(AtCrashPoint, StoppedRoleDelaysNobody) { trap_each_role(SIGSTOP); }

INSTANTIATE_TEST_SUITE_P(Each, AtCrashPoint, ::testing::Range(0, static_cast<int>(kPoints.size())),
                         [](const auto& point) { return kPoints.at(point.param); });

TEST_F(Crash, RoleKilledAtAnyMomentHarmsNobody) {
  std::mt19937_64 random(seed());
  for (int round = 0; round < scaled(Marked::device == cpu() ? 30 : 9, 1500); ++round) {
    EXPECT_TRUE(run({.role = round % kRoles,
                     .point = Trap::kAnyPoint,
                     .passes = static_cast<int>(random() % 2000),
                     .microseconds = 1 + static_cast<int>(random() % 300)}));
  }
}

}  // namespace
}  // namespace baton::test

int main(int argc, char** argv) { return baton::testing::main<baton::test::Role>(argc, argv); }
