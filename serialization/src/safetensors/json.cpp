#include "serialization/src/safetensors/json.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bitset>
#include <limits>
#include <nlohmann/json.hpp>
#include <optional>
#include <utility>

#include "baton/detail/text.hpp"
#include "serialization/src/safetensors/header.hpp"

namespace baton::detail::safetensors {
namespace {

using Json = nlohmann::json;

constexpr std::array<std::string_view, 3> kFields = {"dtype", "shape", "data_offsets"};

Error not_json(std::string_view json, std::size_t position) {
  constexpr std::size_t kContext = 24;
  position = std::min(position, json.size());
  const std::size_t from = position - std::min(position, kContext);
  return {ErrorKind::malformed,
          fmt::format("the header is not valid JSON at byte {}, after {}", position,
                      detail::in_quotes(json.substr(from, position - from)))};
}

/// Receives the parser's events. Building no tree keeps memory in proportion to what is kept, and
/// shows the repeated keys that a tree would hide.
class ClaimCollector {
 public:
  ClaimCollector(std::string_view json, CountLimits limits) : json_(json), limits_(limits) {}

  Result<Claims> finish() && {
    if (error_) return *error_;
    return std::move(claims_);
  }

  bool null() {
    if (place_ != Place::before_metadata) return other_value();
    return move_to(Place::root);
  }
  bool boolean(bool /*value*/) { return other_value(); }
  bool number_integer(std::int64_t /*negative*/) { return other_value(); }
  bool number_float(double /*value*/, const std::string& /*text*/) { return other_value(); }
  bool binary(Json::binary_t& /*value*/) { return other_value(); }

  bool number_unsigned(std::uint64_t value) {
    if (place_ == Place::shape && value <= std::numeric_limits<std::int64_t>::max()) {
      if (tensor().shape.size() == kMaxRank) {
        return fail_tensor(fmt::format("it has more than the limit of {} dimensions", kMaxRank));
      }
      tensor().shape.push_back(static_cast<std::int64_t>(value));
      return true;
    }
    if (place_ == Place::first_offset) {
      tensor().begin = value;
      return move_to(Place::second_offset);
    }
    if (place_ != Place::second_offset) return other_value();
    tensor().end = value;
    return move_to(Place::after_offsets);
  }

  bool string(std::string& text) {
    if (place_ == Place::before_dtype) {
      tensor().dtype = std::move(text);
      return move_to(Place::tensor);
    }
    if (place_ != Place::metadata) return other_value();
    if (claims_.metadata->size() == limits_.metadata_keys) {
      return fail(
          fmt::format("the metadata has more than the limit of {} keys", limits_.metadata_keys));
    }
    return claims_.metadata->try_emplace(metadata_key_, std::move(text)).second ||
           fail(fmt::format("the metadata key {} appears twice", detail::in_quotes(metadata_key_)));
  }

  bool key(std::string& name) {
    if (place_ == Place::root) return name == kMetadataKey ? start_metadata() : start_tensor(name);
    if (place_ == Place::tensor) return start_field(name);
    if (place_ == Place::metadata) metadata_key_ = std::move(name);
    return true;
  }

  bool start_object(std::size_t /*size*/) {
    if (place_ == Place::before_root) return move_to(Place::root);
    if (place_ == Place::before_tensor) return move_to(Place::tensor);
    if (place_ != Place::before_metadata) return descend();
    claims_.metadata.emplace();
    return move_to(Place::metadata);
  }

  bool end_object() {
    if (place_ == Place::unknown_field) return ascend();
    for (std::size_t field = 0; place_ == Place::tensor && field < kFields.size(); ++field) {
      if (!fields_seen_[field]) return fail_tensor(fmt::format("it has no {}", kFields.at(field)));
    }
    return move_to(Place::root);
  }

  bool start_array(std::size_t /*size*/) {
    if (place_ == Place::before_shape) return move_to(Place::shape);
    if (place_ == Place::before_offsets) return move_to(Place::first_offset);
    return descend();
  }

  bool end_array() {
    if (place_ == Place::unknown_field) return ascend();
    if (place_ == Place::shape || place_ == Place::after_offsets) return move_to(Place::tensor);
    return misplaced();
  }

