// What is different, or takes a third party, between hosts. The suites with a placement cover the
// rest.

#include <baton/broadcast.hpp>
#include <baton/channel.hpp>
#include <baton/discovery.hpp>
#include <baton/oneshot.hpp>
#include <baton/pipeline.hpp>
#include <baton/watch.hpp>
#include <cstring>
#include <numeric>

#include "actors/src/hosts/send_queue.hpp"
#include "tests/actors/cast.hpp"

namespace baton::test {
namespace {

using ::testing::Each;

constexpr std::int64_t kFloatsInMiB = 1 << 18;

class Hosts : public baton::testing::Test {
 protected:
  FarHost& meet(std::uint64_t far_pool_bytes = 0, Timeout lost_after = 60s) {
    far_.emplace(lost_after).start(far_pool_bytes);
    far_->connect(start_node({.threads = 2, .hosts = far_->options(), .stop_timeout = 5s}));
    return *far_;
  }

  Tensor ramp(std::int64_t rows, std::int64_t columns) {
    auto tensor = node().tensor<float>({rows, columns}).unwrap();
    const auto values = tensor.span<float>().unwrap();
    std::iota(values.begin(), values.end(), 0.0F);
    return std::move(tensor).freeze();
  }

  static std::uint64_t bytes_copied_by(const ActorRef<Keeper>& keeper) {
    return keeper.ask(Census{}).get().unwrap().second;
  }

