#pragma once

#include <chrono>
#include <functional>
#include <string>
#include <vector>

namespace baton::bench {

using Clock = std::chrono::steady_clock;

inline double microseconds(Clock::duration duration) {
  return std::chrono::duration<double, std::micro>(duration).count();
}

/// Measurements of one thing, taken in rounds.
class Samples {
 public:
  void add_round(std::vector<double> round);

  /// Over all rounds.
  [[nodiscard]] double quantile(double fraction) const;
  [[nodiscard]] double median() const { return quantile(0.5); }
  /// "1.20 us (p99 3.10, rounds 1.10-1.40)": the last two are the extremes of the rounds' medians.
  [[nodiscard]] std::string describe(const std::string& unit) const;

 private:
  std::vector<double> all_;
  std::vector<double> medians_;
};

using Round = std::function<std::vector<double>()>;

/// Runs each of `contenders` in turn, `rounds` times after one to warm up, so that all of them meet
/// the same noise.
std::vector<Samples> interleave(int rounds, const std::vector<Round>& contenders);

/// Prints the results, and remembers whether each met its target.
class Report {
 public:
  static void heading(const std::string& text);
  static void line(const std::string& name, const std::string& figures);
  void verdict(const std::string& figure, const std::string& target, bool met);

  [[nodiscard]] bool all_met() const { return all_met_; }

 private:
  bool all_met_ = true;
};

}  // namespace baton::bench
