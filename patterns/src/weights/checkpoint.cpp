// Versions of weights as safetensors files.

#include <fmt/core.h>

#include "baton/detail/parse_number.hpp"
#include "baton/detail/text.hpp"
#include "baton/weights.hpp"
#include "patterns/src/weights/metadata_keys.hpp"
#include "patterns/src/weights/ties.hpp"

namespace baton {
namespace {

using detail::weights::kFormatKey;
using detail::weights::kVersionKey;

/// A file that names no format has the first, which knows neither ties nor structure.
constexpr const char* kCheckpointFormat = "2";

Result<std::uint64_t> parse_version(const std::string& text, const std::string& path) {
  if (const auto number = detail::parse_number<std::uint64_t>(text)) return *number;
  return Error(ErrorKind::malformed,
               fmt::format("the {} of {} is {}, which is no version's number", kVersionKey,
                           detail::in_quotes(path), detail::in_quotes(text)));
}

Result<void> check_checkpoint_format(const std::string& format, const std::string& path) {
  if (format == kCheckpointFormat) return {};
  return Error(ErrorKind::unsupported,
               fmt::format("{} has the checkpoint format {}, and this release of Baton reads those "
                           "up to {}: upgrade Baton",
                           detail::in_quotes(path), detail::in_quotes(format), kCheckpointFormat));
}

}  // namespace

Result<void> save_weights(const std::string& path, const WeightsVersion& version) {
  auto metadata = version.metadata;
  metadata.erase(kFormatKey);
  const auto ties = detail::weights::describe_ties(version.tensors);
  for (const auto& [key, first_name] : ties) metadata[key] = first_name;
  if (!ties.empty() || metadata.contains(detail::weights::kStructureKey)) {
    metadata[kFormatKey] = kCheckpointFormat;
  }
  metadata[kVersionKey] = std::to_string(version.number);
  return save_safetensors(path, {version.tensors, std::move(metadata)});
}

Result<WeightsVersion> load_weights(const std::string& path, const Node& node,
                                    const DeviceMap& devices) {
  auto file = BATON_TRY(load_safetensors(path, node, devices));
  WeightsVersion version{.number = 1, .tensors = std::move(file.tensors)};
  if (file.metadata) version.metadata = *std::move(file.metadata);
  if (const auto entry = version.metadata.extract(kVersionKey)) {
    version.number = BATON_TRY(parse_version(entry.mapped(), path));
  }
  if (const auto format = version.metadata.extract(kFormatKey)) {
    BATON_TRY(check_checkpoint_format(format.mapped(), path));
    BATON_TRY(detail::weights::restore_ties(version, node));
  }
  return version;
}

}  // namespace baton
