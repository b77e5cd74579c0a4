#include "serialization/src/safetensors/checkpoint.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <iterator>
#include <map>
#include <numeric>
#include <set>
#include <span>
#include <string_view>
#include <utility>

#include "baton/detail/text.hpp"
#include "serialization/src/safetensors/folder.hpp"
#include "serialization/src/safetensors/index.hpp"

namespace baton::detail::safetensors {
namespace {

Error damaged(std::string cause) { return {ErrorKind::malformed, std::move(cause)}; }

Result<std::string> read_json(const File& file, std::uint64_t file_bytes) {
  if (file_bytes < kLengthBytes) {
    return damaged(fmt::format(
        "the file is truncated: it has {} bytes, and the length of a header alone takes {}",
        file_bytes, kLengthBytes));
  }
  std::uint64_t length = 0;
  BATON_TRY(file.read_at(0, std::as_writable_bytes(std::span(&length, 1))));
  if (length > kMaxJsonBytes) {
    const bool is_pointer = std::memcmp(&length, "version ", kLengthBytes) == 0;
    return damaged(fmt::format(
        "the header claims {} bytes, more than the limit of {}; is this a safetensors file{}?",
        length, kMaxJsonBytes,
        is_pointer ? ", or a pointer that `git lfs pull` would replace" : ""));
  }
  if (length > file_bytes - kLengthBytes) {
    return damaged(fmt::format("the file is truncated in its header: {} of {} bytes are there",
                               file_bytes - kLengthBytes, length));
  }
  std::string json(length, '\0');
  BATON_TRY(file.read_at(kLengthBytes, std::as_writable_bytes(std::span(json))));
  return json;
}

/// A safetensors file may have any name, but no text starts with a length that a header can have.
bool is_index(std::string_view path, const File& file) {
  if (!path.ends_with(".json")) return false;
  std::uint64_t length = 0;
  return !file.read_at(0, std::as_writable_bytes(std::span(&length, 1))) || length > kMaxJsonBytes;
}

/// Fails unless the tensors of `header` are just `names`, which `index` has for `shard`.
Result<void> check_agrees(const Header& header, const std::string& shard,
                          const std::vector<std::string_view>& names, const ShardIndex& index) {
  for (const SafetensorsEntry& entry : header.entries) {
    const auto listed = index.find(entry.name);
    if (listed != index.end() && listed->second == shard) continue;
    return damaged(fmt::format(
        "it has {}, which the index {}", tensor_label(entry.name),
        listed == index.end() ? "does not list" : "puts in " + in_quotes(listed->second)));
  }
  if (names.size() == header.entries.size()) return {};
  const auto missing =
      std::ranges::find_if(names, [&](std::string_view name) { return !find_entry(header, name); });
  return damaged(fmt::format("it has no {}, which the index puts there", tensor_label(*missing)));
}

/// Adds the keys of `shard` to `all`, and notes those to which they give different values.
void merge_metadata(SafetensorsMetadata& all, const SafetensorsMetadata& shard,
                    std::set<std::string>& disputed) {
  if (!shard) return;
  if (!all) all.emplace();
  for (const auto& [key, value] : *shard) {
    if (all->try_emplace(key, value).first->second != value) disputed.insert(key);
  }
}

void append_entries(Header& all, Header shard) {
  const std::uint64_t start = all.offsets.back();
  for (const std::uint64_t end : std::span(shard.offsets).subspan(1)) {
    all.offsets.push_back(start + end);
  }
  std::ranges::move(shard.entries, std::back_inserter(all.entries));
}

}  // namespace

Result<Checkpoint> Checkpoint::open(const std::string& path) {
  std::string chosen = path;
  std::error_code ignored;  // Opening it says what is wrong.
  if (path.find('\0') == std::string::npos && std::filesystem::is_directory(path, ignored)) {
    const auto name = find_checkpoint(path);
    if (!name) return name.error().context(in_quotes(path));
    chosen = (std::filesystem::path(path) / *name).string();
  }
  Checkpoint checkpoint;
  checkpoint.label_ = in_quotes(chosen);
  const auto loaded = checkpoint.load(chosen);
  if (!loaded) return loaded.error().context(checkpoint.label_);
  return checkpoint;
}

Result<void> Checkpoint::load(const std::string& path) {
  File file = BATON_TRY(File::open_to_read(path));
  if (is_index(path, file)) return load_shards(path, file);
  header_ = BATON_TRY(add_shard(path, std::move(file)));
  return {};
}

Result<void> Checkpoint::load_shards(const std::string& index_path, const File& index_file) {
  const ShardIndex index = BATON_TRY(read_index(index_file));
  std::map<std::string, std::vector<std::string_view>> names_by_shard;
  for (const auto& [name, shard] : index) names_by_shard[shard].push_back(name);

  // The index may be a link, and its shards are then beside the link.
  const std::string folder = index_path.substr(0, index_path.rfind('/') + 1);
  std::set<std::string> disputed;
  const auto add = [&](const std::string& shard, const auto& names) -> Result<void> {
    const std::string path = folder + shard;
    Header header = BATON_TRY(add_shard(path, BATON_TRY(File::open_to_read(path))));
    BATON_TRY(check_agrees(header, shard, names, index));
    merge_metadata(header_.metadata, header.metadata, disputed);
    append_entries(header_, std::move(header));
    return {};
  };
  for (const auto& [shard, names] : names_by_shard) {
    const auto added = add(shard, names);
    if (!added) return added.error().context("shard " + in_quotes(shard));
  }

  for (const std::string& key : disputed) header_.metadata->erase(key);
  header_.by_name.resize(header_.entries.size());
  std::iota(header_.by_name.begin(), header_.by_name.end(), 0);
  std::ranges::sort(header_.by_name, {}, [&](std::size_t entry) -> std::string_view {
    return header_.entries[entry].name;
  });
  return {};
}

Result<Header> Checkpoint::add_shard(const std::string& path, File file) {
  const std::uint64_t file_bytes = BATON_TRY(file.size());
  const std::string json = BATON_TRY(read_json(file, file_bytes));
  const std::uint64_t data_start = kLengthBytes + json.size();
  shards_.push_back({in_quotes(path), std::move(file), data_start, header_.entries.size()});
  return parse_header(json, file_bytes - data_start);
}

const Checkpoint::Shard& Checkpoint::shard_of(std::size_t index) const {
  return *std::prev(std::ranges::upper_bound(shards_, index, {}, &Shard::first_entry));
}

Checkpoint::Place Checkpoint::place_of(std::size_t index) const {
  const Shard& shard = shard_of(index);
  return {shard.file,
          shard.data_start + (header_.offsets[index] - header_.offsets[shard.first_entry])};
}

Error Checkpoint::in_entry(std::size_t index, const Error& error) const {
  return error.context(tensor_label(header_.entries[index].name)).context(shard_of(index).label);
}

}  // namespace baton::detail::safetensors
