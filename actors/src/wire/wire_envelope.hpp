#pragma once

#include <memory>

#include "actors/src/mailbox/target.hpp"
#include "baton/detail/envelope.hpp"
#include "baton/down.hpp"
#include "serialization/src/frame.hpp"

// Between envelopes and frames.

namespace baton::detail {

/// A message as it arrived. It holds its tensors and refs, and is decoded only by whoever handles
/// it, so that polling runs no user code and forwarding needs no type.
class WireEnvelope final : public Envelope {
 public:
  WireEnvelope() noexcept { arrived = &frame_.arrived(); }
  WireEnvelope(const WireEnvelope&) = delete;
  WireEnvelope& operator=(const WireEnvelope&) = delete;
  ~WireEnvelope() override;

  static void* operator new(std::size_t size);
  static void operator delete(void* memory) noexcept;

  [[nodiscard]] InFrame& frame() noexcept { return frame_; }

  void set_type(std::uint64_t type) noexcept { type_ = type; }
  /// For a reply: sets `failure` if the frame has one.
  void read_failure();
  void read_trace_flow();

  [[nodiscard]] std::uint64_t type() const override { return type_; }
  [[nodiscard]] std::span<const std::shared_ptr<Attachment>> references() override {
    return frame_.table().references;
  }
  void write(const Writer& writer) override;
  Result<void> consume(FunctionRef<void(Reader)> read) override;

 private:
  InFrame frame_;
  std::uint64_t type_ = 0;
};

/// For a message that is bound for another host.
Result<void> check_none_is_shared(const OutTable& table);

void write_trace_flow(OutFrame& frame, const Envelope& message);
void write_failure(OutFrame& frame, const Error& error);
/// Makes `frame` the answer to `request`, all but for the payload.
void write_reply(OutFrame& frame, std::uint64_t request, const Envelope& reply);

void write_profile(schema::Ref::Builder out, const Profile& profile);
/// `malformed` if it is past the limits.
Result<Profile> read_profile(schema::Ref::Reader in);

void write_reason(schema::Reason::Builder out, const Reason& reason);
Reason read_reason(schema::Reason::Reader in);

/// What an order's frame carries of `command`, which gives that up. Null for most.
EnvelopePtr payload_of(Command& command);

/// As much of `text` as a frame carries of an error, a reason or a line of the log.
std::string clipped(std::string_view text);

/// For any group of a frame that has a `kind` and a `text`.
void write_error(auto group, const Error& error) {
  group.setKind(static_cast<std::uint8_t>(error.kind()));
  group.setText(clipped(error.message()));
}
Error read_error(auto group) {
  return {static_cast<ErrorKind>(group.getKind()), clipped(to_view(group.getText()))};
}

/// All but for its request and its payload.
void write_order(OutFrame& frame, std::uint64_t number, Command::Order order,
                 const StreamNews& news);
void write_down(OutFrame& frame, std::uint64_t number, const Reason& reason);
/// The order that `frame` is, without a responder. `malformed` if it cannot be obeyed.
Result<Command> read_command(InFrame& frame, bool is_from_this_host);

inline Error bad_ref() { return malformed("a frame has a ref that cannot be"); }

}  // namespace baton::detail
