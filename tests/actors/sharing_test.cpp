#include <sys/stat.h>

#include <filesystem>
#include <fstream>
#include <numeric>

#include "tests/actors/cast.hpp"
#include "tests/support/process.hpp"

namespace baton::test {
namespace {

using ::testing::Each;

using Sharing = Placed;
BATON_TEST_EVERY_PLACEMENT_ON_ONE_HOST(Sharing);

using Carrying = Placed;
BATON_TEST_EVERY_PLACEMENT(Carrying);

/// Sends `tensors` away and has them sent back.
std::vector<Tensor> round_trip(const ActorRef<Keeper>& keeper, std::vector<Tensor> tensors) {
  keeper.tell(Keep{std::move(tensors)}).unwrap();
  return keeper.ask(Recall{}).get().unwrap();
}

TEST_P(Sharing, WriteByTheReceiverIsSeenThroughEveryView) {
  const auto whole = filled(node(), {5, 5}, 0).share();
  const auto column = whole.select(1, 1).unwrap();
  const auto same = spawn<Keeper>().ask(Fill{whole, column, 4}).get().unwrap();
  EXPECT_THAT(values_of(same), ElementsAre(1));
  EXPECT_THAT(values_of(whole), Each(4));
  EXPECT_THAT(values_of(column), ElementsAre(4, 4, 4, 4, 4));
  EXPECT_EQ(node().stats().bytes_copied, 0);
}

TEST_P(Sharing, ViewsOfOneStorageArriveAsOneStorageWithTheirLayouts) {
  std::vector<float> values(12);
  std::iota(values.begin(), values.end(), 0.0F);
  const auto whole = node().copy_of(values, {3, 4}).unwrap().freeze();
  const std::vector sent = {whole, whole, whole.select(0, 1).unwrap(), whole.select(1, 2).unwrap()};
  const auto keeper = spawn<Keeper>();
  const auto back = round_trip(keeper, sent);
  ASSERT_EQ(back.size(), sent.size());
  for (std::size_t index = 0; index < sent.size(); ++index) {
    EXPECT_TRUE(back[index].same_storage(whole));
    EXPECT_EQ(back[index].data(), sent[index].data());
    EXPECT_TRUE(std::ranges::equal(back[index].strides(), sent[index].strides()));
  }
  EXPECT_THAT(values_of(back[3]), ElementsAre(2, 6, 10));
  EXPECT_TRUE(round_trip(keeper, {whole}).at(0).same_storage(back[0]));
}

TEST_P(Sharing, TwoWorkersFillFourBuffersInPlaceAndReturnNewTensors) {
  const std::array workers = {spawn<Keeper>(), spawn<Keeper>()};
  std::vector<SharedTensor> buffers;
  std::vector<Future<Tensor>> replies;
  for (int index = 0; index < 4; ++index) {
    const auto& buffer = buffers.emplace_back(filled(node(), {3}, -1).share());
    replies.push_back(workers.at(index % 2).ask(Fill{buffer, buffer, static_cast<float>(index)}));
  }
  for (int index = 0; index < 4; ++index) {
    EXPECT_THAT(values_of(replies[index].get().unwrap()), ElementsAre(1));
    EXPECT_THAT(values_of(buffers[index]), Each(index));
  }
}

TEST_P(Sharing, TensorGivenAtTheStartIsShared) {
  const auto tensor = filled(node(), {4}, 1).share();
  const auto keeper = spawn<Keeper>({}, tensor);
  EXPECT_THAT(values_of(tensor), Each(4));
}

TEST_P(Carrying, EveryDtypeAndShapeArrivesBitForBit) {
  std::vector<Tensor> sent;
  for (std::uint8_t code = 0; code != 255; ++code) {
    const auto dtype = static_cast<DType>(code);
    if (!detail::is_valid(dtype)) continue;
    for (const auto& shape : std::vector<std::vector<std::int64_t>>{{}, {2, 0}, {3, 5}}) {
      auto tensor = node().tensor(dtype, shape).unwrap();
      for (auto next = static_cast<int>(sent.size()); auto& byte : tensor.bytes().unwrap()) {
        byte = static_cast<std::byte>(next += 37);
      }
      sent.push_back(std::move(tensor).freeze());
    }
  }
  ASSERT_EQ(sent.size(), 24 * 3);
  // Copies come back, so that what is compared is not simply the same memory.
  const auto back = round_trip(spawn<Keeper>(), [&] {
    std::vector<Tensor> copies;
    copies.reserve(sent.size());
    for (const auto& tensor : sent) copies.push_back(tensor.clone().unwrap().freeze());
    return copies;
  }());
  ASSERT_EQ(back.size(), sent.size());
  for (std::size_t index = 0; index < sent.size(); ++index) {
    EXPECT_EQ(back[index].dtype(), sent[index].dtype());
    EXPECT_TRUE(std::ranges::equal(back[index].shape(), sent[index].shape()));
    EXPECT_TRUE(std::ranges::equal(back[index].bytes().unwrap(), sent[index].bytes().unwrap()));
  }
}

TEST_P(Sharing, TensorMutAndItsChunksArriveWritable) {
  const auto keeper = spawn<Keeper>();
  auto tensor = filled(node(), {4}, 1);
  const void* address = tensor.data();
  tensor = keeper.ask(std::move(tensor)).get().unwrap();
  EXPECT_EQ(tensor.data(), address);
  auto halves = std::move(tensor).chunk(2).unwrap();
  EXPECT_THAT(values_of(keeper.ask(std::move(halves[0])).get().unwrap()), ElementsAre(3, 3));
  EXPECT_THAT(values_of(halves[1]), ElementsAre(2, 2));
}

TEST_P(Sharing, TensorBecomesWritableOnlyWhenItIsTheOnlyHandleAnywhere) {
  const auto keeper = spawn<Keeper>();
  EXPECT_TRUE(keeper.ask(filled(node(), {4}, 1).freeze()).get().unwrap());

  auto tensor = filled(node(), {4}, 1).freeze();
  EXPECT_FALSE(keeper.ask(tensor).get().unwrap());
  keeper.ask(Keep{{tensor}}).get().unwrap();
  EXPECT_TRUE(Tensor(std::move(tensor)).try_into_mut().is_err());

  tensor = filled(node(), {4}, 1).freeze();
  keeper.ask(Keep{{tensor}}).get().unwrap();
  keeper.ask(Keep{}).get().unwrap();
  EXPECT_TRUE(std::move(tensor).try_into_mut().is_ok());
}

TEST_P(Sharing, ProducerFarFasterThanItsConsumerWaitsWithinItsPool) {
  const auto small = Node::start({.pool_bytes = 1 << 20}).unwrap();
  const auto keeper = spawn<Keeper>();
  for (int count = 0; count < 500; ++count) {
    keeper.tell(Keep{{filled(small, {64 << 10}, static_cast<float>(count)).freeze()}}).unwrap();
  }
  EXPECT_THAT(values_of(keeper.ask(Recall{}).get().unwrap().at(0)), Each(499));
  EXPECT_LE(small.stats().peak_bytes, 1 << 20);
  EXPECT_EQ(node().stats().bytes_copied, 0);
}

class Processes : public baton::testing::Test {
 protected:
  ActorRef<Keeper> keeper(const std::string& name = "") {
    return node().spawn_process<Keeper>({.name = name}).unwrap();
  }
};

/// The kibibytes in a line of a process's status file, such as "RssAnon:".
std::int64_t status_of(pid_t pid, const std::string& field) {
  std::ifstream status("/proc/" + std::to_string(pid) + "/status");
  std::int64_t value = -1;
  for (std::string word; status >> word && word != field;) {
  }
  status >> value;
  return value;
}

/// The memory in all the pools that a process has open, by inode.
void add_pools_of(pid_t pid, std::map<ino_t, std::int64_t>& bytes) {
  for (const auto& entry :
       std::filesystem::directory_iterator("/proc/" + std::to_string(pid) + "/fd")) {
    std::error_code ignored;
    struct stat status{};
    if (std::filesystem::read_symlink(entry, ignored).string().starts_with("/memfd:baton-pool") &&
        ::stat(entry.path().c_str(), &status) == 0) {
      bytes[status.st_ino] = status.st_blocks * S_BLKSIZE;
    }
  }
}

TEST_F(Processes, KernelSeesOneCopyOfATensorThatThreeProcessesHold) {
  constexpr std::int64_t kBytes = 128 << 20;
  const std::array holders = {keeper(), keeper(), keeper()};
  std::int64_t private_before = 0;
  for (const auto& holder : holders) private_before += status_of(pid_of(holder), "RssAnon:");

  holders[0].tell(Produce{holders[1], holders[2], kBytes / 4, 7}).unwrap();
  EXPECT_TRUE(eventually([&] { return !holders[2].ask(Recall{}).get().unwrap().empty(); }));
  const auto tensor = holders[2].ask(Recall{}).get().unwrap().at(0);
  EXPECT_EQ(std::ranges::count(tensor.span<float>().unwrap(), 7), kBytes / 4);

  std::map<ino_t, std::int64_t> pools;
  std::int64_t private_after = 0;
  for (const auto& holder : holders) {
    add_pools_of(pid_of(holder), pools);
    private_after += status_of(pid_of(holder), "RssAnon:");
    EXPECT_EQ(holder.ask(Census{}).get().unwrap().second, 0);
  }
  std::int64_t shared = 0;
  for (const auto& [inode, bytes] : pools) shared += bytes;
  EXPECT_GE(shared, kBytes);
  EXPECT_LT(shared, kBytes + (kBytes / 8));
  if (kSanitized) return;  // A sanitizer's shadow of the tensor is private memory.
  EXPECT_LT((private_after - private_before) * 1024, kBytes / 8);
}

TEST_F(Processes, TensorOutlivesTheChildThatSentItAndExited) {
  const auto child = keeper();
  const auto buffer = filled(node(), {1}, 0).share();
  auto reply = child.ask(Fill{buffer, buffer, 0});
  child.drain();
  EXPECT_TRUE(child.join().unwrap().is_normal());
  EXPECT_THAT(values_of(reply.get().unwrap()), ElementsAre(1));
}

TEST_F(Processes, KillingAnyRoleLeavesHeldTensorsValidAndFreesTheRest) {
  for (std::size_t victim = 0; victim < 3; ++victim) {
    const std::array roles = {keeper("producer"), keeper("relay"), keeper("consumer")};
    SCOPED_TRACE(roles.at(victim).name());
    const auto& [producer, relay, consumer] = roles;
    producer.tell(Produce{relay, consumer, 1000, 7}).unwrap();
    EXPECT_TRUE(eventually([&] { return !roles[2].ask(Recall{}).get().unwrap().empty(); }));

    ::kill(pid_of(roles.at(victim)), SIGKILL);
    const auto down = node().monitor(roles.at(victim)).get().unwrap();
    EXPECT_EQ(to_string(down), '"' + roles.at(victim).name() + "\" died of signal 9 (Killed)");

    // A block that was freed too early would be used again here.
    const auto scratch = node().spawn<Keeper>().unwrap();
    if (victim != 0) producer.ask(Produce{scratch, scratch, 1000, -1}).get().unwrap();
    for (std::size_t holder = 1; holder < 3; ++holder) {
      if (holder == victim) continue;
      EXPECT_THAT(values_of(roles.at(holder).ask(Recall{}).get().unwrap().at(0)), Each(7));
      roles.at(holder).ask(Keep{}).get().unwrap();
    }
    scratch.stop();
    if (victim == 0) continue;
    EXPECT_TRUE(eventually([&] { return roles[0].ask(Census{}).get().unwrap().first == 0; }));
  }
}

TEST_F(Processes, WhatAChildHeldIsFreeByTheTimeOfItsDown) {
  const auto child = keeper();
  child.ask(Keep{{filled(node(), {8}, 1).freeze()}}).get().unwrap();
  EXPECT_EQ(node().stats().live_blocks, 1);
  child.kill();
  child.join().unwrap();
  EXPECT_EQ(node().stats().live_blocks, 0);
}

TEST_F(Processes, ForeignMemoryIsCopiedOnceAndCountedUnlessItIsMeantToBeShared) {
  const auto child = keeper();
  auto foreign = TensorMut::on_heap<float>({100}).unwrap();
  std::ranges::fill(foreign.span<float>().unwrap(), 2.0F);
  EXPECT_THAT(values_of(child.ask(std::move(foreign)).get().unwrap()), Each(3));
  EXPECT_EQ(node().stats().bytes_copied, 400);

  const auto shared = TensorMut::on_heap<float>({1}).unwrap().share();
  EXPECT_TRUE(
      fails_with(child.tell(Fill{shared, shared, 0}), ErrorKind::invalid_argument, "copy_of"));
}

TEST_F(Processes, FullPoolSaysHowLargeItIsAndWhatWasAskedFor) {
  start_node({.pool_bytes = 1 << 20});
  EXPECT_TRUE(fails_with(node().tensor<std::uint8_t>({3 << 20}), ErrorKind::exhausted,
                         "(3145728 bytes) can never fit in a pool of"));
  const auto child = keeper();
  child.ask(Keep{{node().tensor<std::uint8_t>({1 << 20}).unwrap().freeze()}}).get().unwrap();
  EXPECT_TRUE(fails_with(node().try_tensor<float>({1}), ErrorKind::exhausted, "no room for 4 B"));
  EXPECT_TRUE(fails_with(node().tensor<float>({1}, 5ms), ErrorKind::timed_out, "room for 4 B"));
  child.tell(Keep{}).unwrap();
  EXPECT_TRUE(node().tensor<std::uint8_t>({1 << 20}).is_ok());
}

}  // namespace
}  // namespace baton::test
