#include "python/src/tensor_window.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <cerrno>
#include <tuple>
#include <utility>
#include <vector>

namespace baton::python {
namespace {

using detail::Mapping;

/// Windows begin at multiples of this, or of a block's size if that is more, and are twice as long.
constexpr std::uint64_t kLeastWindowStep = std::uint64_t{32} << 20;
/// For each place in a pool: one for each small block that a page can have, and a few for a frozen
/// block's holders. Further ones get a mapping of just their pages.
std::size_t most_kept_windows(Mapping::Writes writes) {
  return writes == Mapping::Writes::to_file ? (detail::page_size() / detail::kCacheLine) + 1 : 4;
}

/// A quarter of what Linux allows a process by default.
constexpr std::size_t kMostWindows = 16'384;

/// From this size on, counting faults is faster than looking at each page.
constexpr std::uint64_t kManyPagesBytes = std::uint64_t{256} << 10;

std::atomic<std::size_t> window_count{0};

}  // namespace

struct PoolPages::Window {
  /// Null if it cannot be mapped.
  static std::shared_ptr<Window> map(detail::PoolMemory& pool, std::uint64_t offset,
                                     std::uint64_t size, Writes writes) {
    if (window_count >= kMostWindows) return nullptr;
    auto mapping = Mapping::map(pool.fd(), size, offset, writes);
    if (mapping.is_err()) return nullptr;
    return std::make_shared<Window>(pool.fd(), *std::move(mapping), offset, writes);
  }

  Window(const detail::Fd& of_file, Mapping mapped, std::uint64_t at_offset, Writes with_writes)
      : file(of_file), mapping(std::move(mapped)), offset(at_offset), writes(with_writes) {
    ++window_count;
  }
  Window(const Window&) = delete;
  Window& operator=(const Window&) = delete;
  ~Window() { --window_count; }

  [[nodiscard]] bool is_free(std::uint64_t begin, std::uint64_t end) const {
    const auto after = uses.lower_bound(end);
    return after == uses.begin() || std::prev(after)->second.end <= begin;
  }

  const detail::Fd& file;  // Whoever uses the window holds a block, and so the pool.
  Mapping mapping;
  std::uint64_t offset;
  std::atomic<Writes> writes;
  Uses uses;
};

std::shared_ptr<PoolPages::Window> PoolPages::find_window(detail::PoolMemory& pool,
                                                          std::uint64_t begin, std::uint64_t end,
                                                          Writes writes) {
  using Place = std::tuple<std::uint64_t, std::uint64_t, Writes>;
  using Windows = std::map<Place, std::vector<std::shared_ptr<Window>>>;
  auto& all = pool.other_mappings();
  if (!all) all = std::make_shared<Windows>();

  const std::uint64_t step = std::max(kLeastWindowStep, std::bit_ceil(end - begin));
  const std::uint64_t offset = begin - (begin % step);
  auto& kept = (*static_cast<Windows*>(all.get()))[{offset, step, writes}];
  std::erase_if(kept, [&](const auto& window) { return window->writes != writes; });
  for (const auto& window : kept) {
    if (window->is_free(begin, end)) return window;
  }
  if (kept.size() < most_kept_windows(writes)) {
    if (auto window = Window::map(pool, offset, 2 * step, writes)) return kept.emplace_back(window);
  }
  return Window::map(pool, begin, end - begin, writes);
}

std::optional<PoolPages> PoolPages::open(detail::PoolMemory& pool, std::uint64_t offset,
                                         std::uint64_t size, Writes writes) {
  const std::uint64_t begin = detail::page_floor(offset);
  const std::uint64_t end = detail::page_ceil(offset + size);
  auto window = find_window(pool, begin, end, writes);
  if (!window) return std::nullopt;
  PoolPages pages(std::move(window), begin, end);
  if (writes == Writes::to_file) return pages;
  // `mlockall` copies every page of a private mapping, even those that nobody holds.
  if (find_copied_pages({pages.at(begin), 1}) == CopiedPages::some) pages.discard_writes();
  if (size >= kManyPagesBytes) pages.uncopied_at_.emplace();
  return pages;
}

PoolPages::PoolPages(std::shared_ptr<Window> window, std::uint64_t begin, std::uint64_t end)
    : window_(std::move(window)), entry_(window_->uses.emplace(begin, Use{.end = end}).first) {}

PoolPages::~PoolPages() {
  if (window_) window_->uses.erase(entry_);
}

std::byte* PoolPages::at(std::uint64_t offset) const noexcept {
  return window_->mapping.data() + (offset - window_->offset);
}

bool PoolPages::is_copied_on_write() const noexcept {
  return window_->writes == Writes::to_copy && !entry_->second.is_kept_shared;
}

bool PoolPages::may_have_copied(std::span<const std::byte> bytes) const {
  if (!is_copied_on_write()) return false;
  if (uncopied_at_ && !uncopied_at_->has_risen()) return false;
  const bool is_all = bytes.size() + detail::page_size() > all().size();
  if (!uncopied_at_ || !is_all) return find_copied_pages(bytes) != CopiedPages::none;
  const FaultCount before;
  if (find_copied_pages(all()) != CopiedPages::none) return true;
  uncopied_at_ = before;
  return false;
}

void PoolPages::discard_writes() const {
  const std::span pages = all();
  if (!may_have_copied(pages)) return;
  ::munlock(pages.data(), pages.size());  // Locked pages cannot be discarded.
  ::madvise(pages.data(), pages.size(), MADV_DONTNEED);
}

Result<void> PoolPages::stop_sharing() {
  const bool was_kept = std::exchange(entry_->second.is_kept_shared, false);
  if (window_->writes.exchange(Writes::to_copy) == Writes::to_copy) {
    return was_kept ? Mapping::copy_on_write(all(), window_->file, entry_->first) : Result<void>();
  }
  // One call for each run that no shared array interrupts: as a rule, one for the window.
  const auto is_shared = [](const auto& use) { return use.second.is_kept_shared; };
  const auto none = window_->uses.end();
  for (auto after = window_->uses.begin(); after != none;) {
    const auto first = std::find_if_not(after, none, is_shared);
    if (first == none) break;
    after = std::find_if(first, none, is_shared);
    const std::span run(at(first->first), at(std::prev(after)->second.end));
    BATON_TRY(Mapping::copy_on_write(run, window_->file, first->first));
  }
  return {};
}

Result<void> PoolPages::detach() {
  entry_->second.is_kept_shared = false;
  window_->writes = Writes::to_copy;
  const std::span pages = all();
  const void* const mapped = ::mmap(pages.data(), pages.size(), PROT_READ | PROT_WRITE,
                                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
  if (mapped == MAP_FAILED) return detail::system_error("map a copy of an array", errno);
  return {};
}

}  // namespace baton::python
