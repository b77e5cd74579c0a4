#include "python/src/tensor_snapshot.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "baton/detail/tracing.hpp"
#include "patterns/src/replay/streaming_copy.hpp"
#include "python/src/gil.hpp"
#include "python/src/node.hpp"
#include "python/src/tensor_gpu.hpp"

namespace baton::python {
namespace {

using detail::SmallVector;
using detail::TensorAccess;
using Arrays = std::span<Array*>;

/// Getting the GIL back can take milliseconds, so shorter copies keep it.
constexpr std::uint64_t kUnlockedCopyBytes = std::uint64_t{4} << 20;
constexpr std::size_t kMaxComparedViews = 64;
/// More dense copies than this share blocks, of which a message has a limited number.
constexpr std::size_t kMostDenseBlocks = 4096;

/// Whether copying `bytes` to send `needed` of them wastes little.
bool is_thrifty(std::uint64_t bytes, std::uint64_t needed) {
  return bytes / 2 <= needed + (std::uint64_t{16} << 10);
}

/// Calls `each` with every run of `arrays` whose `part`s overlap, and with what those cover.
void for_overlapping(Arrays arrays, Extent Array::* part,
                     detail::FunctionRef<void(Arrays, Extent)> each) {
  std::ranges::sort(arrays, {}, [&](const Array* array) { return (array->*part).start; });
  while (!arrays.empty()) {
    Extent covered = arrays.front()->*part;
    std::size_t count = 1;
    for (; count < arrays.size() && (arrays[count]->*part).start < covered.end; ++count) {
      covered.include(arrays[count]->*part);
    }
    each(arrays.first(count), covered);
    arrays = arrays.subspan(count);
  }
}

/// True only if the two have no element in common, as two columns of a matrix have none.
bool are_apart(const Array& low, const Array& high) {
  if (low.extent.end <= high.extent.start) return true;
  const Layout& layout = low.layout;
  const std::uint64_t distance = high.extent.start - low.extent.start;
  if (layout.dtype() != high.layout.dtype() || layout.strides() != high.layout.strides()) {
    return false;
  }
  // They are the two halves of an array with one more dimension.
  SmallVector<std::int64_t, 8> shape{2};
  SmallVector<std::int64_t, 8> strides{static_cast<std::int64_t>(distance / layout.element_size())};
  for (std::size_t dim = 0; dim < layout.rank(); ++dim) {
    shape.push_back(std::max(layout.shape()[dim], high.layout.shape()[dim]));
    strides.push_back(layout.strides()[dim]);
  }
  const auto both = Layout::spanning(layout.dtype(), shape, strides);
  return both.is_ok() && !both->may_overlap();
}

/// Whether `views`, which are in order, had better leave the gaps between their elements behind.
bool are_better_packed(Arrays views, Extent covered) {
  std::uint64_t needed = 0;
  for (const Array* view : views) needed += std::min(view->layout.nbytes(), covered.bytes());
  if (views.size() == 1) return needed < covered.bytes();
  if (is_thrifty(covered.bytes(), needed) || views.size() > kMaxComparedViews) return false;
  for (std::size_t high = 1; high < views.size(); ++high) {
    for (const Array* low : views.first(high)) {
      if (!are_apart(*low, *views[high])) return false;
    }
  }
  return true;
}

bool is_dense_by_columns(const Layout& layout) {
  std::int64_t step = 1;
  for (std::size_t dim = 0; dim < layout.rank(); step *= layout.shape()[dim++]) {
    if (layout.shape()[dim] != 1 && layout.strides()[dim] != step) return false;
  }
  return true;
}

const Array& widest_of(Arrays views) {
  return **std::ranges::max_element(views, {},
                                    [](const Array* view) { return view->layout.element_size(); });
}

/// Whether one copy of all of `views` can have each element aligned.
bool are_in_step(Arrays views) {
  const Address origin = widest_of(views).extent.start;
  return std::ranges::all_of(views,
                             [&](const Array* view) { return view->is_aligned_from(origin); });
}

/// Calls `each` with the views of each allocation, or with runs of them if they are out of step.
void for_allocations(Arrays arrays, detail::FunctionRef<void(Arrays, Extent)> each) {
  for_overlapping(arrays, &Array::owner, [&](Arrays group, Extent owner) {
    are_in_step(group) ? each(group, owner) : for_overlapping(group, &Array::extent, each);
  });
}

/// One copy: `views` with all that lies between them, or the elements of one view without gaps.
struct Piece {
  Arrays views;
  Extent covered;
  bool is_packed = false;
  std::uint64_t at = 0;  // In the block.
};

struct CopyPlan {
  void add(Arrays views, Extent covered, bool is_packed) {
    constexpr std::uint64_t kAlignment = detail::Pool::kAlignment;
    std::uint64_t at = (bytes + kAlignment - 1) / kAlignment * kAlignment;
    const Array& widest = widest_of(views);
    at += (covered.start - widest.extent.start) % widest.layout.element_size();
    pieces.push_back({views, covered, is_packed, at});
    bytes = at + (is_packed ? views.front()->layout.nbytes() : covered.bytes());
  }

