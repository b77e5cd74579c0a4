// The instructions of a round trip with a fresh tensor each way: see callgrind/counted_trips.cpp.

#include <sstream>
#include <stdexcept>

#include "bench/benchmarks.hpp"
#include "bench/process.hpp"

namespace baton::bench {

void instructions(Report& report) {
  constexpr double kMostInstructions = 1'500;

  double caller = 0;
  double callee = 0;
  if (!(std::istringstream(output_of(COUNT_COMMAND)) >> caller >> callee)) {
    throw std::runtime_error("callgrind did not count the round trips");
  }

  Report::heading("Instructions for a round trip with a fresh tensor each way, without waiting");
  Report::line("for callgrind_annotate", CALLGRIND_FOLDER "/{caller,callee}.callgrind");
  report.limit("caller's instructions", "a round trip", caller, kMostInstructions);
  report.limit("callee's instructions", "a round trip", callee, kMostInstructions);
}

}  // namespace baton::bench