 private:
  std::optional<FarHost> far_;
};

TEST_F(Hosts, TensorIsCopiedOnceIntoThePoolAndItsViewsStayOneStorage) {
  auto& far = meet();
  const auto relay = far.spawn<Keeper>().unwrap();
  const auto keeper = far.spawn<Keeper>({.own_process = true}).unwrap();
  std::uint64_t total = 0;
  for (const std::int64_t columns : {std::int64_t{4}, kFloatsInMiB + 1}) {
    const auto whole = ramp(3, columns);
    const std::vector sent = {whole.select(1, 2).unwrap(), whole, whole.select(0, 1).unwrap(),
                              whole.transpose(0, 1).unwrap()};
    relay.ask(PassOn{keeper, sent}).get().unwrap();
    total += whole.nbytes();
    EXPECT_EQ(bytes_copied_by(relay), total);
    EXPECT_EQ(bytes_copied_by(keeper), 0);

    const auto back = keeper.ask(Recall{}).get().unwrap();
    EXPECT_EQ(node().stats().bytes_copied, total);
    ASSERT_EQ(back.size(), sent.size());
    for (std::size_t index = 0; index < sent.size(); ++index) {
      EXPECT_TRUE(back[index].same_storage(back[0]));
      EXPECT_TRUE(back[index].strides() == sent[index].strides());
      EXPECT_TRUE(values_of(back[index]) == values_of(sent[index]));
    }
  }
}

TEST_F(Hosts, OnlyThePartOfAStorageThatIsViewedTravels) {
  const auto keeper = meet().spawn<Keeper>().unwrap();
  const auto row = ramp(1000, 17).select(0, 500).unwrap();
  keeper.tell(Keep{{row}}).unwrap();
  EXPECT_EQ(values_of(keeper.ask(Recall{}).get().unwrap().at(0)), values_of(row));
  EXPECT_LT(bytes_copied_by(keeper), row.nbytes() + 64);
}

TEST_F(Hosts, TensorArrivesAsItsOnlyHandleWhereverItsMemoryWas) {
  const auto keeper = meet().spawn<Keeper>().unwrap();
  auto foreign = TensorMut::on_heap<float>({kFloatsInMiB}).unwrap();
  std::ranges::fill(foreign.span<float>().unwrap(), 2.0F);
  EXPECT_THAT(values_of(keeper.ask(std::move(foreign)).get().unwrap()), Each(3));
  auto frozen = ramp(1, kFloatsInMiB);
  EXPECT_TRUE(keeper.ask(frozen).get().unwrap());
  EXPECT_TRUE(std::move(frozen).try_into_mut().is_ok());
}

TEST_F(Hosts, WhatCannotCrossIsHandedBackWithTheCause) {
  const auto keeper = meet(1 << 20).spawn<Keeper>().unwrap();
  const auto shared = filled(node(), {1}, 0).share();
  EXPECT_TRUE(fails_with(keeper.tell(Fill{shared, shared, 0}), ErrorKind::invalid_argument,
                         "shared tensor cannot be sent to another host"));
  const auto refused = keeper.tell(ramp(2, kFloatsInMiB));
  EXPECT_TRUE(fails_with(refused, ErrorKind::exhausted, "the other host's pool of 1.0 MiB"));
  EXPECT_EQ(refused.error().message.numel(), 2 * kFloatsInMiB);

  const auto neighbour = Node::start({.threads = 1}).unwrap();
  const auto name = "hosts-" + std::to_string(::getpid());
  node().listen(name).unwrap();
  node().expose("keeper", keeper).unwrap();
  const auto passed_on = neighbour.lookup<ActorRef<Keeper>>(name, "keeper", 60s).unwrap();
  EXPECT_TRUE(fails_with(passed_on.tell(Fill{shared, shared, 0}), ErrorKind::invalid_argument,
                         "shared tensor cannot be sent to another host"));
}

TEST_F(Hosts, TensorThatWaitsForRoomHoldsUpOnlyWhatFollowsItToTheSameActor) {
  auto& far = meet(1 << 20);
  const auto hoarder = far.spawn<Keeper>().unwrap();
  const auto starved = far.spawn<Keeper>().unwrap();
  for (const std::int64_t count : {std::int64_t{1}, kFloatsInMiB / 2}) {
    starved.ask(Keep{}).get().unwrap();
    hoarder.ask(Keep{{ramp(1, kFloatsInMiB)}}).get().unwrap();
    starved.tell(Keep{{filled(node(), {count}, 7).freeze()}}).unwrap();
    auto behind = starved.ask(Recall{});
    hoarder.ask(WhoAreYou{}).get().unwrap();
    EXPECT_FALSE(behind.is_ready());
    hoarder.tell(Keep{}).unwrap();
    EXPECT_THAT(values_of(behind.get().unwrap().at(0)), Each(7));
  }
}

TEST_F(Hosts, AskThatWaitsForRoomFailsWhenItsActorEnds) {
  auto& far = meet(1 << 20);
  const auto hoarder = far.spawn<Keeper>().unwrap();
  const auto starved = far.spawn<Keeper>().unwrap();
  hoarder.ask(Keep{{ramp(1, kFloatsInMiB)}}).get().unwrap();
  auto asked = starved.ask(ramp(1, kFloatsInMiB));
  starved.kill();
  EXPECT_TRUE(fails_with(asked.get(), ErrorKind::closed, "was killed"));
  EXPECT_TRUE(eventually([&] { return node().stats().live_blocks == 0; }));
}

TEST_F(Hosts, ShutdownGivesUpOnATensorThatFindsNoRoomAndLogsIt) {
  if (scaled(0, 1) == 0) GTEST_SKIP() << "it waits for seconds, so only the soak runs it";
  const auto keeper = meet(1 << 20).spawn<Keeper>().unwrap();
  keeper.ask(Keep{{ramp(1, kFloatsInMiB)}}).get().unwrap();
  auto kept = keeper.ask(Keep{{ramp(1, kFloatsInMiB)}});
  node().shutdown();
  EXPECT_TRUE(fails_with(kept.get(), ErrorKind::closed, "shut down"));
  EXPECT_THAT(log(), ElementsAre(HasSubstr("had not taken")));
}

TEST_F(Hosts, DrainAndDownWaitForTheLargeTensorsBeforeThem) {
  const auto keeper = meet().spawn<Keeper>().unwrap();
  auto reply = keeper.ask(filled(node(), {8 * kFloatsInMiB}, 1));
  keeper.drain();
  EXPECT_TRUE(keeper.join().unwrap().is_normal());
  EXPECT_TRUE(reply.is_ready());
  const auto back = reply.get().unwrap().freeze();
  EXPECT_EQ(back.span<float>().unwrap().back(), 2);
}

struct RecordingStream final : detail::tls::ByteStream {
  Result<std::size_t> read(std::span<std::byte> /*into*/) override { return 0; }
  Result<std::size_t> write(std::span<const std::byte> bytes) override {
    written.insert(written.end(), bytes.begin(), bytes.end());
    return bytes.size();
  }

  /// For each record, its transfer if it is a chunk, or 0.
  [[nodiscard]] std::vector<std::uint64_t> chunks() const {
    std::vector<std::uint64_t> all;
    detail::hosts::Record record;
    for (std::size_t at = 0; at < written.size();
         at += sizeof(record) + record.frame_bytes + record.tensor_bytes) {
      std::memcpy(&record, &written[at], sizeof(record));
      all.push_back(record.frame_bytes == 0 ? record.transfer : 0);
    }
    return all;
  }

