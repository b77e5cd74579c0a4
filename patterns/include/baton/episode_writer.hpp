#pragma once

#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "baton/replay.hpp"

namespace baton {

/// How an episode ends.
enum class Ending : std::uint8_t {
  truncated = 0,   ///< It was cut short, so its last observation has a value.
  terminated = 1,  ///< Nothing could have followed.
};

/// The end of one environment's episode.
struct EpisodeEnd {
  std::uint64_t environment = 0;
  /// As for `EpisodeWriter::end`.
  Value last;
  Ending ending = Ending::terminated;
};

namespace detail::replay {
class Cursors;
}  // namespace detail::replay

/// Appends one episode after another to a replay that has `episodes`. The replay keeps nothing for
/// it, so if it is dropped or killed, the steps that lack their future are just never sampled.
///
/// It takes one call at a time, and fails as the calls of a `Replay` do. After a failure, give the
/// same steps again or call `abandon`. No record joins the steps on the two sides of one that timed
/// out and was not given again, or of a `fork`.
class EpisodeWriter {
 public:
  explicit EpisodeWriter(Replay replay);
  EpisodeWriter(EpisodeWriter&&) noexcept = default;
  EpisodeWriter& operator=(EpisodeWriter&&) noexcept = default;

  /// Adds a step: an observation, the action taken on it, the reward for that and anything else, as
  /// the fields of a struct or a map. Gives the key of the record that starts there.
  template <Message M>
  Result<std::uint64_t> append(M step, const InsertOptions& options = {}) {
    return append_value(BATON_TRY(Value::from(std::move(step))), false, options);
  }

  /// The same for consecutive steps that are stacked. Their keys follow the one that it gives.
  template <Message M>
  Result<std::uint64_t> append_batch(M steps, const InsertOptions& options = {}) {
    return append_value(BATON_TRY(Value::from(std::move(steps))), true, options);
  }

  /// Ends the episode. `last` has the observation that followed its last step, and the fields that
  /// it lacks are zeros. Fails with `invalid_argument` if the episode is truncated and `last` lacks
  /// a field of `Episodes::next`. An episode without a step adds nothing.
  template <Message M>
  Result<void> end(M last, Ending ending, Timeout timeout = Timeout::never()) {
    return end_value(BATON_TRY(Value::from(std::move(last))), ending, timeout);
  }

  /// Leaves the episode as a dead writer would. The next step starts a new one.
  Result<void> abandon();

 private:
  Result<std::uint64_t> append_value(Value steps, bool is_stacked, const InsertOptions& options);
  Result<void> end_value(Value last, Ending ending, Timeout timeout);

  Replay replay_;
  std::shared_ptr<detail::replay::Cursors> cursors_;
};

/// An `EpisodeWriter` for each of several environments, which share their round trips.
class VectorWriter {
 public:
  /// Fails with `invalid_argument` unless there are from 1 to `Replay::kMaxBatch` environments.
  static Result<VectorWriter> create(Replay replay, std::uint64_t environments);
  VectorWriter(VectorWriter&&) noexcept = default;
  VectorWriter& operator=(VectorWriter&&) noexcept = default;

  /// Adds row `i` of `steps` to the episode of `environments[i]`, and then ends those in `ends`:
  /// all of that or nothing. Gives the first row's key, which the others follow. Fails with
  /// `invalid_argument` for an environment that is unknown or named twice.
  template <Message M>
  Result<std::uint64_t> append(M steps, const std::vector<std::uint64_t>& environments,
                               std::vector<EpisodeEnd> ends = {},
                               const InsertOptions& options = {}) {
    return append_value(BATON_TRY(Value::from(std::move(steps))), environments, std::move(ends),
                        options);
  }

  /// As `EpisodeWriter::abandon`, for those environments.
  Result<void> abandon(const std::vector<std::uint64_t>& environments);

 private:
  VectorWriter(Replay replay, std::shared_ptr<detail::replay::Cursors> cursors)
      : replay_(std::move(replay)), cursors_(std::move(cursors)) {}

  Result<std::uint64_t> append_value(Value steps, const std::vector<std::uint64_t>& environments,
                                     std::vector<EpisodeEnd> ends, const InsertOptions& options);

  Replay replay_;
  std::shared_ptr<detail::replay::Cursors> cursors_;
};

}  // namespace baton
