#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>
#include <vector>

#include "baton/detail/fd.hpp"

namespace baton::detail {

/// Never zero, and never used twice by one owner.
using SlabId = std::uint64_t;

/// Memory of an owner's beside its pool, such as a GPU's. Its blocks are lent like the pool's, but
/// have no address: only the layer above knows how to map a slab.
class Slab {
 public:
  static constexpr std::size_t kMaxDescriptionBytes = 512;

  /// What that layer has made of a slab in this process.
  class View {
   public:
    virtual ~View() = default;
  };

  Slab(SlabId id, std::uint64_t size, std::string description, Fd memory) noexcept
      : id_(id), size_(size), description_(std::move(description)), memory_(std::move(memory)) {}

  [[nodiscard]] SlabId id() const noexcept { return id_; }
  [[nodiscard]] std::uint64_t size() const noexcept { return size_; }
  [[nodiscard]] const std::string& description() const noexcept { return description_; }
  /// Some kinds have none.
  [[nodiscard]] const Fd& memory() const noexcept { return memory_; }

  /// The first call makes it. Every call must ask for the same type.
  template <class Made>
  Made& view() {
    std::call_once(viewed_, [&] { view_ = std::make_unique<Made>(*this); });
    return static_cast<Made&>(*view_);
  }

 private:
  SlabId id_;
  std::uint64_t size_;
  std::string description_;
  Fd memory_;
  std::once_flag viewed_;
  std::unique_ptr<View> view_;
};

/// The slabs that an owner has now. It lies in the owner's pool, where every holder can see which
/// of the slabs that it keeps mapped have been retired.
class SlabList {
 public:
  static constexpr std::uint64_t kSlots = 4096;

  /// At most one slab of a slot is current, so a table by slot is bounded.
  static std::uint64_t slot_of(SlabId id) noexcept { return id % kSlots; }

  [[nodiscard]] bool lists(SlabId id) const noexcept { return id != 0 && ids_[slot_of(id)] == id; }

  /// For the owner. `serial` is a number above zero that it has not used yet. Zero if it is full.
  SlabId enrol(std::uint64_t serial) noexcept {
    for (std::uint64_t slot = 0; slot < kSlots; ++slot) {
      const SlabId id = (serial * kSlots) + slot;
      SlabId vacant = 0;
      if (ids_[slot] == 0 && ids_[slot].compare_exchange_strong(vacant, id)) return id;
    }
    return 0;
  }

  void remove(SlabId id) noexcept { ids_[slot_of(id)] = 0; }

 private:
  std::array<std::atomic<SlabId>, kSlots> ids_;
};

/// The slabs of one owner that something in this node refers to, so that each has one descriptor
/// and one address however often it is introduced.
class SlabTable {
 public:
  /// The slab with that id which is known already, or else `slab`.
  std::shared_ptr<Slab> admit(std::shared_ptr<Slab> slab) {
    const std::scoped_lock lock(mutex_);
    auto& entry = by_slot_[SlabList::slot_of(slab->id())];
    if (auto known = entry.lock(); known && known->id() >= slab->id()) {
      return known->id() == slab->id() ? known : slab;
    }
    entry = slab;
    return slab;
  }

  [[nodiscard]] std::vector<std::shared_ptr<Slab>> all() {
    std::vector<std::shared_ptr<Slab>> slabs;
    const std::scoped_lock lock(mutex_);
    for (const auto& [slot, entry] : by_slot_) {
      if (auto slab = entry.lock()) slabs.push_back(std::move(slab));
    }
    return slabs;
  }

 private:
  std::mutex mutex_;
  std::unordered_map<std::uint64_t, std::weak_ptr<Slab>> by_slot_;
};

}  // namespace baton::detail
