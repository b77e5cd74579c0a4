#pragma once

#include <CLI/CLI.hpp>

// Each adds a subcommand, in a file of its name. One that fails throws: an `Error` is printed and
// gives the exit code 1, and a `CLI::RuntimeError` gives its code in silence.

namespace baton::cli {

void add_ps(CLI::App& app);
void add_top(CLI::App& app);
void add_trace(CLI::App& app);
void add_metrics(CLI::App& app);
void add_credentials(CLI::App& app);
void add_doctor(CLI::App& app);

}  // namespace baton::cli
