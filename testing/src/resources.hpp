#pragma once

#include <map>
#include <string>

namespace baton::detail {

/// Descriptors, mappings of Baton's, threads and children: for each, what tells it from any other,
/// and the words for it.
using Resources = std::map<std::string, std::string>;

/// What this process has now. Throws if /proc cannot be read.
Resources current_resources();

/// What it has now, and did not have `before`.
Resources resources_since(const Resources& before);

}  // namespace baton::detail
