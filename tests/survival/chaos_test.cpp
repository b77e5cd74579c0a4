// Processes pass tensors and refs around at random, while they are killed, stopped and restarted.

#include <gmock/gmock.h>

#include <baton/testing.hpp>
#include <csignal>

#include "tests/support/process.hpp"
#include "tests/support/support.hpp"
#include "tests/survival/board.hpp"
#include "tests/survival/juggler.hpp"

namespace baton::test {
namespace {

constexpr std::int64_t kMessagesPerKill = kSanitized ? 1000 : 10'000;

/// The place whose process is never killed, so that whatever it leaks adds up.
constexpr int kVeteran = 0;

class Chaos : public testing::Test {
 protected:
  struct Footprints {
    Footprint veteran;
    Footprint parent;
  };

  Chaos() {
    start_node({.threads = 1});
    for (int place = 0; place < kJugglers; ++place) circle_.push_back(spawn(place));
    for (int place = 0; place < kJugglers; ++place) introduce(place, (place + 1) % kJugglers);
  }
  ~Chaos() override {
    for (const auto& member : circle_) member.contact.ref.kill();
  }

  void play_until(std::int64_t kills) {
    for (int place = 0; place < kJugglers; ++place) ask(place, Play{});
    while (kills_ < kills && !HasFailure()) {
      upset();
      ++kills_;
      // The messages can come only from those that run, so this shows that none of them is stuck.
      const auto wanted = std::max(kills_ * kMessagesPerKill, total(&Tally::Counts::received) + 1);
      ASSERT_TRUE(testing::eventually([&] { return total(&Tally::Counts::received) >= wanted; }));
      EXPECT_EQ(total(&Tally::Counts::damaged), 0);
      EXPECT_EQ(total(&Tally::Counts::out_of_turn), 0);
      if (kills_ % 500 == 0 || kills_ == kills) print_counts();
    }
  }

  /// Keeps a tensor from each of many processes that exit or are killed at once. After each batch
  /// of them, all that is kept goes into the circle in one message, while a few are still to end.
  void play_with_short_lived(std::int64_t owners) {
    constexpr std::int64_t kBatch = 50;
    constexpr std::size_t kMostKept = 200;
    const auto end = [&](const ActorRef<Juggler>& owner) {
      random_() % 2 == 0 ? owner.kill() : owner.stop();
      EXPECT_TRUE(owner.join(kPatience));
    };
    for (int place = 0; place < kJugglers; ++place) ask(place, Play{});
    std::vector<Marked> kept;
    for (; owners > 0 && !HasFailure(); owners -= kBatch) {
      // The circle would leave little time for starting processes.
      for (auto& member : circle_) {
        if (!std::exchange(member.stopped, true)) suspend(member.pid);
      }
      std::vector<ActorRef<Juggler>> late;
      for (auto count = 0; count < kBatch; ++count) {
        const auto owner = spawn(kVeteran).contact.ref;
        kept.push_back(owner.ask(Mint{}).get(kPatience).unwrap());
        count % 10 == 0 ? late.push_back(owner) : end(owner);
      }
      for (int place = 0; place < kJugglers; ++place) wake(place);
      ask(running_place(), Gift{kept});
      std::ranges::for_each(late, end);
      upset();
      const auto wanted = total(&Tally::Counts::received) + kMessagesPerKill;
      ASSERT_TRUE(testing::eventually([&] { return total(&Tally::Counts::received) >= wanted; }));
      EXPECT_TRUE(std::ranges::all_of(kept, &Marked::is_intact));
      std::ranges::shuffle(kept, random_);
      kept.resize(std::min(kept.size(), kMostKept));
    }
  }

  /// Has everyone drop everything, and checks that nothing is left.
  Footprints rest() {
    for (int place = 0; place < kJugglers; ++place) wake(place);
    for (int place = 0; place < kJugglers; ++place) ask(place, Scribble{});
    for (int place = 0; place < kJugglers; ++place) ask(place, Drop{});
    for (int place = 0; place < kJugglers; ++place) {
      EXPECT_TRUE(testing::eventually([&] { return ask(place, Audit{}).is_clean(); }))
          << ask(place, Audit{});
    }
    EXPECT_EQ(total(&Tally::Counts::damaged), 0);
    EXPECT_EQ(total(&Tally::Counts::out_of_turn), 0);
    return {settled(circle_[kVeteran].pid), settled(::getpid())};
  }

 private:
  struct Member {
    Contact contact;
    pid_t pid = 0;
    bool stopped = false;
  };

  Member spawn(int place) {
    const auto life = ++lives_;
    auto ref = node()
                   .spawn_process<Juggler>(SpawnOptions{.pool_bytes = 2 << 20}, tally_.descriptor(),
                                           place, life, random_())
                   .unwrap();
    const auto pid = ref.ask(Audit{}).get(kPatience)->pid;
    return {.contact = {place, life, std::move(ref)}, .pid = pid};
  }

