#pragma once

#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "actors/src/channels/history.hpp"
#include "actors/src/mailbox/mailbox.hpp"

namespace baton::detail::channels {

/// Asks a hub to feed a mailbox with its messages, from a number on. The `type` of each envelope
/// that then arrives is that message's number.
using Subscription = std::pair<AnyRef, std::uint64_t>;

/// A watch or a broadcast in the node that made it. Every receiver, wherever it is, has a strong
/// ref to the hub. Senders have strong refs to its inlet, a second mailbox, so that each side is
/// counted apart.
class Hub final : public Mailbox {
 public:
  struct StrongRefs {
    StrongRefPtr inlet;
    StrongRefPtr hub;
  };

  static Result<StrongRefs> create(Kind kind, const std::shared_ptr<History>& history,
                                   std::uint32_t capacity);

  Hub(Kind kind, std::shared_ptr<History> history, std::uint32_t capacity);

  [[nodiscard]] const std::shared_ptr<History>& history() const noexcept { return history_; }

  void abort(Reason reason) override;

 private:
  class Feed;
  class Inlet;
  using Feeds = std::vector<std::shared_ptr<Feed>>;

  void attend() override;
  void on_unreferenced() override;
  void finish(Reason reason) override;

  void add_feed(StrongRefPtr to, std::uint64_t from);
  void remove_feed(const std::shared_ptr<Feed>& feed);
  [[nodiscard]] std::shared_ptr<const Feeds> feeds();
  void wake_feeds();
  void close_inlet();
  void finish_if_all_is_fed();

  std::shared_ptr<History> history_;
  std::weak_ptr<Inlet> inlet_;
  std::atomic<bool> leaving_{false};

  std::mutex feeds_mutex_;
  std::shared_ptr<const Feeds> feeds_ = std::make_shared<Feeds>();  // Replaced, never changed.
};

/// A receiver on the wire: a strong ref to its hub, and the number of its next message.
using Place = std::pair<AnyRef, std::uint64_t>;

}  // namespace baton::detail::channels
