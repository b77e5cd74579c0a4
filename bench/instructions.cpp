// The instructions of a round trip with a fresh tensor each way: see callgrind/counted_trips.cpp.

#include <array>
#include <cstdio>
#include <sstream>
#include <stdexcept>

#include "bench/benchmarks.hpp"

namespace baton::bench {

void instructions(Report& report) {
  constexpr double kMostInstructions = 1'500;

  std::array<char, 64> line{};
  FILE* output = ::popen(COUNT_COMMAND, "re");  // NOLINT(cert-env33-c,bugprone-command-processor)
  if (output == nullptr) throw std::runtime_error("cannot start callgrind");
  const bool has_line = std::fgets(line.data(), line.size(), output) != nullptr;
  double caller = 0;
  double callee = 0;
  if (::pclose(output) != 0 || !has_line ||
      !(std::istringstream(line.data()) >> caller >> callee)) {
    throw std::runtime_error("callgrind did not count the round trips");
  }

  Report::heading("Instructions for a round trip with a fresh tensor each way, without waiting");
  Report::line("for callgrind_annotate", CALLGRIND_FOLDER "/{caller,callee}.callgrind");
  report.limit("caller's instructions", "a round trip", caller, kMostInstructions);
  report.limit("callee's instructions", "a round trip", callee, kMostInstructions);
}

}  // namespace baton::bench
