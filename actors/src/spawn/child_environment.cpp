#include "actors/src/spawn/child_environment.hpp"

#include <fmt/format.h>
#include <glob.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <optional>
#include <span>
#include <vector>

#include "baton/detail/text.hpp"

namespace baton::detail {
namespace {

using AddedVariables = std::map<std::string, std::string>;

constexpr const char* kVisibleGpusVariable = "CUDA_VISIBLE_DEVICES";

/// Each library that has one of the others heeds the first in its absence.
constexpr std::array kMathThreadVariables{"OMP_NUM_THREADS",      "MKL_NUM_THREADS",
                                          "OPENBLAS_NUM_THREADS", "GOTO_NUM_THREADS",
                                          "BLIS_NUM_THREADS",     "NUMEXPR_NUM_THREADS"};

/// Tells a child's values from the user's: the count that it was given, and then each variable that
/// was set to that, with what the user had there, as in "2;OMP_NUM_THREADS=;MKL_NUM_THREADS=8".
constexpr const char* kMathThreadsRecord = "BATON_MATH_THREADS";

std::optional<std::string_view> own_variable(const char* name) {
  const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): Baton sets none.
  return value != nullptr ? std::optional<std::string_view>(value) : std::nullopt;
}

/// Empty if the user has not set it, for this process or for an ancestor.
std::string_view users_thread_count(const char* name) {
  const auto value = own_variable(name).value_or("");
  auto record = own_variable(kMathThreadsRecord).value_or("");
  if (take_word(record, ';') != value) return value;
  while (!record.empty()) {
    auto entry = take_word(record, ';');
    if (take_word(entry, '=') == name) return entry;
  }
  return value;
}

void add_math_threads(const SpawnOptions& options, AddedVariables& added) {
  const bool is_chosen = options.math_threads != 0;
  const auto count = std::to_string(is_chosen ? options.math_threads
                                              : std::max<std::size_t>(options.cores.size(), 1));
  std::string record = count;
  for (const char* name : kMathThreadVariables) {
    if (added.contains(name)) continue;
    const auto users = users_thread_count(name);
    if (users.empty() ? name == kMathThreadVariables.front() : is_chosen) {
      added[name] = count;
      record += fmt::format(";{}={}", name, users);
    } else if (!users.empty()) {
      added[name] = users;
    }
  }
  added[kMathThreadsRecord] = std::move(record);
}

/// Without the driver, which cannot be started without changing this process. Empty if unknown.
std::optional<std::size_t> count_gpu_devices() {
  if (::access("/dev/dxg", F_OK) == 0) return std::nullopt;  // WSL has one file for all.
  glob_t found{};
  // NOLINTNEXTLINE(concurrency-mt-unsafe): the pattern has no tilde.
  if (::glob("/dev/nvidia[0-9]*", GLOB_NOSORT, nullptr, &found) != 0) return 0;
  const auto count = std::ranges::count_if(std::span(found.gl_pathv, found.gl_pathc),
                                           [](char* path) { return ::access(path, R_OK) == 0; });
  ::globfree(&found);
  return count;
}

/// What CUDA calls the GPU that has `index` in this process.
Result<std::string> name_of_visible_gpu(std::uint32_t index) {
  const auto listed = own_variable(kVisibleGpusVariable);
  std::size_t count = 0;
  if (listed) {
    for (auto rest = *listed; !rest.empty(); ++count) {
      const auto name = take_word(rest, ',');
      const auto begin = name.find_first_not_of(' ');
      // CUDA's list ends at the first entry that names no device, such as -1 or NoDevFiles.
      if (begin == std::string_view::npos || name.find_first_of("0123456789GM") != begin) break;
      if (count == index) return std::string(name.substr(begin));
    }
  } else {
    const auto devices = count_gpu_devices();
    if (!devices || index < *devices) return std::to_string(index);
    count = *devices;
  }
  return Error(
      ErrorKind::invalid_argument,
      fmt::format(
          "GPU {} is not among the {} that this process sees{}", index, count,
          listed ? fmt::format(" ({} is {})", kVisibleGpusVariable, in_quotes(*listed)) : ""));
}

Result<void> add_visible_gpus(const std::vector<std::uint32_t>& gpus, AddedVariables& added) {
  if (added.contains(kVisibleGpusVariable)) {
    return Error(
        ErrorKind::invalid_argument,
        fmt::format("give `gpus`, or {} in `environment`, but not both", kVisibleGpusVariable));
  }
  std::string& names = added[kVisibleGpusVariable];
  for (const auto index : gpus) {
    if (std::ranges::count(gpus, index) > 1) {
      return Error(ErrorKind::invalid_argument, fmt::format("`gpus` has GPU {} twice", index));
    }
    const auto name = BATON_TRY(name_of_visible_gpu(index));
    names += names.empty() ? name : "," + name;
  }
  return {};
}

}  // namespace

Result<AddedVariables> child_environment(const SpawnOptions& options) {
  auto added = options.environment;
  if (options.gpus) BATON_TRY(add_visible_gpus(*options.gpus, added));
  add_math_threads(options, added);
  return added;
}

}  // namespace baton::detail
