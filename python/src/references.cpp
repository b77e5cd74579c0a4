#include "python/src/references.hpp"

#include <nanobind/stl/optional.h>

#include <algorithm>
#include <sstream>

#include "baton/detail/channel_cursor.hpp"
#include "python/src/bindings.hpp"
#include "python/src/carried.hpp"
#include "python/src/errors.hpp"
#include "python/src/future.hpp"
#include "python/src/gil.hpp"
#include "python/src/imports.hpp"

namespace baton::python {
namespace {

using detail::channels::Cursor;
using detail::channels::Kind;
using detail::channels::Reading;

struct Wrappers {
  nb::object base = from_python("baton._references", "Reference");
};

bool is_end(const detail::StrongRefPtr& strong, std::string (*name_of)(Kind), Kind kind) {
  const detail::Profile& profile = strong->target()->profile();
  return is_channel(profile) && profile.name == name_of(kind);
}

template <class End>
nb::object read_receiver(const detail::Reader& reader, const detail::StrongRefPtr& strong,
                         std::initializer_list<Kind> kinds) {
  for (const Kind kind : kinds) {
    if (!is_end(strong, detail::channels::receiver_name, kind)) continue;
    return wrap(nb::cast(End::read(reader, kind).unwrap()), detail::channels::sender_name(kind));
  }
  return {};
}

nb::object read_reference(const detail::Reader& reader) {
  auto strong = detail::read_strong_ref(reader);
  if (strong.is_err()) return wrap(nb::cast(WeakHandle{detail::read_target(reader).unwrap()}));
  auto receiver = read_receiver<Reading>(reader, *strong, {Kind::channel, Kind::oneshot});
  return receiver ? std::move(receiver) : wrap(nb::cast(StrongRefHandle(*strong)));
}

nb::object read_place(const detail::Reader& reader) {
  const auto place = reader.list(2).unwrap();
  const auto strong = detail::read_strong_ref(place[0]);
  if (strong.is_err()) return {};
  return read_receiver<Cursor>(reader, *strong, {Kind::watch, Kind::broadcast});
}

void write_carried(const detail::Writer& writer, nb::handle handle) {
  for (const Carried& carried : carried_types()) {
    if (handle.type().is(carried.type)) return carried.write(writer, handle);
  }
  writer.fail({ErrorKind::closed, "what has been closed cannot be sent"});
}

/// An invalid object unless `record` is of a type that is carried.
nb::object read_carried(const detail::Reader& record) {
  auto names = record.record().unwrap().names();
  const std::string name = detail::without_scopes(detail::take_name(names));
  const auto found = std::ranges::find(carried_types(), name, &Carried::wire_name);
  return found == carried_types().end() ? nb::object() : wrap(found->read(record));
}

const detail::Profile& profile_in(const StrongRefHandle& handle) {
  return handle.unused_strong_ref()->target()->profile();
}

nb::object join(const StrongRefHandle& self, nb::handle timeout) {
  const auto ref = self.ref();
  return to_python(
      wait(timeout_of(timeout), [&](Timeout slice) { return ref.join(slice); }).unwrap());
}

Slot monitor(const StrongRefHandle& self) {
  auto future = this_node().monitor(self.ref());
  return Slot(std::move(detail::FutureAccess::slot(future)), Slot::Holds::down);
}

}  // namespace

StrongRefHandle::StrongRefHandle(detail::StrongRefPtr strong)
    : strong_ref_(std::move(strong)),
      fans_out_(is_end(strong_ref_, detail::channels::sender_name, Kind::watch) ||
                is_end(strong_ref_, detail::channels::sender_name, Kind::broadcast)) {}

detail::StrongRefPtr StrongRefHandle::strong_ref() const {
  auto strong = unused_strong_ref();
  if (!strong->target()->inherited()) [[likely]] {
    return strong;
  }
  if (!is_channel(strong->target()->profile())) {
    without_gil([&] { return strong->replace(); }).unwrap();
    return strong;
  }
  // For this sender alone, or its copies that the child knows nothing of would outlast its `close`.
  auto own = without_gil([&] { return detail::replacement_for(*strong); }).unwrap();
  if (strong_ref_) strong_ref_ = own;
  return own;
}

std::shared_ptr<const detail::StrongRefPtr> StrongRefHandle::hold() {
  auto held = std::make_shared<const detail::StrongRefPtr>(strong_ref_to_send());
  if (auto earlier = held_.lock(); earlier && *earlier == *held) return earlier;
  held_ = held;
  return held;
}

detail::StrongRefPtr StrongRefHandle::strong_ref_to_send() const {
  const auto held = strong_ref_ ? nullptr : held_.lock();
  return held && !(*held)->inherited() ? *held : strong_ref();
}

const detail::StrongRefPtr& StrongRefHandle::unused_strong_ref() const {
  if (!strong_ref_) throw Error(ErrorKind::closed, "this sender has been closed, or used up");
  return strong_ref_;
}

void write_handle(const detail::Writer& writer, nb::handle handle) {
  if (handle.type().is(nb::type<StrongRefHandle>())) {  // A pool's, which derives, is carried.
    detail::write_strong_ref(writer, nb::cast<const StrongRefHandle&>(handle).strong_ref_to_send());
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

bool is_reference(nb::handle object) {
  auto* const base = reinterpret_cast<PyTypeObject*>(imported<Wrappers>().base.ptr());
  return PyType_IsSubtype(Py_TYPE(object.ptr()), base) != 0;
}

nb::object encode_reference(nb::handle object, const detail::Writer& writer) {
  nb::object handle = object.attr("_handle");
  write_handle(writer, handle);
  return handle;
}

nb::object decode_reference(const detail::Reader& value) {
  if (value.kind() == detail::WireKind::record) return read_carried(value);
  return value.kind() == detail::WireKind::reference ? read_reference(value) : read_place(value);
}

void bind_references(nb::module_& module) {
  nb::class_<WeakHandle>(module, "Weak")
      .def("upgrade", [](const WeakHandle& self) -> std::optional<StrongRefHandle> {
        auto strong = detail::upgrade(self.target);
        return strong ? std::optional(StrongRefHandle(std::move(strong))) : std::nullopt;
      });

  nb::class_<StrongRefHandle>(module, "StrongRef")
      .def("id", [](const StrongRefHandle& self) { return to_python(profile_in(self).identity()); })
      .def("name", [](const StrongRefHandle& self) { return to_str(profile_in(self).name); })
      .def("is_actor", [](const StrongRefHandle& self) { return !is_channel(profile_in(self)); })
      .def("is_inherited",
           [](const StrongRefHandle& self) { return self.unused_strong_ref()->inherited(); })
      .def("drain", [](const StrongRefHandle& self) { self.ref().drain(); })
      .def("stop", [](const StrongRefHandle& self) { self.ref().stop(); })
      .def("kill", [](const StrongRefHandle& self) { self.ref().kill(); })
      .def("join", join, nb::arg().none())
      .def("monitor", monitor)
      .def("downgrade",
           [](const StrongRefHandle& self) {
             return WeakHandle{self.unused_strong_ref()->target()};
           })
      .def("clone", [](const StrongRefHandle& self) { return StrongRefHandle(self.strong_ref()); })
      .def("is_released", &StrongRefHandle::is_released)
      .def("release", &StrongRefHandle::release);
}

}  // namespace baton::python
