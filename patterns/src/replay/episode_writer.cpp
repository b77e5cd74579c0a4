#include "baton/episode_writer.hpp"

#include <algorithm>
#include <array>

#include "patterns/src/replay/appending.hpp"

namespace baton {
namespace {

using detail::replay::Cursors;

constexpr std::array<std::uint64_t, 1> kOnlyZero = {0};

Result<std::uint64_t> append_to(const Replay& replay, const std::shared_ptr<Cursors>& cursors,
                                std::vector<std::uint64_t> stepping, Value steps, bool is_stacked,
                                std::span<EpisodeEnd> ends, const InsertOptions& options) {
  if (!cursors) return Error(ErrorKind::invalid_argument, "this writer has been moved from");
  auto appending = BATON_TRY(detail::replay::Appending::begin(cursors, std::move(stepping), ends));
  Value::List records;
  records.push_back(std::move(steps));
  for (EpisodeEnd& end : ends) records.push_back(std::move(end.last));
  BATON_TRY(appending.send(detail::ReplayCall(replay, options.timeout), std::move(records),
                           is_stacked, options.priorities));
  return appending.finish();
}

}  // namespace

EpisodeWriter::EpisodeWriter(Replay replay)
    : replay_(std::move(replay)), cursors_(Cursors::create(kOnlyZero, false).unwrap()) {}

Result<std::uint64_t> EpisodeWriter::append_value(Value steps, bool is_stacked,
                                                  const InsertOptions& options) {
  return append_to(replay_, cursors_, {0}, std::move(steps), is_stacked, {}, options);
}

Result<void> EpisodeWriter::end_value(Value last, Ending ending, Timeout timeout) {
  EpisodeEnd end{.last = std::move(last), .ending = ending};
  BATON_TRY(append_to(replay_, cursors_, {}, {}, false, {&end, 1}, {.timeout = timeout}));
  return {};
}

Result<void> EpisodeWriter::abandon() {
  return cursors_ ? cursors_->abandon(kOnlyZero) : Result<void>();
}

Result<VectorWriter> VectorWriter::create(Replay replay, std::uint64_t environments) {
  const std::vector<std::uint64_t> steps(std::min(environments, Replay::kMaxBatch + 1));
  return VectorWriter(std::move(replay), BATON_TRY(Cursors::create(steps, true)));
}

Result<std::uint64_t> VectorWriter::append_value(Value steps,
                                                 const std::vector<std::uint64_t>& environments,
                                                 std::vector<EpisodeEnd> ends,
                                                 const InsertOptions& options) {
  return append_to(replay_, cursors_, environments, std::move(steps), true, ends, options);
}

Result<void> VectorWriter::abandon(const std::vector<std::uint64_t>& environments) {
  return cursors_ ? cursors_->abandon(environments) : Result<void>();
}

}  // namespace baton
