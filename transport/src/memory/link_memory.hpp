#pragma once

#include <array>
#include <atomic>
#include <cstdint>

#include "baton/result.hpp"
#include "transport/src/memory/ring.hpp"
#include "transport/src/memory/unsent_tells.hpp"

namespace baton::detail {

/// How far the receiver has come with the messages that one node sent to one mailbox. The sender
/// compares it with what it sent to know its credit, so no frame is spent on returning any.
struct CreditCounters {
  /// In `sender_waiting`, anything above this says that the link has ended.
  static constexpr std::uint32_t kSenderGone = 1U << 30;

  /// Handled, set aside, or thrown away. Tells are read first, as one that was set aside moves.
  [[nodiscard]] std::uint32_t finished() const noexcept {
    const std::uint32_t tells = tells_finished;
    return tells + others_finished;
  }

  std::atomic<std::uint32_t> taken;  ///< Out of the mailbox.
  /// Handled, or reported. If the receiver dies, the sender reports the rest as lost.
  std::atomic<std::uint32_t> tells_finished;
  std::atomic<std::uint32_t> others_finished;
  /// The sender wants to be told once so many more have been taken.
  std::atomic<std::uint32_t> sender_waiting;
};

/// How far a supervised actor has come with each message that its supervisor's node still keeps.
struct Receipts {
  enum class State : std::uint8_t { queued = 0, set_aside = 1, begun = 2 };

  /// Receipts are numbered from 1.
  static constexpr std::uint32_t kLast = 100'000;

  /// The sender wants a `room` frame when the next one is begun.
  std::atomic<std::uint32_t> sender_waiting;
  std::array<std::atomic<State>, kLast + 1> states;
};

/// What the two ends of a link share. Only the pages in use take memory.
struct LinkMemory {
  /// How many of the peer's actors and channels one node can be sending to at a time. With so
  /// many, all of this fits under a `ulimit -f` of 4 MiB.
  static constexpr std::uint32_t kMaxFlows = 115'000;

  struct Direction {
    Ring ring;
    /// Set by a receiver that ends the link and lives on, with how many tells it has read or will.
    std::atomic<std::uint32_t> is_left;
    std::atomic<std::uint64_t> tells_read;
    /// From a spawned process: its actor's unfinished tells whose senders have gone, and so cannot
    /// report them if it dies. Its parent does.
    std::atomic<std::uint32_t> orphaned_tells;
    /// The requests that the sender has cancelled lately. A frame says so too, but the receiver may
    /// come to the request before it has read that.
    std::array<std::atomic<std::uint64_t>, 512> cancelled;
    /// How many of the finished messages were only cancelled. Flows share these, for lack of room.
    std::array<std::atomic<std::uint32_t>, 256> withdrawn;
    std::array<CreditCounters, kMaxFlows> flows;
    Receipts receipts;
    UnsentTells unsent_tells;
  };

  static Result<Fd> create() { return create_shared_memory("baton-link", sizeof(LinkMemory)); }

  /// `malformed` if `memory` cannot be a link's.
  static Result<Mapping> map(const Fd& memory) {
    if (BATON_TRY(sealed_size(memory)) != sizeof(LinkMemory)) {
      return Error(ErrorKind::malformed, "a link's memory has the wrong size");
    }
    return Mapping::map(memory, sizeof(LinkMemory));
  }

  Direction from_caller;  ///< From the node that said hello.
  Direction to_caller;
};

}  // namespace baton::detail
