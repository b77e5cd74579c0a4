#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "baton/detail/file.hpp"
#include "serialization/src/safetensors/header.hpp"

namespace baton::detail::safetensors {

/// One safetensors file or the shards of an index, open and checked.
class Checkpoint {
 public:
  struct Place {
    const File& file;
    std::uint64_t position;
  };

  /// As `SafetensorsReader::open`.
  static Result<Checkpoint> open(const std::string& path);

  /// As if the shards were one file.
  [[nodiscard]] const Header& header() const noexcept { return header_; }
  /// The path of the file or the index, for errors.
  [[nodiscard]] const std::string& label() const noexcept { return label_; }

  /// Where the bytes of an entry start.
  [[nodiscard]] Place place_of(std::size_t index) const;
  /// `error` with the entry's name and its file's.
  [[nodiscard]] Error in_entry(std::size_t index, const Error& error) const;

 private:
  struct Shard {
    std::string label;
    File file;
    std::uint64_t data_start = 0;
    std::size_t first_entry = 0;
  };

  Result<void> load(const std::string& path);
  Result<void> load_shards(const std::string& index_path, const File& index_file);
  /// Reads the file's header, whose entries the caller is to add next.
  Result<Header> add_shard(const std::string& path, File file);
  [[nodiscard]] const Shard& shard_of(std::size_t index) const;

  std::string label_;
  std::vector<Shard> shards_;
  Header header_;
};

}  // namespace baton::detail::safetensors
