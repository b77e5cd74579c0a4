#include "serialization/src/safetensors/folder.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <iterator>
#include <set>
#include <string_view>
#include <vector>

#include "baton/detail/text.hpp"
#include "serialization/src/safetensors/index.hpp"

namespace baton::detail::safetensors {
namespace {

using FileNames = std::set<std::string>;

constexpr auto kDefaultNames = std::to_array<std::string_view>(
    {"model.safetensors", "model.safetensors.index.json", "diffusion_pytorch_model.safetensors",
     "diffusion_pytorch_model.safetensors.index.json"});

/// A variant, such as "fp16", may come before or after "index".
bool is_index_name(std::string_view name) {
  return name.ends_with(".json") && name.find(".safetensors.") != std::string_view::npos &&
         name.find(".index.") != std::string_view::npos;
}

/// As "model-00001-of-00002.safetensors" is, and "model-00001-of-00001.safetensors" is not.
bool is_numbered_part(std::string_view name) {
  constexpr std::string_view kOf = "-of-";
  constexpr std::string_view kDigits = "0123456789";
  const std::size_t of = name.rfind(kOf);
  if (of == std::string_view::npos || of == 0) return false;
  if (kDigits.find(name[of - 1]) == std::string_view::npos) return false;
  const std::string_view before = name.substr(0, of);
  const std::string_view after = name.substr(of + kOf.size());
  const auto number = [](std::string_view digits) {
    return digits.substr(std::min(digits.find_first_not_of('0'), digits.size()));
  };
  const auto part = before.substr(before.find_last_not_of(kDigits) + 1);
  const auto count = after.substr(0, after.find_first_not_of(kDigits));
  return !count.empty() && (number(part) != "1" || number(count) != "1");
}

/// Hidden files are left out: macOS adds a "._NAME" for each file that it copies.
Result<FileNames> list_folder(const std::string& folder) {
  FileNames names;
  std::error_code code;
  for (std::filesystem::directory_iterator each(folder, code), end; !code && each != end;
       each.increment(code)) {
    std::string name = each->path().filename().string();
    if (!name.starts_with('.')) names.insert(std::move(name));
  }
  if (code) return system_error("list the folder", code.value());
  return names;
}

/// None if the index cannot be read. If it is then chosen, opening it says why.
FileNames shards_of_index(const std::string& path) {
  const auto file = File::open_to_read(path);
  if (!file) return {};
  const auto index = read_index(*file);
  if (!index) return {};
  FileNames shards;
  for (const auto& [name, shard] : *index) shards.insert(shard);
  return shards;
}

struct Candidates {
  FileNames whole;
  /// Indexes whose shards are all gone. Transformers leaves one when it saves a single file there.
  FileNames stale;
  FileNames parts;  // Shards that no index names.
};

Candidates sort_out(const std::string& folder, const FileNames& names) {
  Candidates found;
  FileNames indexed;
  for (const std::string& name : names) {
    if (!is_index_name(name)) continue;
    FileNames shards = shards_of_index(fmt::format("{}/{}", folder, name));
    const bool is_stale = !shards.empty() && std::ranges::none_of(shards, [&](const auto& shard) {
      return names.contains(shard.substr(0, shard.find('/')));
    });
    (is_stale ? found.stale : found.whole).insert(name);
    indexed.merge(shards);
  }
  for (const std::string& name : names) {
    if (!name.ends_with(".safetensors") || indexed.contains(name)) continue;
    (is_numbered_part(name) ? found.parts : found.whole).insert(name);
  }
  return found;
}

FileNames with_default_names(FileNames names) {
  std::erase_if(names,
                [](const auto& name) { return std::ranges::count(kDefaultNames, name) == 0; });
  return names;
}

Error ambiguous_folder(const FileNames& names) {
  constexpr std::size_t kMostShown = 8;
  std::vector<std::string> shown;
  for (const std::string& name : names) {
    shown.push_back(shown.size() < kMostShown ? in_quotes(name) : "...");
    if (shown.size() > kMostShown) break;
  }
  return {ErrorKind::invalid_argument,
          fmt::format("the folder has more than one checkpoint: give the path of one of {}",
                      fmt::join(shown, ", "))};
}

Error no_checkpoint(const FileNames& names, const FileNames& parts) {
  if (!parts.empty()) {
    return {ErrorKind::not_found,
            fmt::format(
                "the folder has the shard {}, but no index such as model.safetensors.index.json",
                in_quotes(*parts.begin()))};
  }
  std::string_view hint;
  if (names.contains("model_index.json"))
    hint = "; give the subfolder of one of the pipeline's models";
  if (names.contains("snapshots")) hint = "; give the folder of one of its snapshots";
  return {ErrorKind::not_found, fmt::format("the folder has no safetensors file or index{}", hint)};
}

}  // namespace

Result<std::string> find_checkpoint(const std::string& folder) {
  const FileNames names = BATON_TRY(list_folder(folder));
  Candidates found = sort_out(folder, names);
  FileNames choices = with_default_names(found.whole);
  // A download that has not got to the shards must not pass for another file that is there.
  if (choices.empty()) choices = with_default_names(found.stale);
  if (choices.empty()) {
    choices = std::move(found.whole);
    choices.merge(found.stale);
    if (choices.empty()) return no_checkpoint(names, found.parts);
    // Parts beside a lone index are those of an earlier save, or its own if it is damaged.
    if (choices.size() > 1 || !is_index_name(*choices.begin())) choices.merge(found.parts);
  }
  if (choices.size() > 1) return ambiguous_folder(choices);
  return *choices.begin();
}

}  // namespace baton::detail::safetensors
