#pragma once

#include "actors/src/gpu/gpus.hpp"
#include "actors/src/gpu/slab_pool.hpp"
#include "actors/src/mailbox/messaging.hpp"
#include "actors/src/mailbox/waits.hpp"
#include "actors/src/memory/shares.hpp"

namespace baton::detail {

/// A node's pools, in host memory and on GPUs: allocating from them, and saying why one is full.
class Pools final : public Pool {
 public:
  /// How long a send or an allocation may be held up by a pool before that is logged.
  static constexpr std::chrono::seconds kLongWait{3};

  /// `name_of` gives the name of the actor that a node's process is for, or nothing.
  Pools(Messaging& messaging, std::shared_ptr<Transport> transport,
        UniqueFunction<std::string(NodeId)> name_of)
      : messaging_(messaging),
        gpus_(std::move(transport), runtime().options().gpu),
        name_of_(std::move(name_of)) {}

  [[nodiscard]] Runtime& runtime() const noexcept { return messaging_.runtime; }
  [[nodiscard]] Gpus& gpus() noexcept { return gpus_; }

  /// A block of the pool, as `Node::tensor` describes.
  Result<StorageRef> allocate(std::uint64_t bytes, Device device, Timeout timeout);
  Result<StorageRef> allocate(std::uint64_t bytes, Device device) override {
    return allocate(bytes, device, Timeout::never());
  }
  /// The same on a GPU, or for `cpu()` in pinned memory.
  Result<StorageRef> allocate_in_slab(std::uint64_t bytes, Device device, Timeout timeout);
  void count_copy(std::uint64_t bytes) noexcept override {
    gpus_.transport().count_copy(bytes, CopyReason::requested);
  }

  /// `1.0 MiB in a pool of 64.0 MiB, of which 64.0 MiB is in use`.
  std::string describe_shortage(const Allocation& allocation);
  /// The same, with the processes that hold the most of that pool, and the remedy. It reads the
  /// whole ledger. `others` is said between the two.
  std::string describe_shortage_and_holders(const Allocation& allocation,
                                            std::string_view others = {});
  /// Whether `node` holds more of that pool than any other node does. It reads the whole ledger
  /// too.
  bool is_main_holder(const Allocation& allocation, NodeId node);
  /// For the service thread: whether a full pool may be logged now. The pauses between two such
  /// lines grow.
  bool may_report();

 private:
  Result<StorageRef> await_room(const Allocation& allocation, Timeout timeout,
                                FunctionRef<Result<StorageRef>()> attempt);
  std::shared_ptr<SlabPool> slab_pool_for(const Allocation& allocation);
  std::vector<Share> holders_of(const Allocation& allocation);
  std::string describe_holder(const Share& share);

  Messaging& messaging_;
  Gpus gpus_;
  UniqueFunction<std::string(NodeId)> name_of_;
  Deadline reported_at_;
  std::chrono::seconds pause_{0};
};

}  // namespace baton::detail
