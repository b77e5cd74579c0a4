#include "patterns/src/replay/supervised_table.hpp"

#include <fmt/core.h>
#include <sys/stat.h>

#include <array>
#include <cerrno>
#include <optional>
#include <vector>

#include "baton/detail/file.hpp"
#include "baton/detail/node_handle.hpp"
#include "baton/detail/text.hpp"
#include "patterns/src/replay/options.hpp"
#include "patterns/src/replay/path_claim.hpp"
#include "patterns/src/replay/saver.hpp"
#include "patterns/src/replay/table.hpp"

namespace baton::detail {
namespace replay {
namespace {

constexpr const char* kHostedName = "baton::Replay";

/// What must outlast a crash, though no save may have it. It is in the supervisor's pool.
struct Marks {
  std::uint64_t next_key;   ///< No caller has this public key, or a later one.
  std::uint64_t saved_key;  ///< The records from this public key on are in no file.
  std::uint64_t has_had_file;
  std::uint64_t is_closed;
};

Marks& marks_in(const SharedTensor& tensor) { return *static_cast<Marks*>(tensor.data()); }

/// It changes with each save to the path, and is empty if nothing is there.
using FileVersion = std::optional<std::array<std::int64_t, 3>>;

FileVersion version_at(const std::string& path) {
  struct stat status = {};
  if (::stat(path.c_str(), &status) != 0 && errno == ENOENT) return std::nullopt;
  return {
      {static_cast<std::int64_t>(status.st_ino), status.st_mtim.tv_sec, status.st_mtim.tv_nsec}};
}

/// The first message of each incarnation, so that it loads what an earlier holder saved last.
struct ClaimPath {
  std::string path;
};
BATON_MESSAGE_NAMED(ClaimPath, "baton.replay.ClaimPath", path)

/// What it gets next, after any `Load`.
struct Resume {
  std::string path;
  std::chrono::nanoseconds save_every;
  SharedTensor marks;
  ActorRef<ReplayTable> incarnation;  ///< Its own saves need not go through the supervisor.
};
BATON_MESSAGE_NAMED(Resume, "baton.replay.Resume", path, save_every, marks, incarnation)

template <class... Ms>
Messages<ClaimPath, Resume, Ms...> with_resume(Messages<Ms...> others);

/// A class of its own, since a wind-down stops an actor that has an `on_stop` sooner.
class SupervisedTable : public ReplayTable {
 public:
  using Accepts = decltype(with_resume(ReplayTable::Accepts()));
  using ReplayTable::handle;

  explicit SupervisedTable(Value options) : ReplayTable(options_in(std::move(options)).unwrap()) {}

  Result<void> handle(const ClaimPath& request, Context& context) {
    const auto claimed = claim(request.path, context);
    if (claimed.is_err()) return failed_save(request.path, claimed.error());
    return {};
  }

  Result<void> handle(Resume request, Context& context) {
    marks_ = std::move(request.marks);
    version_ = version_at(request.path);
    if (version_) marks().has_had_file = 1;
    saved_ = changes();
    contents().keys.resume(contents().selector.end(), marks().next_key);
    marks().saved_key = marks().next_key;
    if (marks().is_closed != 0) handle(Close(), context);

    path_ = std::move(request.path);
    self_ = request.incarnation.downgrade();
    if (const Timeout period = request.save_every; !period.is_never()) {
      context.every(period, [this](Context& later) { start_own_save(later); });
    }
    return {};
  }

  Result<std::uint64_t> handle(Update request) override {
    ++updates_;
    return ReplayTable::handle(std::move(request));
  }

  void handle(Close request, Context& context) override {
    marks().is_closed = 1;
    ReplayTable::handle(request, context);
  }

  Future<std::uint64_t> handle(const Saves::Begin& request, Context& context) override {
    begun_.emplace_back(request.saver.id(), marks().next_key);
    return ReplayTable::handle(request, context);
  }

  /// A caller's path may be another host's, so only the file tells whether the save went there.
  void handle(Saves::Done request) override {
    const FileVersion version = version_at(path_);
    if (!version || version == std::exchange(version_, version)) return;
    marks().has_had_file = 1;
    for (const auto& [saver, next_key] : begun_) {
      if (saver == request.saver) marks().saved_key = next_key;
    }
  }

  void on_down(const Down& down, Context& context) override {
    std::erase_if(begun_, [&](const auto& save) { return save.first == down.actor; });
    ReplayTable::on_down(down, context);
    if (!running_ || running_->saver.id() != down.actor) return;
    if (report(std::exchange(running_, std::nullopt)->done.get(), context)) saved_ = saving_;
  }

  void on_stop(const Reason& reason, Context& context) {
    if (claim_) claim_->begin_leaving();
    if (running_) {
      running_->done.cancel();
      running_->saver.stop();
      static_cast<void>(running_->saver.join());  // Or its file might replace the next.
    }
    if (reason.is_normal() && self_ && needs_save()) save_last(context);
    claim_.reset();
  }

 private:
  using Changes = std::array<std::uint64_t, 3>;

  static bool report(const Result<void>& saved, const Context& context) {
    if (saved.is_err()) log_error(context.node(), saved.error().message());
    return saved.is_ok();
  }

