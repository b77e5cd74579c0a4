#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "actors/src/actor/method_times.hpp"
#include "actors/src/mailbox/waits.hpp"
#include "actors/src/memory/shares.hpp"
#include "baton/result.hpp"

namespace baton::detail {

/// All that one node tells the `baton` command. It has names and counts, and nothing of a message.
struct Snapshot {
  static constexpr std::size_t kMaxBytes = std::size_t{256} << 10;
  static constexpr std::size_t kMaxEntries = 2048;  ///< In each list.
  static constexpr std::size_t kMaxMethods = 256;
  static constexpr std::size_t kMaxTextBytes = 200;

  /// A field of `Stats`.
  struct Counter {
    std::string name;
    std::uint64_t value = 0;

    friend bool operator==(const Counter&, const Counter&) = default;
  };

  struct Copies {
    std::string reason;
    std::uint64_t count = 0;
    std::uint64_t bytes = 0;

    friend bool operator==(const Copies&, const Copies&) = default;
  };

  struct Mailbox {
    /// The numbers travel, and never change.
    enum class Kind : std::uint8_t { internal = 0, actor = 1, supervised = 2, channel = 3 };

    std::uint64_t number = 0;
    std::string name;
    Kind kind{};
    std::uint32_t capacity = 0;
    std::uint64_t queued = 0;
    std::uint64_t taken = 0;
    std::uint64_t dropped = 0;
    std::uint64_t restarts = 0;
    bool in_handler = false;
    std::chrono::nanoseconds age{};  ///< Since an actor's last handler, or oldest kept one, began.
    std::string method;              ///< Of the oldest handler that is running, if any.
    std::uint32_t handlers = 0;      ///< That have begun and not finished.
    /// How long those have kept it from taking a message. Zero if it has a free slot.
    std::chrono::nanoseconds full_for{};

    friend bool operator==(const Mailbox&, const Mailbox&) = default;
  };

  /// Its calls that began while the node was watched.
  struct Method {
    std::uint64_t mailbox = 0;
    std::string name;
    Durations durations;

    friend bool operator==(const Method&, const Method&) = default;
  };

  struct Pool {
    std::string memory;  ///< `kHostMemory`, "page-locked", or a GPU's UUID.
    std::uint64_t used = 0;
    std::uint64_t reserved = 0;  ///< Taken from the system or the driver.
    std::uint64_t budget = 0;

    friend bool operator==(const Pool&, const Pool&) = default;
  };

  using Share = detail::Share;

  NodeId node = 0;
  std::chrono::nanoseconds time{};  ///< On the node's steady clock.
  std::chrono::nanoseconds stall_after{};
  std::uint64_t omitted = 0;  ///< Entries that did not fit, which are the last of their lists.

  std::vector<Counter> counters;
  std::vector<Copies> copies;
  std::vector<Mailbox> mailboxes;
  std::vector<Wait> waits;
  std::vector<Pool> pools;
  std::vector<Share> lent;      ///< Of this node's pools, by holder. It is a holder too.
  std::vector<Share> borrowed;  ///< By owner.
  std::vector<Share> pinned;    ///< What this node keeps of dead owners' pools. No blocks.
  std::vector<Method> methods;  ///< Empty unless it is being watched.

  /// Zero if the node has no such counter.
  [[nodiscard]] std::uint64_t counter(std::string_view name) const noexcept;

  /// At most `kMaxBytes`, for which lists are cut short.
  [[nodiscard]] std::vector<std::byte> to_bytes() const;
  /// `malformed` if they are damaged or past a limit, and `refused` for another version.
  static Result<Snapshot> from_bytes(std::span<const std::byte> bytes);

  friend bool operator==(const Snapshot&, const Snapshot&) = default;
};

}  // namespace baton::detail
