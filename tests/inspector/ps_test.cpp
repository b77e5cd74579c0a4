// What the command says of real nodes.

#include <gmock/gmock.h>

#include <baton/gpu/device.hpp>
#include <baton/supervisor.hpp>
#include <baton/testing.hpp>
#include <set>
#include <thread>

#include "tests/inspector/cast.hpp"
#include "tests/inspector/command.hpp"
#include "tests/support/process.hpp"

namespace baton::test {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

class Ps : public testing::Test {
 protected:
  Tensor bytes(std::int64_t count) {
    return node().tensor<std::uint8_t>({count}).unwrap().freeze();
  }

  /// `actor` takes no message until the result is dropped.
  Sender<int> pause(const ActorRef<Subject>& actor) {
    auto [sender, receiver] = node().channel<int>(1).unwrap();
    actor.tell(Pause{std::move(receiver)}).unwrap();
    return std::move(sender);
  }
};

pid_t pid_of(const ActorRef<Subject>& actor) { return actor.ask(Hello{}).get().unwrap(); }

Json mailbox_in(const Json& seen, const std::string& name, const std::string& kind = "actor") {
  return matching(seen["mailboxes"], {{"name", name}, {"kind", kind}}).at(0);
}

Json holding(pid_t holder, pid_t owner, int blocks, int bytes, const std::string& memory = "host") {
  return {{"holder", {{"pid", holder}}},
          {"owner", {{"pid", owner}}},
          {"memory", memory},
          {"blocks", blocks},
          {"bytes", bytes}};
}

std::multiset<std::string> names_in(const Json& cycle) {
  std::multiset<std::string> names;
  for (const Json& member : cycle) names.insert(member["name"].get<std::string>());
  return names;
}

TEST_F(Ps, NodeWhoseWorkersAreAllStuckAnswersWithQueuesDropsAndStalls) {
  start_node({.threads = 1, .stall_after = std::chrono::milliseconds(1)});
  std::promise<void> release;
  const auto hog = node().spawn<Hog>({.name = "hog"}, release.get_future().share()).unwrap();
  hog.tell(Hello{}).unwrap();
  ps_when([](const Json& seen) { return mailbox_in(seen, "hog")["state"] == "stalled"; });

  const auto starved =
      node()
          .spawn<Subject>({.name = "starved", .mailbox = 3, .overflow = Overflow::drop_oldest})
          .unwrap();
  for (int count = 0; count < 10; ++count) starved.tell(Hello{}).unwrap();
  const auto [sender, receiver] = node().channel<int>(5).unwrap();
  sender.send(1).unwrap();

  const auto seen = ps();
  EXPECT_TRUE(has(seen["mailboxes"], {{"name", "starved"},
                                      {"state", "ready"},
                                      {"queued", 3},
                                      {"capacity", 3},
                                      {"dropped", 7},
                                      {"taken", 0}}))
      << seen;
  EXPECT_TRUE(has(seen["mailboxes"], {{"kind", "channel"}, {"queued", 1}, {"capacity", 5}}));
  EXPECT_TRUE(has(seen["nodes"], {{"pid", ::getpid()},
                                  {"state", "running"},
                                  {"stats", {{"actors", 2}, {"messages_dropped", 7}}}}));

  release.set_value();
  ps_when([](const Json& later) {
    return has(later["mailboxes"], {{"name", "starved"}, {"state", "idle"}, {"taken", 3}}) &&
           has(later["mailboxes"], {{"name", "hog"}, {"state", "idle"}, {"queued", 0}});
  });
}

TEST_F(Ps, GivesARateOnlyToTheActorThatTakesMessages) {
  const auto worker = node().spawn<Subject>({.name = "worker"}).unwrap();
  const auto idler = node().spawn<Subject>({.name = "idler"}).unwrap();
  pid_of(idler);
  const std::jthread driver([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) pid_of(worker);
  });
  Json seen;
  EXPECT_TRUE(testing::eventually([&] {
    seen = ps("--interval 0.05 --timeout 30");
    return mailbox_in(seen, "worker")["rate"] > 0;
  }));
  EXPECT_EQ(mailbox_in(seen, "idler")["rate"], 0);
  EXPECT_EQ(seen["nodes"][0]["rate"], mailbox_in(seen, "worker")["rate"]);
}

