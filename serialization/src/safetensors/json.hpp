#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "baton/safetensors.hpp"

namespace baton::detail::safetensors {

/// What a header claims about one tensor.
struct Claim {
  std::size_t position = 0;  // In the JSON.
  std::string name;
  std::string dtype;
  std::vector<std::int64_t> shape;
  std::uint64_t begin = 0;
  std::uint64_t end = 0;
};

struct Claims {
  std::vector<Claim> tensors;
  SafetensorsMetadata metadata;
};

struct CountLimits {
  std::size_t tensors;
  std::size_t metadata_keys;
};

/// Checks the form of untrusted `json` and the limits on its counts, but not what it means.
Result<Claims> parse_claims(std::string_view json, CountLimits limits);

/// `text` as a JSON string. Fails unless it is UTF-8.
Result<std::string> json_string(const std::string& text);

}  // namespace baton::detail::safetensors