  bool parse_error(std::size_t position, const std::string& /*token*/,
                   const Json::exception& /*cause*/) {
    error_ = not_json(json_, position);
    return false;
  }

 private:
  enum class Place : std::uint8_t {
    before_root,
    root,
    before_metadata,
    metadata,
    before_tensor,
    tensor,
    before_dtype,
    before_shape,
    shape,
    before_offsets,
    first_offset,
    second_offset,
    after_offsets,
    unknown_field,
  };

  Claim& tensor() { return claims_.tensors.back(); }

  bool move_to(Place place) {
    place_ = place;
    return true;
  }

  bool start_metadata() {
    if (std::exchange(has_metadata_, true)) return fail("the header has __metadata__ twice");
    return move_to(Place::before_metadata);
  }

  bool start_tensor(std::string& name) {
    if (claims_.tensors.size() == limits_.tensors) {
      return fail(fmt::format("the header has more than the limit of {} tensors", limits_.tensors));
    }
    claims_.tensors.push_back({.position = claims_.tensors.size(), .name = std::move(name)});
    fields_seen_.reset();
    return move_to(Place::before_tensor);
  }

  bool start_field(std::string_view name) {
    constexpr std::array kPlaces = {Place::before_dtype, Place::before_shape,
                                    Place::before_offsets};
    for (std::size_t field = 0; field < kFields.size(); ++field) {
      if (name != kFields.at(field)) continue;
      if (fields_seen_[field]) return fail_tensor(fmt::format("it has {} twice", name));
      fields_seen_.set(field);
      return move_to(kPlaces.at(field));
    }
    return move_to(Place::unknown_field);
  }

  // A tensor's unknown fields are skipped, as other readers skip them.
  bool other_value() {
    if (place_ != Place::unknown_field) return misplaced();
    return skipped_depth_ != 0 || move_to(Place::tensor);
  }
  bool descend() {
    constexpr std::size_t kTensorDepth = 2;
    if (place_ != Place::unknown_field) return misplaced();
    return kTensorDepth + ++skipped_depth_ <= kMaxDepth ||
           fail_tensor(fmt::format("it nests deeper than the limit of {} levels", kMaxDepth));
  }
  bool ascend() {
    --skipped_depth_;
    return other_value();
  }

  bool misplaced() {
    switch (place_) {
      case Place::before_root:
        return fail("the header is not a JSON object");
      case Place::before_metadata:
        return fail("__metadata__ is not a JSON object");
      case Place::metadata:
        return fail(
            fmt::format("the metadata's {} is not a string", detail::in_quotes(metadata_key_)));
      case Place::before_tensor:
        return fail_tensor("it is not a JSON object");
      case Place::before_dtype:
        return fail_tensor("its dtype is not a string");
      case Place::before_shape:
      case Place::shape:
        return fail_tensor("its shape is not a list of whole numbers from 0 to 2^63 - 1");
      default:
        return fail_tensor("its data_offsets are not two whole numbers from 0 to 2^64 - 1");
    }
  }

  bool fail(std::string cause) {
    error_.emplace(ErrorKind::malformed, std::move(cause));
    return false;
  }
  bool fail_tensor(std::string_view cause) {
    return fail(fmt::format("{}: {}", tensor_label(tensor().name), cause));
  }

  std::string_view json_;
  CountLimits limits_;
  Claims claims_;
  std::optional<Error> error_;
  Place place_ = Place::before_root;
  bool has_metadata_ = false;
  std::string metadata_key_;
  std::bitset<kFields.size()> fields_seen_;
  std::size_t skipped_depth_ = 0;
};

}  // namespace

Result<Claims> parse_claims(std::string_view json, CountLimits limits) {
  // The parser would take a NUL for the end of its input, and ignore what follows.
  if (const auto nul = json.find('\0'); nul != std::string_view::npos) {
    return not_json(json, nul + 1);
  }
  ClaimCollector collector(json, limits);
  Json::sax_parse(json, &collector);
  return std::move(collector).finish();
}

Result<std::string> json_string(const std::string& text) {
  try {
    return Json(text).dump();
  } catch (const Json::type_error&) {
    return Error(ErrorKind::invalid_argument,
                 fmt::format("{} is not UTF-8", detail::in_quotes(text)));
  }
}

}  // namespace baton::detail::safetensors