TEST_F(Ps, FindsACycleThroughASupervisedChildAcrossProcessesButNotWhoOnlyWaitsForIt) {
  const auto supervisor = Supervisor::start(node()).unwrap();
  const auto options = [](std::string name) {
    return SpawnOptions{.name = std::move(name), .mailbox = 2, .dedicated_thread = true};
  };
  const auto near = node().spawn<Subject>(options("near")).unwrap();
  const auto far =
      supervisor.spawn_process<Subject>({.restart = Restart::never, .spawn = options("far")})
          .unwrap();
  const auto outsider = node().spawn<Subject>(options("outsider")).unwrap();
  {
    // Each has its order before the other's ask comes.
    const auto held = std::pair(pause(near), pause(far));
    near.tell(Consult{far}).unwrap();
    far.tell(Consult{near}).unwrap();
    ps_when([](const Json& seen) {
      return has(seen["mailboxes"], {{"name", "far"}, {"state", "waiting"}, {"queued", 1}});
    });
  }
  ps_when([](const Json& seen) { return !seen["deadlocks"].empty(); });
  outsider.tell(Flood{near}).unwrap();

  const auto seen = ps_when(
      [](const Json& later) { return mailbox_in(later, "outsider")["state"] == "blocked"; });
  ASSERT_EQ(seen["deadlocks"].size(), 1) << seen;
  EXPECT_THAT(names_in(seen["deadlocks"][0]), ElementsAre("far", "far", "near"));
  EXPECT_EQ(mailbox_in(seen, "far")["state"], "deadlocked");
  EXPECT_TRUE(has(mailbox_in(seen, "outsider")["waits"],
                  {{"for", "room"}, {"target", {{"name", "near"}, {"pid", ::getpid()}}}}));

  near.kill();
  ps_when([](const Json& later) {
    return later["deadlocks"].empty() && mailbox_in(later, "outsider")["state"] == "idle";
  });
}

TEST_F(Ps, FindsActorsThatAwaitEachOthersReply) {
  const auto near = node().spawn<Subject>({.name = "near", .dedicated_thread = true}).unwrap();
  const auto far =
      node().spawn_process<Subject>({.name = "far", .dedicated_thread = true}).unwrap();
  {
    const auto held = std::pair(pause(near), pause(far));
    near.tell(Consult{far}).unwrap();
    far.tell(Consult{near}).unwrap();
    ps_when([](const Json& seen) {
      return has(seen["mailboxes"], {{"name", "far"}, {"state", "waiting"}, {"queued", 1}});
    });
  }
  const auto seen = ps_when([](const Json& later) { return !later["deadlocks"].empty(); });
  EXPECT_THAT(names_in(seen["deadlocks"][0]), ElementsAre("far", "near"));
  EXPECT_TRUE(has(mailbox_in(seen, "far")["waits"], {{"for", "reply"}}));
  near.kill();
}

TEST_F(Ps, ShowsAThreadThatWaitsForItsPool) {
  start_node({.pool_bytes = 1 << 20});
  std::optional all = bytes(1 << 20);
  const std::jthread wanting(
      [&] { static_cast<void>(node().tensor<float>({1}, std::chrono::seconds(60))); });
  ps_when([](const Json& seen) {
    return has(seen["nodes"][0]["waiting_threads"], {{"for", "memory"}});
  });
  all.reset();
  ps_when([](const Json& seen) { return seen["nodes"][0]["waiting_threads"].empty(); });
}

TEST_F(Ps, CountsRestarts) {
  const auto supervisor = Supervisor::start(node()).unwrap();
  const auto child = supervisor.spawn<Subject>({.spawn = {.name = "child"}}).unwrap();
  for (int count = 0; count < 2; ++count) {
    child.kill();
    pid_of(child);
  }
  EXPECT_EQ(mailbox_in(ps(), "child", "supervised")["restarts"], 2);
  EXPECT_EQ(node().stats().restarts, 2);
}

TEST_F(Ps, GivesTheReasonForEachCopy) {
  const auto child = node().spawn_process<Subject>().unwrap();
  child.ask(TensorMut::on_heap<std::uint8_t>({300}).unwrap().freeze()).get().unwrap();
  const auto original = bytes(50);
  original.clone().unwrap();
  original.clone().unwrap();
  EXPECT_TRUE(has(ps()["nodes"], {{"copies",
                                   {{"foreign", {{"count", 1}, {"bytes", 300}}},
                                    {"requested", {{"count", 2}, {"bytes", 100}}},
                                    {"staged", {{"count", 0}}}}},
                                  {"stats", {{"bytes_copied", 400}}}}));
}

