#pragma once

#include <deque>
#include <map>
#include <span>
#include <unordered_map>
#include <vector>

#include "actors/src/hosts/bridge_frame.hpp"
#include "actors/src/hosts/record.hpp"
#include "baton/detail/unique_function.hpp"
#include "transport/src/tls/stream.hpp"

namespace baton::detail::hosts {

/// What a bridge has yet to write. Frames go in order, each after at most one chunk. The transfers
/// that have been pulled fill the gaps, a chunk from each flow in turn.
class SendQueue {
 public:
  /// Has a storage staged, and `on_staged` called with that flow later.
  using Stage = UniqueFunction<void(std::uint64_t flow, const StorageRef& storage)>;

  explicit SendQueue(Stage stage) : stage_(std::move(stage)) {}

  /// `to` is as in `Record`.
  void add(OutFrame& frame, std::vector<Extent> extents = {}, std::uint64_t to = 0);
  void notify(FunctionRef<void(schema::Notice::Builder)> describe);
  /// Does nothing unless all else has been written.
  void add_heartbeat();

  /// `malformed` unless the transfer is on offer.
  Result<void> on_pull(std::uint64_t transfer, std::uint64_t flow);
  void on_decline(std::uint64_t transfer) { offered_.erase(transfer); }
  void on_staged(std::uint64_t flow, Result<StorageRef> staged);

  /// Writes the waiting frames and one chunk. True if it should be called again.
  Result<bool> write_some(tls::ByteStream& stream);

  [[nodiscard]] bool has_transfers() const noexcept {
    return !offered_.empty() || !pulled_.empty();
  }
  /// Grows with everything that is written, except heartbeats.
  [[nodiscard]] std::uint64_t progress() const noexcept { return progress_; }

 private:
  struct Transfer {
    std::uint64_t id = 0;
    std::deque<Extent> extents;  // What is left.
    bool is_being_staged = false;
  };
  using Flows = std::map<std::uint64_t, std::deque<Transfer>>;

  /// Room at the end of `next_`.
  std::byte* extend(std::size_t bytes);
  void append(std::span<const std::byte> bytes);
  void append(const Record& record) { append(std::as_bytes(std::span(&record, 1))); }
  void begin_batch();
  /// False if the flow has to wait for a GPU.
  bool take_chunk(Flows::iterator flow);
  void pop_transfer(Flows::iterator flow);

  Stage stage_;
  std::vector<std::byte> next_;  // Records that wait for the batch before them.
  std::unordered_map<std::uint64_t, Transfer> offered_;
  Flows pulled_;
  std::uint64_t last_transfer_ = 0;
  std::uint64_t last_flow_ = 0;
  std::uint64_t progress_ = 0;

  // The batch that is being written: records, and then the bytes of the last if it is a chunk.
  std::vector<std::byte> batch_;
  std::span<const std::byte> batch_rest_;
  StorageRef chunk_;
  std::span<const std::byte> chunk_rest_;
};

}  // namespace baton::detail::hosts
