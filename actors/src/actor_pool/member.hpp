#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <vector>

#include "actors/src/supervision/supervised_ref.hpp"

namespace baton::detail::actor_pool {

/// A pool's mailbox, as its members know it.
class PoolMailbox : public Forwarder {
 public:
  using Forwarder::Forwarder;

  virtual void note_member_available() = 0;
  virtual void note_member_ended() = 0;
};

/// How much work one member has, queued or in hand. All of its mail passes through this node, so
/// that is every sender's.
///
/// | Work | Counts until | As told by |
/// |---|---|---|
/// | an ask, and so a stream | it is answered | a reply port in front of the asker's |
/// | a tell to a process | it is finished with | the counters of its flow |
/// | a tell to an actor of this node | the same | a credit of this node's own |
class Load final : public Membership, public std::enable_shared_from_this<Load> {
 public:
  explicit Load(std::weak_ptr<PoolMailbox> router) noexcept : router_(std::move(router)) {}

  [[nodiscard]] std::uint32_t read(SupervisedRef& member) const {
    return tickets_ + tells_in_process(member);
  }
  [[nodiscard]] bool has(AskId ask);
  /// Whether it has any work but asks that nobody waits for.
  [[nodiscard]] bool is_any_wanted(SupervisedRef& member);

  void count(Envelope& envelope, const Target& incarnation) override;
  /// Undoes `count`, whichever member's it was.
  static void uncount(Envelope& envelope);

  MailQueue reroute(MailQueue messages) override;
  void note_available() override;
  void note_ended() override;
  [[nodiscard]] bool pool_has_mail() override;

 private:
  class Ticket;
  class CountedAsk;
  class CountedTell;

  [[nodiscard]] std::uint32_t tells_in_process(SupervisedRef& member) const;

  std::weak_ptr<PoolMailbox> router_;
  LightMutex mutex_;
  Ticket* first_ = nullptr;
  std::atomic<std::uint32_t> tickets_{0};
  std::atomic<bool> has_told_a_process_{false};
};

struct Member {
  [[nodiscard]] SupervisedRef& mailbox() const noexcept {
    return static_cast<SupervisedRef&>(*ref->target());
  }
  [[nodiscard]] std::uint32_t work() const { return load->read(mailbox()); }
  /// Null while it is restarting, and once it is leaving.
  [[nodiscard]] StrongRefPtr running_incarnation() const;

  StrongRefPtr ref;
  std::shared_ptr<Load> load;
  std::uint32_t rank = 0;
  std::uint32_t max_concurrency = 1;
};

using Members = std::vector<Member>;

}  // namespace baton::detail::actor_pool
