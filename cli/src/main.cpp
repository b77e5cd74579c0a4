#include <fmt/core.h>

#include "cli/src/commands.hpp"

namespace {

constexpr int kFailed = 1;
constexpr int kMisused = 2;

}  // namespace

int main(int argc, char** argv) try {
  CLI::App app("Looks into this user's running Baton nodes, and checks the machine for them.",
               "baton");
  app.set_version_flag("--version", "baton " BATON_VERSION);
  app.require_subcommand(0, 1);
  baton::cli::add_ps(app);
  baton::cli::add_top(app);
  baton::cli::add_trace(app);
  baton::cli::add_metrics(app);
  baton::cli::add_doctor(app);
  baton::cli::add_credentials(app);

  try {
    app.parse(argc, argv);
  } catch (const CLI::RuntimeError& error) {
    return error.get_exit_code();
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kMisused;
  }
  if (!app.get_subcommands().empty()) return 0;
  fmt::print(stderr, "{}", app.help());
  return kMisused;
} catch (const std::exception& error) {
  fmt::print(stderr, "baton: {}\n", error.what());
  return kFailed;
}
