// What batching adds to a request, beside the same request answered by itself.

#include <fmt/core.h>

#include <stdexcept>

#include "bench/benchmarks.hpp"
#include "bench/learning.hpp"

namespace baton::bench {
namespace {

std::vector<double> time_requests(const Node& node, const ActorRef<IdentityModel>& model,
                                  std::uint32_t size, std::int64_t bytes) {
  const auto ask_all = [&] {
    std::vector<Future<Tensor>> replies;
    replies.reserve(size);
    for (std::uint32_t row = 0; row < size; ++row) {
      replies.push_back(model.ask(fresh(node, row, bytes)));
    }
    for (std::int64_t row = 0; auto& reply : replies) {
      if (Reader::handle(reply.get().unwrap()) != row++) throw std::runtime_error("a row is wrong");
    }
  };
  return {time_on_average(static_cast<int>(4'000 / size), ask_all).front() / size};
}

}  // namespace

void batching(Report& /*report*/) {
  const auto node = Node::start().unwrap();
  const auto unbatched = node.spawn_process<IdentityModel>({}, std::uint32_t{0}).unwrap();
  for (const std::uint32_t size : {8U, 80U}) {
    const auto batched = node.spawn_process<IdentityModel>({}, size).unwrap();
    for (const std::int64_t bytes : {64, 4 * 84 * 84}) {
      const auto samples =
          interleave(5, {[&] { return time_requests(node, batched, size, bytes); },
                         [&] { return time_requests(node, unbatched, size, bytes); }});
      Report::heading(fmt::format("Each of {} requests with {} bytes", size, bytes));
      Report::line("In one batch", samples[0].describe("us"));
      Report::line("Each by itself, not copied", samples[1].describe("us"));
    }
  }
}

}  // namespace baton::bench
