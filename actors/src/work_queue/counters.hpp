#pragma once

#include <atomic>
#include <cstdint>
#include <span>
#include <vector>

#include "baton/node.hpp"

namespace baton::detail::work_queue {

/// What a client can wait for, as a set of bits.
using Events = std::uint32_t;
inline constexpr Events kRoom = 1;     ///< An item has been taken.
inline constexpr Events kEmptied = 2;  ///< The last one has.
inline constexpr Events kAllDone = 4;  ///< No task is unfinished.
inline constexpr Events kAllEvents = kRoom | kEmptied | kAllDone;

/// Each names an item: see `Counters::Header::clock`.
using Stamps = std::vector<std::uint64_t>;

/// One client's counts. They run on when its index passes to another client.
///
/// A *label* names the next item that the client may take: how many it has taken, under an epoch.
/// It takes the offer with that label by adding one, and the broker voids all its offers by
/// starting a new epoch. Both compare and swap the same word, so exactly one succeeds.
struct alignas(64) ClientCounters {
  static constexpr std::uint64_t kEpoch = std::uint64_t{1} << 44;
  static constexpr std::uint64_t kWanted = std::uint64_t{1} << 62;
  static constexpr std::uint64_t kServed = std::uint64_t{1} << 63;
  static constexpr std::uint64_t kLabel = kWanted - 1;

  /// Of offers.
  [[nodiscard]] std::uint64_t taken() const noexcept { return label % kEpoch; }

  std::atomic<std::uint64_t> put{0};   ///< Counted before an item is sent.
  std::atomic<std::uint64_t> sent{0};  ///< Counted after.
  std::atomic<std::uint64_t> label{0};
  std::atomic<std::uint64_t> want{0};  ///< While a thread waits: a label, `kWanted` or `kServed`.
  std::atomic<std::uint64_t> done{0};  ///< Tasks that it has finished.
  std::atomic<Events> awaited{0};
  std::atomic<std::uint32_t> mark{0};  ///< See `Client::set_mark`.
  std::atomic<bool> reads{false};
  std::atomic<bool> closes_cleanly{false};
};

/// A queue's counts, in shared memory. Each client has its own, so that the broker can put right
/// what one that dies has left.
class Counters {
 public:
  static constexpr std::uint32_t kMaxClients = 1024;

  struct alignas(64) Header {
    std::uint64_t capacity = 0;  ///< Zero is no limit.
    std::atomic<std::uint32_t> clients{0};
    std::atomic<Events> awaited{0};           ///< By any client, and not being announced yet.
    std::atomic<std::uint64_t> abandoned{0};  ///< Tasks whose reader died before finishing them.
    alignas(64) std::atomic<std::uint64_t> clock{1};      ///< Stamps each item as it is put.
    alignas(64) std::atomic<std::uint64_t> ring_head{0};  ///< Items taken from the `ItemRing`.
  };

  static Result<Counters> create(const Node& node, std::uint64_t capacity);
  /// `malformed` if `memory` is not from `create`.
  static Result<Counters> open(SharedTensor memory);

  [[nodiscard]] const SharedTensor& memory() const noexcept { return memory_; }
  [[nodiscard]] Header& header() const noexcept { return *header_; }
  [[nodiscard]] ClientCounters& client(std::uint32_t index) const noexcept {
    return clients_[index];
  }
  /// An index that has never been used.
  Result<std::uint32_t> add_client();

  [[nodiscard]] std::uint64_t taken() const noexcept;
  /// Items that have not been taken, those on their way too. A race can only add to it.
  [[nodiscard]] std::uint64_t size() const noexcept { return put_less(taken()); }
  /// The same for items whose task has not been finished.
  [[nodiscard]] std::uint64_t unfinished() const noexcept;
  [[nodiscard]] bool is_full() const noexcept {
    return header_->capacity != 0 && size() >= header_->capacity;
  }

 private:
  Counters(SharedTensor memory, std::span<std::byte> bytes);

  [[nodiscard]] std::span<ClientCounters> used() const noexcept;
  [[nodiscard]] std::uint64_t put_less(std::uint64_t count) const noexcept;

  SharedTensor memory_;
  Header* header_;
  ClientCounters* clients_;
};

}  // namespace baton::detail::work_queue
