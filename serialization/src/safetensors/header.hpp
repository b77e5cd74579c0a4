#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "baton/safetensors.hpp"

// A safetensors file is the length of its JSON, the JSON, and then the tensors' bytes.
namespace baton::detail::safetensors {

inline constexpr std::size_t kLengthBytes = 8;
inline constexpr std::uint64_t kMaxJsonBytes = 100'000'000;  // The format's own limit.
inline constexpr std::size_t kMaxTensors = 1'000'000;
inline constexpr std::size_t kMaxMetadataKeys = 1'000'000;
inline constexpr std::size_t kMaxDepth = 32;
inline constexpr std::string_view kMetadataKey = "__metadata__";

/// A header that is consistent: the names differ, and the tensors tile the data.
struct Header {
  std::vector<SafetensorsEntry> entries;  // In file order.
  /// Entry `i` has the bytes from `offsets[i]` to `offsets[i + 1]`, counted from the JSON's end.
  std::vector<std::uint64_t> offsets{0};
  std::vector<std::size_t> by_name;  // Indices of entries, sorted by their names.
  SafetensorsMetadata metadata;
};

/// Decodes untrusted `json` that is followed by `data_bytes` more in its file.
Result<Header> parse_header(std::string_view json, std::uint64_t data_bytes);

/// Places `entries` as `SafetensorsWriter::create` describes.
Result<Header> plan_header(std::vector<SafetensorsEntry> entries, SafetensorsMetadata metadata);

/// Into the order of the safetensors package. Entries of one dtype keep theirs.
void sort_by_dtype(std::vector<SafetensorsEntry>& entries);

/// The JSON, padded so that the data starts at a multiple of 8.
Result<std::string> encode_header(const Header& header);

Result<std::size_t> find_entry(const Header& header, std::string_view name);

/// Fails unless `tensor` has the dtype and shape of `entry`.
Result<void> check_matches(const SafetensorsEntry& entry, const TensorBase& tensor);

/// How errors refer to a tensor.
std::string tensor_label(std::string_view name);

}  // namespace baton::detail::safetensors
