#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "actors/src/mailbox/mailbox.hpp"
#include "actors/src/mailbox/pending_sends.hpp"

namespace baton::detail {

/// A mailbox that passes its mail on, unopened and in each sender's order, to a destination that
/// can change. Without one, mail waits. It has no thread: whoever brings mail, or makes room, moves
/// it along.
class Forwarder : public Mailbox, public Waker {
 public:
  using Mailbox::Mailbox;

  [[nodiscard]] StrongRefPtr destination() override;

  /// Takes messages that a destination, which has closed, never began. They go to the next one
  /// ahead of all others, and in the order of these calls. Any thread may call it, with no lock.
  virtual void take_back(MailQueue messages);

  /// Soon fails the asks from `sender` that it has not passed on, which are then never run.
  void fail_asks_from(SenderTag sender, Error error);

  void withdraw_ask(AskId ask) override;

  [[nodiscard]] bool has_mail() { return !is_empty() || held_ != 0; }

  void wake() override { poke(); }
  /// What has been taken back, or waits for room in the destination, counts as queued.
  [[nodiscard]] Traffic traffic() override;

 protected:
  void attend() override;

  /// With null, mail waits. A destination that turns out to be closed is given up in the same way,
  /// and the message that found it so waits for the next. Once it holds no lock, the caller calls
  /// `poke` and drops the result.
  [[nodiscard]] StrongRefPtr exchange_destination(StrongRefPtr destination);

  /// Answers once all that has been sent to it by now, from any node, has been passed on.
  void flush(Responder responder);

  /// Called by the attendant: tells whoever it may have passed that cancelled ask on to.
  virtual void pass_on_withdrawal(AskId ask);

  /// Called before each attempt to pass `envelope` on.
  virtual void before_passing_on(Envelope& /*envelope*/, const Target& /*to*/) {}
  /// Called, one call at a time, whenever all that was queued has been passed on.
  virtual void on_emptied() {}

  /// Ends it, and gives up what has not been passed on, or comes back later.
  void finish(Reason reason) override;

 private:
  /// The destination. If that is open, what was taken back is now first in line.
  StrongRefPtr line_up();
  /// Moves the next mail into the line, unless `paused`. False once it is no longer attended.
  bool take_next(bool paused);
  /// False when the first in line has to wait.
  bool pass_on_first(const StrongRefPtr& to);
  [[nodiscard]] bool is_admitted(const Mail& mail) const;
  /// While the first in line has to wait: puts a message from a sender that its `BoundOverride`
  /// admits in front of it. False if it is no longer attended.
  bool bring_admitted_forward();
  void give_up_line();
  void fail_unwanted_asks();
  void drop_withdrawn_asks();

  std::mutex destination_mutex_;
  StrongRefPtr destination_;
  std::weak_ptr<Target> last_destination_;  // It still has its asks during a pause.
  MailQueue returned_;
  std::vector<std::pair<SenderTag, Error>> unwanted_asks_;
  std::vector<AskId> withdrawn_;
  std::atomic<bool> has_unwanted_asks_{false};  // Of either kind.
  std::atomic<bool> is_finishing_{false};
  std::atomic<std::uint64_t> held_{0};  // In `returned_` and `line_`.

  PendingSends line_;             // Only for the attendant. Out of the mailbox, and next to go.
  bool has_new_senders_ = false;  // Likewise. Admitted since the mailbox was last searched.
};

}  // namespace baton::detail
