#pragma once

#include <map>
#include <string>

#include "baton/options.hpp"
#include "baton/result.hpp"

namespace baton::detail {

/// What is added to this process's environment for a child: `options.environment`, and the
/// variables that carry `gpus` and `math_threads`. `invalid_argument`, naming it, for a GPU that
/// this process does not see.
Result<std::map<std::string, std::string>> child_environment(const SpawnOptions& options);

}  // namespace baton::detail
