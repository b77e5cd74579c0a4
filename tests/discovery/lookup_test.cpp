#include <malloc.h>

#include <baton/testing/manual_node.hpp>
#include <fstream>
#include <future>

#include "tests/discovery/meeting.hpp"
#include "tests/support/support.hpp"

namespace baton::test {
namespace {

using enum ErrorKind;

struct Seeker {
  using Accepts = Messages<std::string>;
  Result<AnyRef> handle(std::string address, Context& context) {
    return context.node().lookup<AnyRef>(address, "clerk", Timeout::never());
  }
};

struct Footprint {
  std::ptrdiff_t descriptors = count_descriptors();
  std::int64_t mappings = 0;

  Footprint() {
    std::ifstream maps("/proc/self/maps");
    for (std::string line; std::getline(maps, line);) {
      mappings += line.find("baton-") != std::string::npos ? 1 : 0;
    }
  }
  bool operator==(const Footprint&) const = default;
};

std::int64_t heap_in_use() { return static_cast<std::int64_t>(::mallinfo2().uordblks); }

using Lookup = Meeting;

TEST_F(Lookup, FindsAnActorOfAnUnrelatedProgramByNameOrPathOverOneLink) {
  Program server{"listen " + name, "listen " + path, "expose clerk 100"};
  const auto clerk = find(name).unwrap();
  EXPECT_EQ(ask_sum(clerk, 2), 108);
  EXPECT_EQ(sum(clerk.ask(Make{3}).get(kLong).unwrap()), 12);
  EXPECT_EQ(node().stats().bytes_copied, 0U);

  const auto here = count_descriptors();
  const auto there = count_descriptors(server.pid());
  for (int round = 0; round < 100; ++round) {
    ASSERT_TRUE(find(round % 2 == 0 ? name : path).unwrap() == clerk);
  }
  EXPECT_TRUE(eventually(
      [&] { return count_descriptors() <= here && count_descriptors(server.pid()) <= there; }));
}

TEST_F(Lookup, WaitsForTheListenerAndThenForTheName) {
  node();
  auto found = std::async(std::launch::async, [&] { return find(name, Timeout::never()); });
  Program server{"listen " + name};
  ASSERT_TRUE(eventually([&] { return server.run("peers") == "1"; }));
  ASSERT_EQ(server.run("expose clerk 1"), "ok");
  EXPECT_EQ(ask_sum(found.get().unwrap(), 1), 5);
}

TEST_F(Lookup, SaysWhetherTheListenerOrTheNameIsMissing) {
  EXPECT_TRUE(fails_with(find(name, kBrief), timed_out, "nobody listens"));
  EXPECT_TRUE(fails_with(find(path, kAtOnce), timed_out, "nobody listens"));
  const Program server{"listen " + name, "expose clark 0"};
  EXPECT_TRUE(fails_with(find(name, kBrief), timed_out, R"(not expose "clerk"; it has "clark")"));
}

TEST_F(Lookup, GivesUpOnAStoppedListenerAndKeepsTheLinkToIt) {
  Program server{"listen " + name, "expose clerk 0"};
  const auto clerk = find(name).unwrap();
  server.stop();
  EXPECT_TRUE(fails_with(find(name, kBrief), timed_out, "may be stopped"));
  server.resume();
  EXPECT_TRUE(find(name).unwrap() == clerk);
  EXPECT_EQ(ask_sum(clerk, 1), 4);
}

TEST_F(Lookup, OutlastsAListenerThatDiesWhileItWaits) {
  node();
  Program first{"listen " + path};
  auto found = std::async(std::launch::async, [&] { return find(path); });
  ASSERT_TRUE(eventually([&] { return first.run("peers") == "1"; }));
  first.kill();
  const Program second{"listen " + path, "expose clerk 2"};
  EXPECT_EQ(ask_sum(found.get().unwrap(), 1), 6);
}

TEST_F(Lookup, AlwaysFindsAProgramThatIsKilledAndRestartedAndStaysFlat) {
  const auto restart = [&](std::int64_t round) {
    const auto& address = round % 2 == 0 ? name : path;
    const Program server{"listen " + address, "expose clerk " + std::to_string(round)};
    const auto clerk = find(address).unwrap();
    ASSERT_EQ(ask_sum(clerk, 1), static_cast<float>(4 + round));
    ASSERT_EQ(sum(clerk.ask(Make{1}).get(kLong).unwrap()), 4);
  };
  node();
  const Footprint before;
  const auto settles = [&] { return eventually([&] { return Footprint() == before; }); };
  for (int round = 0; round < 10; ++round) restart(round);
  ASSERT_TRUE(settles());
  const auto heap = heap_in_use();
  for (std::int64_t round = 0; round < scaled(30, 1000); ++round) restart(round);
  EXPECT_TRUE(settles());
  EXPECT_LT(heap_in_use() - heap, 64 << 10);
}

TEST_F(Lookup, FindsANewListenerWhileTheOldOneLivesOnWithoutItsNode) {
  Program first{"listen " + name, "expose clerk 1"};
  const auto old_clerk = find(name).unwrap();
  const auto kept = old_clerk.ask(Make{1}).get(kLong).unwrap();
  ASSERT_EQ(first.run("shutdown"), "ok");
  const Program second{"listen " + name, "expose clerk 2"};
  EXPECT_EQ(ask_sum(find(name).unwrap(), 0), 2);
  EXPECT_EQ(sum(kept), 4);
}

TEST_F(Lookup, ChecksTheTypesAgainstTheRefThatWasExposed) {
  const Program server{"listen " + name, "expose clerk 0"};
  EXPECT_TRUE(node().lookup<Summing>(name, "clerk", kLong));
  EXPECT_TRUE(node().lookup<Recipient<Make>>(name, "clerk", kLong));
  EXPECT_TRUE(node().lookup<AnyRef>(name, "clerk", kLong));
  EXPECT_TRUE(fails_with(node().lookup<Recipient<Tensor, std::string>>(name, "clerk", kLong),
                         type_mismatch, "offers Tensor -> f32"));
  EXPECT_TRUE(fails_with(node().lookup<ActorRef<Seeker>>(name, "clerk", kLong), type_mismatch, ""));

  node().listen(path).unwrap();
  node().expose("clerk", Summing(find(name).unwrap())).unwrap();
  EXPECT_TRUE(fails_with(find(path), type_mismatch, "needs Make"));
}

TEST_F(Lookup, FindsItsOwnNodeWithoutALinkOrTimeToWait) {
  const auto clerk = serve(name);
  EXPECT_TRUE(find(name, kAtOnce).unwrap() == clerk);
  EXPECT_EQ(node().stats().peers, 0U);
}

TEST_F(Lookup, WorksOnANodeWithAManualClock) {
  const Program server{"listen " + name, "expose clerk 0"};
  testing::ManualNode manual;
  const Node& own = manual.node();
  EXPECT_TRUE(fails_with(own.lookup<Summing>(name + "-nobody", "clerk", kLong), timed_out, ""));
  EXPECT_EQ(manual.now(), kLong);
  own.listen(path).unwrap();
  own.expose("clerk", own.lookup<Summing>(name, "clerk", kLong).unwrap()).unwrap();
  EXPECT_TRUE(own.lookup<Summing>(path, "clerk", kLong));
}

TEST_F(Lookup, NameKeepsItsActorUntilItIsReplacedOrWithdrawn) {
  auto first = node().monitor(serve(name, 1));
  EXPECT_EQ(ask_sum(find(name).unwrap(), 0), 1);
  node().expose("clerk", node().spawn<Clerk>(2.0F).unwrap()).unwrap();
  EXPECT_TRUE(first.get(kLong));

  auto second = node().monitor(find(name).unwrap());
  EXPECT_EQ(ask_sum(find(name).unwrap(), 0), 2);
  node().withdraw("clerk");
  EXPECT_TRUE(second.get(kLong));
  EXPECT_TRUE(fails_with(find(name, kAtOnce), timed_out, "does not expose"));
}

TEST_F(Lookup, NameGoesWhenItsActorEndsAndKeepsNothingOfADeadProcess) {
  node().listen(name).unwrap();
  const Footprint before;
  {
    const auto clerk = node().spawn_command<Summing>({BATON_OTHER_PROGRAM}, {}, 0.0F).unwrap();
    node().expose("clerk", clerk).unwrap();
    clerk.kill();
    clerk.join(kLong).unwrap();
    EXPECT_TRUE(fails_with(node().expose("other", clerk), closed, "cannot expose"));
  }
  EXPECT_TRUE(fails_with(find(name, kAtOnce), timed_out, "does not expose"));
  EXPECT_TRUE(eventually([&] { return Footprint() == before; }));
}

TEST_F(Lookup, IsInterruptedByShutdownWhateverItWaitsFor) {
  Program empty{"listen " + name};
  Program stopped{"listen " + path};
  stopped.stop();
  node();
  std::vector<std::future<Result<ActorRef<Clerk>>>> lookups;
  for (const auto& address : {name + "-nobody", path, name}) {
    lookups.push_back(
        std::async(std::launch::async, [=, this] { return find(address, Timeout::never()); }));
  }
  const auto seeker = node().spawn<Seeker>({.dedicated_thread = true}).unwrap();
  auto sought = seeker.ask(name + "-nobody");
  EXPECT_TRUE(eventually([&] { return empty.run("peers") == "1"; }));
  node().shutdown();
  for (auto& lookup : lookups) EXPECT_TRUE(fails_with(lookup.get(), closed, "shut down"));
  EXPECT_TRUE(fails_with(sought.get(kLong), closed, ""));
}

TEST_F(Lookup, RefusesToBlockASharedWorker) {
  const auto seeker = node().spawn<Seeker>().unwrap();
  EXPECT_TRUE(fails_with(seeker.ask(name).get(kLong), would_block, "dedicated_thread"));
}

TEST_F(Lookup, ShutdownFreesTheAddressesAndFailsWhatComesAfter) {
  const auto clerk = serve(name);
  node().listen(path).unwrap();
  node().shutdown();
  EXPECT_FALSE(std::filesystem::exists(file));
  EXPECT_EQ(Program().run("listen " + name), "ok");
  EXPECT_TRUE(fails_with(node().listen(path), closed, "shut down"));
  EXPECT_TRUE(fails_with(node().expose("clerk", clerk), closed, "shut down"));
  EXPECT_TRUE(fails_with(find(name), closed, "shut down"));
  node().withdraw("clerk");
}

TEST_F(Lookup, RefusesBadAndTakenAddressesAndStatesItsLimits) {
  EXPECT_TRUE(fails_with(node().listen(""), invalid_argument, "1 to 80 bytes"));
  EXPECT_TRUE(fails_with(find(std::string(81, 'a')), invalid_argument, "1 to 80 bytes"));
  EXPECT_TRUE(fails_with(find("tcp:here"), invalid_argument, "unknown scheme"));
  EXPECT_TRUE(fails_with(node().listen(path + std::string(80, 'a')), invalid_argument, "1 to 107"));

  const Program other{"listen " + name, "listen " + path, "expose clerk 0"};
  EXPECT_TRUE(fails_with(node().listen(name), invalid_argument, "is taken"));
  EXPECT_TRUE(fails_with(node().listen(path), invalid_argument, "is taken"));
  std::ofstream(folder / "notes") << "not a socket";
  EXPECT_TRUE(fails_with(node().listen("unix:" + (folder / "notes").string()), invalid_argument,
                         "is taken"));
  EXPECT_EQ(std::filesystem::file_size(folder / "notes"), 12U);

  const AnyRef clerk = find(path).unwrap();
  EXPECT_TRUE(fails_with(node().expose("", clerk), invalid_argument, "1 to 200 bytes"));
  EXPECT_TRUE(fails_with(node().lookup<AnyRef>(name, std::string(201, 'a'), kLong),
                         invalid_argument, "1 to 200 bytes"));
  for (int count = 0; count < 16; ++count) node().listen(path + std::to_string(count)).unwrap();
  EXPECT_TRUE(fails_with(node().listen(path + "-more"), invalid_argument, "16 addresses"));
  for (int count = 0; count < 65536; ++count) node().expose(std::to_string(count), clerk).unwrap();
  EXPECT_TRUE(fails_with(node().expose("more", clerk), exhausted, "65536 names"));
  EXPECT_TRUE(node().expose("0", clerk));
}

TEST_F(Lookup, RefPassedOnToAThirdPartyNeedsNoAddressAndOutlivesTheGoBetween) {
  Program server{"listen " + path, "expose clerk 100"};
  const auto clerk = find(path).unwrap();
  std::filesystem::remove(file);
  const Program third{"listen " + name, "expose clerk 0"};
  EXPECT_EQ(find(name).unwrap().ask(Consult{clerk, 1}).get(kLong).unwrap(), 104);

  node().listen(name + "-here").unwrap();
  node().expose("clerk", clerk).unwrap();
  Program client{"lookup " + name + "-here clerk"};
  ASSERT_EQ(server.run("withdraw clerk"), "ok");
  node().shutdown();
  EXPECT_EQ(client.run("sum 2"), "108");
}

TEST_F(Lookup, ClientsThatEndInMidRequestHarmNeitherTheServerNorEachOther) {
  const auto clerk = serve(name);
  const auto lookup = "lookup " + name + " clerk";
  Program survivor{lookup, "hold 5"};
  Program leaver{lookup, "borrow", "hold 1"};
  Program victim{lookup, "borrow", "hold 2"};
  Program seeker;
  seeker.start("lookup " + name + " nothing");
  ASSERT_TRUE(eventually([&] {
    return clerk.ask(CountHeld{}).get(kLong).unwrap() == 3 && node().stats().peers == 4;
  }));
  EXPECT_EQ(node().stats().live_blocks, 2U);

  EXPECT_EQ(leaver.run("exit"), "ended");
  victim.kill();
  seeker.kill();
  EXPECT_TRUE(eventually([&] { return node().stats().peers + node().stats().live_blocks == 1; }));
  clerk.ask(Release{}).get(kLong).unwrap();
  EXPECT_EQ(survivor.run("await"), "20");
  EXPECT_EQ(survivor.run("sum 1"), "4");
  EXPECT_EQ(Program{lookup}.run("sum 2"), "8");
}

using Export = Meeting;

TEST_F(Export, ImporterSeesTheExportersLaterUpdatesAndTheOtherWayRound) {
  const auto shared = filled(node(), 1).share();
  const auto offer = node().export_tensor(shared).unwrap();
  Program importer{"import " + to_hex(offer.bytes())};
  EXPECT_EQ(importer.run("read"), "4");
  std::ranges::fill(shared.span<float>().unwrap(), 2.0F);
  EXPECT_EQ(importer.run("read"), "8");
  ASSERT_EQ(importer.run("write 3"), "ok");
  EXPECT_EQ(sum(shared), 12);
  EXPECT_EQ(node().stats().bytes_copied, 0U);
}

TEST_F(Export, EndsWithItsHandleOrItsNodeButWhatWasImportedStays) {
  Program exporter;
  const auto first = from_hex(exporter.run("export 1"));
  const auto kept = node().import_tensor<SharedTensor>(first).unwrap();
  EXPECT_TRUE(fails_with(node().import_tensor<Tensor>(first), type_mismatch, "a SharedTensor"));
  const auto second = from_hex(exporter.run("export 2"));
  EXPECT_TRUE(fails_with(node().import_tensor<SharedTensor>(first), not_found, "has ended"));
  exporter.kill();
  EXPECT_TRUE(fails_with(node().import_tensor<SharedTensor>(second), not_found, "has ended"));
  EXPECT_THAT(Program().run("import " + to_hex(second)), HasSubstr("not_found"));
  EXPECT_EQ(sum(kept), 4);
}

TEST_F(Export, HoldsItsBlockAndKeepsAViewInItsOwnNode) {
  auto view = filled(node(), 1).freeze().slice(0, 0, 4, 2).unwrap();
  const void* data = view.data();
  std::optional offer = node().export_tensor(std::move(view)).unwrap();
  {
    const auto imported = node().import_tensor<Tensor>(offer->bytes(), kAtOnce).unwrap();
    EXPECT_EQ(imported.data(), data);
    EXPECT_EQ(imported.strides()[0], 2);
  }
  EXPECT_EQ(node().stats().live_blocks, 1U);
  offer.reset();
  EXPECT_EQ(node().stats().live_blocks, 0U);
}

TEST_F(Export, CopiesAFrozenHeapTensorOnceAndRefusesASharedOne) {
  const auto on_heap = [] { return TensorMut::on_heap<float>({4}).unwrap(); };
  const auto offer = node().export_tensor(on_heap().freeze()).unwrap();
  const auto other = Node::start({.threads = 1}).unwrap();
  for (int round = 0; round < 3; ++round) EXPECT_TRUE(other.import_tensor<Tensor>(offer.bytes()));
  EXPECT_EQ(node().stats().bytes_copied, 16U);
  EXPECT_TRUE(fails_with(node().export_tensor(on_heap().share()), invalid_argument, "pool"));
}

TEST_F(Export, RefusesOtherBytesAnotherVersionAndAnotherKey) {
  const auto offer = node().export_tensor(filled(node(), 1).freeze()).unwrap();
  const auto changed_at = [&](std::size_t offset) {
    std::vector bytes(offer.bytes().begin(), offer.bytes().end());
    bytes[offset] ^= std::byte{2};
    return node().import_tensor<Tensor>(bytes);
  };
  for (std::size_t size = 0; size < offer.bytes().size(); ++size) {
    EXPECT_TRUE(fails_with(node().import_tensor<Tensor>(offer.bytes().first(size)), malformed, ""));
  }
  // After the segment table and the root pointer, a word each: magic, version, node, key, key.
  EXPECT_TRUE(fails_with(changed_at(16), malformed, "TensorExport"));
  EXPECT_TRUE(fails_with(changed_at(24), refused, "version 3 and this node reads version 1"));
  for (const auto offset : {32, 40, 48}) EXPECT_TRUE(fails_with(changed_at(offset), not_found, ""));
}

using SpawnCommand = Meeting;

TEST_F(SpawnCommand, RunsTheTypeOfAnotherProgramThatSuitsTheRecipient) {
  const auto clerk = node().spawn_command<Summing>({BATON_OTHER_PROGRAM}, {}, 10.0F).unwrap();
  EXPECT_EQ(ask_sum(clerk, 1), 14);
  clerk.drain();
  EXPECT_TRUE(clerk.join(kLong).unwrap().is_normal());
}

TEST_F(SpawnCommand, WorksThroughAShellThatStaysInBetween) {
  const std::vector<std::string> command{"sh", "-c", R"("$0"; exit $?)", BATON_OTHER_PROGRAM};
  const auto clerk = node().spawn_command<Summing>(command, {}, 1.0F).unwrap();
  EXPECT_EQ(ask_sum(clerk, 1), 5);
  clerk.drain();
  EXPECT_TRUE(clerk.join(kLong).unwrap().is_normal());
}

TEST_F(SpawnCommand, SaysWhyAProgramWillNotDo) {
  EXPECT_TRUE(fails_with(node().spawn_command<Recipient<std::string>>({BATON_OTHER_PROGRAM}),
                         type_mismatch, "offers Tensor -> f32"));
  EXPECT_TRUE(fails_with(node().spawn_command<Summing>({file}), not_found, file.string()));
  EXPECT_TRUE(fails_with(node().spawn_command<Summing>({}), invalid_argument, "empty"));
  EXPECT_TRUE(fails_with(node().spawn_command<Summing>({"sh", "-c", "exit 7"}), closed,
                         "7 before its main had called Baton's `host`"));
  EXPECT_TRUE(fails_with(node().spawn_command<Summing>({"sleep", "600"}, {.start_timeout = kBrief}),
                         timed_out, "did not reach Baton's `host`"));
}

}  // namespace
}  // namespace baton::test

int main(int argc, char** argv) { return baton::testing::main<>(argc, argv); }
