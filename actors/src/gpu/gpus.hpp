#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "baton/options.hpp"
#include "baton/result.hpp"
#include "baton/tensor.hpp"

namespace baton::gpu {
class Stream;
}  // namespace baton::gpu

namespace baton::detail {

class SlabPool;
class Transport;

/// All that one node has to do with GPUs. It loads no driver until it is asked for a GPU, by its
/// user or by a peer that has a GPU tensor for it.
class Gpus {
 public:
  Gpus(std::shared_ptr<Transport> transport, GpuOptions options) noexcept
      : transport_(std::move(transport)), options_(options) {}

  [[nodiscard]] Transport& transport() const noexcept { return *transport_; }

  /// The pool on a GPU, or for `cpu()` the pinned one. Fails as `Gpu::open` does.
  Result<std::shared_ptr<SlabPool>> pool(Device device);
  /// Those that there are, or none while one is being made, for which the driver may take long.
  [[nodiscard]] std::vector<std::shared_ptr<SlabPool>> pools_at_hand();

  /// The stream for the copies that sending makes, which hold up none of the user's.
  Result<gpu::Stream> copy_stream(Device device);

  /// For the service thread, after a wake packet: lists the visible GPUs if a peer has asked.
  void answer_gpu_query();

  /// Call after the transport has closed.
  void close();

  /// Called on the completion thread when a message may have stopped waiting for the GPU. It may
  /// outlast the node.
  std::function<void()> on_work_done;

 private:
  Result<std::shared_ptr<SlabPool>> make_pool(Device device);
  void list_visible_gpus();

  std::shared_ptr<Transport> transport_;
  GpuOptions options_;
  std::mutex mutex_;
  std::map<std::int32_t, std::shared_ptr<SlabPool>> pools_;  // By index; the pinned one is -1.
  std::map<std::int32_t, std::shared_ptr<gpu::Stream>> copy_streams_;
  bool closed_ = false;
  std::thread gpu_lister_;
};

}  // namespace baton::detail
