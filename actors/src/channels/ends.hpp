#pragma once

#include <atomic>
#include <chrono>
#include <string>

#include "actors/src/mailbox/target.hpp"
#include "baton/detail/channel_ends.hpp"

// What the ends of all kinds of channel have in common.

namespace baton::detail::channels {

/// How long a node that is shutting down waits for receivers elsewhere to take what it has for
/// them.
inline constexpr std::chrono::seconds kLinger{1};

/// A strong ref to a mailbox called `name`, or else a `type_mismatch`.
Result<StrongRefPtr> read_end(const Reader& reader, const std::string& name);

/// Whether `runtime` can make a channel of that capacity.
Result<void> check_opening(const Runtime& runtime, std::uint32_t capacity);

Error moved_from();
/// What a receiver gets after the last item. `cut` says why the stream is cut off, if it is.
Error end_of_stream(const std::string& cut);
Error taken_over();

/// Waits for `check`, which `notifier` announces and which is not called again once it says true.
/// The wait is listed as one for an item from `listed`, if that is given.
Result<void> await_message(Runtime& runtime, Notifier& notifier, Patience patience,
                           FunctionRef<bool()> check, Target* listed = nullptr);

/// Sends `envelope` when there is room, without waiting for that. Drops it if `to` closes first.
void send_eventually(StrongRefPtr to, EnvelopePtr envelope);

/// Lets one thread at a time do a piece of work, and has no other wait: the one at work does it
/// once more instead. The work may ask for itself.
class SerialRun {
 public:
  void run(FunctionRef<void()> work) {
    if (asked_++ != 0) return;
    for (int asked = 1; asked != 0; asked = (asked_ -= asked)) work();
  }

 private:
  std::atomic<int> asked_{0};
};

}  // namespace baton::detail::channels
