#include "python/src/tensor_holding.hpp"

#include <pthread.h>

#include <cstring>
#include <mutex>
#include <utility>
#include <vector>

namespace baton::python {
namespace {

using detail::Lendable;

Result<StorageRef> copy_to_heap(std::span<const std::byte> bytes) {
  StorageRef copy = BATON_TRY(detail::heap_pool()->allocate(bytes.size(), cpu()));
  std::memcpy(copy->data(), bytes.data(), bytes.size());
  return copy;
}

}  // namespace

struct Holding::Index {
  /// All holdings by their addresses. Most end before anyone asks, and so are never sorted in.
  const Entries& sorted() {
    for (; !unsorted.empty(); unsorted.pop_back()) {
      Holding* const holding = unsorted.back();
      holding->entry_ = entries.emplace(holding->address(), holding);
    }
    return entries;
  }

  void erase(const Holding& holding) {
    if (holding.entry_by_block_) by_block.erase(*holding.entry_by_block_);
    if (holding.entry_) {
      entries.erase(*holding.entry_);
      return;
    }
    unsorted.back()->place_ = holding.place_;
    unsorted[holding.place_] = unsorted.back();
    unsorted.pop_back();
  }

  std::mutex mutex;  // Of every holding's pages too.
  std::vector<Holding*> unsorted;
  Entries entries;
  Entries by_block;  // Those that became shared in pages of their own, by the block's address.
  std::vector<PyObject*> litter;  // Weak references of holdings that ended, maybe without the GIL.
};

Holding::Index& Holding::index() {
  static Index* const kIndex = std::make_unique<Index>().release();
  return *kIndex;
}

void Holding::prepare_for_forks() {
  const auto unlock = [] { index().mutex.unlock(); };
  ::pthread_atfork([] { index().mutex.lock(); }, unlock, unlock);
  detail::lend_only_at_fork(before_fork);
}

detail::InheritedBlocks Holding::before_fork() {
  struct Inherited {
    StorageRef holding;
    StorageRef at_fork;
  };
  std::vector<Inherited> holdings;
  std::vector<StorageRef> blocks;
  Result<void> parted;
  Index& all = index();
  const std::scoped_lock lock(all.mutex);
  for (const auto& [address, holding] : all.sorted()) {
    Lendable* const block = detail::lendable_of(*holding->block_);
    if (block == nullptr || !holding->try_add_handle()) continue;
    holdings.push_back({StorageRef::adopt(*holding)});
    blocks.emplace_back(*block);
    if (holding->uses_ == 0 || holding->rights_ != Rights::unique || !holding->writes_to_block()) {
      continue;
    }
    holding->pages_->keep_shared();
    auto copy = copy_to_heap({holding->data(), holding->size()});
    if (copy.is_err()) parted = copy.error();
    holdings.back().at_fork = copy.is_ok() ? *std::move(copy) : holding->block_;
  }
  for (const auto& [handle, at_fork] : holdings) {
    Holding& holding = from(handle);
    const bool is_left = holding.rights_ == Rights::shared || at_fork;
    if (holding.pages_ && !is_left && parted.is_ok()) parted = holding.pages_->stop_sharing();
  }
  return {std::move(blocks),
          [held = std::move(holdings), parted](std::span<StorageRef> loans) -> Result<void> {
            BATON_TRY(Result<void>(parted));
            for (std::size_t at = 0; at < loans.size(); ++at) {
              BATON_TRY(from(held[at].holding).inherit(std::move(loans[at]), held[at].at_fork));
            }
            return {};
          }};
}

Result<void> Holding::inherit(StorageRef loan, StorageRef at_fork) {
  if (!at_fork && (loan || rights_ == Rights::shared)) {
    if (loan) block_ = std::move(loan);
    return {};
  }
  // Without a loan, the block is safe only for as long as the parent lives.
  StorageRef copy = at_fork ? std::move(at_fork) : BATON_TRY(copy_to_heap({data(), size()}));
  if (!pages_) {
    block_ = std::move(copy);
    return {};
  }
  BATON_TRY(pages_->detach());
  std::memcpy(data(), copy->data(), size());
  return {};
}

Holding::Holding(StorageRef block, Rights rights) noexcept
    : block_(std::move(block)), rights_(rights) {
  assign(block_->data(), block_->size(), block_->device());
}

StorageRef Holding::join(const Entries& entries, const Storage& block, Rights rights) {
  auto [entry, end] = entries.equal_range(reinterpret_cast<Address>(block.data()));
  for (; entry != end; ++entry) {
    Holding& known = *entry->second;
    if (known.rights_ == rights && !known.is_moved && known.try_add_handle()) {
      return StorageRef::adopt(known);
    }
  }
  return {};
}

/// Needs the index's lock.
StorageRef Holding::enter(std::unique_ptr<Holding> made) {
  Index& all = index();
  for (PyObject* const weak : all.litter) Py_DECREF(weak);  // None has a callback.
  all.litter.clear();
  made->place_ = all.unsorted.size();
  all.unsorted.push_back(made.get());
  return StorageRef(*made.release());
}

StorageRef Holding::of(StorageRef block, Rights rights) {
  const Extent whole{0, block->size()};
  return of(std::move(block), rights, whole);
}

StorageRef Holding::of(StorageRef block, Rights rights, Extent part) {
  Index& all = index();
  const bool is_as_it_is = rights == Rights::shared || block->device() != cpu() ||
                           (rights == Rights::unique && !block->is_block());
  if (is_as_it_is) {
    const std::scoped_lock lock(all.mutex);
    if (rights != Rights::unique) {
      if (auto known = join(all.sorted(), *block, rights)) return known;
      if (auto known = join(all.by_block, *block, rights)) return known;
    }
    return enter(std::make_unique<Holding>(std::move(block), rights));
  }

  return part.bytes() > kSmallBytes ? in_pages(std::move(block), rights, part)
                                    : on_heap(*block, rights, part);
}

StorageRef Holding::of_new(StorageRef block) {
  if (!block->is_block()) return of(std::move(block), Rights::unique);
  const Extent whole{0, block->size()};
  return in_pages(std::move(block), Rights::unique, whole);
}

StorageRef Holding::in_pages(StorageRef block, Rights rights, Extent part) {
  if (const Lendable* const lent = detail::lendable_of(*block)) {
    const std::uint64_t offset = lent->offset() + part.start;
    const auto writes =
        rights == Rights::frozen ? PoolPages::Writes::to_copy : PoolPages::Writes::to_file;
    const std::scoped_lock lock(index().mutex);
    if (auto pages = PoolPages::open(lent->owner()->pool(), offset, part.bytes(), writes)) {
      auto made = std::make_unique<Holding>(std::move(block), rights);
      made->assign(pages->at(offset), part.bytes());
      made->pages_.emplace(*std::move(pages));
      made->start_in_block_ = part.start;
      return enter(std::move(made));
    }
  }
  block->pool()->count_copy(part.bytes());
  return on_heap(*block, rights, part);
}

StorageRef Holding::on_heap(const Storage& block, Rights rights, Extent part) {
  StorageRef copy = on_heap({block.data() + part.start, part.bytes()}, rights);
  from(copy).start_in_block_ = part.start;
  return copy;
}

StorageRef Holding::on_heap(std::span<const std::byte> bytes, Rights rights) {
  auto made = std::make_unique<Holding>(copy_to_heap(bytes).unwrap(), rights);
  const std::scoped_lock lock(index().mutex);
  return enter(std::move(made));
}

StorageRef Holding::without_arrays(StorageRef block) {
  const std::scoped_lock lock(index().mutex);
  return enter(std::make_unique<Holding>(std::move(block), Rights::frozen));
}

bool Holding::is_on_heap() const noexcept {
  return !block_->is_block() && !block_->is_device_storage();
}

bool Holding::writes_to_block() const noexcept {
  return pages_ ? !pages_->is_copied_on_write() : !is_on_heap();
}

bool Holding::can_lend(Extent bytes) const {
  if (writes_to_block()) return true;
  // After a fork, the other side reads the block of a unique one too.
  if (!pages_ || rights_ != Rights::frozen) return false;
  return !pages_->may_have_copied({data() + (bytes.start - address()), bytes.bytes()});
}

bool Holding::try_share() {
  if (rights_ != Rights::unique || is_moved) return rights_ == Rights::shared;
  Index& all = index();
  const std::scoped_lock lock(all.mutex);
  if (!writes_to_block()) return false;
  rights_ = Rights::shared;
  if (!pages_) return true;
  pages_->keep_shared();
  if (size() == block_->size()) {
    entry_by_block_ = all.by_block.emplace(reinterpret_cast<Address>(block_->data()), this);
  }
  return true;
}

StorageRef Holding::freeze() {
  if (device() == cpu() && writes_to_block()) {
    return of(block_, Rights::frozen, {start_in_block_, start_in_block_ + size()});
  }
  rights_ = Rights::frozen;
  return StorageRef(*this);
}

StorageRef Holding::find(Extent bytes) {
  Index& all = index();
  const std::scoped_lock lock(all.mutex);
  const Entries& entries = all.sorted();
  auto after = entries.upper_bound(bytes.start);
  if (after == entries.begin()) return {};
  const Holding& nearest = *std::prev(after)->second;
  if (bytes.end > nearest.address() + nearest.size()) return {};

  // A block that has come back is held anew, beside what was left when it went.
  Holding* found = nullptr;
  for (auto entry = entries.lower_bound(nearest.address()); entry != after; ++entry) {
    if (found == nullptr || found->is_moved) {
      found = entry->second;
    } else if (!entry->second->is_moved) {
      return {};
    }
  }
  return found != nullptr && found->try_add_handle() ? StorageRef::adopt(*found) : StorageRef();
}

nb::object Holding::torch_storage() const {
  return weak_storage_ != nullptr ? nb::handle(weak_storage_)() : nb::none();
}

void Holding::set_torch_storage(nb::handle storage) {
  Py_XDECREF(std::exchange(weak_storage_, nb::weakref(storage).release().ptr()));
}

void Holding::release() noexcept {
  const std::unique_ptr<Holding> self(this);  // Declared first: the block is dropped unlocked.
  if (pages_) pages_->discard_writes();
  Index& all = index();
  const std::scoped_lock lock(all.mutex);
  pages_.reset();
  all.erase(*this);
  if (weak_storage_ != nullptr) all.litter.push_back(weak_storage_);
}

}  // namespace baton::python
