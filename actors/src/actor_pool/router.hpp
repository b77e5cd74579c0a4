#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <optional>

#include "actors/src/actor_pool/roster.hpp"

namespace baton::detail::actor_pool {

/// What a ref to a pool points at. It is in the node of the members' supervisor, as their own
/// mailboxes are, and has no thread. Mail waits here only while no member can take it.
///
///     any sender --> Router --> Dispatch --> the least busy incarnation
///                      |            `------> every member's SupervisedRef --> its incarnation
///                      `-----> Resizer
///
/// It passes the orders to end on to the supervisor, and ends when that has.
class Router final : public PoolMailbox {
 public:
  /// It has the mailbox's settings of `options`.
  static std::shared_ptr<Router> create(Messaging& messaging, const SpawnOptions& options,
                                        StrongRefPtr supervisor);
  Router(Messaging& messaging, const SpawnOptions& options, StrongRefPtr supervisor);

  /// Call it once, after `open`.
  void begin();
  /// It is killed when the pool ends.
  void set_resizer(StrongRefPtr resizer);

  [[nodiscard]] Roster& roster() noexcept { return *roster_; }
  /// Null once it has ended.
  [[nodiscard]] StrongRefPtr resizer();

  void note_member_available() override;
  void note_member_ended() override;

  /// Why it would not take `envelope`. While it drains it takes only its members' mail.
  [[nodiscard]] std::optional<Error> objection_to(const Envelope& envelope);
  Result<bool> try_send(EnvelopeOffer offered) override;
  void deliver(EnvelopePtr envelope) override;

  /// For those who follow waits: a member that has to go on before this can, if there is one.
  [[nodiscard]] StrongRefPtr destination() override;
  [[nodiscard]] MailboxStatus status(bool recheck) override;

  void obey(Command command) override;
  void abort(Reason reason) override;

 private:
  [[nodiscard]] std::shared_ptr<Router> self() {
    return std::static_pointer_cast<Router>(shared_from_this());
  }
  [[nodiscard]] bool is_from_member(const Envelope& envelope);
  /// Drains it once it has no work.
  void on_unreferenced() override;
  void drain();
  /// Takes no more mail, passes none on, and gives the supervisor `order`.
  void halt(const Reason& reason, Command::Order order);
  void finish(Reason reason) override;

  StrongRefPtr supervisor_;
  std::shared_ptr<Roster> roster_ = std::make_shared<Roster>();
  std::shared_ptr<Target> dispatch_;
  std::atomic<bool> is_draining_{false};

  std::mutex state_mutex_;
  bool is_finished_ = false;
  StrongRefPtr resizer_;
  std::optional<Reason> verdict_;  // A failure, which stands in place of the supervisor's reason.
};

}  // namespace baton::detail::actor_pool
