#include "python/src/references.hpp"

#include <nanobind/stl/optional.h>

#include <sstream>

#include "actors/src/channels/ends.hpp"
#include "actors/src/fork/inherited_refs.hpp"
#include "baton/detail/channel_cursor.hpp"
#include "patterns/src/nesting.hpp"
#include "python/src/bindings.hpp"
#include "python/src/carried.hpp"
#include "python/src/errors.hpp"
#include "python/src/future.hpp"
#include "python/src/gil.hpp"

namespace baton::python {
namespace {

using detail::channels::Cursor;
using detail::channels::Kind;
using detail::channels::Reading;

nb::object from_python(const char* module, const char* name) {
  return nb::module_::import_(module).attr(name);
}

bool is_end(const detail::PinPtr& pin, std::string (*name_of)(Kind), Kind kind) {
  const detail::Profile& profile = pin->target()->profile();
  return is_channel(profile) && profile.name == name_of(kind);
}

template <class End>
nb::object read_receiver(const detail::Reader& reader, const detail::PinPtr& pin,
                         std::initializer_list<Kind> kinds) {
  for (const Kind kind : kinds) {
    if (!is_end(pin, detail::channels::receiver_name, kind)) continue;
    return wrap(nb::cast(End::read(reader, kind).unwrap()), detail::channels::sender_name(kind));
  }
  return {};
}

nb::object read_reference(const detail::Reader& reader) {
  auto pin = detail::read_pin(reader);
  if (pin.is_err()) return wrap(nb::cast(WeakHandle{detail::read_target(reader).unwrap()}));
  auto receiver = read_receiver<Reading>(reader, *pin, {Kind::channel, Kind::oneshot});
  return receiver ? std::move(receiver) : wrap(nb::cast(PinHandle(*pin)));
}

nb::object read_place(const detail::Reader& reader) {
  const auto place = reader.list(2).unwrap();
  const auto pin = detail::read_pin(place[0]);
  if (pin.is_err()) return {};
  return read_receiver<Cursor>(reader, *pin, {Kind::watch, Kind::broadcast});
}

const detail::Profile& profile_in(const PinHandle& handle) {
  return handle.unused_pin()->target()->profile();
}

nb::object join(const PinHandle& self, nb::handle timeout) {
  const auto ref = self.ref();
  return to_python(
      wait(timeout_of(timeout), [&](Timeout slice) { return ref.join(slice); }).unwrap());
}

Slot monitor(const PinHandle& self) {
  auto future = this_node().monitor(self.ref());
  return Slot(std::move(detail::FutureAccess::slot(future)), Slot::Holds::down);
}

}  // namespace

PinHandle::PinHandle(detail::PinPtr pin)
    : pin_(std::move(pin)),
      fans_out_(is_end(pin_, detail::channels::sender_name, Kind::watch) ||
                is_end(pin_, detail::channels::sender_name, Kind::broadcast)) {}

detail::PinPtr PinHandle::pin() const {
  auto pin = unused_pin();
  if (!pin->target()->inherited()) [[likely]] {
    return pin;
  }
  if (!is_channel(pin->target()->profile())) {
    without_gil([&] { return pin->replace(); }).unwrap();
    return pin;
  }
  // For this sender alone, or its copies that the child knows nothing of would outlast its `close`.
  auto own = without_gil([&] { return detail::replacement_for(*pin); }).unwrap();
  if (pin_) pin_ = own;
  return own;
}

std::shared_ptr<const detail::PinPtr> PinHandle::hold() {
  auto held = std::make_shared<const detail::PinPtr>(pin_to_send());
  if (auto earlier = held_.lock(); earlier && *earlier == *held) return earlier;
  held_ = held;
  return held;
}

detail::PinPtr PinHandle::pin_to_send() const {
  const auto held = pin_ ? nullptr : held_.lock();
  return held && !(*held)->inherited() ? *held : pin();
}

const detail::PinPtr& PinHandle::unused_pin() const {
  if (!pin_) throw Error(ErrorKind::closed, "this sender has been closed, or used up");
  return pin_;
}

void write_handle(const detail::Writer& writer, nb::handle handle) {
  if (nb::isinstance<PinHandle>(handle)) {
    detail::write_pin(writer, nb::cast<const PinHandle&>(handle).pin_to_send());
  } else if (nb::isinstance<WeakHandle>(handle)) {
    detail::write_target(writer, nb::cast<const WeakHandle&>(handle).target);
  } else if (nb::isinstance<Reading>(handle)) {
    nb::cast<const Reading&>(handle).write(writer);
  } else if (nb::isinstance<Cursor>(handle)) {
    nb::cast<const Cursor&>(handle).write(writer);
  } else {
    write_carried(writer, handle);
  }
}

nb::object wrap(nb::handle handle, std::string_view kind) {
  return from_python("baton._references", "wrap")(handle, to_str(kind));
}

nb::object to_python(const ActorId& id) {
  return from_python("baton._down", "ActorId")(id.node, id.number);
}

nb::object to_python(const Reason& reason) {
  std::ostringstream cause;
  cause << reason.cause;
  return from_python("baton._down", "described_reason")(
      to_str(cause.str()), reason.code, to_str(reason.text), to_str(to_string(reason)));
}

nb::object to_python(const Down& down) {
  return from_python("baton._down", "Down")(to_python(down.actor), to_str(down.name),
                                            to_python(down.reason));
}

std::optional<Value> encode_reference(nb::handle object) {
  // No static with an initialiser: importing lets go of the GIL, and would do so under its guard.
  static PyObject* base = nullptr;
  if (base == nullptr) base = from_python("baton._references", "Reference").release().ptr();
  if (PyType_IsSubtype(Py_TYPE(object.ptr()), reinterpret_cast<PyTypeObject*>(base)) == 0) {
    return std::nullopt;
  }
  const nb::object handle = object.attr("_handle");
  return detail::transcode<Value>(
             [&](const detail::Writer& writer) { write_handle(writer, handle); })
      .unwrap();
}

nb::object decode_reference(Value& value) {
  if (const auto handle = read_carried(value)) return wrap(handle);
  const bool is_reference = value.get_if<Value::Reference>() != nullptr;
  if (!is_reference && !detail::nesting::is_subscription(value)) return {};
  nb::object object;
  detail::transcode(
      [&](const detail::Writer& writer) { detail::Codec<Value>::write(writer, value); }, [] {},
      [&](const detail::Reader& reader) {
        object = is_reference ? read_reference(reader) : read_place(reader);
      })
      .unwrap();
  return object;
}

void bind_references(nb::module_& module) {
  nb::class_<WeakHandle>(module, "Weak")
      .def("upgrade", [](const WeakHandle& self) -> std::optional<PinHandle> {
        auto pin = detail::upgrade(self.target);
        return pin ? std::optional(PinHandle(std::move(pin))) : std::nullopt;
      });

  nb::class_<PinHandle>(module, "Pin")
      .def("id", [](const PinHandle& self) { return to_python(profile_in(self).identity()); })
      .def("name", [](const PinHandle& self) { return to_str(profile_in(self).name); })
      .def("is_actor", [](const PinHandle& self) { return !is_channel(profile_in(self)); })
      .def("is_inherited", [](const PinHandle& self) { return self.unused_pin()->inherited(); })
      .def("drain", [](const PinHandle& self) { self.ref().drain(); })
      .def("stop", [](const PinHandle& self) { self.ref().stop(); })
      .def("kill", [](const PinHandle& self) { self.ref().kill(); })
      .def("join", join, nb::arg().none())
      .def("monitor", monitor)
      .def("downgrade",
           [](const PinHandle& self) { return WeakHandle{self.unused_pin()->target()}; })
      .def("clone", [](const PinHandle& self) { return PinHandle(self.pin()); })
      .def("is_released", &PinHandle::is_released)
      .def("release", &PinHandle::release);
}

}  // namespace baton::python
