#include <fmt/core.h>

#include <algorithm>
#include <functional>
#include <numeric>

#include "baton/detail/alias.hpp"
#include "gpu/src/parts.hpp"
#include "gpu/src/walk.hpp"

namespace baton {
namespace detail {
namespace {

using Sizes = std::vector<std::int64_t>;

Result<std::size_t> axis_of(const TensorBase& tensor, std::string_view name, int dim) {
  const auto rank = static_cast<int>(tensor.rank());
  if (dim >= -rank && dim < rank) return static_cast<std::size_t>(dim < 0 ? dim + rank : dim);
  return Error(ErrorKind::invalid_argument, fmt::format("{} has shape {}, and so no dimension {}",
                                                        name, to_string(tensor.shape()), dim));
}

/// Views of `whole` along `axis`, whose extent `sizes` add up to.
template <class Kind>
Result<std::vector<Kind>> cut(const TensorBase& whole, std::size_t axis, Shape sizes) {
  const auto handle = alias<Kind>(whole);
  std::vector<Kind> pieces;
  pieces.reserve(sizes.size());
  for (std::int64_t start = 0; const std::int64_t size : sizes) {
    pieces.push_back(BATON_TRY(handle.slice(static_cast<int>(axis), start, start + size)));
    start += size;
  }
  return pieces;
}

Result<std::int64_t> total_of(Shape sizes, std::string_view noun) {
  std::int64_t total = 0;
  for (std::size_t index = 0; index < sizes.size(); ++index) {
    if (sizes[index] < 0 || __builtin_add_overflow(total, sizes[index], &total)) {
      return Error(ErrorKind::invalid_argument,
                   fmt::format("{} is {}: none may be negative, nor their sum past 2^63 - 1",
                               nth(noun, index), sizes[index]));
    }
  }
  return total;
}

Result<void> check_total(Shape sizes, std::string_view noun, const TensorBase& whole,
                         std::size_t axis) {
  const std::int64_t total = BATON_TRY(total_of(sizes, noun));
  if (total == whole.shape()[axis]) return {};
  return Error(
      ErrorKind::invalid_argument,
      fmt::format("the {}s {} add up to {}, but dimension {} of shape {} has {}", noun,
                  to_string(sizes), total, axis, to_string(whole.shape()), whole.shape()[axis]));
}

Sizes even_sizes(std::int64_t extent, std::int64_t count) {
  const std::int64_t most = (extent / count) + (extent % count != 0 ? 1 : 0);
  Sizes sizes(count);
  for (std::int64_t& size : sizes) {
    size = std::min(most, extent);
    extent -= size;
  }
  return sizes;
}

/// The inputs of a gather, checked.
template <class Kind>
struct Concatenation {
  static Result<Concatenation> of(const std::vector<Kind>& inputs, int dim) {
    BATON_TRY(check_count(inputs.size(), "input"));
    Concatenation joined{.parts = inputs};
    if (std::ranges::all_of(inputs, [](const Kind& input) { return input.rank() == 0; })) {
      for (Kind& part : joined.parts) part = BATON_TRY(part.reshape({1}));
    }
    const Kind& first = joined.parts.front();
    joined.axis = BATON_TRY(axis_of(first, "input 0", dim));
    for (const Kind& part : joined.parts) {
      BATON_TRY(
          check_alike(part, nth("input", joined.sizes.size()), first, "input 0", joined.axis));
      joined.sizes.push_back(part.shape()[joined.axis]);
    }
    return joined;
  }

  /// An order in memory that every part has, or else row-major.
  [[nodiscard]] Sizes order() const {
    const auto strided = std::ranges::find(parts, false, &Kind::is_contiguous);
    if (strided != parts.end()) {
      auto candidate = memory_order(TensorAccess::layout(*strided));
      const auto has_it = [&](const Kind& part) {
        const auto is_long = [&](std::int64_t dim) { return part.shape()[dim] > 1; };
        auto own = memory_order(TensorAccess::layout(part));
        auto wanted = candidate;
        std::erase_if(own, std::not_fn(is_long));
        std::erase_if(wanted, std::not_fn(is_long));
        return part.numel() == 0 || own == wanted;
      };
      if (std::ranges::all_of(parts, has_it)) return candidate;
    }
    Sizes row_major(parts.front().rank());
    std::iota(row_major.begin(), row_major.end(), 0);
    return row_major;
  }

