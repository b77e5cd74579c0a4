#pragma once

#include <mutex>
#include <optional>
#include <string>

#include "actors/src/mailbox/mailbox.hpp"
#include "actors/src/runtime/ready_fd.hpp"
#include "actors/src/work_queue/item_ring.hpp"

namespace baton::detail::work_queue {

/// Where a queue's offers to one client wait. It closes when the queue's broker lets go of it.
class Inbox final : public Mailbox {
 public:
  /// A thread has one while it calls `take_or_want`.
  class Reader {
   public:
    explicit Reader(Inbox& inbox);
    Reader(const Reader&) = delete;
    Reader& operator=(const Reader&) = delete;
    ~Reader();

   private:
    Inbox& inbox_;
  };

  explicit Inbox(Messaging& messaging);

  /// No offer comes before this call, or is looked at after `disconnect`.
  void use(const Counters& counters, std::uint32_t index);
  void disconnect();

  /// Takes the next item, or is null if none is on offer or in the ring.
  EnvelopePtr take();
  /// The same, but otherwise lets the broker see that one is wanted, and says if that is news.
  EnvelopePtr take_or_want(bool& is_news);
  /// As that, but takes nothing.
  [[nodiscard]] bool want_unless_offered();
  [[nodiscard]] Notifier& changed() noexcept { return changed_; }
  /// Stops wanting, unless it is too late and an offer is on its way.
  [[nodiscard]] bool withdraw();

  /// Wants an item, and gives a descriptor that is readable once one has been offered.
  Result<int> watch(bool& is_news);

  /// Whether every sender is gone. The queue may still have items.
  [[nodiscard]] bool has_stream_ended() const noexcept { return has_stream_ended_; }
  /// Only once it has ended: why the stream is cut off, or nothing.
  [[nodiscard]] const std::string& cut() const noexcept { return cut_; }

 private:
  void attend() override;
  void on_unreferenced() override { finish({}); }
  void finish(Reason reason) override;

  // These need the lock.
  bool has_offer();
  [[nodiscard]] bool is_wanting() const;
  [[nodiscard]] bool may_use_ring() const;
  EnvelopePtr take_next();
  void open_ring(Envelope& notice);
  bool want();

  Notifier changed_;
  std::mutex offers_mutex_;
  ClientCounters* client_ = nullptr;
  Counters::Header* header_ = nullptr;
  std::uint32_t index_ = 0;
  std::optional<ItemRing> ring_;
  std::optional<std::uint64_t> unawaited_;  // The label of an offer whose reader left too early.
  MailQueue offers_;
  int readers_ = 0;
  ReadyFd fd_;
  bool is_watched_ = false;
  std::string cut_;
  std::atomic<bool> has_stream_ended_{false};
};

}  // namespace baton::detail::work_queue
