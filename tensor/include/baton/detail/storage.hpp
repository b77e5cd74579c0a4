#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>

#include "baton/device.hpp"
#include "baton/result.hpp"

namespace baton::detail {

class Pool;
class StorageRef;

/// A run of bytes and the count of this process's handles to it. A subclass says where the bytes
/// came from and how they go back.
class Storage {  // NOLINT(cppcoreguidelines-virtual-class-destructor): only `release` ends one.
 public:
  Storage(const Storage&) = delete;
  Storage& operator=(const Storage&) = delete;

  /// Two storages name the same bytes exactly when their addresses are equal.
  [[nodiscard]] std::byte* data() const noexcept { return data_; }
  [[nodiscard]] std::uint64_t size() const noexcept { return size_; }
  [[nodiscard]] Device device() const noexcept { return device_; }

  /// True when the caller's handle is known to be the only one in any process.
  [[nodiscard]] bool is_sole() noexcept {
    // Acquire pairs with the release in `drop_handle`: the other handles' reads come first.
    return handles_.load(std::memory_order_acquire) == 1 && is_exclusive();
  }

  /// True for a block of a node's pool, which can be lent to another process without a copy.
  [[nodiscard]] bool is_block() const noexcept { return is_block_; }

  /// True for a `DeviceStorage`.
  [[nodiscard]] bool is_device_storage() const noexcept { return is_device_storage_; }

  /// Where copies of these bytes are allocated.
  [[nodiscard]] virtual std::shared_ptr<Pool> pool() const = 0;

  /// For bytes on a GPU: the calling thread's current stream is about to work on them.
  virtual void use(bool /*writes*/) noexcept {}

  /// What a view without elements has for a storage: none, or on a GPU one of no bytes.
  [[nodiscard]] virtual StorageRef vacancy() const noexcept;

 protected:
  explicit Storage(bool is_device_storage = false) noexcept
      : is_device_storage_(is_device_storage) {}
  struct AsBlock {};
  explicit Storage(AsBlock /*kind*/) noexcept : is_device_storage_(false), is_block_(true) {}
  virtual ~Storage() = default;

  void assign(std::byte* data, std::uint64_t size, Device device = cpu()) noexcept {
    data_ = data;
    size_ = size;
    device_ = device;
  }

  /// Adds a handle unless the last one has already gone. Adopt it with `StorageRef::adopt`.
  [[nodiscard]] bool try_add_handle() noexcept {
    for (auto count = handles_.load(); count != 0;) {
      if (handles_.compare_exchange_weak(count, count + 1)) return true;
    }
    return false;
  }

  /// True when no other storage, here or in another process, can reach these bytes.
  [[nodiscard]] virtual bool is_exclusive() noexcept = 0;

  /// Called on the thread that dropped the last handle.
  virtual void release() noexcept = 0;

 private:
  friend class StorageRef;

  // Relaxed: the caller already has a handle, or the only way to the storage.
  void add_handle() noexcept { handles_.fetch_add(1, std::memory_order_relaxed); }

  void drop_handle() noexcept {
    // Pairs with itself and with `is_sole`: every use of the bytes precedes `release`.
    if (handles_.fetch_sub(1, std::memory_order_acq_rel) == 1) release();
  }

  std::atomic<std::uint32_t> handles_{0};
  Device device_;
  bool is_device_storage_;
  bool is_block_ = false;
  std::byte* data_ = nullptr;
  std::uint64_t size_ = 0;
};

/// One handle to a storage, or none.
class StorageRef {
 public:
  StorageRef() = default;
  explicit StorageRef(Storage& storage) noexcept : storage_(&storage) { storage.add_handle(); }
  StorageRef(const StorageRef& other) noexcept : storage_(other.storage_) {
    if (storage_ != nullptr) storage_->add_handle();
  }
  StorageRef(StorageRef&& other) noexcept : storage_(std::exchange(other.storage_, nullptr)) {}
  StorageRef& operator=(StorageRef other) noexcept {
    std::swap(storage_, other.storage_);
    return *this;
  }
  ~StorageRef() {
    if (storage_ != nullptr) storage_->drop_handle();
  }

  /// Takes over a handle that has already been counted.
  static StorageRef adopt(Storage& storage) noexcept {
    StorageRef ref;
    ref.storage_ = &storage;
    return ref;
  }

  [[nodiscard]] Storage* get() const noexcept { return storage_; }
  Storage* operator->() const noexcept { return storage_; }
  Storage& operator*() const noexcept { return *storage_; }
  explicit operator bool() const noexcept { return storage_ != nullptr; }

 private:
  Storage* storage_ = nullptr;
};

inline StorageRef Storage::vacancy() const noexcept { return {}; }

/// A source of storage.
class Pool {
 public:
  /// Every storage from a pool starts at a multiple of this.
  static constexpr std::size_t kAlignment = 64;

  Pool() = default;
  Pool(const Pool&) = delete;
  Pool& operator=(const Pool&) = delete;
  virtual ~Pool() = default;

  /// `bytes` of uninitialised memory on `device`. Only a GPU is ever asked for none. Waits for room
  /// where the calling thread may.
  virtual Result<StorageRef> allocate(std::uint64_t bytes, Device device) = 0;

  /// Notes that `bytes` were copied into this pool, for the stats.
  virtual void count_copy(std::uint64_t bytes) noexcept = 0;
};

/// The process's own heap, on the host. Its tensors are copied when they are sent to another
/// process.
std::shared_ptr<Pool> heap_pool();

}  // namespace baton::detail
