#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "cli/src/commands.hpp"
#include "cli/src/machine_checks.hpp"
#include "cli/src/output.hpp"

namespace baton::cli {
namespace {

std::string_view name_of(Finding::Grade grade) {
  constexpr std::array kNames{"ok", "absent", "limited", "broken"};
  return kNames.at(static_cast<std::size_t>(grade));
}

void print_as_text(const std::vector<Finding>& findings) {
  for (const auto& [check, grade, found, remedy] : findings) {
    print(fmt::format("{:8} {:14} {}\n", name_of(grade), check, found));
    if (!remedy.empty()) print(fmt::format("{:23} To mend it, {}.\n", "", remedy));
  }
}

void print_as_json(const std::vector<Finding>& findings) {
  auto checks = Json::array();
  for (const auto& [check, grade, found, remedy] : findings) {
    checks.push_back({{"check", check},
                      {"grade", name_of(grade)},
                      {"found", found},
                      {"remedy", remedy.empty() ? Json() : Json(remedy)}});
  }
  print(to_line({{"version", kJsonVersion}, {"checks", checks}}));
}

}  // namespace

void add_doctor(CLI::App& app) {
  auto* command =
      app.add_subcommand("doctor", "Say what this machine supports, and how to mend what it lacks");
  const auto* json = command->add_flag("--json")->description("Print JSON");
  // `python -m baton` has tried a node in the interpreter, which may load other libraries.
  const auto* works = command->add_option("--python-works")->group("");
  const auto* fails = command->add_option("--python-fails")->group("");
  command->callback([json, works, fails] {
    auto findings = check_machine();
    if (*works) findings.push_back({"python", Finding::Grade::ok, works->as<std::string>()});
    if (*fails) findings.push_back({"python", Finding::Grade::broken, fails->as<std::string>()});
    *json ? print_as_json(findings) : print_as_text(findings);
    if (std::ranges::count(findings, Finding::Grade::broken, &Finding::grade) != 0) {
      throw CLI::RuntimeError(1);
    }
  });
}

}  // namespace baton::cli
