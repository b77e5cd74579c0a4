#pragma once

#include <nanobind/nanobind.h>

#include <memory>
#include <string_view>

#include "actors/src/channels/failing_senders.hpp"
#include "actors/src/target.hpp"
#include "baton/ref.hpp"
#include "python/src/payload.hpp"

// The handles inside Python's refs and channel ends. baton/_references.py wraps them.

namespace baton::python {

/// Whether it belongs to a channel. A supervised child's stand-in is not `is_actor` either, but it
/// is `on_worker`, which no channel is.
inline bool is_channel(const detail::Profile& profile) noexcept {
  return !profile.is_actor && !profile.on_worker;
}

/// A strong ref, or a channel's sender.
class PinHandle {
 public:
  explicit PinHandle(detail::PinPtr pin);
  explicit PinHandle(const AnyRef& ref) : PinHandle(detail::RefAccess::pin(ref)) {}
  PinHandle(const PinHandle&) = default;
  PinHandle(PinHandle&&) noexcept = default;
  PinHandle& operator=(const PinHandle&) = default;
  PinHandle& operator=(PinHandle&&) noexcept = default;
  ~PinHandle() { detail::channels::note_dropped_sender(pin_); }

  /// A copy, which stays good without the GIL. Throws `closed` after `release`.
  [[nodiscard]] detail::PinPtr pin() const;
  /// The same, but an inherited one stays as it is: good only for its profile, or to pass on.
  [[nodiscard]] const detail::PinPtr& unused_pin() const;
  [[nodiscard]] AnyRef ref() const { return detail::RefAccess::make<AnyRef>(pin()); }
  [[nodiscard]] bool is_released() const noexcept { return pin_ == nullptr; }
  void release() noexcept { pin_.reset(); }

  /// Until the result is destroyed, `pin_to_send` works after `release` too.
  [[nodiscard]] std::shared_ptr<const detail::PinPtr> hold();
  [[nodiscard]] detail::PinPtr pin_to_send() const;

  /// Whether many receivers get each message.
  [[nodiscard]] bool fans_out() const noexcept { return fans_out_; }

 private:
  mutable detail::PinPtr pin_;
  std::weak_ptr<const detail::PinPtr> held_;
  bool fans_out_;
};

struct WeakHandle {
  std::shared_ptr<detail::Target> target;
};

/// Encodes one of those above, a `Reading`, a `Cursor` or what is carried.
void write_handle(const detail::Writer& writer, nb::handle handle);

/// The public object for `handle`: one of those above, a `Reading` or a `Cursor`. `kind` names a
/// receiver's channel.
nb::object wrap(nb::handle handle, std::string_view kind = "");

nb::object to_python(const ActorId& id);
nb::object to_python(const Reason& reason);
nb::object to_python(const Down& down);

}  // namespace baton::python