  /// Replaces one process, and may stop or resume another.
  void upset() {
    const int other = any_place();
    if (random_() % 4 == 0 && std::ranges::count_if(circle_, &Member::stopped) < 2) {
      suspend(circle_[other].pid);
      stops_ += std::exchange(circle_[other].stopped, true) ? 0 : 1;
    } else {
      wake(other);
    }

    const int place = 1 + static_cast<int>(random_() % (kJugglers - 1));
    ASSERT_EQ(::kill(circle_[place].pid, SIGKILL), 0);
    const auto dead = std::exchange(circle_[place], spawn(place));
    EXPECT_EQ(dead.contact.ref.join(kPatience)->code, SIGKILL);
    for (int times = 0; times < 2; ++times) introduce(place, running_place());
    ask(place, Play{});
    introduce(running_place(), running_place());
    EXPECT_EQ(ask(running_place(), Audit{}).damaged, 0);
  }

  void introduce(int place, int other) {
    circle_[place].contact.ref.tell(circle_[other].contact, kPatience).unwrap();
  }

  void wake(int place) {
    if (std::exchange(circle_[place].stopped, false)) resume(circle_[place].pid);
  }

  template <class M>
  detail::ReplyOf<Juggler, M> ask(int place, M message) {
    return circle_[place].contact.ref.ask(message, kPatience).get().unwrap();
  }

  int any_place() { return static_cast<int>(random_() % kJugglers); }
  int running_place() {
    const int place = any_place();
    return circle_[place].stopped ? running_place() : place;
  }

  std::int64_t total(std::atomic<std::int64_t> Tally::Counts::* count) const {
    std::int64_t sum = 0;
    for (const auto& counts : tally_->places) sum += counts.*count;
    return sum;
  }

  void print_counts() const {
    std::cout << kills_ << " kills, " << stops_ << " stops, " << total(&Tally::Counts::received)
              << " messages; the veteran has " << Footprint::of(circle_[kVeteran].pid) << std::endl;
  }

  /// What a process has once it is rid of the dead. Two nodes have at most two links.
  Footprint settled(pid_t process) const {
    constexpr std::int64_t kNodes = kJugglers + 1;
    Footprint now;
    EXPECT_TRUE(testing::eventually([&] {
      now = Footprint::of(process);
      return now.pools <= kNodes && now.journals <= 4 * kNodes * kNodes &&
             now.claims <= 2 * kNodes * kNodes &&
             now.descriptors <= inherited_descriptors_ + 8 + (4 * kNodes);
    })) << now;
    return now;
  }

  std::int64_t inherited_descriptors_ = Footprint::of(::getpid()).descriptors;
  std::mt19937_64 random_{seed()};
  Board<Tally> tally_;
  std::vector<Member> circle_;
  std::uint32_t lives_ = 0;
  std::int64_t kills_ = 0;
  std::int64_t stops_ = 0;
};

void expect_flat(const char* who, const Footprint& early, const Footprint& late) {
  std::cout << who << " at rest, early: " << early << '\n'
            << who << " at rest, late: " << late << '\n';
  if (kSanitized) return;  // A sanitizer holds on to memory that has been freed.
  EXPECT_LE(late.mappings - late.journals - late.claims,
            early.mappings - early.journals - early.claims + 32);
  EXPECT_LE(late.private_kib, early.private_kib + 4096);
  EXPECT_LE(late.shared_kib, early.shared_kib + 16'384);
}

TEST_F(Chaos, LeavesNoWrongByteLeakOrHang) {
  const auto kills = scaled(50, 10'000);
  play_until(kills / 5);
  const auto early = rest();
  play_until(kills);
  const auto late = rest();
  expect_flat("the veteran", early.veteran, late.veteran);
  expect_flat("the parent", early.parent, late.parent);
  // A juggler may stay stopped, with others' tensors, for longer than a wait goes unmentioned.
  EXPECT_THAT(log(), ::testing::Each(::testing::AnyOf(
                         ::testing::HasSubstr("died of signal 9"),
                         ::testing::HasSubstr("has stalled"), ::testing::HasSubstr("has waited"),
                         ::testing::ContainsRegex("Juggler. (was|were) lost"))));
}

TEST_F(Chaos, TensorsOfShortLivedOwnersAreKeptAndForwarded) {
  const auto owners = kSanitized ? 100 : scaled(500, 5000);
  play_with_short_lived(owners / 5);
  const auto early = rest();
  play_with_short_lived(owners - (owners / 5));
  const auto late = rest();
  expect_flat("the veteran", early.veteran, late.veteran);
  expect_flat("the parent", early.parent, late.parent);
}

}  // namespace
}  // namespace baton::test

int main(int argc, char** argv) { return baton::testing::main<baton::test::Juggler>(argc, argv); }
