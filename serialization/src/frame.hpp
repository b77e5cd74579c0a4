#pragma once

#include <array>
#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <string_view>

#include "baton/detail/codec.hpp"
#include "serialization/src/wire.hpp"

// clang-format off: after Cap'n Proto itself.
#include <baton/schema/frame.capnp.h>
// clang-format on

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

/// A frame being built. A small one takes no allocation.
class OutFrame {
 public:
  OutFrame();
  OutFrame(const OutFrame&) = delete;
  OutFrame& operator=(const OutFrame&) = delete;
  ~OutFrame() noexcept = default;

  [[nodiscard]] schema::Frame::Builder& root() noexcept { return root_; }
  [[nodiscard]] OutTable& table() noexcept { return table_; }
  [[nodiscard]] Writer payload() { return make_writer(root_.initPayload(), table_); }

  /// Its size in Cap'n Proto's standard framing, which `copy_to` writes.
  [[nodiscard]] std::size_t size();
  void copy_to(std::byte* out);

 private:
  /// Unlike `capnp::MallocMessageBuilder`, it neither checks its first segment nor clears it again.
  class Builder final : public capnp::MessageBuilder {
   public:
    Builder() noexcept {}  // NOLINT(modernize-use-equals-default): see `allocateSegment`.
    Builder(const Builder&) = delete;
    Builder& operator=(const Builder&) = delete;
    ~Builder() noexcept override = default;

    kj::ArrayPtr<capnp::word> allocateSegment(unsigned minimum) override;

   private:
    std::array<capnp::word, 64> first_;
    bool has_begun_ = false;
    std::unique_ptr<capnp::MallocMessageBuilder> others_;
  };

  Builder message_;
  schema::Frame::Builder root_;
  OutTable table_;
};

/// A private copy of a frame that has arrived. A small one takes no allocation.
class InFrame {
 public:
  InFrame() noexcept {}  // NOLINT(modernize-use-equals-default): that would clear the buffer.
  InFrame(const InFrame&) = delete;
  InFrame& operator=(const InFrame&) = delete;
  ~InFrame() noexcept = default;

  /// Copies whole words from `bytes`. Like the readers that it gives out, it throws if they are
  /// damaged: use it inside `guarded`.
  void load(std::span<const std::byte> bytes);

  /// Renews the limit on how much may be read, for a frame that is read again and again.
  void rewind();

  [[nodiscard]] const schema::Frame::Reader& root() const noexcept { return root_; }
  [[nodiscard]] InTable& table() noexcept { return table_; }
  [[nodiscard]] Reader payload() { return make_reader(root_.getPayload(), table_); }

 private:
  static constexpr std::size_t kInlineWords = 40;

  std::array<capnp::word, kInlineWords> small_;
  kj::Array<capnp::word> large_;
  kj::ArrayPtr<const capnp::word> words_;
  std::optional<capnp::FlatArrayMessageReader> message_;
  schema::Frame::Reader root_;
  InTable table_;
};

}  // namespace baton::detail