TEST_F(Ps, StoppedNodeIsShownAsStoppedWithWhatItHoldsAndLends) {
  const auto child = node().spawn_process<Subject>().unwrap();
  const auto pid = pid_of(child);
  const auto shared = bytes(1000);
  for (const auto& tensor : {shared, shared, bytes(24)}) child.ask(tensor).get().unwrap();
  const auto borrowed = child.ask(Make{500}).get().unwrap();

  suspend(pid);
  const auto seen = ps("--timeout 86400");
  resume(pid);
  EXPECT_TRUE(has(seen["nodes"], {{"pid", pid}, {"state", "stopped"}})) << seen;
  EXPECT_EQ(seen["holdings"].size(), 3);
  EXPECT_TRUE(has(seen["holdings"], holding(pid, ::getpid(), 2, 1024)));
  EXPECT_TRUE(has(seen["holdings"], holding(::getpid(), ::getpid(), 1, 1000)));
  EXPECT_TRUE(has(seen["holdings"], holding(::getpid(), pid, 1, 500)));
  EXPECT_TRUE(has(ps()["nodes"], {{"pid", pid}, {"state", "running"}}));
}

TEST_F(Ps, NamesWhoPinsADeadOwnersPool) {
  const auto child = node().spawn_process<Subject>().unwrap();
  const auto pid = pid_of(child);
  std::optional kept = child.ask(Make{64}).get().unwrap();
  child.kill();
  child.join().unwrap();

  const auto seen =
      ps_when([](const Json& later) { return has(later["holdings"], {{"owner_is_dead", true}}); });
  const auto pinning = matching(seen["holdings"], holding(::getpid(), pid, 1, 64)).at(0);
  EXPECT_GT(pinning["pinned_bytes"], 64);
  EXPECT_EQ(pinning["pinned_bytes"], node().stats().pinned_bytes);
  kept.reset();
  ps_when([](const Json& later) { return later["holdings"].empty(); });
}

TEST_F(Ps, NodeWithTooManyActorsListsThoseWithMailAndCountsTheRest) {
  constexpr int kActors = 2500;
  std::vector<ActorRef<Subject>> crowd;
  const SpawnOptions longest{.name = std::string(SpawnOptions::kMaxNameBytes, 'x')};
  while (crowd.size() < kActors) crowd.push_back(node().spawn<Subject>(longest).unwrap());
  const auto [sender, receiver] = node().channel<int>(1).unwrap();
  sender.send(1).unwrap();

  const auto seen = ps();
  const auto omitted = seen["nodes"][0]["omitted"].get<std::size_t>();
  EXPECT_EQ(seen["mailboxes"].size() + omitted, kActors + 1);
  EXPECT_GT(seen["mailboxes"].size(), 800);
  EXPECT_TRUE(has(seen["mailboxes"], {{"kind", "channel"}, {"queued", 1}}));
}

// The driver keeps threads and descriptors, which the fixture would take for leaks.
TEST(OnAGpu, PsNamesWhoHoldsItsMemoryAndDoctorSaysHowItIsShared) {
  const auto gpu = gpu::device_info(cuda(0)).unwrap();
  const auto node = Node::start().unwrap();
  const auto child = node.spawn_process<Subject>().unwrap();
  child.ask(node.tensor<std::uint8_t>({4096}, cuda(0)).unwrap().freeze()).get().unwrap();

  const auto wanted = holding(pid_of(child), ::getpid(), 1, 4096, gpu.uuid);
  const auto seen = ps_when([&](const Json& later) { return has(later["holdings"], wanted); });
  EXPECT_TRUE(has(matching(seen["nodes"], {{"pid", ::getpid()}}).at(0)["pools"],
                  {{"memory", gpu.uuid}, {"used_bytes", 4096}}));

  const auto checks = Json::parse(run_baton("doctor --json"))["checks"];
  EXPECT_THAT(matching(checks, {{"check", "cuda:0"}, {"grade", "ok"}}).dump(),
              HasSubstr("no copy"));
}

}  // namespace
}  // namespace baton::test
