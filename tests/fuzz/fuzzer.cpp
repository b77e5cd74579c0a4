// libFuzzer's way in. It leaves flags that begin with two dashes to this file: `--target=NAME`
// chooses the parser, and `--seeds=FOLDER` writes its seeds there first.

#include <filesystem>
#include <fstream>
#include <string>

#include "tests/fuzz/targets.hpp"

namespace {

baton::fuzz::Target chosen{};

std::string_view flag(std::span<char*> arguments, std::string_view prefix) {
  for (const std::string_view argument : arguments) {
    if (argument.starts_with(prefix)) return argument.substr(prefix.size());
  }
  return {};
}

void write_seeds(const std::filesystem::path& folder) {
  std::filesystem::create_directories(folder);
  for (int index = 0; const auto& seed : chosen.seeds()) {
    std::ofstream(folder / ("seed-" + std::to_string(index++)), std::ios::binary)
        << std::string(seed.begin(), seed.end());
  }
}

}  // namespace

extern "C" int LLVMFuzzerInitialize(int* argc, char*** argv) {
  const std::span arguments(*argv, *argc);
  std::string names;
  for (const auto& target : baton::fuzz::all_targets()) {
    if (target.name == flag(arguments, "--target=")) chosen = target;
    names.append(" ").append(target.name);
  }
  if (chosen.run == nullptr) {
    std::cerr << "choose a parser with --target=, one of:" << names << '\n';
    std::_Exit(2);
  }
  if (const auto folder = flag(arguments, "--seeds="); !folder.empty()) write_seeds(folder);
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  chosen.run(data, size);
  return 0;
}
