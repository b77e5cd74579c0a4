// The owner's rules, one at a time, with the test writing the holders' journals.

#include <gmock/gmock.h>

#include "tests/support/process.hpp"
#include "tests/support/support.hpp"
#include "transport/src/ledger/transport.hpp"

namespace baton::detail {
namespace {

using enum Record::Kind;

class LedgerRules : public ::testing::Test {
 protected:
  struct Holder {
    void write(Record::Kind kind, BlockId block = 0, AccountId to = 0) {
      ASSERT_TRUE(journal.append({kind, block, to}));
    }

    std::shared_ptr<Transport> node;
    AccountId account;
    JournalWriter journal;
  };

  ~LedgerRules() override { owner_->close(); }

  /// Leaves the introduction in the owner's peer socket, if that takes it.
  Holder introduce() {
    auto node = Transport::create(4096).unwrap();
    const auto memory = create_journal().unwrap();
    const auto account = random_id();
    static_cast<void>(node->self()->present(*owner_->self()->peer_socket(),
                                            {.kind = Packet::Kind::account, .account = account},
                                            &memory));
    return {std::move(node), account, JournalWriter(JournalCursor::map(memory).unwrap())};
  }

  /// A block that `holder` alone has.
  BlockId give(const Holder& holder) {
    const auto block = ledger().try_allocate(64).unwrap();
    EXPECT_TRUE(Lendable::from(*block).lend(holder.account));
    return Lendable::from(*block).id();
  }

  void bury(const Holder& holder) { owner_->peers().find(holder.node->self()->id())->mark_gone(); }

  Transport& owner() { return *owner_; }
  Ledger& ledger() { return owner_->ledger(); }
  std::uint64_t live_blocks() { return ledger().usage().blocks; }

 private:
  std::shared_ptr<Transport> owner_ = Transport::create(4096).unwrap();
};

TEST_F(LedgerRules, DropThatIsReadBeforeItsLendFreesNothing) {
  auto relay = introduce();
  auto consumer = introduce();
  const auto block = give(relay);
  consumer.write(drop, block);
  EXPECT_EQ(live_blocks(), 1U);
  relay.write(lend, block, consumer.account);
  EXPECT_EQ(live_blocks(), 1U);
  relay.write(drop, block);
  EXPECT_EQ(live_blocks(), 0U);
}

TEST_F(LedgerRules, LastLoanOfADeadRelayCountsThoughItsAccountIsStillInThePeerSocket) {
  auto relay = introduce();
  const auto block = give(relay);
  auto consumer = introduce();
  relay.write(lend, block, consumer.account);
  bury(relay);
  EXPECT_EQ(live_blocks(), 1U);
  consumer.write(drop, block);
  EXPECT_EQ(live_blocks(), 0U);
}

TEST_F(LedgerRules, SealKeepsWhatIsListedAndRefusesLaterLoans) {
  auto holder = introduce();
  const auto held = give(holder);
  give(holder);
  holder.write(hold, held);
  EXPECT_EQ(live_blocks(), 2U);
  holder.write(seal);
  EXPECT_EQ(live_blocks(), 1U);
  give(holder);
  EXPECT_EQ(live_blocks(), 1U);
  holder.write(drop, held);
  EXPECT_EQ(live_blocks(), 0U);
  EXPECT_EQ(ledger().usage().accounts, 0U);
}

TEST_F(LedgerRules, HolderThatNamesNoLiveBlockKeepsItsLoansUntilItIsGone) {
  auto holder = introduce();
  const auto block = give(holder);
  holder.write(drop, block + 1);
  holder.write(drop, block);
  EXPECT_EQ(live_blocks(), 1U);
  EXPECT_THAT(ledger().take_news().offenders, ::testing::ElementsAre(holder.node->self()->id()));
  bury(holder);
  EXPECT_EQ(live_blocks(), 0U);
}

TEST_F(LedgerRules, BlockForwardedWhileItsOwnerShutsDownIsNotUsedAgain) {
  auto relay = introduce();
  const auto block = give(relay);
  owner().peer_socket().lock_out();
  const auto consumer = introduce();
  relay.write(lend, block, consumer.account);
  relay.write(drop, block);
  EXPECT_EQ(live_blocks(), 1U);
}

TEST_F(LedgerRules, OwnerWithoutDescriptorsGetsBackThoseOfADeadHolder) {
  if (test::kSanitized) GTEST_SKIP() << "a sanitizer needs descriptors to check memory";
  auto relay = introduce();
  const auto block = give(relay);
  const auto consumer = introduce();
  relay.write(lend, block, consumer.account);
  bury(relay);
  {
    const test::SoftLimit limit(0, RLIMIT_NOFILE, 1);
    EXPECT_EQ(live_blocks(), 1U);
    EXPECT_EQ(owner().peers().find(relay.node->self()->id()), nullptr);
  }
  EXPECT_EQ(live_blocks(), 1U);
  bury(consumer);
  EXPECT_EQ(live_blocks(), 0U);
}

}  // namespace
}  // namespace baton::detail