  SmallVector<Piece, 2> pieces;
  std::uint64_t bytes = 0;
};

CopyPlan plan_for(Arrays group, Extent owner) {
  CopyPlan plan;
  for_overlapping(group, &Array::extent, [&](Arrays views, Extent covered) {
    if (!are_better_packed(views, covered)) return plan.add(views, covered, false);
    for (std::size_t i = 0; i < views.size(); ++i) {
      plan.add(views.subspan(i, 1), views[i]->extent, true);
    }
  });
  if (group.size() == 1 || !is_thrifty(owner.bytes(), plan.bytes)) return plan;
  CopyPlan whole;  // In which every view keeps its offset.
  whole.add(group, owner, false);
  return whole;
}

void copy_array(const Array& from, const StorageRef& block, std::uint64_t at) {
  if (from.device != cpu()) return copy_on_gpu(from, block, at);
  const auto gather = [&] {
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    detail::gather(reinterpret_cast<const std::byte*>(from.extent.start), from.layout,
                   block->data() + at);
  };
  from.layout.nbytes() < kUnlockedCopyBytes ? gather() : without_gil(gather);
}

void stream_bytes(Extent bytes, std::byte* to) {
  const auto copy = [&] {
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    const std::span from(reinterpret_cast<const std::byte*>(bytes.start), bytes.bytes());
    detail::replay::streaming_copy(from, to);
  };
  bytes.bytes() < kUnlockedCopyBytes ? copy() : without_gil(copy);
}

void carry_out(const Piece& piece, const StorageRef& block) {
  Array& first = *piece.views.front();
  if (piece.is_packed) {
    copy_array(first, block, piece.at);
    first.layout = Layout::contiguous(first.layout.dtype(), first.layout.shape()).unwrap();
    first.place(block, piece.at);
    return;
  }
  if (first.is_stored && first.device == cpu()) {
    stream_bytes(piece.covered, block->data() + piece.at);
  } else {
    copy_array(Array::of_bytes(piece.covered, first.device), block, piece.at);
  }
  for (Array* view : piece.views) {
    view->place(block, piece.at + (view->extent.start - piece.covered.start));
  }
}

}  // namespace

Array Array::at(Address first, DType dtype, Shape shape, Shape strides, Device device) {
  Array array{.layout = Layout::spanning(dtype, shape, strides).unwrap(), .device = device};
  const Layout& layout = array.layout;
  const Address start = first - (layout.offset() * layout.element_size());
  const Address end = start + (layout.is_contiguous() ? layout.nbytes() : layout.storage_bytes());
  array.extent = array.owner = {start, end};
  return array;
}

Array Array::of_bytes(Extent extent, Device device) {
  const std::array shape = {static_cast<std::int64_t>(extent.bytes())};
  return {.layout = Layout::contiguous(DType::u8, shape).unwrap(),
          .extent = extent,
          .owner = extent,
          .device = device};
}

void Array::place(StorageRef to, std::uint64_t bytes) {
  if (bytes != 0) {
    const auto offset = layout.offset() + static_cast<std::int64_t>(bytes / layout.element_size());
    layout = Layout::strided(layout.dtype(), layout.shape(), layout.strides(), offset, to->size())
                 .unwrap();
  }
  block = std::move(to);
}

StorageRef allocate(std::uint64_t bytes, Device device, Timeout timeout) {
  if (bytes == 0 && device == cpu()) return {};
  const Node node = this_node();
  auto& pools = detail::NodeAccess::core(node).pools();
  const auto attempt = [&](Timeout slice) { return pools.allocate(bytes, device, slice); };
  auto block = attempt(detail::kNoWait);
  if (block.is_err() && block.error().kind() == ErrorKind::exhausted) {
    block = wait(timeout, attempt);
  }
  return std::move(block).unwrap();
}

void count_snapshot(std::uint64_t bytes) {
  detail::NodeAccess::core(this_node()).transport().count_copy(bytes, detail::CopyReason::snapshot);
}

bool can_align(std::span<Array*> arrays) {
  bool can = true;
  for_overlapping(arrays, &Array::extent,
                  [&](Arrays views, Extent /*covered*/) { can = can && are_in_step(views); });
  return can;
}

void take_snapshots(std::span<Array*> arrays, Timeout timeout,
                    detail::FunctionRef<void(std::span<Array* const>)> on_block) {
  for_allocations(arrays, [&](Arrays group, Extent owner) {
    const CopyPlan plan = plan_for(group, owner);
    const OnStream on_stream(group.front()->device, group.front()->stream);
    for (const Array* array : group) on_stream.follow(array->stream);
    const StorageRef block = allocate(plan.bytes, group.front()->device, timeout);
    const detail::tracing::CopyTimer timer;
    for (const Piece& piece : plan.pieces) carry_out(piece, block);
    for (const Array* array : group) on_stream.lead(array->stream);
    count_snapshot(plan.bytes);
    on_block(group);
  });
}

void take_dense_copies(std::span<Array*> arrays, Timeout timeout) {
  const std::size_t per_block = (arrays.size() + kMostDenseBlocks - 1) / kMostDenseBlocks;
  while (!arrays.empty()) {
    CopyPlan plan;
    for (; !arrays.empty() && plan.pieces.size() < per_block; arrays = arrays.subspan(1)) {
      const Array& array = *arrays.front();
      plan.add(arrays.first(1), array.extent, !is_dense_by_columns(array.layout));
    }
    const StorageRef block = allocate(plan.bytes, cpu(), timeout);
    const detail::tracing::CopyTimer timer;
    for (const Piece& piece : plan.pieces) carry_out(piece, block);
    count_snapshot(plan.bytes);
  }
}

StorageRef copy_of(Extent extent, Device device, Address stream, Timeout timeout) {
  Array array = Array::of_bytes(extent, device);
  if (device == cpu()) {  // Each tensor that is shared in place comes this way, and needs no plan.
    StorageRef block = allocate(extent.bytes(), device, timeout);
    const detail::tracing::CopyTimer timer;
    copy_array(array, block, 0);
    count_snapshot(extent.bytes());
    return block;
  }
  array.stream = stream;
  std::array arrays = {&array};
  take_snapshots(arrays, timeout, [](auto /*group*/) {});
  return std::move(array.block);
}

Tensor tensor_of_bytes(std::string_view bytes, Timeout timeout) {
  const auto start = reinterpret_cast<Address>(bytes.data());
  Array array = Array::of_bytes({start, start + bytes.size()}, cpu());
  return TensorAccess::make<Tensor>(copy_of(array.extent, cpu(), 0, timeout),
                                    std::move(array.layout));
}

}  // namespace baton::python