  [[nodiscard]] Marks& marks() const { return marks_in(marks_); }
  Changes changes() { return {contents().selector.end(), contents().sampled, updates_}; }
  bool needs_save() { return changes() != saved_ || (version_ && !version_at(path_)); }

  Result<void> claim(const std::string& path, const Context& context) {
    BATON_TRY(PendingFile::create(path, 0));
    claim_.emplace(BATON_TRY(PathClaim::take(path, context)));
    return {};
  }

  void save_last(const Context& context) {
    Snapshot snapshot(contents());
    const auto saved = write_pieces(
        path_, snapshot.least_size(), [&] { return snapshot.take_piece(); },
        [] { return Result<void>(); });
    if (saved.is_err()) {
      report(failed_save(path_, saved.error()), context);
      return;
    }
    marks().has_had_file = 1;
    marks().saved_key = marks().next_key;
  }

  void start_own_save(Context& context) {
    const auto self = self_->upgrade();
    if (!self || running_ || !needs_save()) return;
    auto started = start_save(*self, path_, Timeout::never());
    if (started.is_err()) {
      report(failed_save(path_, started.error()), context);
      return;
    }
    running_ = *std::move(started);
    saving_ = changes();
    context.monitor(running_->saver);
  }

  std::string path_;
  std::optional<PathClaim> claim_;
  FileVersion version_;  // As last loaded or saved.
  std::vector<std::pair<ActorId, std::uint64_t>>
      begun_;  // Each saver, with `next_key` at its start.
  SharedTensor marks_;
  std::optional<WeakRef<ReplayTable>> self_;  // Once it has resumed.
  std::optional<RunningSave> running_;
  std::uint64_t updates_ = 0;
  Changes saved_{};   // The file has all these,
  Changes saving_{};  // and the running save these.
};

/// Starts each incarnation, and has it read the file before the supervisor passes messages on.
struct TableLaunch {
  Result<StrongRefPtr> operator()(const Node& node) const {
    auto strong = BATON_TRY(spawn_there(node, spawn, spec, [&](const Writer& writer) {
      write_arguments(writer, item_of(options));
    }));
    const auto table = RefAccess::make<ActorRef<SupervisedTable>>(strong);
    const auto resumed = resume(table);
    if (resumed.is_ok()) return strong;
    table.stop();
    return resumed.error();
  }

  [[nodiscard]] Result<void> resume(const ActorRef<SupervisedTable>& table) const {
    BATON_TRY(table.ask(ClaimPath{file.path}).get());
    if (marks_in(marks).has_had_file != 0 || version_at(file.path)) {
      BATON_TRY(table.ask(ReplayTable::Load{file.path}).get());
    }
    auto incarnation = RefAccess::make<ActorRef<ReplayTable>>(RefAccess::strong_ref(table));
    return table.ask(Resume{file.path, file.save_every.length(), marks, std::move(incarnation)})
        .get();
  }

  ReplayOptions options;
  ReplayFile file;
  SpawnOptions spawn;
  SpawnSpec spec;
  SharedTensor marks;
};

std::string notice_of_unsaved(const Marks& marks, const std::string& path) {
  if (marks.next_key <= marks.saved_key) return "";
  return fmt::format("a replay has ended without its last save: {} records were not saved to {}",
                     marks.next_key - marks.saved_key, in_quotes(path));
}

}  // namespace

Result<Replay> supervise_table(const Supervisor& supervisor, const ReplayOptions& options,
                               const ReplayFile& file, ChildOptions child,
                               std::vector<std::string> command) {
  BATON_TRY(check_replay_options(options));
  if (file.save_every.length().count() == 0) {
    return Error(ErrorKind::invalid_argument, "a replay's save_every must be more than 0");
  }
  if (child.spawn.overflow != Overflow::wait || child.spawn.max_concurrency != 1) {
    return Error(ErrorKind::invalid_argument,
                 "a replay takes every call, one at a time: leave overflow and max_concurrency");
  }
  child.spawn.name = options.name;
  child.spawn.dedicated_thread = true;
  const Node node = BATON_TRY(node_of(supervisor));
  const auto marks =
      BATON_TRY(node.tensor<std::uint64_t>({sizeof(Marks) / sizeof(std::uint64_t)})).share();
  marks_in(marks) = {};
  TableLaunch launch{.options = options,
                     .file = {BATON_TRY(absolute_path(file.path)), file.save_every},
                     .spawn = std::move(child.spawn),
                     .spec = {.command = std::move(command), .type = kHostedName},
                     .marks = marks};
  auto unsaved = [marks, path = launch.file.path] {
    return notice_of_unsaved(marks_in(marks), path);
  };
  return ReplayAccess::supervised(RefAccess::make<ActorRef<ReplayTable>>(BATON_TRY(
      SupervisorAccess::adopt(supervisor, child.restart, std::move(launch), std::move(unsaved)))));
}

}  // namespace replay

template <>
Hosted hosted<Replay>() {
  Hosted table = hosted<replay::SupervisedTable>();
  table.type = replay::kHostedName;
  return table;
}

}  // namespace baton::detail