  std::vector<std::byte> written;
};

TEST_F(Hosts, FramesAndOtherTensorsGoBetweenTheChunksOfALargeOne) {
  detail::hosts::SendQueue send_queue(nullptr);
  RecordingStream stream;
  const auto add = [&](std::int64_t chunks) {
    const auto tensor = filled(node(), {chunks * kFloatsInMiB / 4}, 0);
    std::vector<detail::hosts::Extent> extents;
    if (chunks != 0) extents.push_back({detail::TensorAccess::storage(tensor), 0, tensor.nbytes()});
    detail::OutFrame frame;
    send_queue.add(frame, std::move(extents));
  };
  add(4);
  send_queue.on_pull(1, 10).unwrap();
  send_queue.write_some(stream).unwrap();
  add(0);
  add(2);
  send_queue.on_pull(2, 20).unwrap();
  while (send_queue.write_some(stream).unwrap()) {
  }
  EXPECT_THAT(stream.chunks(), ElementsAre(0, 1, 0, 0, 2, 1, 2, 1, 1));
}

TEST_F(Hosts, ProcessesBehindBothGatewaysReachEachOtherInOrder) {
  const auto listener = meet().spawn<Puppet>({.mailbox = 2, .own_process = true}).unwrap();
  const auto talker = node().spawn_process<Puppet>({.name = "talker"}).unwrap();
  EXPECT_EQ(talker.ask(Delegate{listener, 0}).get().unwrap(), 0);
  talker.ask(Recite{listener, 200}).get().unwrap();
  auto expected = numbers_below(200);
  expected.insert(expected.begin(), "0");
  EXPECT_EQ(diary_of(listener, 201), expected);

  listener.ask(Observe{talker}).get().unwrap();
  ::kill(pid_of(talker), SIGKILL);
  EXPECT_EQ(diary_of(listener, 202).back(), "\"talker\" died of signal 9 (Killed)");
  listener.kill();
  EXPECT_EQ(listener.join().unwrap().cause, Cause::killed);
}

TEST_F(Hosts, DownComesAfterTheLastMessageInAProcessBehindTheGateway) {
  const auto talker = meet().spawn<Puppet>({.name = "talker"}).unwrap();
  const auto watcher = node().spawn_process<Puppet>({.mailbox = 1000}).unwrap();
  watcher.ask(Observe{talker}).get().unwrap();
  talker.tell(Recite{watcher, 300}).unwrap();
  talker.drain();
  auto expected = numbers_below(300);
  expected.emplace_back("\"talker\" has ended");
  EXPECT_EQ(diary_of(watcher, 301), expected);
}

TEST_F(Hosts, CutLinkIsADownAtBothEndsAndAQuietOneIsNot) {
  auto& far = meet(0, 2s);
  if (!far.cable().is_real()) GTEST_SKIP() << "making network namespaces takes root and `ip`";
  const auto puppet = far.spawn<Puppet>({.name = "remote"}).unwrap();
  auto down = node().monitor(puppet);
  auto asked = puppet.ask(Await{});
  EXPECT_TRUE(fails_with(down.get(2600ms), ErrorKind::timed_out, "the end of"));

  far.cable().cut();
  const auto lost = down.get().unwrap();
  EXPECT_EQ(lost.actor, puppet.id());
  EXPECT_EQ(lost.reason.cause, Cause::link_lost);
  EXPECT_TRUE(fails_with(asked.get(), ErrorKind::closed, "10.0.0.2:7000: it was silent for 2 s"));
  EXPECT_TRUE(fails_with(puppet.tell(1), ErrorKind::closed, "\"remote\" is out of reach"));
  EXPECT_THAT(log(), ElementsAre(HasSubstr("silent")));
  EXPECT_TRUE(eventually([&] { return far.actors() == 0; }));

  far.cable().mend();
  far.connect(node());
  EXPECT_EQ(far.spawn<Puppet>()->ask(1).get().unwrap(), 2);
}

TEST_F(Hosts, KilledHostGivesBackWhatItHeldAndCanJoinAgain) {
  auto& far = meet(1 << 20);
  const auto puppet = far.spawn<Puppet>().unwrap();
  const auto keeper = far.spawn<Keeper>().unwrap();
  auto held_there = [&] {
    const Held held(node(), puppet);
    const auto here = node().spawn<Puppet>().unwrap();
    puppet.tell(Recite{here, 1}).unwrap();
    keeper.tell(Keep{{ramp(1, kFloatsInMiB)}}).unwrap();
    keeper.tell(Keep{{ramp(1, kFloatsInMiB)}}).unwrap();  // It has no room for this one.
    far.sync();
    far.kill();
    return node().monitor(here);
  }();
  EXPECT_EQ(keeper.join().unwrap().cause, Cause::link_lost);
  EXPECT_TRUE(held_there.get().unwrap().reason.is_normal());
  EXPECT_TRUE(eventually([&] { return node().stats().live_blocks == 0; }));
  EXPECT_EQ(node().stats().hosts, 0);

  far.start();
  far.connect(node());
  EXPECT_EQ(far.spawn<Puppet>()->ask(1).get().unwrap(), 2);
  EXPECT_EQ(node().stats().hosts, 1);
}

TEST_F(Hosts, TellsThatAKilledHostHadNotTakenAreReportedAsLost) {
  auto& far = meet();
  const auto puppet = far.spawn<Puppet>().unwrap();
  const Held held(node(), puppet);
  for (int number = 0; number < 5; ++number) puppet.tell(number).unwrap();
  far.sync();
  far.kill();
  puppet.join().unwrap();
  EXPECT_EQ(node().stats().messages_lost, 5);
}

struct CountUp {
  int next = 0;
  std::optional<int> produce() { return next < 100 ? std::optional(next++) : std::nullopt; }
};

struct AddUp {
  int sum = 0;
  void consume(int number) { sum += number; }
  [[nodiscard]] int finish() const { return sum; }
};

TEST_F(Hosts, ActorThereIsAStageOfAPipelineHere) {
  const Recipient<int, int> doubler = meet().spawn<Puppet>().unwrap();
  auto running = Pipeline(node()).producer<CountUp>().relay(doubler).consumer<AddUp>().start();
  EXPECT_EQ(running->join().unwrap(), 9900);
}

/// Nodes of this process that know each other only by TLS, on loopback.
class HostsOnLoopback : public baton::testing::Test {
 protected:
  Node host(std::uint64_t pool_bytes = 0) {
    return Node::start({.threads = 1, .pool_bytes = pool_bytes, .hosts = cluster_.options()})
        .unwrap();
  }

