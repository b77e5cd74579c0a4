#pragma once

#include <cstdint>
#include <string>

#include "baton/detail/codec.hpp"

namespace baton::detail {

/// A message of any type in its encoded form, with one handle to each storage and ref that it
/// names. Sent, it arrives as the message itself.
class Encoded {
 public:
  /// None.
  Encoded();
  /// Takes what has been written to `written`, which must have no error.
  explicit Encoded(OutTable&& written);

  /// Valid until this moves. Only one thread may read at a time, though any number may send.
  [[nodiscard]] Reader reader() noexcept { return {payload_.bytes(), table_}; }
  [[nodiscard]] const InTable& table() const noexcept { return table_; }
  [[nodiscard]] std::size_t size() const noexcept { return payload_.size(); }

 private:
  friend Codec<Encoded>;

  ByteBuffer payload_;
  InTable table_;
  SmallVector<bool, 8> shared_;  // For each storage.
  std::uint32_t depth_ = 0;      // Past any limit if the payload is as it arrived, unchecked.
};

template <>
struct Codec<Encoded> {
  static constexpr bool kUnique = true;

  static std::string name() { return "Value"; }
  static void write(const Writer& writer, const Encoded& encoded);
  static Result<Encoded> read(const Reader& reader);
};

}  // namespace baton::detail
