#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "baton/safetensors.hpp"

namespace baton::detail::safetensors {

/// What a header claims about one tensor.
struct Claim {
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

/// Checks the form of untrusted `json` and the limits on its counts, but not what it means.
Result<Claims> parse_claims(std::string_view json);

/// `text` as a JSON string. Fails unless it is UTF-8.
Result<std::string> json_string(const std::string& text);

}  // namespace baton::detail::safetensors
