#include "serialization/src/safetensors/index.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <optional>
#include <utility>

#include "baton/detail/text.hpp"
#include "serialization/src/safetensors/header.hpp"

namespace baton::detail::safetensors {
namespace {

/// Only the words of a path count. Where a link leads is up to whoever made it: the Hugging Face
/// cache keeps every file elsewhere.
bool stays_in_folder(const std::filesystem::path& shard) {
  return shard.is_relative() && std::ranges::count(shard, "..") == 0;
}

/// Receives the parser's events. A tree would hide a repeated key.
class IndexCollector {
 public:
  Result<ShardIndex> finish() && {
    if (error_) return *error_;
    if (!has_map_) return Error(ErrorKind::malformed, "it is no index: it has no \"weight_map\"");
    if (index_.empty()) return Error(ErrorKind::malformed, "the weight_map has no tensors");
    return std::move(index_);
  }

  bool null() { return other_value(); }
  bool boolean(bool /*value*/) { return other_value(); }
  bool number_integer(std::int64_t /*value*/) { return other_value(); }
  bool number_unsigned(std::uint64_t /*value*/) { return other_value(); }
  bool number_float(double /*value*/, const std::string& /*text*/) { return other_value(); }
  bool binary(nlohmann::json::binary_t& /*value*/) { return other_value(); }

  bool string(std::string& text) {
    if (!is_at_map_ || depth_ != 2) return other_value();
    if (text.empty() || text.find('\0') != std::string::npos) return other_value();
    const std::filesystem::path shard(text);
    if (!stays_in_folder(shard)) {
      return fail(
          fmt::format("the shard {} of {} is not within the index's folder: move or link it there",
                      in_quotes(text), tensor_label(name_)));
    }
    if (index_.size() == kMaxTensors) {
      return fail(fmt::format("the index has more than the limit of {} tensors", kMaxTensors));
    }
    return index_.try_emplace(name_, shard.lexically_normal().string()).second ||
           fail(fmt::format("the weight_map has {} twice", tensor_label(name_)));
  }

  bool key(std::string& name) {
    if (depth_ == 1) {
      is_at_map_ = name == "weight_map";
      if (is_at_map_ && std::exchange(has_map_, true)) return fail("it has weight_map twice");
    }
    name_ = std::move(name);
    return true;
  }

  bool start_object(std::size_t /*size*/) { return (depth_ <= 1 || other_value()) && descend(); }
  bool start_array(std::size_t /*size*/) { return other_value() && descend(); }
  bool end_object() { return ascend(); }
  bool end_array() { return ascend(); }

  bool parse_error(std::size_t /*position*/, const std::string& /*token*/,
                   const nlohmann::json::exception& cause) {
    std::string_view words = cause.what();
    take_word(words);  // The library's number for the error.
    return fail("the index is not valid JSON: " + printable(words.substr(0, 300)));
  }

 private:
  bool descend() {
    return ++depth_ <= kMaxDepth ||
           fail(fmt::format("the index nests deeper than the limit of {} levels", kMaxDepth));
  }
  bool ascend() {
    --depth_;
    return true;
  }

  bool other_value() {
    if (depth_ == 0) return fail("the index is not a JSON object");
    if (!is_at_map_) return true;
    if (depth_ == 1) return fail("the weight_map is not a JSON object");
    return fail(fmt::format("the weight_map has no file's name for {}", tensor_label(name_)));
  }

  bool fail(std::string cause) {
    error_.emplace(ErrorKind::malformed, std::move(cause));
    return false;
  }

  ShardIndex index_;
  std::optional<Error> error_;
  std::string name_;
  std::size_t depth_ = 0;
  bool is_at_map_ = false;
  bool has_map_ = false;
};

}  // namespace

Result<ShardIndex> parse_index(std::string_view json) {
  // The parser would take a NUL for the end of its input, and ignore what follows.
  if (json.find('\0') != std::string_view::npos) {
    return Error(ErrorKind::malformed, "the index has a NUL byte: save it as UTF-8");
  }
  IndexCollector collector;
  nlohmann::json::sax_parse(json, &collector);
  return std::move(collector).finish();
}

Result<ShardIndex> read_index(const File& file) {
  const std::uint64_t size = BATON_TRY(file.size());
  if (size > kMaxJsonBytes) {
    return Error(
        ErrorKind::malformed,
        fmt::format("the index has {} bytes, more than the limit of {}", size, kMaxJsonBytes));
  }
  std::string json(size, '\0');
  BATON_TRY(file.read_at(0, std::as_writable_bytes(std::span(json))));
  return parse_index(json);
}

}  // namespace baton::detail::safetensors
