#pragma once

#include <nanobind/nanobind.h>

#include <memory>
#include <string_view>

#include "actors/src/binding/binding.hpp"
#include "baton/ref.hpp"
#include "python/src/payload.hpp"

// The handles inside Python's refs and channel ends. baton/_references.py wraps them.

namespace baton::python {

/// Whether it belongs to a channel. A supervised ref's target is not `is_actor` either, but it is
/// `on_worker`, which no channel is.
inline bool is_channel(const detail::Profile& profile) noexcept {
  return !profile.is_actor && !profile.on_worker;
}

/// A strong ref, or a channel's sender.
class StrongRefHandle {
 public:
  explicit StrongRefHandle(detail::StrongRefPtr strong);
  explicit StrongRefHandle(const AnyRef& ref)
      : StrongRefHandle(detail::RefAccess::strong_ref(ref)) {}
  StrongRefHandle(const StrongRefHandle&) = default;
  StrongRefHandle(StrongRefHandle&&) noexcept = default;
  StrongRefHandle& operator=(const StrongRefHandle&) = default;
  StrongRefHandle& operator=(StrongRefHandle&&) noexcept = default;
  ~StrongRefHandle() { detail::channels::note_dropped_sender(strong_ref_); }

  /// A copy, which stays good without the GIL. Throws `closed` after `release`.
  [[nodiscard]] detail::StrongRefPtr strong_ref() const;
  /// The same, but an inherited one stays as it is: good only for its profile, or to pass on.
  [[nodiscard]] const detail::StrongRefPtr& unused_strong_ref() const;
  [[nodiscard]] AnyRef ref() const { return detail::RefAccess::make<AnyRef>(strong_ref()); }
  [[nodiscard]] bool is_released() const noexcept { return strong_ref_ == nullptr; }
  void release() noexcept { strong_ref_.reset(); }

  /// Until the result is destroyed, `strong_ref_to_send` works after `release` too.
  [[nodiscard]] std::shared_ptr<const detail::StrongRefPtr> hold();
  [[nodiscard]] detail::StrongRefPtr strong_ref_to_send() const;

  /// Whether many receivers get each message.
  [[nodiscard]] bool fans_out() const noexcept { return fans_out_; }
  void set_fans_out() noexcept { fans_out_ = true; }

 private:
  mutable detail::StrongRefPtr strong_ref_;
  std::weak_ptr<const detail::StrongRefPtr> held_;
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
