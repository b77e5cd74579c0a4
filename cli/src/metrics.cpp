#include <memory>

#include "cli/src/commands.hpp"
#include "cli/src/endpoint.hpp"
#include "cli/src/formats.hpp"
#include "cli/src/output.hpp"
#include "cli/src/scope_options.hpp"

namespace baton::cli {

void add_metrics(CLI::App& app) {
  const auto scope = std::make_shared<Scope>();
  auto* command = app.add_subcommand("metrics", "Print metrics for Prometheus, or serve them");
  add_scope_options(*command, *scope);
  const auto* address = command->add_option("--listen")
                            ->description("Serve GET /metrics there; a bare port is on 127.0.0.1")
                            ->type_name("[HOST:]PORT");
  command->callback([scope, address] {
    const auto render = [&] { return as_metrics(Overview::of(survey(*scope), {})); };
    if (address->empty()) return print(render());
    serve_metrics(address->as<std::string>(), render);
  });
}

}  // namespace baton::cli
