#include "python/src/envs/pool_batches.hpp"

#include <algorithm>
#include <utility>

#include "actors/src/binding/binding.hpp"
#include "python/src/envs/arrays.hpp"
#include "python/src/tensor_numpy.hpp"

namespace baton::python::envs {
namespace {

/// Below this, one copy costs the caller less than a block does.
constexpr std::size_t kSmallestPoolBatch = std::size_t{128} << 10;

/// A user who keeps more is collecting them, and should not fill the pool that messages need.
constexpr std::size_t kMostKeptBatches = 8;

}  // namespace

bool PoolBatches::prepare() {
  const auto is_large = [&](const Leaf& leaf) {
    return leaf.bytes * board_.num_envs() >= kSmallestPoolBatch;
  };
  const auto large = static_cast<std::size_t>(std::ranges::count_if(board_.leaves(), is_large));
  if (large == 0) return false;
  std::ranges::for_each(arrays_, [](Written& written) { written = {}; });
  std::erase_if(given_out_, [](const nb::weakref& array) { return array().is_none(); });
  if (given_out_.size() >= kMostKeptBatches * large) return false;
  for (std::size_t index = 0; index < arrays_.size(); ++index) {
    const Leaf& leaf = board_.leaves()[index];
    board_.batch_offset(index) = is_large(leaf) ? allocate(leaf, arrays_[index]) : 0;
  }
  return true;
}

std::uint64_t PoolBatches::allocate(const Leaf& leaf, Written& written) {
  nb::object array;
  try {
    array = empty_ndarray(batch_shape(leaf, board_.num_envs()), leaf.dtype, nb::int_(0));
  } catch (const Error&) {
    return 0;
  }
  Holding* const holding = holding_under_ndarray(array);
  if (holding == nullptr || !holding->writes_to_block()) return 0;
  const auto* const lent = detail::lendable_of(*holding->block());
  if (lent == nullptr || &lent->owner()->pool() != board_.pool()) return 0;
  // Views refer to the outermost array.
  const nb::object base = array.attr("base");
  given_out_.emplace_back(is_any_ndarray(base) ? base : array);
  written.array = std::move(array);
  written.use.emplace(StorageRef(*holding));
  return lent->offset();
}

nb::object PoolBatches::take(std::size_t leaf) { return std::exchange(arrays_[leaf], {}).array; }

}  // namespace baton::python::envs
