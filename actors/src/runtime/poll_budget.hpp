#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include "baton/time.hpp"

namespace baton::detail {

/// Decides how many frames each poll reads from each link.
///
/// A frame takes five times the memory in a mailbox that it does in its ring, so many links'
/// backlogs would not fit in the cache there. Links that are *behind* therefore take turns, in
/// which a poll reads less than an actor handles before the next. Their senders then also wake one
/// by one. Behind slow handlers that would save little, and delay other actors' messages.
class PollBudget {
 public:
  /// Small enough that no link starves the others.
  static constexpr std::size_t kBatch = 64;
  static constexpr std::size_t kBatchInTurn = kBatch / 2;
  /// While others take turns, a link with more frames than this waiting is behind too.
  static constexpr std::size_t kBatchOutOfTurn = 8;
  static constexpr int kPollsInTurn = 8;
  /// Polls that are further apart have slow handlers between them.
  static constexpr std::chrono::microseconds kClosely{300};

  /// Links are known by their places. The next poll reads them all, and so learns who is behind.
  void reset(std::size_t links) {
    behind_.resize(links);
    count_behind_ = 0;
  }

  /// `read(link, most)` returns how many frames it has read, `has_more(link)` whether any is left,
  /// and `now()` the time.
  void poll(auto read, auto has_more, auto now) {
    const bool by_turns = count_behind_ > 1 && follows_closely(now());
    if (by_turns) pass_turn_if_over();
    count_behind_ = 0;
    for (std::size_t link = 0; link < behind_.size(); ++link) {
      if (!by_turns || link == turn_ || behind_[link] == 0) {
        const auto most = by_turns ? batch_by_turns(link) : kBatch;
        behind_[link] = read(link, most) == most && has_more(link) ? 1 : 0;
      }
      count_behind_ += behind_[link];
    }
  }

 private:
  [[nodiscard]] std::size_t batch_by_turns(std::size_t link) const {
    return link == turn_ ? kBatchInTurn : kBatchOutOfTurn;
  }

  bool follows_closely(Deadline now) { return now - std::exchange(last_poll_, now) <= kClosely; }

  void pass_turn_if_over() {
    if (++polls_in_turn_ < kPollsInTurn && turn_ < behind_.size() && behind_[turn_] != 0) return;
    polls_in_turn_ = 0;
    do turn_ = (turn_ + 1) % behind_.size();
    while (behind_[turn_] == 0);
  }

  std::vector<std::uint8_t> behind_;
  std::size_t count_behind_ = 0;
  std::size_t turn_ = 0;
  int polls_in_turn_ = 0;
  Deadline last_poll_;
};

}  // namespace baton::detail
