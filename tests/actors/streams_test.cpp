#include <poll.h>

#include <baton/supervisor.hpp>

#include "tests/actors/cast.hpp"
#include "tests/actors/narrator.hpp"

namespace baton::test {
namespace {

using Streams = Placed;
BATON_TEST_EVERY_PLACEMENT(Streams);

Narration narration_of(const ActorRef<Narrator>& narrator) {
  return narrator.ask(std::monostate{}).get().unwrap();
}

/// Reads the numbers from `first` on, and gives how many it has reached and the error after them.
std::pair<int, Result<void>> read_narration(Stream<int>& stream, int first = 0) {
  for (int expected = first;; ++expected) {
    const auto item = stream.next(30s);
    if (item.is_err()) return {expected, item.error()};
    if (!*item) return {expected, {}};
    EXPECT_EQ(**item, expected);
  }
}

TEST_P(Streams, ItemsComeInOrderAndThenTheEndOrTheError) {
  const auto narrator = spawn<Narrator>();
  auto endless = narrator.stream(Narrate{});
  int count = 0;
  for (const int item : narrator.stream(Narrate{200})) {
    ASSERT_EQ(item, count++);
    ASSERT_EQ(endless.next().unwrap(), item);
  }
  EXPECT_EQ(count, 200);
  EXPECT_LE(narration_of(narrator).items, 200 + 200 + 64);

  auto failing = narrator.stream(Narrate{100, Narrate::Ending::fail});
  const auto [reached, end] = read_narration(failing);
  EXPECT_EQ(reached, 100);
  EXPECT_TRUE(fails_with(end, ErrorKind::not_found, "the story is lost"));
  EXPECT_TRUE(fails_with(failing.next(), ErrorKind::not_found, "the story is lost"));
  EXPECT_TRUE(fails_with(narrator.stream(Paint{-1}).next(), ErrorKind::failed, "no such size"));

  auto fatal = narrator.stream(Narrate{3, Narrate::Ending::raise});
  EXPECT_TRUE(fails_with(read_narration(fatal).second, ErrorKind::closed, "fainted"));
  EXPECT_TRUE(fails_with(read_narration(endless, 200).second, ErrorKind::closed, "fainted"));
}

TEST_P(Streams, ClosingDroppingOrATimeoutDestroysTheGenerator) {
  const auto narrator = spawn<Narrator>();
  const auto is_closed = [&] { return narration_of(narrator).open == 0; };
  EXPECT_EQ(narrator.stream(Narrate{}).next().unwrap(), 0);
  EXPECT_TRUE(eventually(is_closed));

  auto stream = narrator.stream(Narrate{1, Narrate::Ending::await_cancel});
  pollfd readable{.fd = stream.fd().unwrap(), .events = POLLIN};
  ASSERT_EQ(::poll(&readable, 1, 30'000), 1);
  stream.ready().get(30s).unwrap();
  EXPECT_EQ(stream.next(0s).unwrap(), 0);
  EXPECT_EQ(::poll(&readable, 1, 0), 0);
  EXPECT_TRUE(fails_with(stream.next(1ms), ErrorKind::timed_out, "an item from"));
  auto ready = stream.ready();
  EXPECT_FALSE(ready.is_ready());
  stream.close();
  EXPECT_TRUE(ready.is_ready() && ::poll(&readable, 1, 0) == 1);
  EXPECT_EQ(stream.next().unwrap(), std::nullopt);
  EXPECT_TRUE(eventually(is_closed));

  auto limited = narrator.stream(Narrate{0, Narrate::Ending::await_cancel}, 10ms);
  EXPECT_TRUE(fails_with(limited.next(), ErrorKind::timed_out, "the end of the stream"));
  EXPECT_TRUE(eventually(is_closed));
}

TEST_P(Streams, LargeItemsRunLittleAheadAndADrainLetsAStreamFinish) {
  const auto narrator = spawn<Narrator>();
  auto large = narrator.stream(Paint{5 << 20});
  for (int count = 0; count < 3; ++count) EXPECT_EQ(large.next().unwrap()->nbytes(), 5U << 20);
  for (int count = 0; count < 10; ++count) EXPECT_LE(narration_of(narrator).items, 3 + 2);
  large.close();

  auto stream = narrator.stream(Narrate{500});
  narrator.drain();
  const auto [reached, end] = read_narration(stream);
  EXPECT_TRUE(reached == 500 && end.is_ok());
  EXPECT_TRUE(narrator.join(30s).unwrap().is_normal());
}

using SupervisedStreams = baton::testing::Test;

TEST_F(SupervisedStreams, RestartCutsOffTheOpenStreamAndNotTheNext) {
  const auto supervisor = Supervisor::start(node(), {.min_backoff = 0s}).unwrap();
  for (const auto& narrator :
       {supervisor.spawn<Narrator>().unwrap(), supervisor.spawn_process<Narrator>().unwrap()}) {
    auto stream = narrator.stream(Narrate{});
    ASSERT_EQ(stream.next().unwrap(), 0);
    supervisor.restart(narrator).get().unwrap();
    EXPECT_TRUE(fails_with(read_narration(stream, 1).second, ErrorKind::closed, "Narrator"));
    auto next = narrator.stream(Narrate{100});
    EXPECT_EQ(read_narration(next).first, 100);
  }
}

}  // namespace
}  // namespace baton::test
