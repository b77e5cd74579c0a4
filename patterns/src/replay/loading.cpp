#include "patterns/src/replay/loading.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <memory>
#include <sstream>
#include <tuple>

#include "baton/detail/text.hpp"
#include "patterns/src/replay/file_blocks.hpp"
#include "patterns/src/replay/file_form.hpp"
#include "patterns/src/replay/file_items.hpp"
#include "patterns/src/replay/options.hpp"
#include "patterns/src/replay/saver.hpp"
#include "patterns/src/replay/table.hpp"

namespace baton::detail::replay {
namespace {

/// So that no sum of keys overflows.
constexpr std::uint64_t kMaxStoredKey = std::uint64_t{1} << 61;
/// No sum of as many as a replay holds is infinite. The greatest priority gives 1e240.
constexpr double kMaxStoredWeight = 1e290;
constexpr int kBlocksPerStep = 8;

Result<void> require_in_file(bool is_true, std::string_view otherwise) {
  if (is_true) return {};
  return damaged_file(otherwise);
}

Result<Description> read_description(BlockReader& file) {
  Description read = BATON_TRY(description_in(BATON_TRY(file.read_last())));
  if (const auto checked = check_replay_options(read.options); checked.is_err()) {
    return damaged_file(checked.error().message());
  }
  const bool may_grow = read.options.sampling == Sampling::fifo && read.rows != 0;
  const std::uint64_t most = may_grow ? 2 * ReplayOptions::kMaxCapacity : read.rows;
  BATON_TRY(require_in_file(
      read.first <= read.end && read.end <= kMaxStoredKey && read.end - read.first <= most,
      "its first and last keys do not fit its capacity"));
  BATON_TRY(require_in_file(
      read.highest_priority >= 1 && read.highest_priority <= InsertOptions::kMaxPriority,
      "its highest priority is out of range"));
  BATON_TRY(
      require_in_file(std::isfinite(read.surplus_offset), "its surplus offset is not finite"));
  return read;
}

Result<std::mt19937_64> random_of(const std::vector<std::uint64_t>& words) {
  // A state of zeros gives only zeros, for which some distributions would wait for ever.
  constexpr std::size_t kSize = std::mt19937_64::state_size;
  BATON_TRY(require_in_file(
      words.size() == kSize + 1 && words.back() <= kSize &&
          std::any_of(words.begin() + 1, words.end() - 1, [](auto word) { return word != 0; }),
      "the state of its draws is invalid"));
  std::stringstream text;
  for (const std::uint64_t word : words) text << word << ' ';
  std::mt19937_64 random;  // NOLINT(bugprone-random-generator-seed): the next line sets all of it.
  text >> random;
  return random;
}

Result<void> restore_jumps(const Description& description, PublicKeys& keys) {
  std::uint64_t least = 0;
  for (const auto [from, to] : description.jumps) {
    BATON_TRY(require_in_file(
        from >= least && from <= description.end && to > keys.of(from) && to <= kMaxStoredKey,
        "the jumps of its keys are out of order"));
    keys.jump(from, to);
    least = from + 1;
  }
  return {};
}

Result<void> restore_columns(Description& description, Contents contents, const Node& node) {
  if (description.rows == 0) return {};
  auto columns =
      Columns::restore(node, BATON_TRY(form_from_file(description.form)),
                       std::move(description.columns), description.rows, contents.options);
  if (columns.is_err()) return std::move(columns).error();
  contents.columns = *std::move(columns);
  return contents.columns->reserve(node, description.end - description.first, description.first,
                                   description.first);
}

Result<void> check_rows(const RowBlock& block, std::uint64_t end, Contents contents) {
  const std::uint64_t next = contents.selector.end();
  BATON_TRY(require_in_file(block.first == next && block.count != 0 && block.count <= end - next &&
                                block.count <= Replay::kMaxBatch,
                            "a block of rows is out of order"));
  const auto weights = contents.options.sampling == Sampling::prioritized ? block.count : 0;
  const auto facts = contents.episodes ? block.count : 0;
  BATON_TRY(require_in_file(block.columns.size() == contents.columns->size() &&
                                block.weights.size() == weights && block.episodes.size() == facts &&
                                block.steps.size() == facts && block.backs.size() == facts &&
                                block.ends.size() == facts,
                            "a block's fields do not match its count of rows"));
  const auto is_weight = [](double weight) { return weight >= 0 && weight <= kMaxStoredWeight; };
  const auto is_end = [](int kind) { return kind <= static_cast<int>(RowKind::terminated); };
  return require_in_file(
      std::ranges::all_of(block.weights, is_weight) && std::ranges::all_of(block.ends, is_end),
      "a row's weight or end is out of range");
}

Result<void> restore_rows(const RowBlock& block, Contents contents) {
  for (std::size_t index = 0; index < block.columns.size(); ++index) {
    BATON_TRY(contents.columns->import_rows(index, block.first, block.count, block.columns[index]));
  }
  contents.selector.restore_rows(block.count, block.weights);
  for (std::size_t row = 0; row < block.episodes.size(); ++row) {
    const RowFacts facts{.episode = block.episodes[row],
                         .step = block.steps[row],
                         .back = block.backs[row],
                         .kind = static_cast<RowKind>(block.ends[row])};
    contents.episodes->add(block.first + row, facts, contents.selector);
  }
  return {};
}

/// Under a new rate limit, neither side is owed anything for the past.
double surplus_offset_of(const Description& saved, const ReplayOptions& options) {
  const auto limit = [](const ReplayOptions& of) {
    return std::tuple(of.min_size, of.samples_per_insert, of.tolerance);
  };
  if (limit(saved.options) == limit(options)) return saved.surplus_offset;
  const auto earning = saved.inserted - std::min(saved.inserted, options.min_size);
  return static_cast<double>(saved.sampled) -
         (static_cast<double>(earning) * options.samples_per_insert);
}

Error failed_load(const std::string& path, const Error& cause) {
  return cause.context("cannot load a replay from " + in_quotes(path));
}

/// A load in steps, so that the table is never taken for one that has stalled.
class Loading {
 public:
  Loading(std::string path, Contents contents, Promise<void> promise)
      : path_(std::move(path)), contents_(contents), promise_(std::move(promise)) {}

