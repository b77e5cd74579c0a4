#include <gmock/gmock.h>
#include <sys/mman.h>
#include <unistd.h>

#include <baton/discovery.hpp>
#include <baton/testing.hpp>
#include <cstring>
#include <random>

#include "actors/src/node/core.hpp"
#include "tests/fuzz/rogue.hpp"
#include "tests/fuzz/targets.hpp"
#include "tests/support/support.hpp"

namespace baton::fuzz {

void PrintTo(const Target& target, std::ostream* out) { *out << target.name; }

namespace {

// Each fuzz target without libFuzzer, so that every build runs it.

/// Mostly changes that keep the length, since a word out of place ends the parse at once.
void mutate(Input& input, std::mt19937_64& random) {
  if (input.empty()) return;
  constexpr std::array<std::uint8_t, 8> kEdges{0, 1, 2, 7, 0x7f, 0x80, 0xff, '9'};
  const auto at = random() % input.size();
  const auto length = std::min<std::size_t>(8, input.size() - at);
  switch (random() % 12) {
    case 0:
      return input.resize(at);
    case 1:
      input.insert(input.begin() + at, 1 + (random() % 8), kEdges[random() % kEdges.size()]);
      return;
    case 2:
      std::memmove(&input[at], &input[random() % (input.size() - length + 1)], length);
      return;
    case 3:
      std::memset(&input[at], 0xff, length);
      return;
    case 4:
    case 5:
    case 6:
      input[at] = kEdges[random() % kEdges.size()];
      return;
    default:
      input[at] ^= static_cast<std::uint8_t>(1U << (random() % 8));
  }
}

class Parser : public testing::Test, public ::testing::WithParamInterface<Target> {};

TEST_P(Parser, TakesItsSeedsAndSurvivesMutationsOfThem) {
  const Target& target = GetParam();
  const auto seeds = target.seeds();
  for (int index = 0; const auto& seed : seeds) {
    EXPECT_TRUE(target.run(seed.data(), seed.size())) << "seed " << index;
    ++index;
  }
  std::mt19937_64 random(test::seed());
  std::array<int, 2> verdicts{};
  for (auto left = test::scaled(2000, 100'000); left != 0; --left) {
    auto input = seeds[random() % seeds.size()];
    for (auto changes = 1 + (random() % 3); changes != 0; --changes) mutate(input, random);
    ++verdicts[target.run(input.data(), input.size()) ? 1 : 0];
  }
  EXPECT_THAT(verdicts, ::testing::Each(::testing::Gt(0))) << "refused, and taken";
}

INSTANTIATE_TEST_SUITE_P(Fuzz, Parser, ::testing::ValuesIn(all_targets()),
                         ::testing::PrintToStringParamName());

// A peer that breaks one rule, against a running node that has another peer.

using detail::OutFrame;
using Kind = schema::Frame::Kind;
using testing::eventually;

constexpr std::chrono::seconds kLong{30};
constexpr detail::AccountId kLendingAccount = 1;
constexpr detail::AccountId kBorrowingAccount = 2;
constexpr detail::AccountId kFreshAccount = 3;

struct Scene {
  Rogue& rogue;
  detail::Mapping& journal;  // Of the account through which the rogue borrows.
};

struct Misdeed {
  std::string_view name;
  std::string_view logged;
  void (*commit)(Scene scene);

  friend void PrintTo(const Misdeed& misdeed, std::ostream* out) { *out << misdeed.name; }
};

detail::Fd unsealed(std::uint64_t size) {
  auto memory = detail::Fd::open("create memory", [] {
                  return ::memfd_create("loose", MFD_CLOEXEC);
                }).unwrap();
  EXPECT_EQ(::ftruncate(memory.get(), static_cast<off_t>(size)), 0);
  return memory;
}

void send_loan(Rogue& rogue, detail::AccountId account, std::uint64_t offset, std::uint64_t size) {
  rogue.send([&](OutFrame& frame) {
    frame.loans.push_back({.account = account, .offset = offset, .size = size});
  });
}

/// Lends 64 bytes, and says that the loan with the index `placed` is in the rogue's slab.
void send_place(Rogue& rogue, std::uint64_t offset, std::uint32_t placed) {
  rogue.send([&](OutFrame& frame) {
    frame.loans.push_back({.account = kLendingAccount, .offset = offset, .size = 64});
    auto place = frame.details().initPlaces(1)[0];
    place.setLoan(placed);
    place.setSlab(Rogue::kSlab);
  });
}

constexpr auto kFirstBlock = detail::PoolMemory::kFirstBlock;
constexpr std::uint64_t kGarbage = 0xdead'beef'dead'beef;

const Misdeed kMisdeeds[] = {
    {"GarbageForASize", "holds no frame", [](Scene at) { at.rogue.scribble(kGarbage, 0); }},
    {"WrapToOldFrames", "holds no frame", [](Scene at) { at.rogue.scribble(1, 0); }},
    {"GarbageForAFrame", "damaged", [](Scene at) { at.rogue.scribble(256, kGarbage); }},
    {"GarbageForAPacket", "a packet cannot have 4 bytes",
     [](Scene at) { at.rogue.socket().send(std::as_bytes(std::span("odd")), {}).unwrap(); }},
    {"GarbageInItsJournal", "journal is damaged",
     [](Scene at) {
       at.journal.at<std::atomic<std::uint64_t>>(Rogue::kJournalPage) = kGarbage;
       at.rogue.send_wake_packet();
     }},
    {"DropOfAnUnknownBlock", "journal is damaged",
     [](Scene at) {
       detail::JournalWriter writer(std::move(at.journal));
       EXPECT_TRUE(writer.append({.kind = detail::Record::Kind::drop, .block = 1000}));
       at.rogue.send_wake_packet();
     }},
    {"BlockPastItsPool", "no block of a pool",
     [](Scene at) { send_loan(at.rogue, kLendingAccount, Rogue::kPoolBytes - 64, 65); }},
    {"BlockThatWrapsAround", "no block of a pool",
     [](Scene at) { send_loan(at.rogue, kLendingAccount, kFirstBlock, 0 - kFirstBlock); }},
    {"BlockOverItsNodeFutex", "no block of a pool",
     [](Scene at) { send_loan(at.rogue, kLendingAccount, 0, 64); }},
    {"BlockPastItsSlab", "not in its slab",
     [](Scene at) {
       at.rogue.offer_slab(kLendingAccount);
       send_place(at.rogue, Rogue::kPoolBytes - 63, 0);
     }},
    {"UnknownSlab", "slab that was never introduced", [](Scene at) { send_place(at.rogue, 0, 0); }},
    {"PlaceOfNoLoan", "place is of no loan",
     [](Scene at) { send_place(at.rogue, kFirstBlock, 1); }},
    {"UnknownAccount", "account that was never introduced",
     [](Scene at) { send_loan(at.rogue, kFreshAccount, kFirstBlock, 64); }},
    {"UnknownFlow", "flow that is not open",
     [](Scene at) {
       at.rogue.send([](OutFrame& out) { out.header = {.flow = 1, .kind = Kind::MESSAGE}; });
     }},
    {"FlowOutOfRange", "flow is out of range",
     [](Scene at) { at.rogue.send([](OutFrame& out) { out.details().initOpen().setFlow(~0U); }); }},
    {"ReplyToNoRequest", "answers no request",
     [](Scene at) {
       at.rogue.send([](OutFrame& out) { out.header = {.request = 2, .kind = Kind::REPLY}; });
     }},
    {"FailureOfNoRequest", "answers no request",
     [](Scene at) { at.rogue.send([](OutFrame& out) { out.details().initFailure(); }); }},
    {"UnknownOrder", "order is of no known kind",
     [](Scene at) {
       at.rogue.send([](OutFrame& out) { out.details().initOrder().setOrder(99); });
     }},
    {"UnsealedJournal", "not sealed",
     [](Scene at) {
       at.rogue.offer_account(at.rogue.self(), kFreshAccount, unsealed(Rogue::kJournalBytes));
     }},
    {"UnsealedPool", "not sealed",
     [](Scene at) {
       const auto pool = unsealed(Rogue::kPoolBytes);
       const auto journal = Rogue::new_journal();
       const std::array descriptors{at.rogue.self().peer_socket()->fd().get(), pool.get(),
                                    journal.get()};
       detail::send_packet(
           at.rogue.socket(),
           {.kind = detail::Packet::Kind::account, .node = 99, .account = kFreshAccount},
           descriptors)
           .unwrap();
     }},
};

/// Keeps each tensor, and replies with the first byte of all that it has.
struct Keeper {
  using Accepts = Messages<Tensor>;

  std::string handle(Tensor tensor) {
    if (tensor.numel() != 0) kept.push_back(std::move(tensor));
    std::string firsts;
    for (const auto& held : kept) firsts += *static_cast<const char*>(held.data());
    return firsts;
  }

  std::vector<Tensor> kept;
};

class BadPeer : public testing::Test, public ::testing::WithParamInterface<Misdeed> {
 protected:
  BadPeer() {
    const auto address = "baton-test-" + std::to_string(detail::random_id());
    node().listen(address).unwrap();
    node().expose("keeper", keeper).unwrap();
    keeper_from_afar = bystander.lookup<ActorRef<Keeper>>(address, "keeper", kLong).unwrap();
  }
  ~BadPeer() override { node().withdraw("keeper"); }

  std::string give(char first) {
    auto tensor = bystander.tensor<std::uint8_t>({1}).unwrap();
    *static_cast<char*>(tensor.data()) = first;
    return keeper_from_afar->ask(std::move(tensor).freeze()).get(kLong).unwrap();
  }

  void give_as(Rogue& rogue, char first) const {
    *rogue.blocks() = static_cast<std::byte>(first);
    rogue.offer_account(rogue.self(), kLendingAccount, Rogue::new_journal());
    rogue.send([&](OutFrame& frame) { frame.details().initOpen().setActor(keeper.id().number); });
    rogue.send([](OutFrame& frame) {
      const auto tensor = TensorMut::on_heap<std::uint8_t>({1}).unwrap().freeze();
      frame.header = {.type = detail::wire_id<Tensor>(), .kind = Kind::MESSAGE};
      detail::Codec<Tensor>::write(frame.payload(), tensor);
      lend_storages(frame, kLendingAccount);
    });
  }

  bool logs(std::string_view words) {
    return eventually([&] {
      return ::testing::Value(log(), ::testing::Contains(::testing::HasSubstr(std::string(words))));
    });
  }

  detail::Transport& transport = detail::NodeAccess::core(node()).transport();
  ActorRef<Keeper> keeper = node().spawn<Keeper>().unwrap();
  Node bystander = Node::start({.threads = 1}).unwrap();
  std::optional<ActorRef<Keeper>> keeper_from_afar;
};

TEST_P(BadPeer, LosesItsLinkAndNothingElseHappens) {
  ASSERT_EQ(give('a'), "a");
  {
    Rogue rogue(detail::random_id(), transport.self());
    rogue.say_hello();
    auto journal = rogue.take_account(kBorrowingAccount);
    ASSERT_TRUE(detail::Lendable::from(*transport.ledger().try_allocate(64).unwrap())
                    .lend(kBorrowingAccount));
    give_as(rogue, 'r');
    ASSERT_TRUE(eventually([&] { return keeper.ask(Tensor()).get(kLong).unwrap() == "ar"; }));
    ASSERT_FALSE(rogue.is_cut());

    GetParam().commit({rogue, journal});
    EXPECT_TRUE(eventually([&] { return rogue.is_cut() && node().stats().peers == 1; }));
    EXPECT_TRUE(logs(GetParam().logged));
    EXPECT_EQ(give('b'), "arb");
    EXPECT_EQ(node().stats().live_blocks, 1U) << "it may still be reading what it borrowed";
  }
  EXPECT_TRUE(eventually([&] { return node().stats().live_blocks == 0; }));
  EXPECT_EQ(give('c'), "arbc");
  EXPECT_EQ(log().size(), 1U);
}

INSTANTIATE_TEST_SUITE_P(Misdeeds, BadPeer, ::testing::ValuesIn(kMisdeeds),
                         ::testing::PrintToStringParamName());

using BadVisitor = BadPeer;

TEST_F(BadVisitor, WithUnsealedMemoryGetsNoLink) {
  Rogue rogue(detail::random_id(), transport.self());
  rogue.say_hello(unsealed(sizeof(detail::LinkMemory)));
  EXPECT_TRUE(eventually([&] { return rogue.is_cut(); }));
  EXPECT_TRUE(logs("not sealed"));
  EXPECT_EQ(give('a'), "a");
  EXPECT_EQ(node().stats().peers, 1U);
}

}  // namespace
}  // namespace baton::fuzz

int main(int argc, char** argv) { return baton::testing::main<>(argc, argv); }
