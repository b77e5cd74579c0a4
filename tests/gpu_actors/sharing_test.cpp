// What holds for GPU memory as it does for the host's, by either kind of handle.

#include <baton/discovery.hpp>
#include <cstring>
#include <numeric>

#include "testing/src/checked_node.hpp"
#include "tests/gpu_actors/hand.hpp"

namespace baton::test {
namespace {

class GpuSharingBy : public GpuActors, public ::testing::WithParamInterface<GpuSharing> {
 protected:
  GpuSharingBy() { start_node({.gpu = {.sharing = GetParam()}}); }

  ActorRef<Hand> hire_alike(std::uint32_t mailbox = 256) {
    return hire({.mailbox = mailbox, .gpu = {.sharing = GetParam()}});
  }

  /// Sends five copies of each number below `count` through a relay, and gives what they add up to.
  double sum_through(Job relay_job, std::int64_t count) {
    const auto consumer = hire_alike(16);
    const auto relay = hire_alike(16);
    run(relay, [](Hand& hand, Kit& kit) { hand.kept.hands = std::exchange(kit.hands, {}); },
        {.hands = {consumer}});
    for (std::int64_t number = 0; number < count; ++number) {
      auto values = TensorMut::on_heap<std::int64_t>({5}).unwrap();
      std::ranges::fill(values.span<std::int64_t>().unwrap(), number);
      tell(relay, relay_job, kit_of(node().copy_of(values, cuda(0)).unwrap().freeze()));
    }
    const auto relayed = run(relay, [](Hand& hand, Kit& kit) {
      kit = run(hand.kept.hands[0], [](Hand& last, Kit& sum) { sum.numbers = last.kept.numbers; });
      const auto stats = gpu::pool_stats(hand.node(), cuda(0)).unwrap();
      kit.numbers.push_back(static_cast<double>(stats.reserved.peak));
    });
    EXPECT_LE(relayed.numbers.at(1), 2 * kMiB);
    EXPECT_EQ(pool().reserved.peak, 2 * kMiB);
    EXPECT_TRUE(comes_clean());
    return relayed.numbers.at(0);
  }
};

void add_up(Hand& hand, Kit& kit) {
  const auto copy = kit.frozen.at(0).to(cpu()).unwrap();
  const auto values = copy.span<std::int64_t>().unwrap();
  hand.kept.numbers.resize(1);
  hand.kept.numbers[0] += static_cast<double>(std::reduce(values.begin(), values.end())) / 5;
}

TEST_P(GpuSharingBy, ReceiversWritesShowThroughATensorAndItsView) {
  BATON_NEEDS_KERNELS();
  const auto whole = filled(node(), {5, 5}, 0).share();
  const auto column = whole.select(1, 1).unwrap();
  run(hire_alike(), [](Hand&, Kit& kit) { fill(kit.shared[0], 4); }, {.shared = {whole, column}});
  EXPECT_EQ(values_of(whole), std::vector<double>(25, 4));
  EXPECT_EQ(node().stats().bytes_copied, 0);
  EXPECT_EQ(values_of(*column.contiguous()), std::vector<double>(5, 4));
}

TEST_P(GpuSharingBy, ViewsOfOneStorageArriveAsOneStorage) {
  const auto whole = filled(node(), {3, 4}, 1).freeze();
  const auto hand = hire_alike();
  run(hand, keep, kit_of(whole));
  const auto back = run(hand,
                        [](Hand& self, Kit& kit) {
                          for (const auto& view : kit.frozen) {
                            kit.numbers.push_back(view.same_storage(self.kept.frozen[0]) ? 1 : 0);
                          }
                        },
                        {.frozen = {whole, whole, *whole.select(0, 2), *whole.select(1, 3)}});
  EXPECT_THAT(back.numbers, ElementsAre(1, 1, 1, 1));
  for (const auto& view : back.frozen) EXPECT_TRUE(view.same_storage(whole));
  EXPECT_EQ(back.frozen[2].offset(), 8);
  EXPECT_EQ(back.frozen[3].offset(), 3);
  EXPECT_EQ(back.frozen[3].strides(), Shape({4}));
}

TEST_P(GpuSharingBy, EveryDtypeArrivesBitForBitAndSoDoEmptyAndScalarTensors) {
  std::mt19937_64 random(seed());
  std::vector<Tensor> originals;
  Kit kit;
  for (int code = 0; code < detail::kDTypeCount; ++code) {
    for (const auto& shape : std::vector<std::vector<std::int64_t>>{{7, 3}, {}, {2, 0}}) {
      auto original = TensorMut::on_heap(static_cast<DType>(code), shape).unwrap();
      for (auto& byte : original.bytes().unwrap()) byte = static_cast<std::byte>(random());
      kit.frozen.push_back(node().copy_of(original, cuda(0)).unwrap().freeze());
      originals.push_back(std::move(original).freeze());
    }
  }
  EXPECT_EQ(gpu::pool_snapshot(node(), cuda(0))->size(), 1);
  const auto back = run(
      hire_alike(),
      [](Hand&, Kit& sent) {
        for (auto& tensor : sent.frozen) {
          sent.words.push_back(to_string(tensor.device()));
          tensor = tensor.to(cpu()).unwrap();
        }
      },
      std::move(kit));
  EXPECT_THAT(back.words, Each("cuda:0"));
  ASSERT_EQ(back.frozen.size(), originals.size());
  for (std::size_t index = 0; const auto& original : originals) {
    const auto& arrived = back.frozen[index++];
    EXPECT_EQ(arrived.dtype(), original.dtype());
    EXPECT_EQ(arrived.shape(), original.shape());
    EXPECT_TRUE(std::ranges::equal(*arrived.bytes(), *original.bytes())) << original;
  }
}

TEST_P(GpuSharingBy, StreamOfSmallTensorsPassesARelayInFlatMemory) {
  const auto count = scaled(200, 100'000);
  const Job forward = [](Hand& hand, Kit& kit) {
    tell(hand.kept.hands[0], add_up, std::move(kit));
  };
  EXPECT_EQ(sum_through(forward, count), count * (count - 1) / 2);
}

TEST_P(GpuSharingBy, StreamOfSmallTensorsPassesARelayThatClonesInFlatMemory) {
  const auto count = scaled(200, 100'000);
  const Job clone = [](Hand& hand, Kit& kit) {
    tell(hand.kept.hands[0], add_up, kit_of(kit.frozen[0].clone().unwrap().freeze()));
  };
  EXPECT_EQ(sum_through(clone, count), count * (count - 1) / 2);
}

TEST_P(GpuSharingBy, ThirtyRoundsLeaveNothingBehind) {
  const auto round = [&] {
    const auto hand = hire_alike();
    run(
        hand,
        [](Hand& self, Kit& kit) { kit.frozen.push_back(filled(self.node(), {8}, 2).freeze()); },
        kit_of(filled(node(), {8}, 1).freeze()));
    hand.stop();
    EXPECT_TRUE(hand.join(kPatience));
  };
  round();
  ASSERT_TRUE(comes_clean());
  // A child that leaves before it has closed a classic handle has the cached slab replaced.
  gpu::empty_cache(node(), cuda(0)).unwrap();
  const auto before = detail::current_resources();
  for (int count = 0; count < 30; ++count) round();
  EXPECT_TRUE(comes_clean());
  EXPECT_LE(pool().reserved.current, 2 * kMiB);
  gpu::empty_cache(node(), cuda(0)).unwrap();
  EXPECT_EQ(detail::leaked_resources(before, kPatience), "");
}

TEST_P(GpuSharingBy, ImporterOfOpaqueBytesSeesLaterUpdates) {
  const auto tensor = filled(node(), {4}, 1).share();
  const auto exported = node().export_tensor(tensor).unwrap();
  const auto* text = reinterpret_cast<const char*>(exported.bytes().data());
  const auto hand = hire_alike();
  run(hand,
      [](Hand& self, Kit& kit) {
        const auto bytes = std::as_bytes(std::span(kit.words[0]));
        self.kept.shared = {self.node().import_tensor<SharedTensor>(bytes, kPatience).unwrap()};
      },
      {.words = {std::string(text, exported.bytes().size())}});
  add(tensor, 2);
  current_stream().synchronize().unwrap();
  const auto seen =
      run(hand, [](Hand& self, Kit& kit) { kit.numbers = values_of(self.kept.shared[0]); });
  EXPECT_THAT(seen.numbers, ElementsAre(3, 3, 3, 3));
}

TEST_P(GpuSharingBy, TensorThatIsGivenAwayCanBeWrittenAndGivenBack) {
  auto back = run(
      hire_alike(),
      [](Hand&, Kit& kit) {
        kit.owned.push_back(std::move(kit.frozen[0]).try_into_mut().unwrap());
        add(kit.owned[0], 1);
      },
      [&] {
        Kit kit;
        kit.frozen.push_back(filled(node(), {2}, 1).freeze());
        return kit;
      }());
  EXPECT_THAT(values_of(back.owned[0]), ElementsAre(2, 2));

  const auto kept = filled(node(), {2}, 1).freeze();
  const Job seize = [](Hand&, Kit& kit) { std::move(kit.frozen[0]).try_into_mut().unwrap(); };
  EXPECT_TRUE(fails_with(hire_alike().ask(with_job(seize, kit_of(kept))).get(kPatience),
                         ErrorKind::invalid_argument, "another holder"));
}

TEST_P(GpuSharingBy, LearnerOffersParametersThroughAQueueOfOneWhileAnActorPolls) {
  auto [sender, receiver] = node().channel<Tensor>(1).unwrap();
  const auto actor = hire_alike();
  Kit kit;
  kit.parameters = std::move(receiver);
  auto polled = actor.ask(with_job(
      [](Hand&, Kit& given) {
        while (true) {
          const auto parameters = given.parameters->try_recv();
          if (parameters.is_ok()) given.numbers.push_back(values_of(*parameters).at(0));
          if (parameters.is_err() && parameters.error().kind() == ErrorKind::closed) break;
          std::this_thread::yield();
        }
        given.parameters.reset();
      },
      std::move(kit)));
  {
    const auto learner = std::move(sender);
    auto parameters = filled(node(), {16}, 0);
    for (int step = 0; step < 5; ++step) {
      add(parameters, 1);
      learner.send(parameters.clone().unwrap().freeze(), kPatience).unwrap();
    }
  }
  EXPECT_THAT(polled.get(kPatience)->numbers, ElementsAre(1, 2, 3, 4, 5));
}

INSTANTIATE_TEST_SUITE_P(Handle, GpuSharingBy,
                         ::testing::Values(GpuSharing::best, GpuSharing::classic),
                         [](const auto& sharing) {
                           return sharing.param == GpuSharing::best ? "Descriptor" : "Classic";
                         });

}  // namespace
}  // namespace baton::test
