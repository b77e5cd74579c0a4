#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>

#include "actors/src/work_queue/inbox.hpp"

namespace baton::detail::work_queue {

/// How long past its timeout a call waits for an answer that the broker is sure to give.
inline constexpr std::chrono::seconds kRoundTrip{1};

/// Whether `error` is what a client gives once its broker has ended.
[[nodiscard]] bool is_broker_gone(const Error& error);

/// One connection to a queue's broker, which any threads of a process may share. Calls fail with
/// `closed` once the broker has ended, and those that wait fail as any wait may.
class Client {
 public:
  /// Makes each wait. A binding's may call `attempt` for one slice after another, and throw.
  using Wait = Result<void> (*)(Timeout timeout, FunctionRef<Result<void>(Timeout)> attempt);

  /// Sends `kConnect` to the broker, or to a mailbox that passes it on.
  static Result<std::unique_ptr<Client>> connect(const StrongRefPtr& to, Wait wait);

  Client(std::shared_ptr<Inbox> inbox, std::shared_ptr<ReplySlot> reply, Wait wait)
      : inbox_(std::move(inbox)), reply_(std::move(reply)), wait_(wait) {}
  Client(const Client&) = delete;
  Client& operator=(const Client&) = delete;
  ~Client();

  [[nodiscard]] bool inherited() const noexcept { return inbox_->inherited(); }
  /// Used in its place in a forked child.
  [[nodiscard]] Replacement<Client>& replacement() noexcept { return replacement_; }
  [[nodiscard]] Runtime& runtime() const noexcept { return inbox_->runtime(); }

  /// It has to succeed once before any call below.
  Result<void> await_admission(Timeout timeout);
  [[nodiscard]] const Counters& counters() const noexcept { return *counters_; }

  /// Counts one more item, which `send_reserved` has to send. `timed_out` while the queue is full.
  Result<void> reserve(Timeout timeout);
  /// Waits only for the link to the broker. A failure leaves `item` whole, and frees its place.
  Result<void> send_reserved(Envelope& item, Timeout timeout);

  /// Null after the last item of a stream that has finished. `timed_out` while the queue is empty.
  Result<EnvelopePtr> take(Timeout timeout);
  /// A descriptor that becomes readable when `take` would not wait. Each call starts that anew.
  Result<int> watch();
  /// Whether the queue has an item, which another may take first, or `take` has its end to report.
  [[nodiscard]] bool is_ready() const;
  /// For an `Inbox::Reader`: has the broker offer the next item, which the inbox then announces.
  void want_item();
  [[nodiscard]] Inbox& inbox() const noexcept { return *inbox_; }

  /// False if no task is unfinished.
  Result<bool> finish_task();
  /// Waits until none is, and says how many have been abandoned since the last call.
  Result<std::uint64_t> await_tasks();
  /// The tasks that this client has taken may yet be finished by another.
  void close_cleanly() noexcept;

  /// Names this client for `last_taken_by`. Zero is no mark.
  void set_mark(std::uint32_t mark) noexcept { own().mark = mark; }
  /// For a mark whose clients' processes have ended, and which it forgets. Among these stamps is
  /// that of the last item that each took, wherever it died. The others were taken by it earlier.
  Result<Stamps> last_taken_by(std::uint32_t mark);

 private:
  Result<void> read_admission();
  [[nodiscard]] ClientCounters& own() const noexcept { return counters_->client(index_); }
  [[nodiscard]] Result<void> check_open() const;
  bool try_reserve();
  void unreserve();
  void pass_on_room();
  Result<EnvelopePtr> await_offer(Timeout timeout);

  /// Until `check` says true, after which it is not called again.
  Result<void> await(Timeout timeout, Scheduler::Check check);
  /// Asks to be woken at the next of `events`. Check once more afterwards.
  void expect(Events events);
  /// After a change of the counters: has the broker wake the clients that await `events`.
  void announce(Events events);
  void announce_want();

  std::shared_ptr<Inbox> inbox_;
  std::shared_ptr<ReplySlot> reply_;
  Wait wait_;
  Replacement<Client> replacement_;
  std::atomic<std::uint64_t> abandoned_seen_{0};

  std::once_flag admission_read_;  // The rest is set then.
  Result<void> admitted_;
  StrongRefPtr broker_;
  std::optional<Counters> counters_;
  std::uint32_t index_ = 0;
};

}  // namespace baton::detail::work_queue
