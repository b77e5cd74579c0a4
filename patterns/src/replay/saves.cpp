#include "patterns/src/replay/saves.hpp"

#include <fmt/core.h>

#include <chrono>

namespace baton::detail::replay {
namespace {

/// A saver that takes nothing for so long loses its turn, if anybody is waiting for it.
constexpr int kMostSilentSeconds = 10;

}  // namespace

Future<std::uint64_t> Saves::begin(const Begin& request, Context& context) {
  auto [promise, future] = context.defer<std::uint64_t>();
  context.monitor(request.saver);
  turns_.push_back({request.saver.id(), std::move(promise)});
  if (!snapshot_) start_turn(context);
  return std::move(future);
}

Result<FilePiece> Saves::next(Next request, Context& context) {
  if (!snapshot_ || turns_.front().saver != request.saver) {
    return Error(ErrorKind::closed,
                 fmt::format("the replay has given up this save: it has been restarted, or the "
                             "save wrote nothing for {} s while others waited",
                             kMostSilentSeconds));
  }
  silent_seconds_ = 0;
  auto piece = snapshot_->take_piece();
  on_progress_(context);
  return piece;
}

void Saves::end(ActorId saver, Context& context) {
  const bool has_turn = snapshot_ && turns_.front().saver == saver;
  std::erase_if(turns_, [&](const Turn& turn) { return turn.saver == saver; });
  if (!has_turn) return;
  snapshot_.reset();
  context.cancel(check_);
  if (!turns_.empty()) start_turn(context);
  on_progress_(context);
}

void Saves::start_turn(Context& context) {
  snapshot_.emplace(contents_);
  silent_seconds_ = 0;
  check_ = context.every(std::chrono::seconds(1), [this](Context& at) { check_on_saver(at); });
  turns_.front().promise.reply(snapshot_->least_size());
}

// It counts ticks, because time also passes while this process is stopped.
void Saves::check_on_saver(Context& context) {
  const bool is_awaited = is_behind() || turns_.size() > 1;
  if (++silent_seconds_ >= kMostSilentSeconds && is_awaited) end(turns_.front().saver, context);
}

}  // namespace baton::detail::replay
