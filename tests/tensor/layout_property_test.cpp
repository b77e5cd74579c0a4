#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <algorithm>
#include <baton/tensor.hpp>
#include <functional>
#include <limits>
#include <numeric>
#include <optional>
#include <set>

// RapidCheck prints its seed. RC_PARAMS="seed=N max_success=M" repeats or lengthens a run.
namespace baton::detail {
namespace {

using Numbers = std::vector<std::int64_t>;
__extension__ using Wide = __int128;

constexpr int kRoundsPerCase = 20;

std::int64_t pick(std::int64_t low, std::int64_t high) {
  return *rc::gen::resize(rc::kNominalSize, rc::gen::inRange(low, high + 1));
}

Numbers pick_many(std::size_t count, std::int64_t low, std::int64_t high) {
  Numbers numbers(count);
  for (auto& number : numbers) number = pick(low, high);
  return numbers;
}

DType pick_dtype() { return static_cast<DType>(pick(0, static_cast<int>(DType::c128))); }

std::int64_t product(const Numbers& shape) {
  return std::accumulate(shape.begin(), shape.end(), std::int64_t{1}, std::multiplies());
}

Numbers unflatten(std::int64_t flat, const Numbers& shape) {
  Numbers index(shape.size());
  for (std::size_t dim = shape.size(); dim-- > 0; flat /= shape[dim])
    index[dim] = flat % shape[dim];
  return index;
}

/// A tensor with no strides: the position in the storage of every element, in row-major order.
struct Model {
  Numbers shape;
  Numbers positions;

  static Model of(const Numbers& shape, const std::function<std::int64_t(Numbers)>& position) {
    Model model{shape, {}};
    for (std::int64_t flat = 0; flat < product(shape); ++flat) {
      model.positions.push_back(position(unflatten(flat, shape)));
    }
    return model;
  }

  static Model strided(const Numbers& shape, const Numbers& strides, std::int64_t offset) {
    return of(shape, [&](const Numbers& index) {
      return std::inner_product(index.begin(), index.end(), strides.begin(), offset);
    });
  }

  [[nodiscard]] std::int64_t at(const Numbers& index) const {
    std::int64_t flat = 0;
    for (std::size_t dim = 0; dim < shape.size(); ++dim) flat = (flat * shape[dim]) + index[dim];
    return positions.at(flat);
  }

  /// Keeps the given indices of `dim`.
  [[nodiscard]] Model take(std::size_t dim, const Numbers& kept) const {
    Numbers taken = shape;
    taken[dim] = std::ssize(kept);
    return of(taken, [&](Numbers index) {
      index[dim] = kept[index[dim]];
      return at(index);
    });
  }

  [[nodiscard]] bool has_strides() const {
    if (positions.empty()) return true;
    Numbers strides(shape.size());
    for (std::size_t dim = 0; dim < shape.size(); ++dim) {
      Numbers unit(shape.size());
      unit[dim] = shape[dim] > 1 ? 1 : 0;
      strides[dim] = at(unit) - positions.front();
    }
    return strided(shape, strides, positions.front()).positions == positions;
  }

