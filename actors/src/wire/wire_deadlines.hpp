#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <unordered_map>

#include "actors/src/mailbox/ask_deadline.hpp"
#include "actors/src/runtime/timers.hpp"

namespace baton::detail {

class InFrame;
class OutFrame;

/// The deadlines of the asks that cross one link or bridge.
///
/// Between nodes that read the same clock a deadline travels as a time, so it passes while its
/// frame is unread too. Otherwise it travels as the time that is left.
class WireDeadlines {
 public:
  /// What a frame says of a deadline.
  struct Stated {
    Deadline time = kNever;
    std::uint64_t number = 0;  ///< Names an open deadline, for the frames that shorten it.
  };

  WireDeadlines(const Timers& timers, bool is_on_this_host) noexcept
      : timers_(timers), is_on_this_host_(is_on_this_host) {}

  // Any thread may call these.

  [[nodiscard]] Stated state(const AskDeadline& deadline);
  void add_to(OutFrame& message, Stated stated) const;
  /// Makes `frame` the news that an open deadline has become sooner.
  void write_news(OutFrame& frame, Stated stated) const;

  // These are for the thread that reads the frames.

  /// Null if the message has none.
  [[nodiscard]] std::shared_ptr<AskDeadline> read(InFrame& message);
  /// Does nothing if the ask has been answered.
  void shorten(InFrame& news);

 private:
  void write(OutFrame& frame, Stated stated, bool is_news) const;
  /// 0 for a clock that the other side cannot be known to share.
  [[nodiscard]] std::uint64_t clock() const;

  const Timers& timers_;
  bool is_on_this_host_;
  std::atomic<std::uint64_t> last_number_{0};
  std::unordered_map<std::uint64_t, std::weak_ptr<AskDeadline>> open_;
  std::size_t prune_at_ = 0;
};

}  // namespace baton::detail
