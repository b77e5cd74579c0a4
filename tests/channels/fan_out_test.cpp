#include <algorithm>
#include <csignal>

#include "actors/src/channels/hub.hpp"
#include "actors/src/node/core.hpp"
#include "tests/channels/worker.hpp"
#include "tests/support/process.hpp"

namespace baton::test {
namespace {

using ::testing::ElementsAre;

using FanOut = ChannelTest;
using PlacedFanOut = PlacedTest;
BATON_IN_BOTH_PLACEMENTS(PlacedFanOut);

TEST_F(FanOut, EachWatcherSeesAChangeOnce) {
  auto [sender, receiver] = node().watch<std::string>("initial").unwrap();
  EXPECT_FALSE(receiver.has_changed().unwrap());
  EXPECT_EQ(kind_of(receiver.changed(kBriefly)), ErrorKind::timed_out);
  EXPECT_EQ(receiver.get().unwrap(), "initial");

  sender.send("skipped").unwrap();
  sender.send("latest").unwrap();
  auto copy = receiver;
  auto late = sender.subscribe().get().unwrap();
  receiver.changed().unwrap();
  EXPECT_FALSE(receiver.has_changed().unwrap());
  EXPECT_TRUE(copy.has_changed().unwrap());
  EXPECT_FALSE(late.has_changed().unwrap());
  EXPECT_EQ(late.get().unwrap(), "latest");

  drop(sender);
  EXPECT_EQ(kind_of(receiver.changed(kPatience)), ErrorKind::closed);
  EXPECT_EQ(kind_of(receiver.has_changed()), ErrorKind::closed);
  copy.changed().unwrap();
  EXPECT_EQ(copy.get().unwrap(), "latest");
}

TEST_F(FanOut, WatchClosesWithItsLastReceiverAndLetsGoOfItsValue) {
  auto [sender, receiver] = node().watch(filled(node(), 0)).unwrap();
  sender.send(filled(node(), 1)).unwrap();
  EXPECT_EQ(node().stats().live_blocks, 1U);
  auto copy = receiver;
  drop(receiver);
  EXPECT_EQ(kind_of(sender.wait_closed(kBriefly)), ErrorKind::timed_out);
  drop(copy);
  sender.wait_closed(kPatience).unwrap();
  EXPECT_EQ(node().stats().live_blocks, 0U);
  EXPECT_EQ(kind_of(sender.send(filled(node(), 2))), ErrorKind::closed);
  EXPECT_TRUE(fails_with(sender.subscribe().get(), ErrorKind::closed, "keep one"));
}

TEST_P(PlacedFanOut, WatchersEndOnTheLastValueAndNeverGoBack) {
  const auto last = scaled(2000, 200'000);
  auto [sender, receiver] = node().watch<Number>(0).unwrap();
  auto first = worker().ask(Follow{receiver});
  auto second = worker().ask(Follow{receiver});
  for (const auto value : numbers(1, last)) sender.send(value).unwrap();
  drop(sender);
  for (const auto& seen : {first.get().unwrap(), second.get().unwrap()}) {
    EXPECT_TRUE(std::ranges::is_sorted(seen));
    EXPECT_EQ(seen.back(), last);
  }
  EXPECT_THAT(worker().ask(Follow{receiver}).get().unwrap(), ElementsAre(last));
}

TEST_P(PlacedFanOut, WatchIsSetAndSubscribedToFromAfar) {
  auto [sender, receiver] = node().watch<Number>(0).unwrap();
  const auto is_five = [](Number value) { return value == 5; };
  EXPECT_EQ(kind_of(receiver.wait_for(is_five, kBriefly)), ErrorKind::timed_out);
  const auto setter = worker();
  EXPECT_EQ(setter.ask(Set{sender, 4}).get().unwrap(), 4);
  setter.tell(Set{std::move(sender), 5}).unwrap();
  EXPECT_EQ(receiver.wait_for(is_five, kPatience).unwrap(), 5);
  EXPECT_EQ(kind_of(receiver.changed(kPatience)), ErrorKind::closed);
}

TEST_F(FanOut, WatchClosesWhenItsSenderIsKilled) {
  auto [sender, receiver] = node().watch<Number>(1).unwrap();
  const auto child = worker();
  child.ask(Hold{.setter = std::move(sender)}).get().unwrap();
  child.kill();
  EXPECT_EQ(kind_of(receiver.changed(kPatience)), ErrorKind::closed);
  EXPECT_EQ(receiver.get().unwrap(), 1);
}

TEST_F(FanOut, SlowListenerIsToldHowManyItMissed) {
  auto [sender, receiver] = node().broadcast<Number>(2).unwrap();
  EXPECT_EQ(kind_of(receiver.try_recv()), ErrorKind::would_block);
  for (const auto number : numbers(0, 5)) sender.send(number).unwrap();
  auto late = sender.subscribe().get().unwrap();
  auto again = receiver.resubscribe();

  const auto lagged = receiver.recv();
  ASSERT_EQ(kind_of(lagged), ErrorKind::full);
  EXPECT_EQ(lagged.error().missed, 3U);
  EXPECT_EQ(receiver.recv().unwrap(), 3);
  sender.send(5).unwrap();
  EXPECT_EQ(receiver.recv().unwrap(), 4);
  drop(sender);
  for (auto* listener : {&receiver, &late, &again}) {
    EXPECT_EQ(listener->recv().unwrap(), 5);
    EXPECT_EQ(kind_of(listener->recv(kPatience)), ErrorKind::closed);
  }
}

TEST_P(PlacedFanOut, EveryListenerGetsEveryMessage) {
  auto [sender, receiver] = node().broadcast<Tensor>(300).unwrap();
  std::vector<Future<Numbers>> heard;
  for (const auto number : numbers(0, 300)) {
    if (number % 100 == 0) heard.push_back(worker().ask(Listen{receiver}));
    sender.send(filled(node(), number)).unwrap();
  }
  drop(sender);
  drop(receiver);
  for (auto& listener : heard) EXPECT_EQ(listener.get().unwrap(), numbers(0, 300));
}

TEST_P(PlacedFanOut, WhatAListenerHeardAndMissedAddsUp) {
  const auto count = scaled(3000, 300'000);
  auto [sender, receiver] = node().broadcast<Tensor>(2).unwrap();
  auto heard = worker().ask(Listen{std::move(receiver)});
  for (const auto number : numbers(0, count)) sender.send(filled(node(), number)).unwrap();
  drop(sender);
  Number next = 0;
  for (const auto number : heard.get().unwrap()) {
    ASSERT_TRUE(number < 0 || number == next) << number << " instead of " << next;
    next += number < 0 ? -number : 1;
  }
  EXPECT_EQ(next, count);
}

TEST_P(PlacedFanOut, ListenersShareTheSendersMemory) {
  auto [sender, receiver] = node().broadcast<Tensor>(1).unwrap();
  auto tensor = filled(node(), 7);
  const void* address = tensor.data();
  sender.send(std::move(tensor)).unwrap();
  for (int listener = 0; listener < 2; ++listener) {
    auto echoed = worker().ask(Echo{receiver}).get().unwrap();
    EXPECT_EQ(echoed.data(), address);
    EXPECT_TRUE(std::move(echoed).try_into_mut().is_err());
  }
  EXPECT_EQ(first_of(receiver.recv().unwrap()), 7);
  EXPECT_EQ(node().stats().bytes_copied, 0U);
}

TEST_F(FanOut, StoppedListenerHoldsUpNobodyAndItsDeathClosesTheBroadcast) {
  constexpr std::uint32_t kCapacity = 4;
  auto [sender, receiver] = node().broadcast<Tensor>(kCapacity).unwrap();
  const auto child = worker();
  const auto pid = child.ask(Hold{.listener = std::move(receiver)}).get().unwrap();
  suspend(static_cast<pid_t>(pid));
  for (const auto number : numbers(0, 500)) sender.send(filled(node(), number)).unwrap();
  // Kept here, on the way, and kept there; and one that it may have stopped in the middle of
  // taking.
  constexpr auto kMost = (3 * kCapacity) + 1;
  EXPECT_TRUE(testing::eventually([&] { return node().stats().live_blocks <= kMost; }))
      << node().stats().live_blocks;
  ::kill(static_cast<pid_t>(pid), SIGKILL);
  sender.wait_closed(kPatience).unwrap();
  EXPECT_TRUE(testing::eventually([&] { return node().stats().live_blocks == 0; }));
}

/// The first tensor of a new owner takes an introduction, and that a descriptor.
class WithoutDescriptors : public ChannelTest {
 protected:
  void SetUp() override {
    if (kSanitized) GTEST_SKIP() << "a sanitizer needs descriptors to check memory";
    holder = worker();
    hold({.sender = node().channel<Number>(1).unwrap().sender});  // Introduces this node.
    owner = Node::start({.threads = 1}).unwrap();
  }

  void hold(Hold ends) const { holder->ask(std::move(ends), kPatience).get().unwrap(); }
  [[nodiscard]] Number next() const { return holder->ask(Next{}).get().unwrap(); }

  std::optional<Node> owner;
  std::optional<ActorRef<Worker>> holder;
  std::optional<SoftLimit> limit;
};

TEST_F(WithoutDescriptors, BroadcastLosesNothingIfSomeComeFreeSoon) {
  auto [sender, receiver] = node().broadcast<Tensor>(2).unwrap();
  sender.send(filled(*owner, 7)).unwrap();
  limit.emplace(0, RLIMIT_NOFILE, 1);
  hold({.listener = receiver});
  limit.reset();
  EXPECT_EQ(next(), 7);
}

TEST_F(WithoutDescriptors, ChannelLosesNothingIfSomeComeFreeSoon) {
  auto [sender, receiver] = node().channel<Tensor>(2).unwrap();
  sender.send(filled(*owner, 7)).unwrap();
  sender.send(filled(node(), 8)).unwrap();
  limit.emplace(0, RLIMIT_NOFILE, 1);
  hold({.tensors = std::move(receiver)});
  limit.reset();
  EXPECT_EQ(next(), 7);
  EXPECT_EQ(next(), 8);
}

TEST_F(WithoutDescriptors, ChannelThatGetsNoneForLongSaysWhyItWaits) {
  auto [sender, receiver] = node().channel<Tensor>(2).unwrap();
  sender.send(filled(*owner, 7)).unwrap();
  sender.send(filled(node(), 8)).unwrap();
  limit.emplace(0, RLIMIT_NOFILE, 1);
  hold({.tensors = std::move(receiver)});
  EXPECT_TRUE(testing::eventually([&] { return !log().empty(); }));
  limit.reset();
  EXPECT_THAT(log(), ::testing::Contains(::testing::ContainsRegex("have to wait.*ulimit -n")));
  EXPECT_EQ(next(), 7);
  EXPECT_EQ(next(), 8);
}

/// Stands for a subscriber in another process while a GPU is always busy: it takes a message only
/// at the third attempt with the same GPU wait.
class BehindABusyGpu final : public detail::Mailbox {
 public:
  using Mailbox::Mailbox;

  Result<bool> try_send(detail::EnvelopeOffer offered) override {
    if (!offered->gpu_wait) offered->gpu_wait = std::make_unique<Countdown>();
    if (offered->awaits_gpu()) return false;
    taken.push_back(static_cast<Number>(offered->type()));
    return true;
  }

  Numbers taken;

 private:
  struct Countdown final : detail::GpuWait {
    bool is_pending() override { return ++attempts < 3; }
    [[nodiscard]] Error not_ready_error() const override { return Error("the GPU is busy"); }
    int attempts = 0;
  };

  void attend() override {}
  void on_unreferenced() override { finish({}); }
};

TEST_F(ChannelTest, FeedThatWaitsForAGpuIsNotStarvedByNewerMessages) {
  namespace channels = detail::channels;
  detail::Messaging& messaging = detail::NodeAccess::core(node()).messaging();
  const auto history = std::make_shared<channels::History>(messaging, 1);
  const auto strong_refs = channels::Hub::create(channels::Kind::watch, history, 1).unwrap();
  const auto subscriber = std::make_shared<BehindABusyGpu>(messaging, detail::Profile{});
  detail::TypedEnvelope<channels::Subscription> wanted(
      {detail::RefAccess::make<AnyRef>(subscriber->open().unwrap()), 0});
  detail::send(strong_refs.hub, wanted, kPatience).unwrap();
  for (int version = 0; version < 3; ++version) {
    detail::TypedEnvelope<Number> message(Number{version});
    detail::send(strong_refs.inlet, message, kPatience).unwrap();
  }
  EXPECT_EQ(subscriber->taken, numbers(0, 2));
}

}  // namespace
}  // namespace baton::test
