#pragma once

#include <atomic>
#include <mutex>
#include <optional>

#include "actors/src/mailbox/forwarder.hpp"
#include "actors/src/supervision/membership.hpp"

namespace baton::detail {

/// What a ref to a supervised child points at. It outlasts the child's incarnations, and passes
/// mail and orders on to the current one.
class SupervisedRef final : public Forwarder {
 public:
  /// It has the mailbox's settings of the child's `options`.
  SupervisedRef(Messaging& messaging, const SpawnOptions& options, const std::string& name);

  /// Lets mail flow to `incarnation`. False if the child has been dismissed meanwhile.
  bool attach(StrongRefPtr incarnation);
  /// Has mail wait for the next incarnation, and gives the current one, if any.
  StrongRefPtr pause();
  /// Undoes that. False if there is no incarnation that still takes mail.
  bool resume();
  /// The incarnation has ended, or is given up. If the child has been dismissed, so does this, for
  /// that `reason`, unless it is draining and has had messages back.
  void vacate(Reason reason);

  /// Makes it a member of a pool. Call it at most once.
  void join(std::shared_ptr<Membership> membership);
  void take_back(MailQueue messages) override;
  /// Its own, or its pool's.
  [[nodiscard]] bool is_awaited_by_mail();

  [[nodiscard]] Traffic traffic() override;
  void count_restart() noexcept;

  /// It stops after the later children of the supervisor with that number.
  void order_by(std::uint64_t supervisor) noexcept { ordered_by_ = supervisor; }
  [[nodiscard]] MailboxStatus status(bool recheck) override;

  void obey(Command command) override;
  void abort(Reason reason) override;
  void finish(Reason reason) override;

 private:
  void before_passing_on(Envelope& envelope, const Target& to) override;
  void on_emptied() override;
  void on_unreferenced() override {}

  /// Makes the current incarnation the last, and gives it `order`. With none, ends at once.
  void dismiss(Command::Order order);

  std::atomic<bool> draining_{false};
  std::atomic<std::uint64_t> restarts_{0};
  std::atomic<std::uint64_t> ordered_by_{0};
  std::shared_ptr<Membership> own_membership_;
  std::atomic<Membership*> membership_{nullptr};
  std::mutex state_mutex_;
  StrongRefPtr incarnation_;
  std::optional<Command::Order> dismissal_;
  std::optional<Reason> verdict_;  // A link's failure, which stands in place of any other reason.
};

}  // namespace baton::detail
