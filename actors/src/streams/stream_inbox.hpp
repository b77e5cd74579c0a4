#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "actors/src/mailbox/mailbox.hpp"
#include "actors/src/mailbox/reply_slot.hpp"
#include "actors/src/runtime/ready_fd.hpp"
#include "actors/src/streams/stream_messages.hpp"

namespace baton::detail {

/// Where a stream's items wait for its consumer. The producer watches it, so its end, or its
/// process's, closes the generator. Like a channel's queue, it keeps its mail when it finishes. All
/// of it is thread-safe.
class StreamInbox final : public Mailbox {
 public:
  struct Opened {
    std::shared_ptr<StreamInbox> inbox;
    EnvelopePtr request;
  };

  /// Takes the content of `message`. Ask `actor` with the request, and then call `follow`.
  static Result<Opened> open_for(const StrongRefPtr& actor, EnvelopeOffer message, Timeout timeout);

  StreamInbox(const StrongRefPtr& actor, Timeout timeout);

  void follow(const std::shared_ptr<ReplySlot>& ask);

  /// An item, null at the end, or the stream's error. Empty if that is yet to come.
  using Taken = std::optional<Result<EnvelopePtr>>;
  Taken try_take();
  /// Fills `taken`, or says why the wait has ended. A stream's error may be `timed_out` too.
  Result<void> take(Timeout timeout, Taken& taken);
  /// `StreamEnd::raised` as a reply. Null if there is none, or items are still to be taken.
  [[nodiscard]] std::shared_ptr<ReplySlot> raised();
  [[nodiscard]] bool is_ready();
  [[nodiscard]] std::shared_ptr<ReplySlot> ready();
  Result<int> fd();
  /// Drops the items. The stream then fails with `why`, or without one has ended. It does nothing
  /// to a stream that has been closed, or read to its end.
  void stop_reading(std::optional<Error> why = std::nullopt);
  void close_fd();

  /// The order `probe` comes from a producer that is winding down: see `end_once_unread`.
  void obey(Command command) override;
  void finish(Reason reason) override;

 private:
  static constexpr std::uint64_t kUnknown = UINT64_MAX;

  void attend() override;
  void on_unreferenced() override { seal(); }

  void on_reply(Result<EnvelopePtr> reply);
  /// Only the first call counts.
  void note_end(StreamEnd end);
  /// Ends the stream from this side, after the items that have come.
  void fail(Error error);
  void cancel_ask();
  /// Takes no more items.
  void seal();
  [[nodiscard]] bool is_over();
  [[nodiscard]] Result<EnvelopePtr> outcome();
  void update_fd();
  /// Looks from time to time, and fails the stream once nobody is reading it.
  void end_once_unread(int looks, std::uint64_t activity);
  [[nodiscard]] std::shared_ptr<StreamInbox> self();

  std::shared_ptr<Target> source_;
  std::weak_ptr<Target> opener_;  // The actor that has asked for the stream, if one has.
  Deadline deadline_;
  Notifier changed_;
  ReadyFd fd_;
  std::atomic<std::uint64_t> items_{kUnknown};
  std::atomic<int> sleepers_{0};
  std::atomic<bool> has_end_{false};
  std::atomic<bool> is_sealed_{false};
  std::atomic<bool> is_stopped_{false};
  std::atomic<bool> has_fd_{false};
  std::atomic<bool> has_listeners_{false};
  std::atomic<bool> is_probed_{false};

  std::mutex state_mutex_;
  StrongRefPtr actor_;  // Until the end is known.
  std::weak_ptr<ReplySlot> ask_;
  std::optional<Error> error_;
  std::shared_ptr<ReplySlot> raised_;
  std::vector<std::weak_ptr<ReplySlot>> listeners_;
};

}  // namespace baton::detail
