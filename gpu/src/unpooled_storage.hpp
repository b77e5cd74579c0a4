#pragma once

#include <memory>
#include <span>
#include <utility>

#include "gpu/src/gpu_storage.hpp"

namespace baton::detail {

/// GPU memory that is in no node's pool. The completion thread drops its owner.
class UnpooledStorage : public GpuStorage {
 public:
  /// Unless it is `exclusive`, another library or process can reach the memory too.
  UnpooledStorage(Device device, std::span<std::byte> bytes, std::shared_ptr<const void> owner,
                  bool exclusive = false) noexcept
      : owner_(std::move(owner)), is_exclusive_(exclusive) {
    assign(bytes.data(), bytes.size(), device);
  }

  [[nodiscard]] std::shared_ptr<Pool> pool() const final { return gpu_heap(); }

 private:
  [[nodiscard]] bool is_exclusive() noexcept final { return is_exclusive_; }
  [[nodiscard]] bool is_slow_to_destroy() const noexcept final { return true; }

  std::shared_ptr<const void> owner_;
  bool is_exclusive_;
};

}  // namespace baton::detail
