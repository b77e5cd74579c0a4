#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <span>

#include "baton/detail/small_vector.hpp"
#include "baton/tensor.hpp"

namespace baton::detail {
namespace {

/// One dimension of a copy. Steps are in bytes.
struct Axis {
  std::int64_t extent = 1;
  std::int64_t in_step = 0;
  std::int64_t out_step = 0;
};

/// A copy as runs of adjacent bytes, in planes of `rows` by `columns` runs.
struct Plan {
  std::int64_t run = 0;
  Axis columns;
  Axis rows;
  SmallVector<Axis, Layout::kInlineRank> planes;  // Innermost first.
};

Plan plan_for(const Layout& layout) {
  Plan plan;
  const auto element_size = static_cast<std::int64_t>(layout.element_size());
  plan.run = element_size;

  SmallVector<Axis, Layout::kInlineRank> axes;
  std::int64_t out_step = element_size;
  for (std::size_t dim = layout.rank(); dim-- > 0;) {
    const std::int64_t extent = layout.shape()[dim];
    if (extent == 1) continue;
    const std::int64_t in_step = layout.strides()[dim] * element_size;
    if (axes.empty() && in_step == plan.run) {
      plan.run *= extent;
    } else if (!axes.empty() && in_step % axes.back().extent == 0 &&
               in_step / axes.back().extent == axes.back().in_step) {
      axes.back().extent *= extent;
    } else {
      axes.push_back({extent, in_step, out_step});
    }
    out_step *= extent;
  }
  if (axes.empty()) return plan;

  // Columns are adjacent in the output. Rows are whichever axis is closest to that in the input, so
  // that a tile of a transposed tensor uses whole cache lines on both sides.
  plan.columns = axes.front();
  const auto rest = std::span(axes).subspan(1);
  const auto rows =
      std::ranges::min_element(rest, {}, [](const Axis& axis) { return std::abs(axis.in_step); });
  for (auto axis = rest.begin(); axis != rest.end(); ++axis) {
    if (axis == rows) {
      plan.rows = *axis;
    } else {
      plan.planes.push_back(*axis);
    }
  }
  return plan;
}

/// `kRun` is the plan's run where that is one load and store, and otherwise 0.
template <std::int64_t kRun>
void copy_plane(const Plan& plan, const std::byte* in, std::byte* out) {
  constexpr std::int64_t kTile = 16;
  const std::int64_t run = kRun != 0 ? kRun : plan.run;
  const Axis rows = plan.rows;
  const Axis columns = plan.columns;
  const bool is_transposed = rows.extent > 1 && std::abs(rows.in_step) < std::abs(columns.in_step);
  const std::int64_t width = is_transposed ? kTile : columns.extent;

  for (std::int64_t top = 0; top < rows.extent; top += kTile) {
    const std::int64_t bottom = std::min(top + kTile, rows.extent);
    for (std::int64_t left = 0; left < columns.extent; left += width) {
      const std::int64_t right = std::min(left + width, columns.extent);
      for (std::int64_t row = top; row < bottom; ++row) {
        const std::byte* from = in + (row * rows.in_step);
        std::byte* to = out + (row * rows.out_step);
        for (std::int64_t column = left; column < right; ++column) {
          std::memcpy(to + (column * run), from + (column * columns.in_step), run);
        }
      }
    }
  }
}

auto plane_copier(std::int64_t run) {
  switch (run) {
    case 1:
      return copy_plane<1>;
    case 2:
      return copy_plane<2>;
    case 4:
      return copy_plane<4>;
    case 8:
      return copy_plane<8>;
    case 16:
      return copy_plane<16>;
    default:
      return copy_plane<0>;
  }
}

}  // namespace

void gather(const std::byte* storage, const Layout& layout, std::byte* out) {
  if (layout.numel() == 0) return;
  const std::byte* in = storage + (layout.offset() * layout.element_size());
  if (layout.is_contiguous()) {
    std::memcpy(out, in, layout.nbytes());
    return;
  }

  const Plan plan = plan_for(layout);
  const auto copy = plane_copier(plan.run);
  SmallVector<std::int64_t, Layout::kInlineRank> index(plan.planes.size());
  while (true) {
    copy(plan, in, out);
    std::size_t dim = 0;
    for (; dim < index.size() && index[dim] + 1 == plan.planes[dim].extent; ++dim) {
      in -= index[dim] * plan.planes[dim].in_step;
      out -= index[dim] * plan.planes[dim].out_step;
      index[dim] = 0;
    }
    if (dim == index.size()) return;
    ++index[dim];
    in += plan.planes[dim].in_step;
    out += plan.planes[dim].out_step;
  }
}

}  // namespace baton::detail
