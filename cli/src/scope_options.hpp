#pragma once

#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <limits>
#include <sstream>

#include "cli/src/survey.hpp"

namespace baton::cli {

/// Adds an option for a number of seconds, from `least` to a day.
inline void add_seconds_option(CLI::App& command, const std::string& names, double& seconds,
                               double least, const std::string& description) {
  static constexpr double kDay = 86'400;
  const auto objection = [least](const std::string& text) -> std::string {
    double given = 0;
    // Unlike CLI::Range, this refuses NaN.
    if (std::istringstream(text) >> given && given >= least && given <= kDay) return "";
    return fmt::format("give a number of seconds from {} to {}", least, kDay);
  };
  command.add_option(names, seconds, description)
      ->type_name("SECONDS")
      ->capture_default_str()
      ->check(objection);
}

/// Adds `--pid` and `--timeout`.
inline void add_scope_options(CLI::App& command, Scope& scope) {
  command.add_option("-p,--pid", scope.pids, "Only these processes, and their descendants")
      ->type_name("PID")
      ->delimiter(',')
      ->check(CLI::Range(1, std::numeric_limits<pid_t>::max()).description(""));
  add_seconds_option(command, "--timeout", scope.timeout_seconds, 0.01,
                     "How long a node has to answer");
}

}  // namespace baton::cli