  [[nodiscard]] bool overlaps() const {
    return std::set(positions.begin(), positions.end()).size() != positions.size();
  }
};

struct Subject {
  Layout layout;
  Model model;
};

void check_gather(const Layout& layout, const Model& model) {
  const std::size_t size = layout.element_size();
  std::vector<std::byte> storage(layout.storage_bytes());
  for (std::size_t at = 0; at < storage.size(); ++at)
    storage[at] = static_cast<std::byte>(at % 251);
  std::vector<std::byte> expected;
  for (const auto position : model.positions) {
    const auto element = std::span(storage).subspan(position * size, size);
    expected.insert(expected.end(), element.begin(), element.end());
  }
  std::vector<std::byte> gathered(layout.nbytes());
  gather(storage.data(), layout, gathered.data());
  RC_ASSERT(std::ranges::equal(gathered, expected));
}

void check_agrees(const Subject& subject) {
  const auto& [layout, model] = subject;
  RC_ASSERT(Numbers(layout.shape().begin(), layout.shape().end()) == model.shape);
  RC_ASSERT(layout.numel() == std::ssize(model.positions));
  const auto locate = [&](const Numbers& index) { return subject.layout.locate(index).unwrap(); };
  RC_ASSERT(Model::of(model.shape, locate).positions == model.positions);

  Numbers packed(model.positions.size());
  std::iota(packed.begin(), packed.end(), layout.offset());
  RC_ASSERT(layout.is_contiguous() == (packed == model.positions));
  RC_ASSERT(layout.may_overlap() || !model.overlaps());
  const std::int64_t end = packed.empty() ? 0 : std::ranges::max(model.positions) + 1;
  RC_ASSERT(layout.storage_bytes() == end * layout.element_size());
  check_gather(layout, model);
}

/// A dimension, and a way to write it that may count from the end.
std::pair<std::size_t, int> pick_dim(const Model& model) {
  const auto rank = std::ssize(model.shape);
  const auto written = pick(-rank, rank - 1);
  return {(written + rank) % rank, static_cast<int>(written)};
}

Subject sliced(const Subject& from) {
  const auto [dim, written] = pick_dim(from.model);
  const std::int64_t extent = from.model.shape[dim];
  const auto start = pick(0, 2) == 0 ? pick(-6, 6) : 0;
  const auto stop = pick(0, 2) == 0 ? pick(-6, 6) : extent;
  const auto step = pick(1, 3);
  Numbers kept;
  for (auto index = start < 0 ? std::max<std::int64_t>(start + extent, 0) : start;
       index < std::min(stop < 0 ? stop + extent : stop, extent); index += step) {
    kept.push_back(index);
  }
  return {from.layout.slice(written, start, stop, step).unwrap(), from.model.take(dim, kept)};
}

Subject selected(const Subject& from) {
  const auto [dim, written] = pick_dim(from.model);
  const std::int64_t extent = from.model.shape[dim];
  const auto index = pick(-extent - 1, extent);
  auto layout = from.layout.select(written, index);
  RC_ASSERT(layout.is_ok() == (index >= -extent && index < extent));
  if (!layout) return from;
  Model model = from.model.take(dim, {(index + extent) % extent});
  model.shape.erase(model.shape.begin() + static_cast<std::ptrdiff_t>(dim));
  return {*layout, model};
}

Subject permuted(const Subject& from) {
  const auto [first, first_written] = pick_dim(from.model);
  const auto [second, second_written] = pick_dim(from.model);
  Numbers order(from.model.shape.size());
  std::iota(order.begin(), order.end(), 0);
  std::swap(order[first], order[second]);
  const bool is_transpose = pick(0, 1) == 0;
  if (!is_transpose) std::swap(order[pick_dim(from.model).first], order.back());

  Numbers shape;
  for (const auto dim : order) shape.push_back(from.model.shape[dim]);
  const Model model = Model::of(shape, [&](const Numbers& index) {
    Numbers original(index.size());
    for (std::size_t dim = 0; dim < index.size(); ++dim) original[order[dim]] = index[dim];
    return from.model.at(original);
  });
  auto layout = is_transpose ? from.layout.transpose(first_written, second_written)
                             : from.layout.permute(order);
  return {*layout, model};
}

Subject reshaped(const Subject& from) {
  Model model{{}, from.model.positions};
  std::int64_t left = std::ssize(model.positions);
  for (const auto factor : pick_many(pick(0, 6), 1, 4)) {
    if (left % factor != 0) continue;
    model.shape.push_back(factor);
    left /= factor;
  }
  const auto last = pick(0, std::ssize(model.shape));
  model.shape.insert(model.shape.begin() + last, left);
  Numbers written = model.shape;
  if (pick(0, 1) == 0) written[last] = -1;

  auto layout = from.layout.reshape(written);
  RC_ASSERT(layout.is_ok() == model.has_strides());
  return layout ? Subject{*layout, model} : from;
}

Subject chunked(const Subject& from) {
  const auto [dim, written] = pick_dim(from.model);
  const std::int64_t extent = from.model.shape[dim];
  const auto count = pick(1, 4);
  const auto size = (extent + count - 1) / count;
  const auto pieces = from.layout.chunk(count, written).unwrap();
  RC_ASSERT(std::ssize(pieces) == (extent == 0 ? count : (extent + size - 1) / size));
  const auto piece = pick(0, std::ssize(pieces) - 1);
  Numbers kept(std::min(size, extent - (piece * size)));
  std::iota(kept.begin(), kept.end(), piece * size);
  return {pieces[piece], from.model.take(dim, kept)};
}

Subject expanded(const Subject& from) {
  if (from.layout.numel() > 100) return from;
  Model model = from.model;
  Numbers written = model.shape;
  for (std::size_t dim = 0; dim < written.size(); ++dim) {
    if (written[dim] == 1 && pick(0, 1) == 0) {
      written[dim] = pick(2, 3);
      model = model.take(dim, Numbers(written[dim], 0));
    } else if (pick(0, 1) == 0) {
      written[dim] = -1;
    }
  }
  written.insert(written.begin(), pick(1, 2));
  model.shape.insert(model.shape.begin(), 1);
  return {from.layout.expand(written).unwrap(), model.take(0, Numbers(written.front(), 0))};
}

/// Any view but `expand`.
Subject viewed(const Subject& from) {
  if (from.model.shape.empty()) return reshaped(from);
  constexpr std::array kViews = {sliced, selected, permuted, reshaped, chunked};
  return kViews.at(pick(0, kViews.size() - 1))(from);
}

Numbers pick_shape() {
  const auto rank = pick(0, 7);
  return pick_many(rank, pick(0, 9) == 0 ? 0 : 1, rank > 4 ? 2 : 5);
}

TEST(LayoutProperty, ViewsOfAContiguousLayoutMatchTheModelAndNeverOverlap) {
  EXPECT_TRUE(rc::check([] {
    for (int round = 0; round < kRoundsPerCase; ++round) {
      const Numbers shape = pick_shape();
      Subject subject{Layout::contiguous(pick_dtype(), shape).unwrap(),
                      {shape, Numbers(product(shape))}};
      std::iota(subject.model.positions.begin(), subject.model.positions.end(), 0);
      for (int step = 0; step < 5; ++step) {
        check_agrees(subject);
        RC_ASSERT(!subject.layout.may_overlap());
        subject = viewed(subject);
      }
    }
  }));
}

TEST(LayoutProperty, ViewsOfAnyStridesMatchTheModel) {
  EXPECT_TRUE(rc::check([] {
    for (int round = 0; round < kRoundsPerCase; ++round) {
      const Numbers shape = pick_shape();
      const Numbers strides = pick_many(shape.size(), -6, 6);
      const Layout layout = Layout::spanning(pick_dtype(), shape, strides).unwrap();
      Subject subject{layout, Model::strided(shape, strides, layout.offset())};
      if (layout.numel() != 0) RC_ASSERT(std::ranges::min(subject.model.positions) == 0);
      for (int step = 0; step < 4; ++step) {
        check_agrees(subject);
        subject = pick(0, 4) == 0 ? expanded(subject) : viewed(subject);
      }
    }
  }));
}

/// Mostly small, and otherwise next to a power of two at which arithmetic overflows.
std::int64_t pick_awkward(std::int64_t low) {
  if (pick(0, 3) != 0) return pick(low, 4);
  constexpr std::array kPowers = {31, 32, 59, 60, 61, 62, 63};
  const std::uint64_t near = (1ULL << kPowers.at(pick(0, kPowers.size() - 1))) + pick(-1, 1);
  return static_cast<std::int64_t>(pick(0, 3) == 0 ? -near : near);
}

/// The storage that a layout needs, in arithmetic too wide to overflow. Nothing if none would do.
std::optional<Wide> bytes_needed(DType dtype, const Numbers& shape, const Numbers& strides,
                                 std::int64_t offset) {
  constexpr Wide kLimit = std::numeric_limits<std::int64_t>::max();
  Wide bytes = size_of(dtype);
  Wide lowest = offset;
  Wide highest = offset;
  for (std::size_t dim = 0; dim < shape.size(); ++dim) {
    bytes *= std::max<std::int64_t>(shape[dim], 1);
    if (shape[dim] < 0 || bytes > kLimit) return std::nullopt;
    (strides[dim] < 0 ? lowest : highest) += Wide{shape[dim] - 1} * strides[dim];
  }
  if (std::ranges::count(shape, 0) != 0) return 0;
  if (lowest < 0 || highest > kLimit || (highest + 1) * size_of(dtype) > kLimit)
    return std::nullopt;
  return (highest + 1) * size_of(dtype);
}

TEST(LayoutProperty, UntrustedLayoutIsAcceptedExactlyWhenItFitsItsStorage) {
  EXPECT_TRUE(rc::check([] {
    for (int round = 0; round < 5 * kRoundsPerCase; ++round) {
      const DType dtype = pick_dtype();
      Numbers shape(pick(0, 3));
      Numbers strides(shape.size());
      for (auto& extent : shape) extent = pick_awkward(0);
      for (auto& stride : strides) stride = pick_awkward(-2);
      const std::int64_t offset = pick_awkward(-1);
      const auto fits = [&](std::uint64_t bytes) {
        return Layout::strided(dtype, shape, strides, offset, bytes).is_ok();
      };

      const auto needed = bytes_needed(dtype, shape, strides, offset);
      RC_ASSERT(fits(std::numeric_limits<std::uint64_t>::max()) == needed.has_value());
      if (!needed) continue;
      RC_ASSERT(fits(static_cast<std::uint64_t>(*needed)));
      if (*needed != 0) RC_ASSERT(!fits(static_cast<std::uint64_t>(*needed) - 1));
      shape.push_back(1);
      RC_ASSERT(!fits(static_cast<std::uint64_t>(*needed)));
    }
  }));
}

}  // namespace
}  // namespace baton::detail
