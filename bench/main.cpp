#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <string_view>

#include "bench/benchmarks.hpp"
#include "bench/iceoryx_peer.hpp"
#include "bench/json.hpp"
#include "bench/learning.hpp"
#include "bench/relaying.hpp"
#include "bench/steady_state.hpp"
#include "bench/streams.hpp"
#include "bench/work_queue.hpp"

namespace {

using namespace baton::bench;  // NOLINT(google-build-using-namespace)

struct Benchmark {
  std::string_view name;
  void (*run)(Report&);
};

// The footprint comes first, while the heap has no freed memory to hide it in.
constexpr std::array kBenchmarks = {
    Benchmark{"footprint", footprint},
    Benchmark{"messaging", messaging},
    Benchmark{"streams", generator_streams},
    Benchmark{"instructions", instructions},
    Benchmark{"sizes", sizes},
    Benchmark{"waking", waking},
    Benchmark{"relaying", relaying},
    Benchmark{"work_queue", work_queue},
    Benchmark{"pools", pools},
    Benchmark{"crowd", crowd},
    Benchmark{"in_process", in_process},
    Benchmark{"steady_state", steady_state},
    Benchmark{"death", death},
    Benchmark{"scale", scale},
    Benchmark{"watching", watching},
    Benchmark{"hosts", between_hosts},
    Benchmark{"all_reduce", all_reduce},
    Benchmark{"replay", replay},
    Benchmark{"weights", weights},
    Benchmark{"batching", batching},
};

int usage() {
  fmt::print(stderr, "usage: ./dev bench cpp [--json FILE] [--chart FILE]");
  for (const auto& benchmark : kBenchmarks) fmt::print(stderr, " [{}]", benchmark.name);
  fmt::print(stderr, "\n");
  return 2;
}

}  // namespace

int main(int argc, char** argv) try {
  if (auto code = baton::host<Reader, Echo, Hoarder, Streamer, MeteredReader, Filler, Passer, Adder,
                              VersionReader, IdentityModel, QueueWorker, Yielder>(argc, argv))
    return *code;
  const std::vector<std::string_view> chosen(argv + 1, argv + argc);
  if (auto code = host_iceoryx(chosen)) return *code;

  for (const auto name : chosen) {
    if (std::ranges::find(kBenchmarks, name, &Benchmark::name) == kBenchmarks.end()) return usage();
  }
  Report report;
  for (const auto& [name, run] : kBenchmarks) {
    if (chosen.empty() || std::ranges::find(chosen, name) != chosen.end()) run(report);
  }
  // `./dev bench --json` sets this for the benchmarks of both languages.
  if (const char* file = ::secure_getenv("BENCH_JSON")) add_to_json(file, report.rows());
  return report.all_met() ? 0 : 1;
} catch (const std::exception& error) {
  fmt::print(stderr, "baton_bench: {}\n", error.what());
  return 1;
}
