#pragma once

#include <gmock/gmock.h>

#include <bit>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "baton/message.hpp"

namespace baton::test {

/// A message as a receiver gets it: words, and a table.
class Encoded {
 public:
  explicit Encoded(detail::FunctionRef<void(detail::Writer)> write) {
    write(detail::Writer(out));
    for (const auto& entry : out.storages) in.storages.emplace_back(*entry.storage);
    in.references = out.references;
    const auto* const first = reinterpret_cast<const std::uint64_t*>(out.payload.data());
    words.assign(first, first + (out.payload.size() / sizeof(*first)));
  }

  /// Built without the codecs, as a faulty peer might: `root`, with `contents` right behind it.
  static Encoded forged(detail::Cell root, const std::vector<std::int64_t>& contents = {},
                        std::uint64_t extra = 0) {
    Encoded encoded([](detail::Writer /*writer*/) {});
    encoded.words.insert(encoded.words.end(), contents.begin(), contents.end());
    root.word = sizeof(root) | (extra << 32);
    encoded.cell(0) = root;
    return encoded;
  }

  /// Where cells follow each other from the start.
  detail::Cell& cell(std::size_t index) {
    return reinterpret_cast<detail::Cell*>(words.data())[index];
  }
  [[nodiscard]] std::size_t size() const { return std::span(words).size_bytes(); }

  detail::Reader reader() { return {std::as_bytes(std::span(words)), in}; }

  template <Message T>
  Result<T> as() {
    return detail::decode<T>(reader());
  }

  std::vector<std::uint64_t> words;
  detail::OutTable out;
  detail::InTable in;
};

template <Message T>
Encoded encode(const T& message) {
  return Encoded([&](detail::Writer writer) { detail::Codec<T>::write(writer, message); });
}

/// Encodes `message` and lets go of it, as a send does.
template <Message T>
Encoded send(T message) {
  const T sent = std::move(message);
  return encode(sent);
}

template <Message T>
T round_trip(T message) {
  return send(std::move(message)).template as<T>().unwrap();
}

/// "kind: message", or "no error".
inline std::string failure(const std::optional<Error>& error) {
  return error ? std::string(to_string(error->kind())) + ": " + error->message() : "no error";
}

template <class T>
std::string failure(const Result<T>& result) {
  return failure(result.is_err() ? std::optional(result.error()) : std::nullopt);
}

/// Stands in for an actor ref: an attachment, and no default constructor.
struct Ticket {
  explicit Ticket(std::shared_ptr<detail::Attachment> held) : attachment(std::move(held)) {}

  std::shared_ptr<detail::Attachment> attachment;
};

inline Ticket new_ticket() { return Ticket(std::make_shared<detail::Attachment>()); }

}  // namespace baton::test

template <>
struct baton::detail::Codec<baton::test::Ticket> {
  static constexpr bool kUnique = false;

  static std::string name() { return "Ticket"; }
  static void write(Writer writer, const test::Ticket& ticket) {
    writer.reference(ticket.attachment);
  }
  static Result<test::Ticket> read(Reader reader) {
    return test::Ticket(BATON_TRY(reader.reference()));
  }
};
