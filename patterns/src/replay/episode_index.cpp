#include "patterns/src/replay/episode_index.hpp"

#include <fmt/core.h>

#include "patterns/src/replay/columns.hpp"

namespace baton::detail::replay {

Reach::Reach(const Episodes& episodes)
    : length(std::max<std::uint64_t>(episodes.sequence_length, 1)),
      ahead(length - 1 + episodes.n_steps) {
  for (const auto& [name, frames] : episodes.stack) behind = std::max(behind, frames - 1);
}

void EpisodeIndex::add(std::uint64_t key, Cursor& cursor, RowKind kind, Selector& selector) {
  const bool is_near = cursor.previous < key && key - cursor.previous < rows_.size();
  const auto back = static_cast<std::uint32_t>(is_near ? key - cursor.previous : 0);
  add(key, {.episode = cursor.episode, .step = cursor.step, .back = back, .kind = kind}, selector);
  ++cursor.step;
  cursor.previous = key;
}

void EpisodeIndex::add(std::uint64_t key, RowFacts facts, Selector& selector) {
  if (may_follow(key, facts, selector.oldest())) {
    rows_[(key - facts.back) % rows_.size()].forward = facts.back;
  } else {
    facts.back = 0;
  }
  rows_[key % rows_.size()] = {.facts = facts};
  ++rows_since_record_;

  if (facts.kind != RowKind::step) {
    admit_tail(key, selector);
  } else if (facts.step >= reach_.ahead && (facts.step - reach_.ahead) % stride_ == 0 &&
             go_back(key, reach_.ahead, selector.oldest())) {
    admit_if_it_has_history(key, selector);
  }
}

bool EpisodeIndex::may_follow(std::uint64_t key, const RowFacts& facts,
                              std::uint64_t oldest) const {
  if (facts.back == 0 || facts.step == 0 || facts.back > key - oldest) return false;
  const Row& before = row(key - facts.back);
  return before.facts.episode == facts.episode && before.facts.step + 1 == facts.step &&
         before.facts.kind == RowKind::step && before.forward == 0;
}

bool EpisodeIndex::go_back(std::uint64_t& key, std::uint64_t count, std::uint64_t oldest) const {
  for (; count != 0; --count) {
    const std::uint32_t back = facts(key).back;
    if (back == 0 || back > key - oldest) return false;
    key -= back;
  }
  return true;
}

void EpisodeIndex::admit_if_it_has_history(std::uint64_t key, Selector& selector) {
  std::uint64_t first = key;
  if (!go_back(first, std::min(reach_.behind, facts(key).step), selector.oldest())) return;
  selector.admit(key);
  rows_since_record_ = 0;
}

void EpisodeIndex::admit_tail(std::uint64_t last_key, Selector& selector) {
  std::uint64_t key = last_key;
  for (std::uint64_t left = 1; left <= reach_.ahead && go_back(key, 1, selector.oldest()); ++left) {
    const std::uint64_t step = facts(key).step;
    const bool covers_more = step == 0 || left + stride_ > reach_.length;  // Than the one before.
    if (step % stride_ == 0 && (left >= reach_.length || (pads_sequences_ && covers_more))) {
      admit_if_it_has_history(key, selector);
    }
  }
}

void EpisodeIndex::forget_oldest(std::uint64_t count, Selector& selector) const {
  for (std::uint64_t gone = selector.oldest(); count != 0; --count, ++gone) {
    std::uint64_t key = gone;
    for (std::uint64_t steps = 0; steps < reach_.behind && row(key).forward != 0; ++steps) {
      key += row(key).forward;
      selector.bar(key);
    }
  }
}

Result<void> EpisodeIndex::check_can_give(std::uint64_t count, const Selector& selector) const {
  constexpr std::uint64_t kMaxStepsInBatch = std::uint64_t{1} << 26;  // Their keys take 512 MiB.
  const std::uint64_t each = std::max(reach_.rows(), reach_.length * (reach_.behind + 1));
  if (count * each > kMaxStepsInBatch) {
    return Error(ErrorKind::invalid_argument,
                 fmt::format("a batch is made of at most {} steps, and {} records take {} each",
                             kMaxStepsInBatch, count, each));
  }
  if (selector.drawable() != 0 || rows_since_record_ <= selector.size()) return {};
  return Error(ErrorKind::invalid_argument,
               fmt::format("the last {} steps have made no record, which takes {} of one episode: "
                           "the episodes are too short, or the replay's capacity or max_bytes is "
                           "too small for its writers",
                           rows_since_record_, reach_.rows()));
}

EpisodeIndex::Extent EpisodeIndex::find_window(std::uint64_t key,
                                               std::span<std::uint64_t> window) const {
  std::ranges::fill(window, kNoKey);
  std::uint64_t earlier = key;
  for (std::uint64_t place = reach_.behind; place != 0 && facts(earlier).step != 0;) {
    earlier -= facts(earlier).back;
    window[--place] = earlier;
  }
  Extent extent;
  for (std::uint64_t& place : window.subspan(reach_.behind)) {
    place = key;
    const Row& at = row(key);
    if (at.facts.kind != RowKind::step) {
      extent.is_terminated = at.facts.kind == RowKind::terminated;
      break;
    }
    ++extent.steps;
    key += at.forward;
  }
  return extent;
}

}  // namespace baton::detail::replay
