#pragma once

#include <cstdint>
#include <optional>

#include "actors/src/mailbox/target.hpp"
#include "baton/detail/encoded.hpp"

// A stream is one ask, which stays open until the stream ends. Its items take another way, straight
// to a mailbox in the consumer's node, whose bound is the back-pressure.
//
//     consumer --- StreamRequest ---> (supervisor, pool) ---> actor
//     StreamInbox <------------------- items ---------------- StreamProducer
//     consumer <---- StreamEnd ------ (supervisor, pool) <--- StreamProducer

namespace baton::detail {

/// The most items that may wait unread.
inline constexpr std::uint32_t kStreamWindow = 64;

/// A weak or a strong ref.
struct InboxRef {
  std::shared_ptr<Target> target;
  StrongRefPtr hold;
};

template <>
struct Codec<InboxRef> {
  static constexpr bool kUnique = false;
  static std::string name() { return "InboxRef"; }
  static void write(const Writer& writer, const InboxRef& ref) {
    ref.hold ? write_strong_ref(writer, ref.hold) : write_target(writer, ref.target);
  }
  static Result<InboxRef> read(const Reader& reader) {
    auto hold = std::dynamic_pointer_cast<StrongRef>(BATON_TRY(reader.reference()));
    return InboxRef{BATON_TRY(read_target(reader)), std::move(hold)};
  }
};

/// It is sent under `kStreamRequestId`.
struct StreamRequest {
  std::uint64_t type = 0;  ///< The wire id of `message`.
  InboxRef inbox;
  Encoded message;
};
BATON_MESSAGE_NAMED(StreamRequest, "baton.StreamRequest", type, inbox, message)

/// It may overtake the items, and so says how many there are.
struct StreamEnd {
  std::uint64_t items = 0;
  std::optional<Error> error;
  Encoded raised;  ///< None, or that error as a reply that only the generator's language reads.
};
BATON_MESSAGE_NAMED(StreamEnd, "baton.StreamEnd", items, error, raised)

}  // namespace baton::detail
