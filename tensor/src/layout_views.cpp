#include <fmt/core.h>

#include <algorithm>
#include <bitset>
#include <optional>
#include <string>
#include <utility>

#include "baton/detail/layout.hpp"
#include "baton/detail/small_vector.hpp"

namespace baton::detail {
namespace {

using Dims = SmallVector<std::int64_t, Layout::kInlineRank>;

Error invalid(std::string message) { return {ErrorKind::invalid_argument, std::move(message)}; }

Result<std::size_t> resolve_dim(Shape shape, std::int64_t dim) {
  const auto rank = std::ssize(shape);
  if (dim < -rank || dim >= rank) {
    return invalid(fmt::format("shape {} has no dimension {}", to_string(shape), dim));
  }
  return static_cast<std::size_t>(dim < 0 ? dim + rank : dim);
}

std::int64_t clamp_bound(std::int64_t bound, std::int64_t extent) {
  return std::clamp<std::int64_t>(bound < 0 ? bound + extent : bound, 0, extent);
}

std::int64_t divide_up(std::int64_t count, std::int64_t size) {
  return count == 0 ? 0 : ((count - 1) / size) + 1;
}

/// `wanted` with its -1, if it has one, replaced so that there are `numel` elements. What cannot be
/// inferred is left for the caller to refuse.
Dims infer_extent(Shape wanted, std::int64_t numel) {
  Dims shape(wanted);
  auto* const unknown = std::ranges::find(shape, -1);
  if (unknown == shape.end()) return shape;
  for (const std::int64_t& extent : shape) {
    if (&extent == unknown) continue;
    if (extent <= 0 || numel % extent != 0) return shape;
    numel /= extent;
  }
  *unknown = numel;
  return shape;
}

/// The strides with which `shape` visits the elements of `from` in the same order, if there are
/// any. Both have the same number of elements, which is not zero.
std::optional<Dims> strides_for(const Layout& from, Shape shape) {
  Dims strides(shape.size());
  std::size_t unread = from.rank();
  // The evenly spaced elements that have been read from the old dimensions and not yet used.
  std::int64_t run = 1;
  std::int64_t step = 1;
  for (std::size_t dim = shape.size(); dim-- > 0;) {
    while (run % shape[dim] != 0) {
      --unread;
      const std::int64_t extent = from.shape()[unread];
      const std::int64_t stride = from.strides()[unread];
      if (extent == 1) continue;
      if (run == 1) {
        step = stride;
      } else if (stride % run != 0 || stride / run != step) {
        return std::nullopt;
      }
      run *= extent;
    }
    strides[dim] = step;
    run /= shape[dim];
    if (run > 1) step *= shape[dim];
  }
  return strides;
}

}  // namespace

Result<Layout> Layout::slice(int dim, std::int64_t start, std::int64_t stop,
                             std::int64_t step) const {
  const std::size_t axis = BATON_TRY(resolve_dim(shape(), dim));
  if (step <= 0) return invalid(fmt::format("the step of a slice must be positive, not {}", step));
  const std::int64_t first = clamp_bound(start, shape()[axis]);
  const std::int64_t last = std::max(first, clamp_bound(stop, shape()[axis]));

  Dims extents(shape());
  Dims steps(strides());
  extents[axis] = divide_up(last - first, step);
  if (extents[axis] == 0) return view(extents, steps, 0);
  if (extents[axis] > 1) steps[axis] *= step;
  return view(extents, steps, offset() + (first * strides()[axis]));
}

Result<Layout> Layout::select(int dim, std::int64_t index) const {
  const std::size_t axis = BATON_TRY(resolve_dim(shape(), dim));
  const std::int64_t extent = shape()[axis];
  if (index < -extent || index >= extent) {
    return invalid(
        fmt::format("dimension {} of shape {} has no index {}", dim, to_string(shape()), index));
  }
  Dims extents;
  Dims steps;
  for (std::size_t kept = 0; kept < rank(); ++kept) {
    if (kept == axis) continue;
    extents.push_back(shape()[kept]);
    steps.push_back(strides()[kept]);
  }
  return view(extents, steps, offset() + ((index < 0 ? index + extent : index) * strides()[axis]));
}

Result<Layout> Layout::transpose(int first, int second) const {
  const std::size_t one = BATON_TRY(resolve_dim(shape(), first));
  const std::size_t other = BATON_TRY(resolve_dim(shape(), second));
  Dims extents(shape());
  Dims steps(strides());
  std::swap(extents[one], extents[other]);
  std::swap(steps[one], steps[other]);
  return view(extents, steps, offset());
}

Result<Layout> Layout::permute(Shape order) const {
  std::bitset<kMaxRank> seen;
  Dims extents;
  Dims steps;
  for (const std::int64_t dim : order) {
    const std::size_t axis = BATON_TRY(resolve_dim(shape(), dim));
    seen.set(axis);
    extents.push_back(shape()[axis]);
    steps.push_back(strides()[axis]);
  }
  if (order.size() != rank() || seen.count() != rank()) {
    return invalid(fmt::format("the order {} must name each dimension of shape {} once",
                               to_string(order), to_string(shape())));
  }
  return view(extents, steps, offset());
}

Result<Layout> Layout::reshape(Shape wanted) const {
  const auto refuse = [&](std::string_view cause) {
    return invalid(
        fmt::format("cannot reshape {} to {}: {}", to_string(shape()), to_string(wanted), cause));
  };
  const Dims extents = infer_extent(wanted, numel());
  if (std::ranges::find(extents, -1) != extents.end()) {
    return refuse(fmt::format("no single extent in place of -1 makes {} elements", numel()));
  }
  const Layout packed = BATON_TRY(contiguous(dtype(), extents));
  if (packed.numel() != numel()) {
    return refuse(fmt::format("that is {} elements, not {}", packed.numel(), numel()));
  }
  if (is_contiguous()) return view(extents, {}, offset());
  if (const auto steps = strides_for(*this, extents)) return view(extents, *steps, offset());
  return refuse(fmt::format("with strides {} that takes a copy; call contiguous() first",
                            to_string(strides())));
}

Result<Layout> Layout::expand(Shape wanted) const {
  const auto refuse = [&](std::string_view cause) {
    return invalid(
        fmt::format("cannot expand {} to {}: {}", to_string(shape()), to_string(wanted), cause));
  };
  if (wanted.size() < rank()) return refuse("that has fewer dimensions");
  const std::size_t added = wanted.size() - rank();
  Dims extents(wanted);
  Dims steps(wanted.size());
  for (std::size_t dim = 0; dim < rank(); ++dim) {
    std::int64_t& extent = extents[added + dim];
    if (extent == -1 || extent == shape()[dim]) {
      extent = shape()[dim];
      steps[added + dim] = strides()[dim];
    } else if (shape()[dim] != 1) {
      return refuse("only a dimension of extent 1 can be repeated");
    }
  }
  if (!is_representable(dtype(), extents)) return unrepresentable(dtype(), extents);
  return view(extents, steps, offset());
}

Result<std::vector<Layout>> Layout::chunk(std::int64_t count, int dim) const {
  const std::int64_t extent = shape()[BATON_TRY(resolve_dim(shape(), dim))];
  if (count < 1 || count > kMaxChunks) {
    return invalid(fmt::format("a tensor splits into 1 to {} chunks, not {}", kMaxChunks, count));
  }
  if (extent == 0) return std::vector<Layout>(count, *this);

  const std::int64_t size = divide_up(extent, count);
  std::vector<Layout> pieces;
  pieces.reserve(divide_up(extent, size));
  for (std::int64_t start = 0; start < extent;) {
    const std::int64_t stop = start + std::min(size, extent - start);
    pieces.push_back(BATON_TRY(slice(dim, start, stop, 1)));
    start = stop;
  }
  return pieces;
}

}  // namespace baton::detail