  /// `message` as it is once it has gone from one node to the other.
  template <class T>
  static T carry(T message, const Node& from, const Node& to) {
    auto [sender, receiver] = to.oneshot<T>().unwrap();
    const auto address = loopback_address();
    const auto inlet = detail::convert<AnyRef>(std::move(sender)).unwrap();
    to.listen(address).unwrap();
    to.expose("inlet", inlet).unwrap();
    auto found = from.lookup<AnyRef>(address, "inlet", 60s).unwrap();
    detail::convert<OneshotSender<T>>(std::move(found)).unwrap().send(std::move(message)).unwrap();
    return receiver.recv().unwrap();
  }

 private:
  Cluster cluster_;
};

TEST_F(HostsOnLoopback, RefKeepsItsIdAndItsActorThroughAThirdHostAndComesHomeAsItself) {
  const std::array hosts = {host(), host(), host()};
  std::optional own = hosts[0].spawn<Puppet>().unwrap();
  auto down = hosts[0].monitor(*own);
  const auto id = own->id();
  std::optional third = carry(carry(*own, hosts[0], hosts[1]), hosts[1], hosts[2]);
  EXPECT_EQ(third->id(), id);
  EXPECT_EQ(detail::RefAccess::strong_ref(carry(*third, hosts[2], hosts[0])),
            detail::RefAccess::strong_ref(*own));
  const auto weak = carry(own->downgrade(), hosts[0], hosts[1]);

  own.reset();
  EXPECT_EQ(third->ask(4).get().unwrap(), 8);
  EXPECT_EQ(weak.upgrade()->ask(5).get().unwrap(), 10);
  auto down_there = hosts[2].monitor(*third);
  third.reset();
  EXPECT_TRUE(down.get().unwrap().reason.is_normal());
  EXPECT_EQ(down_there.get().unwrap().actor, id);
  EXPECT_FALSE(weak.upgrade());
  for (const Node& each : hosts) EXPECT_EQ(each.stats().hosts, 2);
  EXPECT_EQ(hosts[1].stats().actors, 0);
}

TEST_F(HostsOnLoopback, ChannelIsBoundedAndClosesWithEitherEndAway) {
  const auto here = host();
  const auto there = host();
  for (const bool receiver_travels : {false, true}) {
    auto ends = here.channel<int>(2).unwrap();
    auto receiver = std::move(ends.receiver);
    std::optional sender = std::move(ends.sender);
    if (receiver_travels) receiver = carry(std::move(receiver), here, there);
    if (!receiver_travels) sender = carry(*sender, here, there);
    sender->try_send(0).unwrap();
    sender->try_send(1).unwrap();
    EXPECT_TRUE(fails_with(sender->try_send(2), ErrorKind::full, "no room"));
    const std::jthread sending([&] {
      for (int number = 2; number < 100; ++number) sender->send(number).unwrap();
      sender.reset();
    });
    for (int number = 0; number < 100; ++number) EXPECT_EQ(receiver.recv().unwrap(), number);
    EXPECT_TRUE(fails_with(receiver.recv(), ErrorKind::closed, "every sender is gone"));
  }
}

TEST_F(HostsOnLoopback, MessagesThatWaitInAMailboxLeaveItsOwnerHalfOfThePool) {
  const auto here = host();
  const auto there = host(1 << 20);
  auto [sender, receiver] = there.channel<Tensor>(8).unwrap();
  const auto away = carry(std::move(sender), there, here);
  for (int count = 0; count < 8; ++count) {
    away.send(filled(here, {kFloatsInMiB / 4}, static_cast<float>(count)).freeze()).unwrap();
  }
  carry(0, here, there);  // The frames before this one have come.
  EXPECT_EQ(there.stats().live_bytes, 1 << 19);
  for (int count = 0; count < 8; ++count) {
    EXPECT_EQ(values_of(receiver.recv().unwrap()).back(), count);
  }
}

TEST_F(HostsOnLoopback, WatchAndBroadcastReachReceiversThere) {
  const auto here = host();
  const auto there = host();
  auto watch = here.watch(1).unwrap();
  auto watcher = carry(std::move(watch.receiver), here, there);
  EXPECT_EQ(watcher.get().unwrap(), 1);
  for (int number = 2; number < 10; ++number) {
    watch.sender.send(number).unwrap();
    watcher.changed().unwrap();
    EXPECT_EQ(watcher.get().unwrap(), number);
  }
  auto broadcast = here.broadcast<int>(4).unwrap();
  auto listener = carry(std::move(broadcast.receiver), here, there);
  for (int number = 0; number < 10; ++number) {
    broadcast.sender.send(number).unwrap();
    EXPECT_EQ(listener.recv().unwrap(), number);
  }
}

TEST_F(HostsOnLoopback, SmallTensorsThatWaitForRoomOutliveTheirSender) {
  auto leaver = host();
  const auto stayer = host(1 << 20);
  auto [sender, receiver] = stayer.channel<Tensor>(4).unwrap();
  const auto away = carry(std::move(sender), stayer, leaver);
  const auto all_room = stayer.tensor<std::uint8_t>({1 << 20}).unwrap();
  for (const float value : {1.0F, 2.0F}) away.send(filled(leaver, {1}, value).freeze()).unwrap();
  leaver.shutdown();
  for (const float value : {1.0F, 2.0F}) {
    EXPECT_THAT(values_of(receiver.recv().unwrap()), ElementsAre(value));
  }
}

TEST_F(HostsOnLoopback, NodeThatShutsDownSendsWhatIsLeftFirst) {
  auto leaver = host();
  const auto stayer = host();
  auto [sender, receiver] = stayer.channel<Tensor>(4).unwrap();
  const auto away = carry(std::move(sender), stayer, leaver);
  for (const float value : {1.0F, 2.0F}) {
    away.send(filled(leaver, {8 * kFloatsInMiB}, value).freeze()).unwrap();
  }
  leaver.shutdown();
  for (const float value : {1.0F, 2.0F}) {
    const auto tensor = receiver.recv().unwrap();
    EXPECT_EQ(tensor.span<float>().unwrap().back(), value);
  }
  EXPECT_TRUE(fails_with(receiver.recv(), ErrorKind::closed, "every sender is gone"));
  EXPECT_TRUE(fails_with(away.send(Tensor(filled(stayer, {1}, 0).freeze())), ErrorKind::closed,
                         "shut down"));
}

}  // namespace
}  // namespace baton::test
