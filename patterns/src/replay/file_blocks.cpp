#include "patterns/src/replay/file_blocks.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "patterns/src/replay/cbor.hpp"
#include "patterns/src/replay/checksum.hpp"

namespace baton::detail::replay {
namespace {

static_assert(std::endian::native == std::endian::little, "The file's words are little-endian.");

constexpr std::array<char, 8> kFileMagic = {'B', 'A', 'T', 'O', 'N', 'R', 'P', 'L'};
constexpr std::uint64_t kFileVersion = 1;

template <class T>
std::span<std::byte> bytes_of_words(T& words) {
  return std::as_writable_bytes(std::span(&words, 1));
}

struct FileHeader {
  [[nodiscard]] std::uint64_t right_sum() const {
    return checksum(std::as_bytes(std::span(this, 1)).first(sizeof *this - sizeof sum), 0);
  }

  std::array<char, 8> magic = kFileMagic;
  std::uint64_t version = kFileVersion;
  std::uint64_t size = 0;
  std::uint64_t last_block = 0;
  std::uint64_t sum = 0;
};
static_assert(sizeof(FileHeader) == kFileHeaderBytes);

/// It has a checksum of its own, so that a damaged size is refused before that much is read.
struct BlockHead {
  [[nodiscard]] std::uint64_t right_sum(std::uint64_t position) const {
    return checksum(std::as_bytes(std::span(this, 1)).first(sizeof *this - sizeof sum), position);
  }

  std::uint64_t size = 0;
  std::uint64_t item_sum = 0;
  std::uint64_t sum = 0;
};

Error truncated_file(std::uint64_t size, std::string_view expected) {
  return {ErrorKind::malformed,
          fmt::format("the file is truncated: it has {} bytes of {}", size, expected)};
}

Result<FileHeader> read_file_header(const File& file) {
  const std::uint64_t size = BATON_TRY(file.size());
  FileHeader header;
  BATON_TRY(file.read_at(0, bytes_of_words(header).first(std::min(size, kFileHeaderBytes))));
  if (header.magic != kFileMagic) {
    return Error(ErrorKind::malformed,
                 "the file is no saved replay: it does not begin with the magic bytes BATONRPL");
  }
  if (size < kFileHeaderBytes) return truncated_file(size, "a header's 40");
  if (header.sum != header.right_sum()) {
    if (header.version == kFileVersion) return damaged_file("its header fails its checksum");
    return damaged_file(
        fmt::format("its header, which gives version {}, fails its checksum", header.version));
  }
  if (header.version != kFileVersion) {
    return Error(ErrorKind::unsupported,
                 fmt::format("the file has version {} of the format, and this release reads "
                             "version {}: upgrade Baton",
                             header.version, kFileVersion));
  }
  if (size < header.size) return truncated_file(size, std::to_string(header.size));
  if (size > header.size) {
    return damaged_file(fmt::format("it has {} bytes after its end", size - header.size));
  }
  if (header.last_block < kFileHeaderBytes || header.last_block >= size) {
    return damaged_file("its header puts the last block outside it");
  }
  return header;
}

}  // namespace

Error damaged_file(std::string_view what) {
  return {ErrorKind::malformed, fmt::format("the file is damaged: {}", what)};
}

Value::Bytes encode_file_header(std::uint64_t last_block, std::uint64_t size) {
  FileHeader header{.size = size, .last_block = last_block};
  header.sum = header.right_sum();
  const auto bytes = bytes_of_words(header);
  return {bytes.begin(), bytes.end()};
}

Value::Bytes encode_block(const Value& item, std::uint64_t position, std::uint64_t expected_size) {
  Value::Bytes block(sizeof(BlockHead));
  block.reserve(expected_size);
  append_cbor(item, block);
  const auto encoded = std::span(block).subspan(sizeof(BlockHead));
  BlockHead head{.size = encoded.size(), .item_sum = checksum(encoded, position)};
  head.sum = head.right_sum(position);
  std::memcpy(block.data(), &head, sizeof head);
  return block;
}

Result<BlockReader> BlockReader::open(const std::string& path) {
  File file = BATON_TRY(File::open_to_read(path));
  const FileHeader header = BATON_TRY(read_file_header(file));
  return BlockReader(std::move(file), header.last_block, header.size);
}

Result<Value> BlockReader::read_last() {
  std::uint64_t position = last_;
  Value item = BATON_TRY(read(position, size_));
  if (position != size_) return damaged_file("its last block ends before it does");
  return item;
}

Result<Value> BlockReader::read(std::uint64_t& position, std::uint64_t end) {
  const auto bad = [&](std::string_view what) {
    return damaged_file(fmt::format("the block at byte {} {}", position, what));
  };
  BlockHead head;
  if (end - position < sizeof head) return bad("has no room for its size");
  BATON_TRY(file_.read_at(position, bytes_of_words(head)));
  if (head.sum != head.right_sum(position)) return bad("fails the checksum of its size");
  if (head.size > end - position - sizeof head) {
    return bad(fmt::format("has no room for its size of {} bytes", head.size));
  }
  buffer_.resize(std::max<std::uint64_t>(buffer_.size(), head.size));
  const auto encoded = std::span(buffer_).first(head.size);
  BATON_TRY(file_.read_at(position + sizeof head, encoded));
  if (head.item_sum != checksum(encoded, position)) return bad("fails its checksum");
  auto item = parse_cbor(encoded);
  if (item.is_err()) return bad("cannot be read: " + item.error().message());
  position += sizeof head + head.size;
  return item;
}

}  // namespace baton::detail::replay