  static void go_on(std::unique_ptr<Loading> self, Context& context) {
    const auto is_done = self->step(context.node());
    if (is_done.is_err()) return self->promise_.fail(failed_load(self->path_, is_done.error()));
    if (*is_done) return self->promise_.reply();
    ContextAccess::put_off(context, kNoWait, [&context, later = std::move(self)]() mutable {
      go_on(std::move(later), context);
    });
  }

 private:
  Result<void> begin(const Node& node) {
    file_ = BATON_TRY(BlockReader::open(path_));
    Description description = BATON_TRY(read_description(*file_));
    if (const auto conflict = find_conflict(description.options, contents_.options)) {
      return Error(ErrorKind::invalid_argument,
                   fmt::format("it was saved with another value for {}, {} and not {}: give the "
                               "same options, or another path",
                               conflict->name, conflict->saved, conflict->given));
    }
    contents_.selector.restore(description.first, description.highest_priority,
                               BATON_TRY(random_of(description.random)));
    contents_.sampled = description.sampled;
    contents_.surplus_offset = surplus_offset_of(description, contents_.options);
    end_ = description.end;
    inserted_ = description.inserted;
    BATON_TRY(restore_jumps(description, contents_.keys));
    return restore_columns(description, contents_, node);
  }

  /// True once it has loaded all.
  Result<bool> step(const Node& node) {
    if (promise_.is_cancelled()) return Error(ErrorKind::cancelled, "the load was cancelled");
    if (!file_) BATON_TRY(begin(node));
    for (int left = kBlocksPerStep; file_->has_next(); --left) {
      if (left == 0) return false;
      const RowBlock block = BATON_TRY(row_block_in(BATON_TRY(file_->read_next())));
      BATON_TRY(check_rows(block, end_, contents_));
      BATON_TRY(restore_rows(block, contents_));
    }
    contents_.selector.set_admitted(inserted_);
    BATON_TRY(require_in_file(contents_.selector.end() == end_, "its last rows are missing"));
    return true;
  }

  std::string path_;
  Contents contents_;
  Promise<void> promise_;
  std::optional<BlockReader> file_;
  std::uint64_t end_ = 0;
  std::uint64_t inserted_ = 0;
};

Result<RunningLoad> spawn_loading_table(const Node& node, const std::string& path,
                                        std::optional<Device> device) {
  ReplayTable::Load request{BATON_TRY(absolute_path(path))};
  auto file = BATON_TRY(BlockReader::open(request.path));
  ReplayOptions options = BATON_TRY(read_description(file)).options;
  if (device) options.device = device;
  const Replay replay = BATON_TRY(Replay::create(node, options));
  return RunningLoad{replay, ReplayAccess::table(replay).ask(std::move(request))};
}

}  // namespace

Future<void> load_contents(const std::string& path, Contents contents, Context& context) {
  auto [promise, future] = context.defer<void>();
  Loading::go_on(std::make_unique<Loading>(path, contents, std::move(promise)), context);
  return std::move(future);
}

Result<RunningLoad> start_load(const Node& node, const std::string& path,
                               std::optional<Device> device) {
  auto started = spawn_loading_table(node, path, device);
  if (started.is_err()) return failed_load(path, started.error());
  return started;
}

}  // namespace baton::detail::replay
