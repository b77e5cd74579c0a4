#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <string>
#include <string_view>

#include "baton/detail/file.hpp"
#include "baton/result.hpp"

// The index of a sharded checkpoint is JSON, whose "weight_map" names each tensor's file.
namespace baton::detail::safetensors {

/// From the name of each tensor to the path of its shard, which is within the index's folder.
using ShardIndex = std::map<std::string, std::string, std::less<>>;

/// Decodes untrusted `json`. Fails with `malformed`.
Result<ShardIndex> parse_index(std::string_view json);

Result<ShardIndex> read_index(const File& file);

}  // namespace baton::detail::safetensors
