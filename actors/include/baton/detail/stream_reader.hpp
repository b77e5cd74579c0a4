#pragma once

#include <memory>

#include "baton/detail/sending.hpp"

// The untyped core of `Stream`.

namespace baton::detail {

class StreamInbox;

/// The consumer's end of a stream. Its members are as `Stream`'s. Dropping it closes the stream.
class StreamReader {
 public:
  /// Sends `message` to `to` as `request` does, for a stream.
  static StreamReader start(const StrongRefPtr& to, Envelope& message, Timeout timeout);

  explicit StreamReader(std::shared_ptr<StreamInbox> inbox) noexcept : inbox_(std::move(inbox)) {}
  StreamReader(StreamReader&&) noexcept = default;
  StreamReader& operator=(StreamReader other) noexcept {
    inbox_.swap(other.inbox_);
    error_.swap(other.error_);
    return *this;
  }
  ~StreamReader();

  /// Null at the end.
  Result<EnvelopePtr> take(Timeout timeout) const;
  [[nodiscard]] std::shared_ptr<ReplySlot> ready() const;
  Result<int> fd() const;
  void close() const;

  /// Fails if it has been moved from, never began, or was made before a fork.
  [[nodiscard]] Result<StreamInbox*> inbox() const;

 private:
  explicit StreamReader(Error error) : error_(std::make_unique<Error>(std::move(error))) {}

  std::shared_ptr<StreamInbox> inbox_;
  std::unique_ptr<Error> error_;  // Why there is no inbox.
};

}  // namespace baton::detail
