#include "serialization/src/safetensors/header.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <limits>
#include <numeric>
#include <tuple>
#include <utility>

#include "baton/detail/text.hpp"
#include "serialization/src/safetensors/elements.hpp"
#include "serialization/src/safetensors/json.hpp"

namespace baton::detail::safetensors {
namespace {

static_assert(std::endian::native == std::endian::little, "the format is little-endian");

constexpr std::uint64_t kMaxDataBytes =
    std::numeric_limits<std::int64_t>::max() - kMaxJsonBytes - kLengthBytes;

struct Spelling {
  DType dtype;
  std::string_view name;
};

/// In the order in which the safetensors package writes them.
constexpr auto kSpellings = std::to_array<Spelling>({
    {DType::u64, "U64"},
    {DType::i64, "I64"},
    {DType::f64, "F64"},
    {DType::c64, "C64"},
    {DType::f32, "F32"},
    {DType::u32, "U32"},
    {DType::i32, "I32"},
    {DType::bf16, "BF16"},
    {DType::f16, "F16"},
    {DType::u16, "U16"},
    {DType::i16, "I16"},
    {DType::f8_e5m2_fnuz, "F8_E5M2FNUZ"},
    {DType::f8_e4m3_fnuz, "F8_E4M3FNUZ"},
    {DType::f8_e8m0, "F8_E8M0"},
    {DType::f8_e4m3, "F8_E4M3"},
    {DType::f8_e5m2, "F8_E5M2"},
    {DType::i8, "I8"},
    {DType::u8, "U8"},
    {DType::f6_e3m2, "F6_E3M2"},
    {DType::f6_e2m3, "F6_E2M3"},
    {DType::f4_e2m1, "F4"},
    {DType::boolean, "BOOL"},
});

const Spelling* spelling_of(DType dtype) {
  return std::ranges::find(kSpellings, dtype == DType::f4_e2m1_x2 ? DType::f4_e2m1 : dtype,
                           &Spelling::dtype);
}

/// A file counts 4-bit floats singly. Where they pair up, they stay packed, as PyTorch has them.
SafetensorsEntry paired(SafetensorsEntry entry) {
  if (entry.dtype == DType::f4_e2m1 && !entry.shape.empty() && entry.shape.back() % 2 == 0) {
    entry.dtype = DType::f4_e2m1_x2;
    entry.shape.back() /= 2;
  }
  return entry;
}

std::vector<std::uint64_t> shape_in_file(const SafetensorsEntry& entry) {
  std::vector<std::uint64_t> shape(entry.shape.begin(), entry.shape.end());
  if (entry.dtype == DType::f4_e2m1_x2) shape.back() *= 2;
  return shape;
}

Result<std::uint64_t> packed_size(DType dtype, Shape shape) {
  const std::uint64_t bytes = BATON_TRY(Layout::contiguous(dtype, shape)).nbytes();
  if (bytes % 8 * bits_in_file(dtype) % 8 == 0) return bytes_in_file(dtype, bytes);
  return Error(ErrorKind::invalid_argument,
               fmt::format("{} ends in the middle of a byte, which the format forbids",
                           describe_type(dtype, shape)));
}

Error in_tensor(ErrorKind kind, std::string_view name, std::string_view cause) {
  return {kind, fmt::format("{}: {}", tensor_label(name), cause)};
}

Error malformed(const Claim& claim, std::string_view cause) {
  return in_tensor(ErrorKind::malformed, claim.name, cause);
}

Result<DType> dtype_of_claim(const Claim& claim) {
  const auto* known = std::ranges::find(kSpellings, claim.dtype, &Spelling::name);
  if (known != kSpellings.end()) return known->dtype;
  return malformed(claim, fmt::format("its dtype {} is unknown", detail::in_quotes(claim.dtype)));
}

Result<void> check_size(const Claim& claim, DType dtype) {
  const auto size = packed_size(dtype, claim.shape);
  if (!size) return malformed(claim, size.error().message());
  if (claim.end < claim.begin) {
    return malformed(claim, fmt::format("its data_offsets [{}, {}] end before they begin",
                                        claim.begin, claim.end));
  }
  if (claim.end - claim.begin == *size) return {};
  return malformed(claim, fmt::format("{} takes {} bytes, but its data_offsets [{}, {}] span {}",
                                      describe_type(dtype, claim.shape), *size, claim.begin,
                                      claim.end, claim.end - claim.begin));
}

/// Fails unless `claim` starts where the entries of `header` end.
Result<void> check_follows(const Claim& claim, const Header& header) {
  const std::uint64_t end = header.offsets.back();
  if (claim.begin > end) {
    return malformed(claim, fmt::format("there is a gap of {} bytes before it", claim.begin - end));
  }
  if (claim.begin < end) {
    return malformed(claim,
                     fmt::format("it overlaps {}", tensor_label(header.entries.back().name)));
  }
  return {};
}

Result<void> check_data_size(const Header& header, std::uint64_t data_bytes) {
  const std::uint64_t wanted = header.offsets.back();
  if (wanted < data_bytes) {
    return Error(ErrorKind::malformed,
                 fmt::format("the file has {} trailing bytes after {}", data_bytes - wanted,
                             header.entries.empty() ? "its header"
                                                    : tensor_label(header.entries.back().name)));
  }
  if (wanted > data_bytes) {
    const auto cut = std::ranges::upper_bound(header.offsets, data_bytes) - header.offsets.begin();
    return Error(ErrorKind::malformed,
                 fmt::format("the file is truncated in {}: the header describes {} bytes of data, "
                             "and {} are there",
                             tensor_label(header.entries[cut - 1].name), wanted, data_bytes));
  }
  return {};
}

/// The indices of `items` in the order of their names. A repeated name is an error of `kind`.
template <class Named>
Result<std::vector<std::size_t>> sort_by_name(const std::vector<Named>& items, ErrorKind kind) {
  const auto name_of = [&](std::size_t index) -> std::string_view { return items[index].name; };
  std::vector<std::size_t> order(items.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, name_of);
  const auto repeated = std::ranges::adjacent_find(order, {}, name_of);
  if (repeated != order.end()) return in_tensor(kind, name_of(*repeated), "its name appears twice");
  return order;
}

Result<std::uint64_t> size_in_file(const SafetensorsEntry& entry) {
  if (entry.name == kMetadataKey) {
    return in_tensor(ErrorKind::invalid_argument, entry.name, "the format reserves that name");
  }
  auto size = packed_size(entry.dtype, entry.shape);
  if (!size) return size.error().context(tensor_label(entry.name));
  if (entry.dtype == DType::f4_e2m1_x2 && entry.shape.empty()) {
    return in_tensor(ErrorKind::invalid_argument, entry.name,
                     "a pair of 4-bit floats needs a dimension to lie along: reshape it to [1]");
  }
  if (spelling_of(entry.dtype) == kSpellings.end()) {
    return in_tensor(ErrorKind::unsupported, entry.name,
                     fmt::format("the format has no dtype for {}", to_string(entry.dtype)));
  }
  return size;
}

Result<void> assign_offsets(Header& header) {
  header.offsets = {0};
  for (const SafetensorsEntry& entry : header.entries) {
    const std::uint64_t size = BATON_TRY(size_in_file(entry));
    if (size > kMaxDataBytes - header.offsets.back()) {
      return in_tensor(ErrorKind::invalid_argument, entry.name,
                       "with it the file would pass the limit of 2^63 - 1 bytes");
    }
    header.offsets.push_back(header.offsets.back() + size);
  }
  return {};
}

bool is_aligned(const Header& header) {
  for (std::size_t index = 0; index < header.entries.size(); ++index) {
    if (header.offsets[index] % size_of(header.entries[index].dtype) != 0) return false;
  }
  return true;
}

std::vector<SafetensorsEntry> widest_first(const std::vector<SafetensorsEntry>& entries) {
  std::vector<SafetensorsEntry> sorted;
  sorted.reserve(entries.size());
  for (std::size_t width = size_of(DType::c128); width != 0; width /= 2) {
    for (const SafetensorsEntry& entry : entries) {
      if (size_of(entry.dtype) == width) sorted.push_back(entry);
    }
  }
  return sorted;
}

Error past_limit(std::string_view what, std::uint64_t count, std::uint64_t limit) {
  return {ErrorKind::invalid_argument,
          fmt::format("{} {} are more than the limit of {}", count, what, limit)};
}

}  // namespace

Result<Header> parse_header(std::string_view json, std::uint64_t data_bytes) {
  Claims claims = BATON_TRY(parse_claims(json, {kMaxTensors, kMaxMetadataKeys}));
  std::ranges::sort(claims.tensors, {}, [](const Claim& claim) {
    return std::tuple(claim.begin, claim.end, claim.position);
  });
  Header header;
  header.metadata = std::move(claims.metadata);
  header.by_name = BATON_TRY(sort_by_name(claims.tensors, ErrorKind::malformed));
  for (Claim& claim : claims.tensors) {
    const DType dtype = BATON_TRY(dtype_of_claim(claim));
    BATON_TRY(check_size(claim, dtype));
    BATON_TRY(check_follows(claim, header));
    header.offsets.push_back(claim.end);
    header.entries.push_back(paired({std::move(claim.name), dtype, std::move(claim.shape)}));
  }
  BATON_TRY(check_data_size(header, data_bytes));
  return header;
}

Result<Header> plan_header(std::vector<SafetensorsEntry> entries, SafetensorsMetadata metadata) {
  if (entries.size() > kMaxTensors) return past_limit("tensors", entries.size(), kMaxTensors);
  if (metadata && metadata->size() > kMaxMetadataKeys) {
    return past_limit("metadata keys", metadata->size(), kMaxMetadataKeys);
  }
  Header header;
  header.entries = std::move(entries);
  header.metadata = std::move(metadata);
  BATON_TRY(assign_offsets(header));
  if (!is_aligned(header)) {  // Readers that map the file need each tensor aligned.
    header.entries = widest_first(header.entries);
    BATON_TRY(assign_offsets(header));
  }
  header.by_name = BATON_TRY(sort_by_name(header.entries, ErrorKind::invalid_argument));
  return header;
}

void sort_by_dtype(std::vector<SafetensorsEntry>& entries) {
  std::ranges::stable_sort(entries, {}, [](const auto& entry) { return spelling_of(entry.dtype); });
}

Result<std::string> encode_header(const Header& header) {
  std::vector<std::string> members;
  if (header.metadata) {
    std::vector<std::string> pairs;
    for (const auto& [key, value] : *header.metadata) {
      pairs.push_back(BATON_TRY(json_string(key)) + ':');
      pairs.back() += BATON_TRY(json_string(value));
    }
    members.push_back(fmt::format(R"("{}":{{{}}})", kMetadataKey, fmt::join(pairs, ",")));
  }
  for (std::size_t index = 0; index < header.entries.size(); ++index) {
    const SafetensorsEntry& entry = header.entries[index];
    const auto name = BATON_TRY(json_string(entry.name));
    members.push_back(fmt::format(R"({}:{{"dtype":"{}","shape":[{}],"data_offsets":[{},{}]}})",
                                  name, spelling_of(entry.dtype)->name,
                                  fmt::join(shape_in_file(entry), ","), header.offsets[index],
                                  header.offsets[index + 1]));
  }
  std::string json = fmt::format("{{{}}}", fmt::join(members, ","));
  json.resize((json.size() + 7) / 8 * 8, ' ');
  if (json.size() > kMaxJsonBytes) return past_limit("header bytes", json.size(), kMaxJsonBytes);
  return json;
}

Result<std::size_t> find_entry(const Header& header, std::string_view name) {
  const auto name_of = [&](std::size_t index) -> std::string_view {
    return header.entries[index].name;
  };
  const auto found = std::ranges::lower_bound(header.by_name, name, {}, name_of);
  if (found != header.by_name.end() && name_of(*found) == name) return *found;
  return Error(ErrorKind::not_found, fmt::format("the header has no {}", tensor_label(name)));
}

Result<void> check_matches(const SafetensorsEntry& entry, const TensorBase& tensor) {
  if (tensor.dtype() == entry.dtype && tensor.shape() == Shape(entry.shape)) return {};
  return Error(ErrorKind::type_mismatch,
               fmt::format("the header says {}, not {}", describe_type(entry.dtype, entry.shape),
                           describe_type(tensor)));
}

std::string tensor_label(std::string_view name) { return "tensor " + detail::in_quotes(name); }

}  // namespace baton::detail::safetensors
