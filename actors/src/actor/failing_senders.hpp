#pragma once

#include <string_view>
#include <vector>

#include "actors/src/mailbox/target.hpp"

// Senders that go because their actor or program fails, in a process that lives to say so.

namespace baton::detail::channels {

/// Why an actor that has not failed loses the senders that it is dropping.
enum class Dropping : std::uint8_t { none, restarted, given_up, cancelled };
[[nodiscard]] std::string describe(Dropping dropping);

/// Cuts off the stream of `sender`, whose holder `what_happened`, as in "was killed". The holder is
/// the calling thread's actor, or else this process.
void report_lost_sender(const StrongRefPtr& sender, std::string_view what_happened);
/// The same for every sender that a node has, among its mailboxes and its `proxies`.
void report_all_senders_lost(Messaging& messaging, std::span<const std::shared_ptr<Target>> proxies,
                             std::string_view what_happened);

/// Call it as a handle to a sender is destroyed. If that is because the calling thread's actor has
/// failed or been killed, or is `Dropping` it, the sender is lost.
void note_dropped_sender(const StrongRefPtr& sender) noexcept;

/// The senders of the message that an actor is handling. Only that actor's thread may use it.
class SendersInHand {
 public:
  /// For a process's own actor. Should it die, these are lost even if its successor gets them too.
  void note(Runtime& runtime, Envelope& envelope);
  /// For a sender that an exception has destroyed, and which is lost unless that is caught.
  void keep_unwound(StrongRefPtr sender) { unwound_.push_back(std::move(sender)); }
  /// For an exception of another language's, until the handler is over.
  void begin_unwinding() noexcept { is_unwinding_ = true; }
  [[nodiscard]] bool is_unwinding() const noexcept;
  /// The handler has gone on, so the exception was caught.
  void release_unwound() noexcept { unwound_.clear(); }

  /// For a message that stays in hand: what was noted stays so until it is given to `forget`.
  [[nodiscard]] std::vector<std::uint64_t> keep();
  void forget(Runtime& runtime, const std::vector<std::uint64_t>& keys);

  [[nodiscard]] bool empty() const noexcept {
    return noted_.empty() && !is_unwinding_ && unwound_.empty();
  }
  /// The handler is over.
  void settle(Runtime& runtime, bool has_failed);

 private:
  void publish(Runtime& runtime) const;

  std::vector<StrongRefPtr> unwound_;
  std::vector<std::uint64_t> noted_;
  std::vector<std::uint64_t> kept_;
  bool is_unwinding_ = false;
};

}  // namespace baton::detail::channels
