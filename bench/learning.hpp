#pragma once

#include <baton/batcher.hpp>
#include <baton/baton.hpp>
#include <baton/weights.hpp>
#include <cstdint>
#include <utility>

#include "bench/report.hpp"

namespace baton::bench {

/// Waits for the version with that number, and adds up the last element of each tensor.
struct VersionReader {
  using Accepts = Messages<std::uint64_t>;
  explicit VersionReader(WeightsReader of) : reader(std::move(of)) {}

  float handle(std::uint64_t number) {
    const WeightsVersion version = reader.wait_for(number).unwrap();
    float sum = 0;
    for (const auto& [name, tensor] : version.tensors) sum += tensor.span<float>().unwrap().back();
    return sum;
  }

  WeightsReader reader;
};

/// Answers each request with itself: in batches of `size`, or with 0 one at a time.
struct IdentityModel {
  using Accepts = Messages<Tensor>;
  explicit IdentityModel(std::uint32_t size)
      : is_batched(size != 0),
        batcher({.max_size = std::max(size, 1U), .max_delay = Timeout::never()},
                [](Tensor batch) { return batch; }) {}

  Future<Tensor> handle(Tensor row, Context& context) {
    if (is_batched) return batcher.add(std::move(row), context);
    auto [promise, future] = context.defer<Tensor>();
    promise.reply(std::move(row));
    return std::move(future);
  }

  bool is_batched;
  Batcher<Tensor, Tensor> batcher;
};

/// The microseconds that each of `count` calls takes on average, as one round.
std::vector<double> time_on_average(int count, auto call) {
  const auto start = Clock::now();
  for (int index = 0; index < count; ++index) call();
  return {microseconds(Clock::now() - start) / count};
}

void replay(Report& report);
void weights(Report& report);
void batching(Report& report);

}  // namespace baton::bench
