#pragma once

#include <memory>
#include <utility>

#include "baton/detail/channel_ends.hpp"

// The untyped core of a work queue's ends.

namespace baton::detail {
template <class T>
class Replacement;
}  // namespace baton::detail

namespace baton::detail::work_queue {

class Client;

class End {
 public:
  explicit End(StrongRefPtr mailbox);

  /// Its connection to the queue, which the first call makes and its copies share. The time that
  /// this takes is taken off `timeout`.
  Result<Client*> client(Timeout& timeout) const;
  void write(const Writer& writer) const { mailbox_.write(writer); }

 protected:
  /// Keeps the result of `client` alive.
  [[nodiscard]] std::shared_ptr<void> connection() const noexcept { return client_; }

 private:
  channels::Writing mailbox_;
  std::shared_ptr<Replacement<Client>> client_;
};

struct Sending : End {
  using End::End;

  Result<void> send(Envelope& item, channels::Patience patience) const;
  static Result<Sending> read(const Reader& reader, channels::Kind kind);
};

struct Receiving : End {
  using End::End;

  Result<EnvelopePtr> take(channels::Patience patience) const;
  /// As `take`, but null at the end of a stream that has finished.
  Result<EnvelopePtr> take_unless_finished(channels::Patience patience) const;
  [[nodiscard]] SelectablePtr selectable() const;
  static Result<Receiving> read(const Reader& reader, channels::Kind kind);
};

Result<std::pair<Sending, Receiving>> open_ends(Messaging& messaging, std::uint32_t capacity);

}  // namespace baton::detail::work_queue
