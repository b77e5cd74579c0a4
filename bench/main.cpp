#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <string_view>

#include "bench/benchmarks.hpp"
#include "bench/iceoryx_peer.hpp"

namespace {

using namespace baton::bench;  // NOLINT(google-build-using-namespace)

struct Benchmark {
  std::string_view name;
  void (*run)(Report&);
};

// The footprint comes first, while the heap has no freed memory to hide it in.
constexpr std::array kBenchmarks = {Benchmark{"footprint", footprint},
                                    Benchmark{"messaging", messaging}, Benchmark{"death", death},
                                    Benchmark{"scale", scale}};

}  // namespace

int main(int argc, char** argv) try {
  if (auto code = baton::host<Reader, Hoarder>(argc, argv)) return *code;
  const std::vector<std::string_view> chosen(argv + 1, argv + argc);
  if (auto code = IceoryxPeer::host(chosen)) return *code;

  for (const auto name : chosen) {
    if (std::ranges::find(kBenchmarks, name, &Benchmark::name) != kBenchmarks.end()) continue;
    fmt::print(stderr, "usage: ./dev bench [footprint] [messaging] [death] [scale]\n");
    return 2;
  }
  Report report;
  for (const auto& [name, run] : kBenchmarks) {
    if (chosen.empty() || std::ranges::find(chosen, name) != chosen.end()) run(report);
  }
  return report.all_met() ? 0 : 1;
} catch (const std::exception& error) {
  fmt::print(stderr, "baton_bench: {}\n", error.what());
  return 1;
}
