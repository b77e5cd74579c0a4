#include "actors/src/runtime/poll_budget.hpp"

#include <gmock/gmock.h>

#include <algorithm>

namespace baton::detail {
namespace {

/// Rings that hold so many frames each.
class PollBudgetTest : public ::testing::Test {
 protected:
  static constexpr std::size_t kEndless = 1'000'000;
  static constexpr std::size_t kTurn = PollBudget::kPollsInTurn * PollBudget::kBatchInTurn;

  void hold(std::vector<std::size_t> frames) {
    waiting_ = std::move(frames);
    poll_budget_.reset(waiting_.size());
  }

  /// How many frames of each link `count` polls read.
  std::vector<std::size_t> poll(int count, std::chrono::microseconds apart = PollBudget::kClosely) {
    std::vector<std::size_t> total(waiting_.size());
    const auto read = [&](std::size_t link, std::size_t most) {
      const auto frames = std::min(most, waiting_.at(link));
      waiting_[link] -= frames;
      total[link] += frames;
      return frames;
    };
    const auto has_more = [&](std::size_t link) { return waiting_.at(link) != 0; };
    while (count-- != 0) poll_budget_.poll(read, has_more, [&] { return now_ += apart; });
    return total;
  }

  PollBudget poll_budget_;
  std::vector<std::size_t> waiting_;
  Deadline now_;
};

TEST_F(PollBudgetTest, ALoneBusyLinkIsReadInWholeBatches) {
  hold({0, kEndless, 3});
  EXPECT_THAT(poll(10), ::testing::ElementsAre(0, 10 * PollBudget::kBatch, 3));
}

TEST_F(PollBudgetTest, BusyLinksTakeEqualTurns) {
  hold({kEndless, 0, kEndless, kEndless});
  poll(1);
  EXPECT_THAT(poll(3 * PollBudget::kPollsInTurn), ::testing::ElementsAre(kTurn, 0, kTurn, kTurn));
}

TEST_F(PollBudgetTest, AQuietLinkWaitsForNoTurn) {
  hold({kEndless, kEndless, 0});
  poll(2);
  waiting_[2] = 3;
  EXPECT_EQ(poll(1)[2], 3);
}

TEST_F(PollBudgetTest, ALinkThatAWholeBatchHasEmptiedWaitsForNoTurn) {
  hold({kEndless, kEndless, 0});
  poll(2);
  waiting_[2] = PollBudget::kBatchOutOfTurn;
  poll(1);
  waiting_[2] = 1;
  EXPECT_EQ(poll(1)[2], 1);
}

TEST_F(PollBudgetTest, NobodyWaitsForATurnBehindSlowHandlers) {
  hold({kEndless, kEndless});
  EXPECT_THAT(poll(2, 2 * PollBudget::kClosely), ::testing::Each(2 * PollBudget::kBatch));
}

TEST_F(PollBudgetTest, AllIsReadThoughLinksGoInTheMiddleOfATurn) {
  hold({1000, 1000, 1000, 1000});
  poll(3 * PollBudget::kPollsInTurn);
  hold({1000, 1000});
  EXPECT_THAT(poll(100), ::testing::Each(1000));
}

}  // namespace
}  // namespace baton::detail
