#pragma once

#include <memory>
#include <mutex>
#include <optional>

#include "actors/src/binding/binding.hpp"
#include "baton/detail/fd.hpp"
#include "python/src/multiprocessing/tally.hpp"

namespace baton::python::mp {

/// Where a queue's offers to one process wait. It closes when the queue's home lets go of it.
class Inbox final : public detail::Mailbox {
 public:
  explicit Inbox(detail::Messaging& messaging);

  /// No offer comes before this call, or is looked at after `leave`.
  void use(Slot& slot);
  void leave();

  /// Takes the next message, or is null if none is on offer.
  detail::EnvelopePtr take();
  /// The same, but otherwise lets the home see that one is wanted, and says if that is news.
  detail::EnvelopePtr take_or_want(bool& is_news);
  [[nodiscard]] detail::Notifier& changed() noexcept { return changed_; }

  // Each thread calls these around its calls of `take_or_want`.
  void add_waiter();
  void remove_waiter();
  /// Stops wanting, unless it is too late and an offer is on its way.
  [[nodiscard]] bool withdraw();

  /// Wants a message, and gives a descriptor that is readable once one has been offered.
  Result<int> watch(bool& is_news);

 private:
  void attend() override;
  void on_unreferenced() override { finish({}); }
  void finish(Reason reason) override;

  // These need the lock.
  bool has_offer();
  detail::EnvelopePtr take_offer();
  bool want();

  detail::Notifier changed_;
  std::mutex offers_mutex_;
  Slot* slot_ = nullptr;
  detail::MailQueue offers_;
  detail::EnvelopePtr first_;  // Comes before `offers_`.
  int waiters_ = 0;
  std::optional<detail::EventFd> fd_;
  bool is_watched_ = false;
};

}  // namespace baton::python::mp
