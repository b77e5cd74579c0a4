#include "patterns/src/replay/supervised_table.hpp"

#include <unistd.h>

#include <array>
#include <cerrno>
#include <optional>

#include "baton/detail/file.hpp"
#include "baton/detail/node_handle.hpp"
#include "patterns/src/replay/options.hpp"
#include "patterns/src/replay/saver.hpp"
#include "patterns/src/replay/table.hpp"

namespace baton::detail {
namespace replay {
namespace {

constexpr const char* kHostedName = "baton::Replay";

/// What must outlast a crash, though no save may have it. It is in the supervisor's pool.
struct Marks {
  std::uint64_t next_key;  ///< No caller has this public key, or a later one.
  std::uint64_t is_closed;
};

/// What each incarnation gets first, after any `Load`.
struct Resume {
  std::string path;
  std::chrono::nanoseconds save_every;
  SharedTensor marks;
  ActorRef<ReplayTable> incarnation;  ///< Its own saves need not go through the supervisor.
};
BATON_MESSAGE_NAMED(Resume, "baton.replay.Resume", path, save_every, marks, incarnation)

template <class... Ms>
Messages<Resume, Ms...> with_resume(Messages<Ms...> others);

/// A class of its own, since a wind-down stops an actor that has an `on_stop` sooner.
class SupervisedTable : public ReplayTable {
 public:
  using Accepts = decltype(with_resume(ReplayTable::Accepts()));
  using ReplayTable::handle;

  explicit SupervisedTable(Value options) : ReplayTable(options_in(std::move(options)).unwrap()) {}

  Result<void> handle(Resume request, Context& context) {
    if (const auto writable = PendingFile::create(request.path, 0); writable.is_err()) {
      return failed_save(request.path, writable.error());
    }
    saved_ = changes();
    marks_ = std::move(request.marks);
    contents().keys.resume(contents().selector.end(), marks().next_key);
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

  void on_down(const Down& down, Context& context) override {
    ReplayTable::on_down(down, context);
    if (!running_ || running_->saver.id() != down.actor) return;
    if (report(std::exchange(running_, std::nullopt)->done.get(), context)) saved_ = saving_;
  }

  void on_stop(const Reason& reason, Context& context) {
    if (running_) {
      running_->done.cancel();
      running_->saver.stop();
      static_cast<void>(running_->saver.join());  // Or its file might replace the next.
    }
    if (!reason.is_normal() || !self_ || changes() == saved_) return;
    Snapshot snapshot(contents());
    const auto saved = write_pieces(
        path_, snapshot.least_size(), [&] { return snapshot.take_piece(); },
        [] { return Result<void>(); });
    if (saved.is_err()) {
      report(failed_save(path_, saved.error()), context);
    }
  }

 private:
  using Changes = std::array<std::uint64_t, 3>;

  static bool report(const Result<void>& saved, const Context& context) {
    if (saved.is_err()) log_error(context.node(), saved.error().message());
    return saved.is_ok();
  }

  [[nodiscard]] Marks& marks() const { return *static_cast<Marks*>(marks_.data()); }
  Changes changes() { return {contents().selector.end(), contents().sampled, updates_}; }

  void start_own_save(Context& context) {
    const auto self = self_->upgrade();
    if (!self || running_ || changes() == saved_) return;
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
  SharedTensor marks_;
  std::optional<WeakRef<ReplayTable>> self_;  // Once it has resumed.
  std::optional<RunningSave> running_;
  std::uint64_t updates_ = 0;
  Changes saved_{};   // The file has all these,
  Changes saving_{};  // and the running save these.
};

/// Starts each incarnation, and has it read the file before the supervisor passes messages on.
struct TableLaunch {
  Result<StrongRefPtr> operator()(const Node& node) {
    if (!marks) {
      marks =
          BATON_TRY(node.tensor<std::uint64_t>({sizeof(Marks) / sizeof(std::uint64_t)})).share();
      *static_cast<Marks*>(marks->data()) = {};
    }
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
    if (::access(file.path.c_str(), F_OK) == 0 || errno != ENOENT) {
      BATON_TRY(table.ask(ReplayTable::Load{file.path}).get());
    }
    auto incarnation = RefAccess::make<ActorRef<ReplayTable>>(RefAccess::strong_ref(table));
    return table.ask(Resume{file.path, file.save_every.length(), *marks, std::move(incarnation)})
        .get();
  }

  ReplayOptions options;
  ReplayFile file;
  SpawnOptions spawn;
  SpawnSpec spec;
  std::optional<SharedTensor> marks;
};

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
  TableLaunch launch{.options = options,
                     .file = {BATON_TRY(absolute_path(file.path)), file.save_every},
                     .spawn = std::move(child.spawn),
                     .spec = {.command = std::move(command), .type = kHostedName}};
  return ReplayAccess::supervised(RefAccess::make<ActorRef<ReplayTable>>(
      BATON_TRY(SupervisorAccess::adopt(supervisor, child.restart, std::move(launch)))));
}

}  // namespace replay

template <>
Hosted hosted<Replay>() {
  Hosted table = hosted<replay::SupervisedTable>();
  table.type = replay::kHostedName;
  return table;
}

}  // namespace baton::detail
