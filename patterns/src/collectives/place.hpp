#pragma once

#include <fmt/format.h>

#include <string>
#include <vector>

#include "baton/detail/function_ref.hpp"

namespace baton::detail::collectives {

/// Which rank of how many this is.
struct Place {
  int rank = 0;
  int size = 1;

  /// The other ranks, from the next one round, so that not all turn to the same one first.
  [[nodiscard]] std::vector<int> others() const {
    std::vector<int> ranks(size - 1);
    for (int step = 1; step < size; ++step) ranks[step - 1] = (rank + step) % size;
    return ranks;
  }

  /// "rank 2" or "ranks 1, 2 and 5", for those that `is_meant`. Empty if none is.
  [[nodiscard]] std::string name_ranks(FunctionRef<bool(int)> is_meant) const {
    std::vector<int> ranks;
    for (int each = 0; each < size; ++each) {
      if (is_meant(each)) ranks.push_back(each);
    }
    if (ranks.empty()) return "";
    const int last = ranks.back();
    ranks.pop_back();
    if (ranks.empty()) return fmt::format("rank {}", last);
    return fmt::format("ranks {} and {}", fmt::join(ranks, ", "), last);
  }
};

}  // namespace baton::detail::collectives
