#pragma once

#include <memory>

#include "actors/src/gpu/slab_view.hpp"
#include "gpu/src/gpu_storage.hpp"
#include "transport/src/ledger/lendable.hpp"

namespace baton::detail {

/// What a loan is to its tensor. The numbers travel, and never change.
enum class Role : std::uint8_t {
  bytes = 0,   ///< The tensor's own bytes.
  staged = 1,  ///< A host copy of them, to be put back on their GPU by a process that sees it.
  vacant = 2,  ///< A token, for a tensor without elements.
  anchor = 3,  ///< A token, for as long as which its owner keeps an event.
};

/// A storage that stands on a block, and so is sent as that block.
class Lent : public GpuStorage {
 public:
  struct Parts {
    StorageRef block;
    Role role = Role::bytes;
    std::optional<cu::Uuid> gpu;  ///< None for host memory.
  };

  [[nodiscard]] const Parts& parts() const noexcept { return parts_; }
  [[nodiscard]] Lendable& block() const noexcept { return Lendable::from(*parts_.block); }
  /// Only a block that is no token has one.
  [[nodiscard]] SlabView& view() const { return block().slab()->view<SlabView>(); }

  [[nodiscard]] std::shared_ptr<Pool> pool() const final {
    auto pool = block().pool();
    return pool == heap_pool() ? gpu_heap() : pool;
  }

 protected:
  explicit Lent(Parts parts) noexcept : parts_(std::move(parts)) {}

 private:
  [[nodiscard]] bool is_exclusive() noexcept final { return parts_.block->is_sole(); }

  Parts parts_;
};

/// A block of a slab that is mapped. The block is dropped only after the work on it has finished,
/// and after a classic handle has been closed: that is what lets its owner reuse or free it.
class BlockStorage : public Lent {
 public:
  /// Makes a `Made`, which is this class or one derived from it, with `extras` for its constructor.
  template <class Made = BlockStorage, class... Extras>
  static Result<StorageRef> open(StorageRef block, Extras&&... extras) {
    auto& view = Lendable::from(*block).slab()->view<SlabView>();
    auto made = std::make_unique<Made>(std::move(block), BATON_TRY(view.map()),
                                       std::forward<Extras>(extras)...);
    return StorageRef(*made.release());
  }

  BlockStorage(StorageRef of_block, SlabView::Mapped mapped)
      : Lent({.block = std::move(of_block),
              .gpu = mapped.device == cpu()
                         ? std::nullopt
                         : std::optional(driver().gpus()[mapped.device.index].uuid)}),
        segment_(std::move(mapped.segment)),
        closes_(view().closes_with_last_tensor()) {
    assign(mapped.data + block().offset(), block().size(), mapped.device);
  }

  Result<void> pin(Device for_device) final { return view().pin(for_device); }

 private:
  [[nodiscard]] bool is_slow_to_destroy() const noexcept final { return closes_; }

  std::shared_ptr<Segment> segment_;
  bool closes_;
};

}  // namespace baton::detail
