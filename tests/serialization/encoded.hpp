#pragma once

#include "serialization/src/wire.hpp"

#include <gmock/gmock.h>

#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "baton/message.hpp"

namespace baton::test {

/// A message as a receiver gets it: flat words, read under a frame's limits, and a table.
class Encoded {
 public:
  explicit Encoded(detail::FunctionRef<void(detail::Writer)> write) {
    capnp::MallocMessageBuilder message;
    write(detail::make_writer(message.initRoot<schema::Value>(), out));
    for (const auto& entry : out.storages) in.storages.emplace_back(*entry.storage);
    in.references = out.references;
    words = capnp::messageToFlatArray(message);
  }

  /// Built without the codecs, as a faulty peer might.
  static Encoded forged(detail::FunctionRef<void(schema::Value::Builder)> build) {
    capnp::MallocMessageBuilder message;
    build(message.initRoot<schema::Value>());
    Encoded encoded([](detail::Writer /*writer*/) {});
    encoded.words = capnp::messageToFlatArray(message);
    return encoded;
  }

  detail::Reader reader() {
    message_ = std::make_unique<capnp::FlatArrayMessageReader>(
        words, detail::reader_options(words.size()));
    return detail::make_reader(message_->getRoot<schema::Value>(), in);
  }

  template <Message T>
  Result<T> as() {
    return detail::decode<T>(reader());
  }

  kj::Array<capnp::word> words;
  detail::OutTable out;
  detail::InTable in;

 private:
  std::unique_ptr<capnp::FlatArrayMessageReader> message_;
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
