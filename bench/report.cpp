#include "bench/report.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstdio>

namespace baton::bench {
namespace {

double quantile_of(std::vector<double> values, double fraction) {
  const auto at =
      values.begin() + static_cast<long>(fraction * static_cast<double>(values.size() - 1));
  std::nth_element(values.begin(), at, values.end());
  return *at;
}

}  // namespace

void Samples::add_round(std::vector<double> round) {
  all_.insert(all_.end(), round.begin(), round.end());
  medians_.push_back(quantile_of(std::move(round), 0.5));
}

double Samples::quantile(double fraction) const { return quantile_of(all_, fraction); }

std::string Samples::describe(const std::string& unit) const {
  const auto [lowest, highest] = std::ranges::minmax(medians_);
  if (all_.size() == medians_.size()) {
    return fmt::format("{:8.2f} {} (rounds {:.2f}-{:.2f})", median(), unit, lowest, highest);
  }
  return fmt::format("{:8.2f} {} (p99 {:.2f}, rounds {:.2f}-{:.2f})", median(), unit,
                     quantile(0.99), lowest, highest);
}

std::vector<Samples> interleave(int rounds, const std::vector<Round>& contenders) {
  std::vector<Samples> samples(contenders.size());
  for (const auto& contender : contenders) contender();
  for (int round = 0; round < rounds; ++round) {
    for (std::size_t index = 0; index < contenders.size(); ++index) {
      samples[index].add_round(contenders[index]());
    }
  }
  return samples;
}

void Report::heading(const std::string& text) { fmt::print("\n{}\n", text); }

void Report::line(const std::string& name, const std::string& figures) {
  fmt::print("  {:<28}{}\n", name, figures);
}

void Report::verdict(const std::string& figure, const std::string& target, bool met) {
  fmt::print("  => {} (target: {}): {}\n", figure, target, met ? "met" : "NOT MET");
  static_cast<void>(std::fflush(stdout));
  all_met_ &= met;
}

}  // namespace baton::bench
