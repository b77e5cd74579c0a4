#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "baton/episodes.hpp"
#include "baton/node.hpp"
#include "baton/padded.hpp"
#include "baton/supervisor.hpp"
#include "baton/value.hpp"

namespace baton {

enum class Sampling : std::uint8_t {
  /// Each record once, oldest first. When the replay is full, writers wait.
  fifo = 0,
  /// At random, with replacement. When it is full, the oldest record makes way.
  uniform = 1,
  /// The same, in proportion to `pow(priority, priority_exponent)`.
  prioritized = 2,
};

struct ReplayOptions {
  static constexpr std::uint64_t kMaxCapacity = std::uint64_t{1} << 28;

  /// How many records it holds: from 1 to `kMaxCapacity`.
  std::uint64_t capacity = 100'000;
  Sampling sampling = Sampling::uniform;
  /// From 0, which ignores priorities, to 8.
  double priority_exponent = 0.6;

  /// Samplers wait until it holds this many records. Not for `fifo`.
  std::uint64_t min_size = 1;
  /// Unless 0, the number of records to be sampled for each one inserted past `min_size`. Whichever
  /// side is ahead of that by more than `tolerance` sampled records waits. Not for `fifo`.
  double samples_per_insert = 0;
  double tolerance = 1024;

  /// Where records are kept and batches made. If empty, where each tensor of the first record is.
  std::optional<Device> device;
  /// If empty, every run samples differently.
  std::optional<std::uint64_t> seed;
  /// For errors and the log.
  std::string name = "Replay";

  /// The most that its records may take, however few they then are. If empty, fields of varying
  /// length may grow until their pool is nearly full, and an insert then fails with `exhausted`.
  std::optional<std::uint64_t> max_bytes;
  /// The fields whose first dimension varies, such as "tokens" or "obs.points". A batch has a
  /// `Padded` for each. Strings and bytes need not be named.
  std::vector<std::string> varying;

  /// If set, the replay takes steps from an `EpisodeWriter`, and no inserts. `capacity` then counts
  /// steps and the ends of episodes, and all else counts the records that are made of them.
  std::optional<Episodes> episodes;
};

struct InsertOptions {
  static constexpr double kMaxPriority = 1e30;

  /// One for each record, from 0 to `kMaxPriority`. If empty, each gets the highest that any record
  /// has had, which starts at 1.
  std::vector<double> priorities;
  Timeout timeout = Timeout::never();
};

struct ReplayBatch {
  /// Like the first record, with each tensor and number replaced by a `TensorMut` that has a row
  /// for each sample, each string by a list, and each field that varies by a `Padded`.
  Value records;
  /// Records are numbered from 0, as they are inserted.
  std::vector<std::uint64_t> keys;
  /// The chance that one draw had of picking each. 1 for `fifo`.
  std::vector<double> probabilities;
};
BATON_MESSAGE_NAMED(ReplayBatch, "baton.ReplayBatch", records, keys, probabilities)

struct ReplayStats {
  std::uint64_t size = 0;      ///< The records that can be sampled now.
  std::uint64_t inserted = 0;  ///< Records, since it began.
  std::uint64_t sampled = 0;
  std::uint64_t bytes = 0;  ///< Of its fields: the fixed ones for all of its capacity.
};
BATON_MESSAGE_NAMED(ReplayStats, "baton.ReplayStats", size, inserted, sampled, bytes)

/// Where a supervised replay is kept.
struct ReplayFile {
  /// Relative to the current directory at the time of `Replay::supervise`.
  std::string path;
  /// How often it is saved, if anything has changed. It is also saved when it is stopped.
  Timeout save_every = std::chrono::seconds(60);
};

namespace detail {
struct ReplayAccess;
class ReplayCall;
class ReplayTable;
}  // namespace detail

/// A bounded store of records for many writers and samplers. It copies each record into the node
/// that made it, and holds nothing of a writer's. It is cheap to copy, safe to use from any thread,
/// can travel in messages, and lasts until no process has it.
///
/// Every call waits for the replay, and fails with:
/// - `timed_out`, having done nothing. A replay that does not answer at all, as when its process is
///   stopped, gets at least a second, and may still act on the call; the error then says so;
/// - `closed` if its node has ended;
/// - `would_block` on a shared worker, having done nothing.
class Replay {
 public:
  static constexpr std::uint64_t kMaxBatch = std::uint64_t{1} << 20;

