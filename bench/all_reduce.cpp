#include <fmt/core.h>

#include <algorithm>
#include <iterator>
#include <map>
#include <sstream>
#include <stdexcept>

#include "bench/benchmarks.hpp"
#include "bench/process.hpp"

namespace baton::bench {
namespace {

/// One work, in one run of the ranks.
struct Collective {
  /// The name and the times of Open MPI's fastest algorithm.
  [[nodiscard]] const std::pair<const std::string, Samples>& best_of_mpi() const {
    return *std::ranges::min_element(contenders, {}, [](const auto& entry) {
      return std::pair(!entry.first.starts_with("Open MPI"), entry.second.median());
    });
  }

  std::string name;
  std::string mechanism;
  std::map<std::string, Samples> contenders;
};

std::vector<Collective> run_ranks(const std::string& mechanism) {
  std::vector<Collective> works;
  std::istringstream output(output_of(ALL_REDUCE_COMMAND " " + mechanism));
  for (std::string line; std::getline(output, line);) {
    std::istringstream fields(line);
    std::string work;
    std::string contender;
    if (!std::getline(std::getline(fields, work, '|'), contender, '|')) continue;
    if (works.empty() || works.back().name != work) works.push_back({work, mechanism});
    works.back().contenders[contender].add_round({std::istream_iterator<double>(fields), {}});
  }
  if (works.empty()) throw std::runtime_error("the ranks have measured nothing");
  return works;
}

void report_collective(Report& report, const Collective& work) {
  const auto name = work.name + ", 2 ranks";
  const auto& [algorithm, mpi] = work.best_of_mpi();
  const Samples& own = work.contenders.at("Baton");
  Report::heading(name);
  Report::line("Baton", own.describe("us"));
  Report::line("Open MPI", fmt::format("{}: {}, single copy {}", mpi.describe("us"),
                                       algorithm.substr(algorithm.find(", ") + 2), work.mechanism));
  if (const auto pooled = work.contenders.find("Baton, in the pool");
      pooled != work.contenders.end()) {
    Report::line(pooled->first, pooled->second.describe("us") + ": not the same work");
  }
  // Only the large all-reduces, in which Gloo takes part too, have targets.
  const auto gloo = work.contenders.find("Gloo");
  if (gloo == work.contenders.end()) return;
  Report::line("Gloo", gloo->second.describe("us"));
  report.verdict({name, "us", own.median(), "Open MPI", mpi.median(), times_faster(1.2)});
  report.verdict({name, "us", own.median(), "Gloo", gloo->second.median(), times_faster(3)});
}

}  // namespace

/// Each work is reported from the run in which Open MPI did better beside Baton.
void all_reduce(Report& report) {
  const auto by_kernel = run_ranks("cma");
  const auto by_buffer = run_ranks("none");
  const auto lead = [](const Collective& work) {
    return work.best_of_mpi().second.median() / work.contenders.at("Baton").median();
  };
  for (std::size_t index = 0; index < by_kernel.size(); ++index) {
    report_collective(report, std::ranges::min(by_kernel[index], by_buffer.at(index), {}, lead));
  }
}

}  // namespace baton::bench
