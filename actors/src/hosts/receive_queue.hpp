#pragma once

#include <deque>
#include <list>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <unordered_map>
#include <vector>

#include "actors/src/hosts/send_queue.hpp"
#include "actors/src/memory/blocked_send_log.hpp"
#include "actors/src/memory/pools.hpp"
#include "actors/src/wire/wire_envelope.hpp"
#include "baton/detail/unique_function.hpp"

namespace baton::detail::hosts {

/// The frames that have come over a bridge and wait for their tensors, or for room for them in the
/// pool. Those of one flow are delivered in order, and hold up no other flow. The stream never
/// waits: bytes for which there is no room stay with their sender.
class ReceiveQueue {
 public:
  struct Destination {
    std::uint64_t flow = 0;
    /// Gets the envelope, or why its tensors cannot be had.
    UniqueFunction<void(Result<EnvelopePtr>)> deliver;
    /// For a message: whether earlier ones still wait in the mailbox, or why it is closed.
    UniqueFunction<Result<bool>()> is_busy;
  };

  ReceiveQueue(Pools& pools, SendQueue& send_queue) : pools_(pools), send_queue_(send_queue) {}

  /// `tensors` are the bytes that came with the frame. `malformed` unless its loans fit the record.
  /// Like the frame's readers, it throws if that is damaged.
  Result<void> add(Destination to, const Record& record, std::unique_ptr<WireEnvelope> envelope,
                   std::span<const std::byte> tensors);

  /// Makes `call` once all that has come for the flow, or for any flow, has been delivered.
  void after(std::uint64_t flow, UniqueFunction<void()> call);
  void after_all(UniqueFunction<void()> call);

  /// If that request still waits for room in the pool, fails it, and declines its tensors.
  void drop_cancelled(std::uint64_t flow, std::uint64_t request);

  Result<std::span<std::byte>> place_chunk(const Record& record);
  void on_chunk(const Record& record);
  Result<void> on_withdraw(std::uint64_t transfer, Error error);

  /// Whether a frame waits for room: call `retry` soon. No one event tells of room in the pool and
  /// of a mailbox that is no longer busy, and an attempt that fails frees blocks itself.
  [[nodiscard]] bool is_starved() const noexcept { return !starved_.empty(); }
  void retry();

  /// For when nothing more will come: delivers what has crossed whole and in order. Tensors for
  /// which the pool has no room go on the heap.
  void salvage();

 private:
  struct Incoming {
    Destination to;
    std::uint64_t serial = 0;
    std::unique_ptr<WireEnvelope> envelope;  // Null for a call.
    std::optional<Error> failure;
    std::vector<std::uint64_t> sizes;
    std::uint64_t bytes = 0;
    std::uint64_t staged_bytes = 0;
    std::vector<std::byte> inline_bytes;
    std::uint64_t transfer = 0;  // Zero once no more chunks will come.
    std::size_t filling = 0;     // The storage that the next chunk is for,
    std::uint64_t filled = 0;    // and how much of it has come.
  };

  struct Queue {
    std::list<Incoming> placed;  // These have their blocks, and come first.
    std::list<Incoming> unplaced;
    std::uint64_t pulled_bytes = 0;
  };

  void enqueue(Incoming incoming);
  void advance(std::uint64_t flow);
  /// False if there is no room now.
  bool place(Queue& queue, Incoming& incoming);
  Result<bool> allocate(const Queue& queue, Incoming& incoming);
  void decline(Incoming& incoming, Error why);
  void end_transfer(Incoming& incoming);
  void deliver(Incoming& incoming);

  Pools& pools_;
  BlockedSendLog blocked_log_;
  SendQueue& send_queue_;
  std::unordered_map<std::uint64_t, Queue> flows_;          // None is empty.
  std::unordered_map<std::uint64_t, Incoming*> transfers_;  // Those that have been pulled.
  std::set<std::uint64_t> starved_;
  bool is_salvaging_ = false;
  std::uint64_t last_transfer_ = 0;
  std::uint64_t last_serial_ = 0;
  std::set<std::uint64_t> undelivered_;
  std::deque<std::pair<std::uint64_t, UniqueFunction<void()>>> after_all_;  // By serial.
};

}  // namespace baton::detail::hosts
