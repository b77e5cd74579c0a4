#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "actors/src/mailbox/mailbox.hpp"

namespace baton::detail::channels {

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
  StreamMailbox(Messaging& messaging, Profile profile, std::shared_ptr<Target> upstream);

  void obey(Command command) override;
  /// For its node's shutdown, which cuts off the senders that other nodes still have.
  void abort(Reason reason) override;

  /// For items that the receiver will never get.
  void cut_off(std::string why);
  /// Why the stream is cut off, or nothing.
  [[nodiscard]] std::string cut();
  /// The same for a receiver in another node, which does not know of this one's shutdown.
  [[nodiscard]] std::string cut_downstream();

  /// Whether it is a later one.
  [[nodiscard]] bool has_upstream() const noexcept { return upstream_ != nullptr; }

 protected:
  /// Whether its node has shut down while items could still come.
  [[nodiscard]] bool has_left_early() const noexcept { return has_left_early_; }

 private:
  void on_unreferenced() final;
  void hear(StreamNews news);
  void on_upstream_ended();
  /// Needs the lock.
  [[nodiscard]] bool is_replaced(const StreamNews& loss) const;

  std::shared_ptr<Target> upstream_;
  std::mutex news_mutex_;
  std::vector<StreamNews> losses_;
  std::set<ActorId> replaced_;
  bool has_heard_end_ = false;
  std::atomic<bool> has_left_early_{false};
};

/// Tells the mailbox that `downstream` strong refs that it has been sent all that it will be.
void send_end(const StrongRefPtr& downstream, std::string cut);

/// Such as `"Loader" (pid 4711)`.
std::string name_of_process(const Runtime& runtime);

}  // namespace baton::detail::channels
