#include "patterns/src/replay/options.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "baton/detail/text.hpp"
#include "patterns/src/replay/episode_index.hpp"

namespace baton::detail {
namespace {

template <class T>
Result<void> check_option(std::string_view name, T value, std::type_identity_t<T> least,
                          std::type_identity_t<T> most) {
  if (value >= least && value <= most) return {};
  return Error(ErrorKind::invalid_argument,
               fmt::format("a replay's {} is from {} to {}, not {}", name, least, most, value));
}

Result<void> check_episodes(const Episodes& episodes, const ReplayOptions& options) {
  if (options.sampling == Sampling::fifo) {
    return Error(ErrorKind::invalid_argument,
                 "records that share their steps cannot be taken out one by one, so episodes need "
                 "uniform or prioritized sampling: for fifo, insert each trajectory as a record");
  }
  for (const auto& [name, frames] : episodes.stack) {
    BATON_TRY(check_option("stack of " + in_quotes(name), frames, 1, Episodes::kMaxSteps));
  }
  for (const std::string& name : episodes.next) {
    if (std::ranges::count(episodes.next, name) == 1) continue;
    return Error(ErrorKind::invalid_argument, in_quotes(name) + " is in a replay's next twice");
  }
  BATON_TRY(check_option("n_steps", episodes.n_steps, 1, Episodes::kMaxSteps));
  BATON_TRY(check_option("discount", episodes.discount, 0, 1));
  BATON_TRY(check_option("padding", static_cast<int>(episodes.padding), 0, 1));
  BATON_TRY(check_option("sequence_length", episodes.sequence_length, 0, Episodes::kMaxSteps));
  const replay::Reach reach(episodes);
  BATON_TRY(check_option("stride, given its sequence_length,", episodes.stride, 1, reach.length));
  return check_option("capacity, given the steps of one record,", options.capacity, reach.rows(),
                      ReplayOptions::kMaxCapacity);
}

}  // namespace

Result<void> check_replay_options(const ReplayOptions& options) {
  BATON_TRY(check_option("capacity", options.capacity, 1, ReplayOptions::kMaxCapacity));
  BATON_TRY(check_option("sampling", static_cast<int>(options.sampling), 0, 2));
  BATON_TRY(check_option("priority_exponent", options.priority_exponent, 0, 8));
  BATON_TRY(check_option("min_size", options.min_size, 1, options.capacity));
  BATON_TRY(check_option("samples_per_insert", options.samples_per_insert, 0, 1e9));
  BATON_TRY(check_option("tolerance", options.tolerance, 0, 1e15));
  if (options.sampling == Sampling::fifo &&
      (options.min_size != 1 || options.samples_per_insert != 0)) {
    return Error(ErrorKind::invalid_argument,
                 "fifo sampling gives each record once, so leave min_size and samples_per_insert");
  }
  if (options.episodes) return check_episodes(*options.episodes, options);
  return {};
}

}  // namespace baton::detail
