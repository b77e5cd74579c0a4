#pragma once

#include <cstdint>
#include <functional>
#include <mutex>
#include <string>

#include "baton/channel.hpp"

namespace baton::detail::collectives {

/// The numbers travel between processes and never change.
enum class ControlKind : std::uint8_t {
  step = 0,  ///< The sender has reached the next step. At an operation's first, `text` is its call.
  closing = 1,  ///< It has reached the last, and needs nothing more.
  refusal = 2,  ///< In place of the first: it cannot begin, because of `error` and `text`.
  failure = 3,  ///< It takes no more steps, because of `error` and `text`.
  leaving = 4,  ///< It has left.
  death = 5,    ///< Made by this rank's own monitor.
  contact = 6,  ///< It is regrouping, and `text` is how to reach it in the new group.
  moved = 7,    ///< It is in the last new group that all had reached, and regroups from there.
};

/// What one rank tells another.
struct ControlMessage {
  ControlKind kind = ControlKind::step;
  std::int32_t from = 0;
  /// How many operations the sender has seen to their end.
  std::uint64_t finished = 0;
  ErrorKind error = ErrorKind::closed;
  std::string text;
  /// For shared memory: what the receiver is to read before its next step.
  Tensor piece;
  /// Whether that is a copy which nobody else uses, so that the receiver may write over it.
  bool is_scratch = false;
};
BATON_MESSAGE_NAMED(ControlMessage, "baton.GroupNote", kind, from, finished, error, text, piece,
                    is_scratch)

/// Ends a wait that is inside another library, and so hears no message.
class AbortSignal {
 public:
  /// From any thread. It stays triggered.
  void trigger() {
    const std::scoped_lock lock(mutex_);
    is_triggered_ = true;
    if (wake_) wake_();
  }

  /// Has `wake` called once it is triggered, even now. The one before is not called after this.
  void set(std::function<void()> wake) {
    const std::scoped_lock lock(mutex_);
    wake_ = std::move(wake);
    if (is_triggered_ && wake_) wake_();
  }

 private:
  std::mutex mutex_;
  std::function<void()> wake_;
  bool is_triggered_ = false;
};

}  // namespace baton::detail::collectives
