// A file in the page cache is read as fast as new memory can be had, and the kernel makes that on
// the thread that first writes to it. So the memory is dealt out among threads, a window of
// addresses at a time, and each asks for huge pages before it reads.

#include "serialization/src/safetensors/parallel_read.hpp"

#include <sched.h>
#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstdint>
#include <mutex>
#include <optional>
#include <system_error>
#include <thread>
#include <vector>

#include "baton/detail/blocked_signals.hpp"
#include "serialization/src/safetensors/elements.hpp"

namespace baton::detail::safetensors {
namespace {

constexpr std::uintptr_t kSmallPage = 4 << 10;
constexpr std::uintptr_t kHugePage = 2 << 20;
constexpr std::uintptr_t kWindowBytes = 4 * kHugePage;
constexpr std::uint64_t kMostReaders = 8;

struct Piece {
  const Destination* whole;
  std::span<std::byte> bytes;
};
using Window = std::vector<Piece>;

std::uintptr_t address_of(const std::byte* byte) { return std::bit_cast<std::uintptr_t>(byte); }

std::vector<Window> cut_into_windows(const Header& header, std::span<const Destination> all) {
  std::vector<Window> windows;
  std::optional<std::uintptr_t> current;
  for (const Destination& whole : all) {
    // A cut between elements of 4 or 6 bits could be within a byte of the file.
    const bool may_cut = bits_in_file(header.entries[whole.entry].dtype) >= 8;
    for (auto rest = whole.bytes; !rest.empty();) {
      const std::uintptr_t start = address_of(rest.data());
      const std::size_t room = may_cut ? kWindowBytes - (start % kWindowBytes) : rest.size();
      if (current != start / kWindowBytes) windows.emplace_back();
      current = start / kWindowBytes;
      windows.back().push_back({&whole, rest.first(std::min(room, rest.size()))});
      rest = rest.subspan(windows.back().back().bytes.size());
    }
  }
  return windows;
}

/// Makes a huge page of each within `run` that has no memory yet, where the kernel can.
void make_huge_pages(std::span<std::byte> run) {
  constexpr int kCollapse = 25;  // `MADV_COLLAPSE`, which glibc names only from 2.37 on.
  constexpr int kPopulate = 23;  // `MADV_POPULATE_WRITE`, from 2.35 on.
  for (auto at = -address_of(run.data()) % kHugePage; at + kHugePage <= run.size();
       at += kHugePage) {
    std::byte* const page = run.data() + at;
    unsigned char is_resident = 0;
    if (::mincore(page, 1, &is_resident) != 0 || (is_resident & 1U) != 0) continue;
    // The kernel collapses no range without a page.
    if (::madvise(page, 1, kPopulate) != 0) return;
    if (::madvise(page, kHugePage, kCollapse) != 0) ::madvise(page, kHugePage, kPopulate);
  }
}

/// Small tensors share huge pages, since a pool puts each right after the last.
void prepare_memory(const Window& window) {
  std::span<std::byte> run;
  for (const auto& [whole, bytes] : window) {
    if (!whole->is_in_pool) continue;
    const std::uintptr_t distance = address_of(bytes.data()) - address_of(run.data());
    if (!run.empty() && distance - run.size() < kSmallPage) {
      run = {run.data(), distance + bytes.size()};
    } else {
      make_huge_pages(run);
      run = bytes;
    }
  }
  make_huge_pages(run);
}

Result<void> read_window(const Checkpoint& checkpoint, const Window& window) {
  prepare_memory(window);
  for (const auto& [whole, bytes] : window) {
    const auto place = checkpoint.place_of(whole->entry);
    const auto done =
        read_elements(place.file, place.position + (bytes.data() - whole->bytes.data()),
                      checkpoint.header().entries[whole->entry].dtype, bytes);
    if (!done) return checkpoint.in_entry(whole->entry, done.error());
  }
  return {};
}

std::uint64_t count_readers(std::span<const Destination> destinations) {
  std::uint64_t bytes = 0;
  for (const Destination& each : destinations) bytes += each.bytes.size();
  cpu_set_t cores;
  const bool knows_cores = ::sched_getaffinity(0, sizeof cores, &cores) == 0;
  const std::uint64_t most = knows_cores ? CPU_COUNT(&cores) : kMostReaders;
  return std::min({bytes / kWindowBytes, most, kMostReaders});
}

}  // namespace

Result<void> read_in_parallel(const Checkpoint& checkpoint,
                              std::span<const Destination> destinations) {
  const auto windows = cut_into_windows(checkpoint.header(), destinations);
  std::atomic<std::size_t> next = 0;
  std::mutex mutex;
  Result<void> outcome;
  const auto work = [&] {
    for (std::size_t index = next++; index < windows.size(); index = next++) {
      auto done = read_window(checkpoint, windows[index]);
      if (done) continue;
      next = windows.size();
      const std::scoped_lock lock(mutex);
      if (outcome) outcome = std::move(done);
    }
  };

  std::vector<std::jthread> helpers;
  for (auto readers = count_readers(destinations); readers > 1; --readers) {
    try {
      const BlockedSignals blocked;
      helpers.emplace_back(work);
    } catch (const std::system_error&) {
      break;  // Those that did start read it all.
    }
  }
  work();
  helpers.clear();
  return outcome;
}

}  // namespace baton::detail::safetensors
