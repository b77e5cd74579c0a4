#include "tests/actors/cast.hpp"

namespace baton::test {
namespace {

using FutureArguments = Placed;
BATON_TEST_EVERY_PLACEMENT(FutureArguments);

TEST_P(FutureArguments, CallWaitsForItsFutureAndNothingOvertakesIt) {
  const auto source = node().spawn<Puppet>().unwrap();
  const auto puppet = spawn({.mailbox = 3});
  auto doubled = puppet.ask(source.ask(Await{}));
  puppet.tell(source.ask(1)).unwrap();
  puppet.tell(3).unwrap();
  EXPECT_TRUE(fails_with(puppet.try_ask(4).get(), ErrorKind::full, "no room"));
  source.tell(Settle{7}).unwrap();
  EXPECT_EQ(doubled.get().unwrap(), 14);
  EXPECT_THAT(puppet.ask(Recall{}).get().unwrap(), ElementsAre("7", "2", "3"));

  auto chain = puppet.ask(1);
  for (int link = 0; link < 20; ++link) chain = puppet.ask(std::move(chain));
  EXPECT_EQ(chain.get().unwrap(), 1 << 21);
}

TEST_P(FutureArguments, FailureTimeoutAndCancellationEachClearTheWay) {
  const auto source = node().spawn<Puppet>().unwrap();
  const auto other = node().spawn<Puppet>().unwrap();
  const auto puppet = spawn();
  auto failed = puppet.ask(source.ask(Misbehave{Misbehave::How::fail}));
  auto hasty = puppet.ask(source.ask(Await{}), 5ms);
  auto unwanted = puppet.ask(other.ask(Await{}));
  auto last = puppet.ask(Recall{});
  EXPECT_TRUE(fails_with(failed.get(), ErrorKind::not_found, "no such cheese"));
  EXPECT_TRUE(fails_with(hasty.get(), ErrorKind::timed_out, ""));
  EXPECT_TRUE(unwanted.cancel());
  EXPECT_THAT(last.get().unwrap(), ElementsAre());
  for (const auto& each : {source, other}) each.ask(Settle{0}).get().unwrap();
}

TEST_P(FutureArguments, HandlersOutboxKeepsItsPlaceInTheLine) {
  const auto source = node().spawn<Puppet>().unwrap();
  const auto puppet = spawn({.mailbox = 1});
  std::optional<Future<int>> last;
  const auto play = [&](Context& context) {
    std::ignore = puppet.ask(source.ask(Await{}));
    context.tell(puppet, 2);
    last = puppet.ask(source.ask(2));
  };
  const auto script = node().spawn<Script>(Script{play}).unwrap();
  script.ask(Recall{}).get().unwrap();
  source.tell(Settle{1}).unwrap();
  EXPECT_EQ(last.value().get().unwrap(), 8);
  EXPECT_THAT(puppet.ask(Recall{}).get().unwrap(), ElementsAre("1", "2", "4"));
}

}  // namespace
}  // namespace baton::test
