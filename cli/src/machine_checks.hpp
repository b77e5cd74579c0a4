#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace baton::cli {

struct Finding {
  enum class Grade : std::uint8_t {
    ok,
    absent,   ///< Something optional.
    limited,  ///< Baton runs, but some programs will meet a limit.
    broken,
  };

  std::string check;
  Grade grade = Grade::ok;
  std::string found;
  std::string remedy;  ///< Empty if there is nothing to mend, or `found` says how.
};

/// Tries what Baton needs of this machine, under this process's limits.
std::vector<Finding> check_machine();

}  // namespace baton::cli
