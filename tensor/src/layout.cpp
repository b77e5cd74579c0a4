#include "baton/detail/layout.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>
#include <limits>
#include <optional>

#include "baton/detail/small_vector.hpp"

namespace baton::detail {
namespace {

constexpr std::int64_t kMaxBytes = std::numeric_limits<std::int64_t>::max();

/// The positions of a layout's lowest and highest elements.
struct Reach {
  std::int64_t lowest;
  std::int64_t highest;
};

/// Nothing if a position overflows. No extent may be zero.
std::optional<Reach> reach_of(Shape shape, Shape strides, std::int64_t offset) noexcept {
  Reach reach{offset, offset};
  for (std::size_t dim = 0; dim < shape.size(); ++dim) {
    std::int64_t distance = 0;
    if (__builtin_mul_overflow(shape[dim] - 1, strides[dim], &distance)) return std::nullopt;
    std::int64_t& end = distance < 0 ? reach.lowest : reach.highest;
    if (__builtin_add_overflow(end, distance, &end)) return std::nullopt;
  }
  return reach;
}

bool fits(std::optional<Reach> reach, DType dtype, std::uint64_t storage_bytes) noexcept {
  if (!reach || reach->lowest < 0) return false;
  std::int64_t end = 0;
  const auto elements = static_cast<std::uint64_t>(reach->highest) + 1;
  return !__builtin_mul_overflow(elements, size_of(dtype), &end) &&
         std::cmp_less_equal(end, storage_bytes);
}

bool has_elements(Shape shape) noexcept { return std::ranges::find(shape, 0) == shape.end(); }

[[gnu::cold]] Error stride_count_error(Shape shape, Shape strides) {
  return {ErrorKind::invalid_argument, fmt::format("shape {} needs {} strides, but has {}",
                                                   to_string(shape), shape.size(), strides.size())};
}

[[gnu::cold]] Error out_of_bounds(DType dtype, Shape shape, Shape strides, std::int64_t offset,
                                  std::uint64_t storage_bytes) {
  return {ErrorKind::invalid_argument,
          fmt::format("{} with strides {} at offset {} reaches outside its storage of {} bytes",
                      describe_type(dtype, shape), to_string(strides), offset, storage_bytes)};
}

}  // namespace

std::string describe_type(DType dtype, Shape shape) {
  return std::string(to_string(dtype)) + to_string(shape);
}

std::vector<std::int64_t> shape_of_rows(std::int64_t count, Shape row) {
  std::vector<std::int64_t> shape = {count};
  shape.insert(shape.end(), row.begin(), row.end());
  return shape;
}

bool Layout::is_representable(DType dtype, Shape shape) noexcept {
  auto bytes = static_cast<std::int64_t>(size_of(dtype));
  if (bytes == 0 || shape.size() > kMaxRank) return false;
  for (const std::int64_t extent : shape) {
    if (extent < 0 || (extent > 0 && __builtin_mul_overflow(bytes, extent, &bytes))) return false;
  }
  return true;
}

Error Layout::unrepresentable(DType dtype, Shape shape) {
  const auto cause = [&] {
    if (!is_valid(dtype)) return fmt::format("{} is not a dtype", static_cast<int>(dtype));
    if (shape.size() > kMaxRank) {
      return fmt::format("a tensor has at most {} dimensions, not {}", kMaxRank, shape.size());
    }
    if (std::ranges::any_of(shape, [](std::int64_t extent) { return extent < 0; })) {
      return fmt::format("shape {} has a negative extent", to_string(shape));
    }
    return fmt::format("{} is too large: the limit is 2^63 - 1 bytes", describe_type(dtype, shape));
  };
  return {ErrorKind::invalid_argument, cause()};
}

Result<Layout> Layout::make(DType dtype, Shape shape, Shape strides, std::int64_t offset) {
  // Built in place: moving fields that were only just written stalls the processor.
  Result<Layout> result = Layout();
  Layout& layout = *result;
  const std::size_t rank = shape.size();
  if (rank > kInlineRank) layout.spilled_ = std::make_unique<SpilledDims>();
  std::int64_t* dims = layout.spilled_ ? layout.spilled_->data() : layout.fixed_.dims.data();

  const bool is_empty = !has_elements(shape);
  const bool is_row_major = is_empty || strides.empty();
  bool is_contiguous = true;
  std::int64_t packed = 1;
  for (std::size_t dim = rank; dim-- > 0;) {
    const std::int64_t extent = shape[dim];
    const std::int64_t stride = is_row_major ? packed : strides[dim];
    dims[dim] = extent;
    dims[rank + dim] = stride;
    if (extent > 1) {
      is_contiguous = is_contiguous && stride == packed;
      packed *= extent;
    }
  }
  layout.fixed_.offset = is_empty ? 0 : offset;
  layout.fixed_.numel = is_empty ? 0 : packed;
  layout.fixed_.rank = static_cast<std::uint32_t>(rank);
  layout.fixed_.dtype = dtype;
  layout.fixed_.element_size = static_cast<std::uint16_t>(size_of(dtype));
  layout.fixed_.is_contiguous = is_contiguous;
  return result;
}

Result<Layout> Layout::contiguous(DType dtype, Shape shape) {
  Result<Layout> layout = Layout();
  if (auto made = layout->become_contiguous(dtype, shape); !made) layout = std::move(made).error();
  return layout;
}

Result<Layout> Layout::strided(DType dtype, Shape shape, Shape strides, std::int64_t offset,
                               std::uint64_t storage_bytes) {
  if (!is_representable(dtype, shape)) return unrepresentable(dtype, shape);
  if (strides.size() != shape.size()) return stride_count_error(shape, strides);
  if (has_elements(shape) && !fits(reach_of(shape, strides, offset), dtype, storage_bytes)) {
    return out_of_bounds(dtype, shape, strides, offset, storage_bytes);
  }
  return make(dtype, shape, strides, offset);
}

Result<Layout> Layout::spanning(DType dtype, Shape shape, Shape strides) {
  std::int64_t offset = 0;
  if (is_representable(dtype, shape) && strides.size() == shape.size() && has_elements(shape)) {
    const auto reach = reach_of(shape, strides, 0);
    if (reach && reach->lowest >= -kMaxBytes) offset = -reach->lowest;
  }
  return strided(dtype, shape, strides, offset, kMaxBytes);
}

std::uint64_t Layout::storage_bytes() const noexcept {
  if (numel() == 0) return 0;
  const Reach reach = reach_of(shape(), strides(), offset()).value_or(Reach{});
  return (reach.highest + 1) * element_size();
}

bool Layout::may_overlap() const {
  if (is_contiguous()) return false;
  struct Axis {
    std::int64_t step;
    std::int64_t extent;
  };
  SmallVector<Axis, kInlineRank> axes;
  for (std::size_t dim = 0; dim < rank(); ++dim) {
    if (shape()[dim] > 1) axes.push_back({std::abs(strides()[dim]), shape()[dim]});
  }
  std::ranges::sort(axes, {}, &Axis::step);

  std::int64_t covered = 0;
  for (const Axis& axis : axes) {
    if (axis.step <= covered) return true;
    covered += axis.step * (axis.extent - 1);
  }
  return false;
}

Result<std::int64_t> Layout::locate(Shape index) const {
  const auto missing = [&] {
    return Error(ErrorKind::invalid_argument,
                 fmt::format("shape {} has no index {}", to_string(shape()), to_string(index)));
  };
  if (index.size() != rank()) return missing();
  std::int64_t position = offset();
  for (std::size_t dim = 0; dim < rank(); ++dim) {
    const std::int64_t extent = shape()[dim];
    if (index[dim] < -extent || index[dim] >= extent) return missing();
    position += (index[dim] < 0 ? index[dim] + extent : index[dim]) * strides()[dim];
  }
  return position;
}

}  // namespace baton::detail