  [[nodiscard]] Result<void> write_to(const TensorBase& output) const {
    const auto pieces = BATON_TRY(cut<SharedTensor>(output, axis, sizes));
    for (std::size_t index = 0; index < parts.size(); ++index) {
      BATON_TRY(gpu::copy(parts[index], pieces[index]));
    }
    return {};
  }

  std::vector<Kind> parts;
  std::size_t axis = 0;
  Sizes sizes;
};

}  // namespace
}  // namespace detail

namespace gpu {

template <detail::Importable Kind>
Result<std::vector<Kind>> scatter(const Kind& tensor, const std::vector<Device>& devices, int dim,
                                  Shape sizes) {
  BATON_TRY(detail::check_devices(devices));
  const std::size_t axis = BATON_TRY(detail::axis_of(tensor, "the tensor", dim));
  const auto even = detail::even_sizes(tensor.shape()[axis], std::ssize(devices));
  if (sizes.empty()) sizes = even;
  if (sizes.size() != devices.size()) {
    return Error(ErrorKind::invalid_argument,
                 fmt::format("there are {} sizes for {} devices", sizes.size(), devices.size()));
  }
  BATON_TRY(detail::check_total(sizes, "size", tensor, axis));

  auto pieces = BATON_TRY(detail::cut<Kind>(tensor, axis, sizes));
  for (std::size_t index = 0; index < pieces.size(); ++index) {
    pieces[index] = BATON_TRY(detail::bring_to(pieces[index], devices[index]));
  }
  return pieces;
}

Result<void> scatter_into(detail::Input tensor, std::span<TensorMut> outputs, int dim) {
  BATON_TRY(detail::check_count(outputs.size(), "output"));
  const std::size_t axis = BATON_TRY(detail::axis_of(tensor.tensor, "the tensor", dim));
  detail::Sizes sizes;
  for (const TensorMut& output : outputs) {
    BATON_TRY(detail::check_alike(output, detail::nth("output", sizes.size()), tensor.tensor,
                                  "the tensor", axis));
    sizes.push_back(output.shape()[axis]);
  }
  BATON_TRY(detail::check_total(sizes, "output extent", tensor.tensor, axis));

  const auto pieces = BATON_TRY(detail::cut<Tensor>(tensor.tensor, axis, sizes));
  for (std::size_t index = 0; index < pieces.size(); ++index) {
    detail::Input piece(pieces[index]);
    piece.source = tensor.source;
    BATON_TRY(copy(piece, outputs[index]));
  }
  return {};
}

template <detail::Importable Kind>
Result<TensorMut> gather(const std::vector<Kind>& inputs, Device device, int dim) {
  const auto joined = BATON_TRY(detail::Concatenation<Kind>::of(inputs, dim));
  // An empty tensor may have no pool.
  const auto filled = std::ranges::find_if(joined.parts, &Kind::numel);
  const Kind& source = filled != joined.parts.end() ? *filled : joined.parts.front();
  detail::Sizes shape(source.shape().begin(), source.shape().end());
  shape[joined.axis] = BATON_TRY(detail::total_of(joined.sizes, "input extent"));
  auto whole = BATON_TRY(detail::allocate_from(source, shape, joined.order(), device));
  BATON_TRY(joined.write_to(whole));
  return whole;
}

template <detail::Importable Kind>
Result<void> gather_into(const std::vector<Kind>& inputs, detail::Output output, int dim) {
  const auto joined = BATON_TRY(detail::Concatenation<Kind>::of(inputs, dim));
  BATON_TRY(detail::check_alike(output.tensor, "the output", joined.parts.front(), "input 0",
                                joined.axis));
  BATON_TRY(detail::check_total(joined.sizes, "input extent", output.tensor, joined.axis));
  BATON_TRY(detail::check_writable(output.tensor));
  return joined.write_to(output.tensor);
}

// NOLINTBEGIN(bugprone-macro-parentheses): `Kind` is a type.
#define BATON_INSTANTIATE(Kind)                                                                    \
  template Result<std::vector<Kind>> scatter(const Kind&, const std::vector<Device>&, int, Shape); \
  template Result<TensorMut> gather(const std::vector<Kind>&, Device, int);                        \
  template Result<void> gather_into(const std::vector<Kind>&, detail::Output, int);
// NOLINTEND(bugprone-macro-parentheses)
BATON_INSTANTIATE(Tensor)
BATON_INSTANTIATE(SharedTensor)
#undef BATON_INSTANTIATE

}  // namespace gpu
}  // namespace baton
