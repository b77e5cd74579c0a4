#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "actors/src/actor_pool/roster.hpp"

namespace baton::detail::actor_pool {

/// The destination of a pool's router. It gives each message to the least busy member, or one that
/// is for all to each. Only the router's attendant sends to it.
class Dispatch final : public Target {
 public:
  Dispatch(Messaging& messaging, Profile profile, std::shared_ptr<Roster> roster,
           std::weak_ptr<Waker> router);

  Result<bool> try_send(EnvelopeOffer offered) override;
  Result<bool> try_send_past_capacity(EnvelopeOffer offered) override { return try_send(offered); }
  void obey(Command /*command*/) override {}
  [[nodiscard]] std::uint32_t backlog() override { return 0; }
  void withdraw_ask(AskId ask) override;
  void expect_room() override;

 private:
  struct Choice {
    const Member* member = nullptr;
    StrongRefPtr incarnation;
  };

  [[nodiscard]] std::shared_ptr<Peer> host() override { return nullptr; }
  [[nodiscard]] std::optional<StorageRef> revive() override { return std::nullopt; }

  /// Of those that are not `without_room_`. No member if there is none.
  [[nodiscard]] Choice least_busy(const Members& members, const Envelope& envelope) const;

  std::shared_ptr<Roster> roster_;
  std::weak_ptr<Waker> router_;
  std::size_t next_rank_ = 0;  // The first among equals.
  std::vector<bool> without_room_;
};

}  // namespace baton::detail::actor_pool
