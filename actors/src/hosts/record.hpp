#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "serialization/src/frame.hpp"
#include "transport/src/tls/stream.hpp"

namespace baton::detail::hosts {

/// After the greetings a stream is a row of records, each of which begins with this. One is:
/// - a frame, followed by the bytes of its tensors if they are few;
/// - a frame with a `transfer`, whose tensors come as chunks once the receiver has room for them;
/// - without a frame, a chunk of a transfer, all of it from one storage;
/// - all zeros: a heartbeat.
struct Record {
  /// The most of tensors that goes with its frame, and so without waiting to be pulled.
  static constexpr std::uint32_t kMaxInlineBytes = 64 << 10;
  static constexpr std::uint32_t kMaxChunkBytes = 256 << 10;

  std::uint64_t to = 0;  ///< For a message, its target's handle.
  std::uint64_t transfer = 0;
  std::uint32_t frame_bytes = 0;
  std::uint32_t tensor_bytes = 0;
};

static_assert(sizeof(Record) == 24 && std::endian::native == std::endian::little);

/// Cuts a stream into records. A chunk is read straight into the block where it will stay.
class RecordReader {
 public:
  class Sink {
   public:
    virtual ~Sink() = default;
    virtual Result<void> on_frame(const Record& record, std::span<const std::byte> frame,
                                  std::span<const std::byte> tensors) = 0;
    /// Where the chunk goes, which must stay good until `on_chunk`.
    virtual Result<std::span<std::byte>> place_chunk(const Record& record) = 0;
    virtual void on_chunk(const Record& record) = 0;
  };

  /// Reads about one chunk's worth. True if the stream may have more. Fails as the stream and the
  /// sink do, and with `malformed`.
  Result<bool> read_some(tls::ByteStream& stream, Sink& sink) {
    for (const auto start = bytes_read_; bytes_read_ - start < Record::kMaxChunkBytes;) {
      const auto count = BATON_TRY(stream.read(rest_));
      bytes_read_ += count;
      rest_ = rest_.subspan(count);
      if (!rest_.empty()) return false;
      BATON_TRY(advance(sink));
    }
    return true;
  }

  [[nodiscard]] std::uint64_t bytes_read() const noexcept { return bytes_read_; }

 private:
  enum class Part : std::uint8_t { header, frame, chunk };

  /// Called when `rest_` has been filled, and says what to fill next.
  Result<void> advance(Sink& sink) {
    if (part_ == Part::header) return begin_record(sink);
    if (part_ == Part::chunk) {
      sink.on_chunk(record_);
    } else {
      if (expect_more_of_frame()) return {};
      const std::span body(body_);
      BATON_TRY(sink.on_frame(record_, body.first(record_.frame_bytes),
                              body.subspan(record_.frame_bytes)));
      body_.clear();
      if (body_.capacity() > Record::kMaxChunkBytes) body_.shrink_to_fit();
    }
    expect_header();
    return {};
  }

  Result<void> begin_record(Sink& sink) {
    if (record_.frame_bytes != 0) {
      const auto most_inline = record_.transfer == 0 ? Record::kMaxInlineBytes : 0;
      if (record_.frame_bytes > kMaxFrameBytes || record_.frame_bytes % sizeof(capnp::word) != 0 ||
          record_.tensor_bytes > most_inline) {
        return malformed("a frame cannot have that size");
      }
      part_ = Part::frame;
      expect_more_of_frame();
    } else if (record_.tensor_bytes != 0) {
      if (record_.tensor_bytes > Record::kMaxChunkBytes) return malformed("a chunk is too large");
      part_ = Part::chunk;
      rest_ = BATON_TRY(sink.place_chunk(record_));
    } else {
      expect_header();
    }
    return {};
  }

  /// False if the frame is whole.
  // Memory grows with what has come, and not with what is claimed.
  bool expect_more_of_frame() {
    const std::size_t have = body_.size();
    const std::size_t missing = record_.frame_bytes + record_.tensor_bytes - have;
    body_.resize(have + std::min(missing, std::max<std::size_t>(have, Record::kMaxChunkBytes)));
    rest_ = std::span(body_).subspan(have);
    return missing != 0;
  }

  void expect_header() noexcept {
    part_ = Part::header;
    rest_ = std::as_writable_bytes(std::span(&record_, 1));
  }

  Part part_ = Part::header;
  Record record_;
  std::span<std::byte> rest_ = std::as_writable_bytes(std::span(&record_, 1));
  std::vector<std::byte> body_;
  std::uint64_t bytes_read_ = 0;
};

}  // namespace baton::detail::hosts
