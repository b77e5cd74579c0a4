#pragma once

#include <string_view>

// What Baton keeps in the metadata of a version and of its file. docs/weights.md describes each.

namespace baton::detail::weights {

inline constexpr const char* kVersionKey = "baton.version";
inline constexpr const char* kFormatKey = "baton.format";
/// Written and read by python/baton/_state/.
inline constexpr const char* kStructureKey = "baton.structure";
/// Then a tensor's name. The value is the first name of the same tensor.
inline constexpr std::string_view kTiePrefix = "baton.tied.";

}  // namespace baton::detail::weights
