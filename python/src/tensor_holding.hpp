#pragma once

#include <nanobind/nanobind.h>

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>

#include "actors/src/binding/binding.hpp"
#include "baton/detail/attachments.hpp"
#include "baton/detail/storage.hpp"
#include "python/src/tensor_window.hpp"

namespace baton::python {

namespace nb = nanobind;

using Address = std::uintptr_t;
using detail::Rights;
using detail::StorageRef;

/// The bytes from `start` up to `end`.
struct Extent {
  Address start = 0;
  Address end = 0;

  [[nodiscard]] std::uint64_t bytes() const noexcept { return end - start; }
  void include(Extent other) noexcept {
    *this = {std::min(start, other.start), std::max(end, other.end)};
  }
};

/// A block, or part of one, as Python has it: the storage of every array that is made from it.
///
/// Any library may write to an array, and any may fork. So on the host, where the bytes are depends
/// on their rights and size:
///
///     shared           in the block, at the one address that it has in this process
///     small, received  in a copy on the heap, and the block is dropped
///     other frozen     in pages of its own, which the kernel copies on write
///     other unique     in pages of its own, which write to the block until the next fork
///
/// A NumPy array's `base` leads back here. From an array that has been through another library,
/// only the address does. The last handle may be dropped on any thread; all else needs the GIL.
// NOLINTNEXTLINE(cppcoreguidelines-virtual-class-destructor): only `release` ends one.
class Holding final : public detail::Storage {
 public:
  /// Up to this size a copy costs less than holding a block.
  static constexpr std::uint64_t kSmallBytes = std::uint64_t{32} << 10;

  /// While one exists, the block may be written from elsewhere: by a collective, or by the receiver
  /// of a move that is under way. A fork then leaves this process as it is, and copies for the
  /// child.
  class InUse {
   public:
    explicit InUse(StorageRef holding) noexcept : holding_(std::move(holding)) {
      ++from(holding_).uses_;
    }
    InUse(InUse&&) noexcept = default;
    InUse& operator=(InUse&& other) noexcept {
      std::swap(holding_, other.holding_);
      return *this;
    }
    ~InUse() {
      if (holding_) --from(holding_).uses_;
    }

    [[nodiscard]] Holding& held() const noexcept { return from(holding_); }

   private:
    StorageRef holding_;
  };

  /// Use `of`.
  Holding(StorageRef block, Rights rights) noexcept;

  /// What is shared, or frozen on a GPU, joins the holding that it already has.
  static StorageRef of(StorageRef block, Rights rights);
  /// The same for `part`, counted from the block's start, unless it is shared or on a GPU: then it
  /// is for the whole block. `start_in_block` tells which.
  static StorageRef of(StorageRef block, Rights rights, Extent part);
  /// A unique one that is in its block however small that is, so that it can be shared or moved.
  static StorageRef of_new(StorageRef block);
  /// A copy of `part` of a block on the host.
  static StorageRef on_heap(const Storage& block, Rights rights, Extent part);
  /// A copy of `bytes`, of which there are some.
  static StorageRef on_heap(std::span<const std::byte> bytes, Rights rights);
  /// For a block on the host that no array is made from: it only has forked children hold it too.
  static StorageRef without_arrays(StorageRef block);

  /// The holding that has all of these bytes. None if there are several, as for two pieces of one
  /// C++ tensor on a GPU: one piece's rights must not be taken for the other's. Where the array is
  /// at hand, `holding_of` is faster.
  static StorageRef find(Extent bytes);

  static Holding& from(const StorageRef& handle) noexcept { return static_cast<Holding&>(*handle); }

  /// Call once, before any holding is made.
  static void prepare_for_forks();

  [[nodiscard]] Address address() const noexcept { return reinterpret_cast<Address>(data()); }
  [[nodiscard]] const StorageRef& block() const noexcept { return block_; }
  [[nodiscard]] std::uint64_t start_in_block() const noexcept { return start_in_block_; }
  [[nodiscard]] Rights rights() const noexcept { return rights_; }
  [[nodiscard]] bool is_read_only() const noexcept { return is_moved || rights_ == Rights::frozen; }

  /// Whether a write here is a write to a block that can be lent.
  [[nodiscard]] bool writes_to_block() const noexcept;
  /// Whether lending the block would send what this process sees at the addresses `bytes`, and
  /// nothing that another has a claim to.
  [[nodiscard]] bool can_lend(Extent bytes) const;

  /// Makes a unique one shared where it is. False if it is not shared then, and needs a copy.
  [[nodiscard]] bool try_share();
  /// The frozen form of a unique one that has a single array. It is this one, or has the same bytes
  /// at another address, to which the array has to be moved.
  [[nodiscard]] StorageRef freeze();
  /// Makes a frozen one unique, if writes to it go to a copy anyway.
  void thaw() noexcept {
    if (rights_ == Rights::frozen && !writes_to_block()) rights_ = Rights::unique;
  }

  /// The PyTorch storage that stands for the block, or `None`. It is not kept alive.
  [[nodiscard]] nb::object torch_storage() const;
  void set_torch_storage(nb::handle storage);

  [[nodiscard]] std::shared_ptr<detail::Pool> pool() const override { return block_->pool(); }
  void use(bool writes) noexcept override { block_->use(writes); }

  bool is_moved = false;  ///< It has been given away, and its arrays are what that left behind.

 private:
  struct Index;
  using Entries = std::multimap<Address, Holding*>;

  static Index& index();
  static StorageRef join(const Entries& entries, const Storage& block, Rights rights);
  static StorageRef in_pages(StorageRef block, Rights rights, Extent part);
  static StorageRef enter(std::unique_ptr<Holding> made);
  static detail::InheritedBlocks before_fork();

  /// In a forked child. `at_fork` has the bytes if the block's may have changed since.
  Result<void> inherit(StorageRef loan, StorageRef at_fork);
  [[nodiscard]] bool is_on_heap() const noexcept;
  [[nodiscard]] bool is_exclusive() noexcept override { return true; }
  void release() noexcept override;

  StorageRef block_;
  std::optional<PoolPages> pages_;
  std::uint64_t start_in_block_ = 0;
  Rights rights_;
  std::atomic<std::uint32_t> uses_{0};
  std::size_t place_ = 0;  // Among those that have no entry yet.
  std::optional<Entries::iterator> entry_;
  std::optional<Entries::iterator> entry_by_block_;
  PyObject* weak_storage_ = nullptr;
};

}  // namespace baton::python
