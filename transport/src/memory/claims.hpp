#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <utility>

#include "transport/src/memory/pool_memory.hpp"

// A pool outlives its owner's ledger. From then on *claims* say which of its pages are held, and a
// *sweep* gives the others back to the system. Whatever can reach a block is covered by a claim:
//
//   open claim   "may hold anything": a read lock on byte 0 of the pool's file.
//                The owner has one, and so has every account to which frames can still come.
//   exact claim  "holds these pages": a write lock on byte 1 + slot, and that slot's bitmap.
//
// The locks belong to open file descriptions, so they travel in packets, survive SIGSTOP, and end
// with their holder however it dies. They say only who is alive: a lock for each held range would
// take the kernel quadratic time. The pool's own descriptor and windows carry no lock, because
// forked children inherit those. tests/model/claims.pml checks the rules.

namespace baton::detail {

/// A mapping that keeps an open file description, and so its lock, without a descriptor.
class LockMapping {
 public:
  LockMapping() = default;
  LockMapping(LockMapping&& other) noexcept { swap(other); }
  LockMapping& operator=(LockMapping other) noexcept {
    swap(other);
    return *this;
  }
  ~LockMapping();

  /// Maps the pages of `range`, with the `protection` of `mmap`. A forked child has the mapping
  /// only if it is `inheritable`.
  static Result<LockMapping> map(const Fd& locked, ByteRange range, int protection,
                                 bool inheritable = false);
  /// Makes an inheritable mapping this process's alone.
  void stop_inheritance() noexcept;

  explicit operator bool() const noexcept { return !pages_.empty(); }
  [[nodiscard]] std::byte* pages() const noexcept { return pages_.data(); }

 private:
  void swap(LockMapping& other) noexcept;

  std::span<std::byte> pages_;
  std::optional<Generation> generation_;  // None if it is inheritable.
};

/// While any exists, no page of the pool is swept. Where the system cannot make claims, these calls
/// return empty ones, and the pool is never swept again. They fail only with `exhausted`.
class OpenClaim {
 public:
  OpenClaim() = default;

  /// The owner's, which comes before any other and allows sweeps once it has ended.
  static Result<OpenClaim> for_owner(const PoolMemory& pool);

  /// One to send to a holder, ahead of any frame that it is to cover.
  static Result<Fd> issue(const PoolMemory& pool);
  /// Takes over a claim that was sent. `malformed` if `issued` cannot be one.
  static Result<OpenClaim> receive(const Fd& issued);

  /// One that the next forked child inherits, and that lasts until both processes have destroyed
  /// it. It takes the `DescriptorTable`'s lock. The child calls `keep_in_child` first.
  static Result<OpenClaim> for_child(const PoolMemory& pool);
  void keep_in_child() noexcept { lock_.stop_inheritance(); }

 private:
  explicit OpenClaim(LockMapping lock) : lock_(std::move(lock)) {}

  static Result<OpenClaim> keep(const Fd& issued, bool inheritable);

  LockMapping lock_;
};

/// The blocks that one node holds of one pool, apart from those that its open claims cover. It has
/// a slot while there are any. Any thread may use it.
class ExactClaim {
 public:
  explicit ExactClaim(const PoolMemory& pool) : pool_(pool) {}

  /// Adds all of `blocks` or none, while an open claim covers them. A block may be added more than
  /// once. `exhausted` if it may succeed later.
  Result<void> add(std::span<const ByteRange> blocks);
  /// Undoes one addition. True if that has left a page unclaimed.
  bool remove(ByteRange block) noexcept;

  /// The size of its pages.
  [[nodiscard]] std::uint64_t bytes();

  /// Whether it has lost enough pages since `note_sweep` to be worth another sweep.
  [[nodiscard]] bool has_shrunk();
  void note_sweep();

 private:
  struct Held {
    std::uint64_t end = 0;
    std::uint64_t count = 0;
  };

  Result<void> take_slot();
  void mark(ByteRange range, bool held) noexcept;

  const PoolMemory& pool_;
  std::mutex mutex_;
  LockMapping slot_;
  PageSet::Word* bitmap_ = nullptr;
  std::map<std::uint64_t, Held> blocks_;  // By offset.
  std::uint64_t bytes_ = 0;
  std::optional<std::uint64_t> bytes_at_sweep_;
};

/// The pages of every exact claim on `pool`. Nothing if others may be held too.
std::optional<PageSet> claimed_pages(const PoolMemory& pool);

/// Gives back the memory of the blocks' pages that are not `held`, unless there is little to gain.
void punch_all_but(const PoolMemory& pool, const PageSet& held);

/// A path by which this process can open or watch the file of `descriptor`.
std::string path_of(const Fd& descriptor);

}  // namespace baton::detail
