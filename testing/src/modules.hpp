#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace baton::detail {

/// A place in the code, which is the same in every process that runs this program.
struct CodeAddress {
  std::string module;  ///< A shared library's path, or empty for the program itself.
  std::uintptr_t offset = 0;

  /// Both are empty if no such module is loaded.
  static std::optional<CodeAddress> of(const void* pointer);
  [[nodiscard]] std::optional<void*> resolve() const;
};

/// Names code from the modules' symbol tables. `dladdr` knows only what they export.
class Symbols {
 public:
  /// "function (module+0x1f00)". The function is "??" if the module has been stripped.
  std::string describe(const void* pointer);

 private:
  struct Function {
    std::uintptr_t offset = 0;
    std::uint64_t size = 0;
    std::string name;
  };

  static std::vector<Function> read_functions(const std::string& path);

  std::map<std::string, std::vector<Function>> by_module_;
};

}  // namespace baton::detail
