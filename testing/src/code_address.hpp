#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace baton::detail {

/// A place in the code, which is the same in every process that runs this program.
struct CodeAddress {
  std::string module;  ///< A shared library's path, or empty for the program itself.
  std::uintptr_t offset = 0;

  /// Both are empty if no such module is loaded.
  static std::optional<CodeAddress> of(const void* pointer);
  [[nodiscard]] std::optional<void*> resolve() const;
};

}  // namespace baton::detail
