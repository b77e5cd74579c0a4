#pragma once

#include <atomic>
#include <cstdint>
#include <memory>

#include "baton/detail/fork.hpp"
#include "baton/detail/storage.hpp"
#include "transport/src/memory/page_set.hpp"
#include "transport/src/os/ids.hpp"

namespace baton::detail {

class Peer;
class Slab;

/// A block as one node has it: its own, or on loan. A block of no bytes is a *token*, which stands
/// for something that must last as long as any process holds it.
class Lendable : public Storage {
 public:
  static Lendable& from(Storage& storage) noexcept { return static_cast<Lendable&>(storage); }

  [[nodiscard]] bool is_token() const noexcept { return size() == 0; }
  [[nodiscard]] bool inherited() const noexcept { return generation_.inherited(); }
  [[nodiscard]] BlockId id() const noexcept { return id_; }
  [[nodiscard]] std::uint64_t offset() const noexcept { return offset_; }
  /// What the offset is in: null for the owner's pool.
  [[nodiscard]] const std::shared_ptr<Slab>& slab() const noexcept { return slab_; }
  [[nodiscard]] bool is_in_pool() const noexcept { return !is_token() && !slab_; }
  [[nodiscard]] ByteRange range() const noexcept { return {offset_, offset_ + size()}; }

  [[nodiscard]] virtual const std::shared_ptr<Peer>& owner() const noexcept = 0;

  /// What this process may lend for it: itself, or in a forked child the child's own loan of the
  /// same block. Null if the fork could not lend it.
  [[nodiscard]] Lendable* held_here() noexcept {
    Lendable* block = this;
    while (block != nullptr && block->inherited()) {
      block = static_cast<Lendable*>(block->own_loan_.get());
    }
    return block;
  }
  /// In a forked child. The loan is dropped with the last handle to this.
  void set_own_loan(StorageRef loan) noexcept { own_loan_ = std::move(loan); }

  /// A new handle, unless the last one has gone.
  [[nodiscard]] StorageRef try_hold() noexcept {
    return try_add_handle() ? StorageRef::adopt(*this) : StorageRef();
  }

  /// Puts a loan to `account` on record, before the frame that makes it is published. False when
  /// that cannot be done now.
  [[nodiscard]] virtual bool lend(AccountId account) = 0;

  // Relaxed, here and below: whoever asks holds the only handle, and `is_sole` orders that.
  void set_exclusive(bool exclusive) noexcept {
    exclusive_.store(exclusive, std::memory_order_relaxed);
  }

  /// For a token of which this node keeps another handle: its drop need not wake the owner.
  virtual void drop_quietly() noexcept {}

 protected:
  Lendable() noexcept : Storage(AsBlock{}) {}

  [[nodiscard]] bool is_exclusive() noexcept override {
    return exclusive_.load(std::memory_order_relaxed) && !inherited();
  }

  void place(BlockId id, std::uint64_t offset, std::byte* data, std::uint64_t size) noexcept {
    id_ = id;
    offset_ = offset;
    assign(data, size);
  }

  std::shared_ptr<Slab> slab_;

 private:
  BlockId id_ = 0;
  Generation generation_;
  std::uint64_t offset_ = 0;
  std::atomic<bool> exclusive_{false};
  StorageRef own_loan_;
};

/// Null unless `storage` is a block that this process holds, and so can lend.
inline Lendable* lendable_of(Storage& storage) noexcept {
  return storage.is_block() ? Lendable::from(storage).held_here() : nullptr;
}

}  // namespace baton::detail
