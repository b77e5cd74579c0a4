#include "patterns/src/replay/saver.hpp"

#include <fcntl.h>

#include <filesystem>

#include "baton/detail/file.hpp"
#include "baton/detail/node_handle.hpp"
#include "baton/detail/text.hpp"
#include "patterns/src/replay/table.hpp"

namespace baton::detail::replay {
namespace {

/// The disk starts on each so many bytes at once, so that little is left for the final flush.
constexpr std::uint64_t kWriteBehindBytes = 8 << 20;
constexpr std::chrono::milliseconds kCancelCheckPeriod{50};
constexpr std::chrono::seconds kDonePatience{1};

struct SaveTo {
  std::string path;
};
BATON_MESSAGE_NAMED(SaveTo, "baton.replay.SaveTo", path)

/// An actor, so that the table can monitor it and the caller can await or cancel it.
class ReplaySaver {
 public:
  using Accepts = Messages<SaveTo>;
  static constexpr bool kIsInternal = true;

  explicit ReplaySaver(ActorRef<ReplayTable> table) : table_(std::move(table)) {}

  // It saves in a callback, because a handler that took as long would be reported as stalled.
  Future<void> handle(SaveTo request, Context& context) {
    auto deferred = context.defer<void>();
    promise_ = std::move(deferred.promise);
    deadline_ = Clock::now() + context.deadline().length();
    ContextAccess::put_off(context, kNoWait, [this, &context, path = std::move(request.path)] {
      const auto saved = save(path, context);
      if (saved.is_ok()) promise_.reply();
      if (saved.is_err()) promise_.fail(failed_save(path, saved.error()));
      context.stop();
    });
    return std::move(deferred.future);
  }

 private:
  Result<void> check_is_wanted(const Context& context) const {
    if (promise_.is_cancelled() || context.is_cancelled()) {
      return Error(ErrorKind::cancelled, "the save was cancelled");
    }
    if (Clock::now() < deadline_) return {};
    return Error(ErrorKind::timed_out, "the save timed out");
  }

  template <class T>
  Result<T> await(Future<T> future, const Context& context) const {
    while (true) {
      if (auto wanted = check_is_wanted(context); wanted.is_err()) {
        future.cancel();
        return std::move(wanted).error();
      }
      auto reply = future.get(kCancelCheckPeriod);
      if (reply.is_ok() || reply.error().kind() != ErrorKind::timed_out) return reply;
    }
  }

  Result<void> save(const std::string& path, Context& context) const {
    const auto least_size = BATON_TRY(await(table_.ask(Saves::Begin{context.self()}), context));
    const Saves::Next request{context.self().id()};
    auto coming = table_.ask(request);
    const auto next = [&]() -> Result<FilePiece> {
      FilePiece piece = BATON_TRY(await(std::move(coming), context));
      if (!piece.is_header()) coming = table_.ask(request);  // It is made while this is written.
      return piece;
    };
    BATON_TRY(write_pieces(path, least_size, next, [&] { return check_is_wanted(context); }));
    // The save stands, whatever has become of the table.
    static_cast<void>(table_.ask(Saves::Done{request.saver}).get(kDonePatience));
    return {};
  }

  ActorRef<ReplayTable> table_;
  Promise<void> promise_;
  Deadline deadline_;
};

}  // namespace

Error failed_save(const std::string& path, const Error& cause) {
  return cause.context("cannot save the replay to " + in_quotes(path));
}

Result<std::string> absolute_path(const std::string& path) {
  if (path.empty() || path.find('\0') != std::string::npos) {
    return Error(ErrorKind::invalid_argument, "a path cannot be empty or contain a NUL");
  }
  std::error_code failure;
  const auto absolute = std::filesystem::absolute(path, failure);
  if (failure) return system_error("find the current directory", failure.value());
  return absolute.string();
}

Result<void> write_pieces(const std::string& path, std::uint64_t least_size,
                          FunctionRef<Result<FilePiece>()> next,
                          FunctionRef<Result<void>()> check) {
  auto pending = BATON_TRY(PendingFile::create(path, least_size));
  std::uint64_t started = 0;
  while (true) {
    const FilePiece piece = BATON_TRY(next());
    BATON_TRY(pending.file().write_at(piece.position, piece.bytes));
    if (piece.is_header()) break;
    if (piece.position >= started + kWriteBehindBytes) {
      ::sync_file_range(pending.file().get(), static_cast<off_t>(started), kWriteBehindBytes,
                        SYNC_FILE_RANGE_WRITE);
      started += kWriteBehindBytes;
    }
  }
  BATON_TRY(pending.flush());  // Which may take long enough for the caller to give up.
  BATON_TRY(check());
  return pending.publish();
}

Result<RunningSave> start_save(const ActorRef<ReplayTable>& table, const std::string& path,
                               Timeout timeout) {
  SaveTo request{BATON_TRY(absolute_path(path))};
  const auto saver =
      BATON_TRY(BATON_TRY(node_of(table))
                    .spawn<ReplaySaver>({.name = "Replay saver", .dedicated_thread = true}, table));
  return RunningSave{saver, saver.ask(std::move(request), timeout)};
}

}  // namespace baton::detail::replay
