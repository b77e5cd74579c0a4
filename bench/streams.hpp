#pragma once

#include "bench/benchmarks.hpp"

namespace baton::bench {

/// Streams so many new tensors.
struct Yielder {
  using Accepts = Messages<std::int64_t>;
  static Generator<Tensor> handle(std::int64_t count) {
    return [count](Context& context) mutable {
      return count-- > 0 ? std::optional(fresh(context.node(), 1)) : std::nullopt;
    };
  }
};

void generator_streams(Report& report);

}  // namespace baton::bench
