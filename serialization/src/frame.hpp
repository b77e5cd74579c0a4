#pragma once

#include "serialization/src/capnp.hpp"

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string_view>

#include "baton/detail/codec.hpp"

// clang-format off: after Cap'n Proto itself.
#include <baton/schema/frame.capnp.h>
// clang-format on

// A frame is the Cap'n Proto message `schema::Frame`, in one layout, which is written and read here
// by its offsets: building an arena would cost more than all the rest of a send. The few frames
// that have more to say are followed by a second message, `schema::Details`, which the library
// handles.

namespace baton::detail {

/// The largest payload with the largest tables.
inline constexpr std::size_t kMaxFrameBytes = kMaxMessageBytes + (std::size_t{64} << 20);

inline std::string_view to_view(capnp::Text::Reader text) { return {text.begin(), text.size()}; }

inline Error malformed(const char* what) { return {ErrorKind::malformed, what}; }

/// What `read` returns, or `malformed` if Cap'n Proto finds that what it reads is damaged.
template <class Read>
auto guarded(Read read) -> decltype(read()) {
  try {
    return read();
  } catch (const kj::Exception&) {
    return decoding_error();
  }
}

/// The limits for a message of `words`: enough to read it three times, and too few for pointers
/// that share a target to pass for a much larger message.
inline capnp::ReaderOptions reader_options(std::size_t words) noexcept {
  return {.traversalLimitInWords = (4 * words) + 64, .nestingLimit = 16};
}

/// The data of `schema::Frame`, which says what each field means.
struct FrameHeader {
  std::uint64_t type = 0;
  std::uint64_t request = 0;
  std::uint32_t flow = 0;
  std::uint32_t receipt = 0;
  std::uint32_t sender = 0;
  schema::Frame::Kind kind = schema::Frame::Kind::OTHER;
  std::uint8_t is_counted = 0;
  std::uint8_t is_from_another_host = 0;
};

/// `schema::Loan`, likewise.
struct Loan {
  std::uint64_t account;
  std::uint64_t offset;
  std::uint64_t size;
  std::uint32_t block;
  std::uint32_t is_sole;
};

/// Without its details.
constexpr std::uint64_t frame_size(std::uint64_t loans, std::uint64_t payload_bytes) {
  constexpr std::uint64_t kPointerBytes = 5 * kWordBytes;
  return kPointerBytes + sizeof(FrameHeader) + (loans * sizeof(Loan)) + payload_bytes;
}

/// A frame being built. A small one without details takes no allocation.
class OutFrame {
 public:
  OutFrame() noexcept {}  // NOLINT(modernize-use-equals-default): that would clear the buffers.
  OutFrame(const OutFrame&) = delete;
  OutFrame& operator=(const OutFrame&) = delete;
  ~OutFrame() noexcept = default;

  [[nodiscard]] OutTable& table() noexcept { return table_; }
  /// Call it at most once.
  [[nodiscard]] Writer payload() { return Writer(table_); }
  [[nodiscard]] schema::Details::Builder& details();

  /// In bytes, which `copy_to` writes.
  [[nodiscard]] std::size_t size() {
    return frame_size(loans.size(), table_.payload.size()) + (details_ ? details_size() : 0);
  }
  /// `out` need not be aligned.
  void copy_to(std::byte* out);

  FrameHeader header;
  SmallVector<Loan, 4> loans;

 private:
  struct Details;
  struct Deleter {
    void operator()(Details* details) const noexcept;
  };

  [[nodiscard]] std::size_t details_size();
  void copy_details_to(std::byte* out);

  OutTable table_;
  std::unique_ptr<Details, Deleter> details_;
};

/// A private copy of a frame that has arrived. A small one without details takes no allocation.
class InFrame {
 public:
  InFrame() noexcept {}  // NOLINT(modernize-use-equals-default): that would clear the buffer.
  InFrame(const InFrame&) = delete;
  InFrame& operator=(const InFrame&) = delete;
  ~InFrame() noexcept = default;

  /// Copies whole words from `bytes`. Use nothing else of the frame unless this succeeds. Only a
  /// frame without details may be loaded again.
  Result<void> load(std::span<const std::byte> bytes);

  [[nodiscard]] const FrameHeader& header() const noexcept { return *header_; }
  [[nodiscard]] std::span<const Loan> loans() const noexcept { return loans_; }
  [[nodiscard]] InTable& table() noexcept { return arrived_.table; }
  [[nodiscard]] Reader payload() noexcept { return arrived_.reader(); }
  [[nodiscard]] ArrivedPayload& arrived() noexcept { return arrived_; }

  [[nodiscard]] bool has_details() const noexcept { return details_ != nullptr; }
  /// All defaults if it has none. Its readers throw at damage: use them inside `guarded`.
  [[nodiscard]] schema::Details::Reader details() const;

 private:
  struct Details;
  struct Deleter {
    void operator()(Details* details) const noexcept;
  };

  Result<void> load_details(std::span<const std::byte> bytes);

  const FrameHeader* header_ = nullptr;
  std::span<const Loan> loans_;
  std::unique_ptr<Details, Deleter> details_;
  ArrivedPayload arrived_;
  ByteBuffer bytes_;
};

}  // namespace baton::detail
