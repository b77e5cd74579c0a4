#include "transport/src/memory/slab.hpp"

namespace baton::detail {

SlabId SlabList::enrol(std::uint64_t serial) noexcept {
  for (std::uint64_t slot = 0; slot < kSlots; ++slot) {
    const SlabId id = (serial * kSlots) + slot;
    SlabId vacant = 0;
    if (ids_[slot] == 0 && ids_[slot].compare_exchange_strong(vacant, id)) return id;
  }
  return 0;
}

std::shared_ptr<Slab> SlabTable::admit(std::shared_ptr<Slab> slab) {
  const std::scoped_lock lock(mutex_);
  auto& entry = by_slot_[SlabList::slot_of(slab->id())];
  if (auto known = entry.lock(); known && known->id() >= slab->id()) {
    return known->id() == slab->id() ? known : slab;
  }
  entry = slab;
  return slab;
}

std::vector<std::shared_ptr<Slab>> SlabTable::all() {
  std::vector<std::shared_ptr<Slab>> slabs;
  const std::scoped_lock lock(mutex_);
  for (const auto& [slot, entry] : by_slot_) {
    if (auto slab = entry.lock()) slabs.push_back(std::move(slab));
  }
  return slabs;
}

}  // namespace baton::detail
