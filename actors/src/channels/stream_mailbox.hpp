#pragma once

#include <fmt/core.h>

#include <algorithm>
#include <atomic>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "actors/src/mailbox/lost_senders.hpp"
#include "actors/src/mailbox/mailbox.hpp"

namespace baton::detail::channels {

/// Such as `"Loader" (pid 4711)`.
inline std::string name_of_process(const Runtime& runtime) {
  return describe(EndedNode::of(*runtime.transport().self()));
}

/// A mailbox that a channel's items come to, which knows whether its stream has finished or is cut
/// off. It finishes when no more can come.
///
///     senders ----> first mailbox ----> a later one, in the receiver's node
///        `- loss, replaced -^    `- end ----^
///
/// The first is cut off if a sender is lost and not replaced. A later one is cut off unless the
/// node upstream says that the stream has finished, or has shut down with nothing to say.
class StreamMailbox : public Mailbox {
 public:
  /// `upstream` is null for the first, and otherwise ends when the node upstream does.
  StreamMailbox(Messaging& messaging, Profile profile, std::shared_ptr<Target> upstream)
      : Mailbox(messaging, std::move(profile)), upstream_(std::move(upstream)) {}

  void obey(Command command) override {
    if (command.order != Command::Order::news) return Mailbox::obey(std::move(command));
    hear(std::move(command.news));
  }

  /// For its node's shutdown, which cuts off the senders that other nodes still have.
  void abort(Reason reason) override {
    if (!is_closed()) {
      const auto holders =
          runtime().transport().ledger().holders_of_token(token_id(), profile().id.number);
      messaging().lost_senders.tell_of(holders.lost, *this);
      const std::scoped_lock lock(news_mutex_);
      has_left_early_ = upstream_ ? !has_heard_end_ : holders.is_lent;
    }
    finish(std::move(reason));
  }

  /// For items that the receiver will never get.
  void cut_off(std::string why) {
    hear({.kind = StreamNews::Kind::loss, .is_final = true, .text = std::move(why)});
  }

  /// Why the stream is cut off, or nothing.
  [[nodiscard]] std::string cut() {
    constexpr std::size_t kMostNamed = 3;
    const std::scoped_lock lock(news_mutex_);
    std::string text;
    for (std::size_t index = 0; index < std::min(losses_.size(), kMostNamed); ++index) {
      text += (index == 0 ? "" : "; ") + losses_[index].text;
    }
    return losses_.size() > kMostNamed ? text + "; and more" : text;
  }

  /// The same for a receiver in another node, which does not know of this one's shutdown.
  [[nodiscard]] std::string cut_downstream() {
    auto text = cut();
    if (!text.empty() || !has_left_early_) return text;
    return fmt::format("it ran through {}, which shut down while a sender was open",
                       name_of_process(runtime()));
  }

  /// Whether it is a later one.
  [[nodiscard]] bool has_upstream() const noexcept { return upstream_ != nullptr; }

 protected:
  /// Whether its node has shut down while items could still come.
  [[nodiscard]] bool has_left_early() const noexcept { return has_left_early_; }

 private:
  void on_unreferenced() final {
    std::unique_lock lock(news_mutex_);
    const bool is_known = !upstream_ || has_heard_end_;
    lock.unlock();
    if (is_known) return finish({});
    caf_actor().monitor(upstream_->watchable(),
                        [this, keep = shared_from_this()] { on_upstream_ended(); });
  }

  void hear(StreamNews news) {
    // Each item that cannot be passed on adds one, and the error names only the first few.
    constexpr std::size_t kMostFinalLosses = 64;
    const auto sender = std::move(news.sender);
    const bool is_end = news.kind == StreamNews::Kind::end;
    if (is_end) news.is_final = true;
    {
      const std::scoped_lock lock(news_mutex_);
      has_heard_end_ |= is_end;
      if (news.kind == StreamNews::Kind::replaced) {
        replaced_.insert(news.who);
        std::erase_if(losses_, [&](const StreamNews& loss) { return is_replaced(loss); });
      } else if (!news.text.empty() && (news.is_final || !upstream_) && !is_replaced(news)) {
        const bool is_known = std::ranges::any_of(losses_, [&](const StreamNews& loss) {
          return loss.is_final == news.is_final && loss.who.node == news.who.node &&
                 (loss.text == news.text || news.who.number == 0) && loss.who.node != 0;
        });
        const auto finals = std::ranges::count_if(losses_, &StreamNews::is_final);
        if (!is_known && std::cmp_less(finals, kMostFinalLosses))
          losses_.push_back(std::move(news));
      }
    }
    if (is_end && !is_referenced()) finish({});
  }

  void on_upstream_ended() {
    std::unique_lock lock(news_mutex_);
    const bool is_known = has_heard_end_;
    lock.unlock();
    if (!is_known) cut_off(messaging().lost_senders.cut_by_end_of(*upstream_));
    finish({});
  }

  /// Needs the lock.
  [[nodiscard]] bool is_replaced(const StreamNews& loss) const {
    return !loss.is_final &&
           (replaced_.contains(loss.who) || replaced_.contains({.node = loss.who.node}));
  }

  std::shared_ptr<Target> upstream_;
  std::mutex news_mutex_;
  std::vector<StreamNews> losses_;
  std::set<ActorId> replaced_;
  bool has_heard_end_ = false;
  std::atomic<bool> has_left_early_{false};
};

/// Tells the mailbox that `downstream` strong refs that it has been sent all that it will be.
inline void send_end(const StrongRefPtr& downstream, std::string cut) {
  downstream->target()->obey({.order = Command::Order::news,
                              .news = {.kind = StreamNews::Kind::end, .text = std::move(cut)}});
}

}  // namespace baton::detail::channels