  /// Starts an actor in `node`. Fails with `invalid_argument` for options that are out of range.
  static Result<Replay> create(const Node& node, const ReplayOptions& options = {});

  /// A new replay in `node`, as `save` found it but open. `device` replaces the saved option. Fails
  /// with `malformed` for a damaged file and `unsupported` for a newer one, naming the cause.
  static Result<Replay> load(const Node& node, const std::string& path,
                             std::optional<Device> device = std::nullopt);

  /// A replay in a process of its own, for which `main` has to name `Replay` in its `host` call. It
  /// starts from the file if there is one, and does so again after each crash. Every call but a
  /// save that is under way then waits for it, and the keys of lost records are never given again.
  ///
  /// Fails as `load` and `Supervisor::spawn_process` do, if the file cannot be written, and with
  /// `invalid_argument` if it has other options for what is stored.
  static Result<Replay> supervise(const Supervisor& supervisor, const ReplayOptions& options,
                                  const ReplayFile& file, const ChildOptions& child = {});

  /// Adds all of `record` or none of it, and gives its key. A record is tensors and numbers in any
  /// nesting of structs, maps and lists. The first decides their places, dtypes and shapes, and
  /// fails with `exhausted` if the pool has no room for `capacity` like it. One that differs fails
  /// with `type_mismatch`, naming the place.
  template <Message M>
  Result<std::uint64_t> insert(M record, const InsertOptions& options = {}) const {
    return insert_value(BATON_TRY(Value::from(std::move(record))), false, options);
  }

  /// The same for records that are stacked, as `sample` gives them. Their keys follow the one that
  /// it gives. Fails with `invalid_argument` for none, or more than `capacity` or `kMaxBatch`.
  template <Message M>
  Result<std::uint64_t> insert_batch(M records, const InsertOptions& options = {}) const {
    return insert_value(BATON_TRY(Value::from(std::move(records))), true, options);
  }

  /// A copy of `count` records, from 1 to `kMaxBatch` and for `fifo` at most `capacity`. Fails with
  /// `exhausted`, and takes none, if the replay's pool has no room for it.
  Result<ReplayBatch> sample(std::uint64_t count, Timeout timeout = Timeout::never()) const;

  /// Skips the records that are gone, and gives how many it set. Fails with `invalid_argument`, and
  /// sets none, for a bad priority or a key that was never given.
  Result<std::uint64_t> update_priorities(std::vector<std::uint64_t> keys,
                                          std::vector<double> priorities,
                                          Timeout timeout = Timeout::never()) const;

  /// From now on every insert fails with `closed`, and so does a sample that would have to wait.
  /// First `fifo` gives what is left, in a shorter batch if need be.
  Result<void> close(Timeout timeout = Timeout::never()) const;

  Result<ReplayStats> stats(Timeout timeout = Timeout::never()) const;

  /// Has this process write all that the replay holds now, while its other callers go on. The file
  /// appears whole or not at all. Fails with `exhausted` if the disk is full.
  Result<void> save(const std::string& path, Timeout timeout = Timeout::never()) const;
  /// The same without waiting, so also on a shared worker. Cancelling the future ends the save.
  Result<Future<void>> save_async(const std::string& path,
                                  Timeout timeout = Timeout::never()) const;

 private:
  friend detail::ReplayAccess;
  friend detail::Codec<Replay>;
  friend detail::ReplayCall;
  explicit Replay(ActorRef<detail::ReplayTable> table, bool is_supervised = false) noexcept
      : table_(std::move(table)), is_supervised_(is_supervised) {}

  Result<std::uint64_t> insert_value(Value records, bool is_stacked,
                                     const InsertOptions& options) const;

  ActorRef<detail::ReplayTable> table_;
  bool is_supervised_;
};

namespace detail {

struct ReplayAccess {
  static const ActorRef<ReplayTable>& table(const Replay& replay) noexcept { return replay.table_; }
  static Replay supervised(ActorRef<ReplayTable> table) { return Replay(std::move(table), true); }
};

template <>
Hosted hosted<Replay>();

template <>
struct Codec<Replay> {
  static constexpr bool kUnique = false;

  static std::string name() { return "baton.Replay"; }
  static void write(const Writer& writer, const Replay& replay);
  static Result<Replay> read(const Reader& reader);
};

}  // namespace detail
}  // namespace baton
