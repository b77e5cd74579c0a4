// The four kinds of channel. baton/_channels.py wraps their ends.

#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include "actors/src/binding/binding.hpp"
#include "baton/detail/channel_cursor.hpp"
#include "python/src/bindings.hpp"
#include "python/src/errors.hpp"
#include "python/src/future.hpp"
#include "python/src/gil.hpp"
#include "python/src/imports.hpp"
#include "python/src/method_descriptor.hpp"
#include "python/src/read_in_place.hpp"
#include "python/src/references.hpp"
#include "python/src/waits.hpp"

namespace baton::python {
namespace {

using detail::channels::Cursor;
using detail::channels::Kind;
using detail::channels::Patience;
using detail::channels::Reading;
using detail::channels::Writing;

/// `setting` is what else `Receiver::open` takes: a queue's overflow, or a history's first value.
template <class Receiver, class Setting>
nb::tuple open_ends(Kind kind, std::uint32_t capacity, Setting setting) {
  const Node node = this_node();
  auto ends =
      Receiver::open(detail::NodeAccess::core(node).messaging(), kind, capacity, std::move(setting))
          .unwrap();
  const auto sender =
      detail::transcode<AnyRef>([&](const detail::Writer& writer) { ends.first.write(writer); });
  return nb::make_tuple(
      wrap(nb::cast(StrongRefHandle(*sender))),
      wrap(nb::cast(std::move(ends.second)), detail::channels::sender_name(kind)));
}

nb::tuple open_watch(nb::handle initial) {
  auto [value, moves] = encode(initial, {.fan_out = true});
  auto ends = open_ends<Cursor>(Kind::watch, 1,
                                std::make_unique<detail::TypedEnvelope<Encoded>>(std::move(value)));
  moves.commit();
  return ends;
}

/// Calls `take(Patience)` with the GIL, and only if that finds nothing waits without it.
template <class Take>
auto try_receive(nb::handle timeout, bool waits, Take take) {
  const auto limit = timeout_of(timeout);
  auto taken = take(Patience());
  if (waits && taken.is_err() && taken.error().kind() == ErrorKind::would_block) {
    taken = wait(limit, take);
  }
  return taken;
}

struct ReceiverClasses {
  nb::object type = from_python("baton._channels", "Receiver");
  AttributeReader handle{type, "_handle"};
  AttributeReader postponed{type, "_postponed"};
  nb::object oneshot = from_python("baton._channels", "OneshotReceiver");
};

/// The next item of a `baton.Receiver`. If it has none and may not wait, that is `if_empty`, unless
/// that is invalid.
nb::object receive(nb::handle receiver, nb::handle timeout, bool waits, nb::handle if_empty = {}) {
  const auto& classes = imported<ReceiverClasses>();
  if (PyList_Size(classes.postponed(receiver).ptr()) > 0) call(receiver.attr("_raise_postponed"));
  const nb::object handle = classes.handle(receiver);
  const auto& end = nb::cast<const Reading&>(handle);
  auto taken = try_receive(timeout, waits, [&](Patience patience) { return end.take(patience); });
  if (taken.is_err()) {
    const ErrorKind kind = taken.error().kind();
    if (kind == ErrorKind::would_block && if_empty) return nb::borrow(if_empty);
    set_python_error(kind == ErrorKind::timed_out ? end.timed_out(timeout_of(timeout))
                                                  : taken.error());
    return {};
  }
  auto item = decode_in_place(**taken);
  if (receiver.type().is(classes.oneshot)) end.close();
  return item;
}

void bind_ways_to_receive(nb::module_& module) {
  def_method(module, "receiver_recv", [](const Arguments& arguments) {
    const auto [timeout] = arguments.bind(std::array{"timeout"});
    return receive(arguments.self, timeout, true);
  });
  def_method(module, "receiver_try_recv", [](const Arguments& arguments) {
    arguments.expect_none();
    return receive(arguments.self, Py_None, false);
  });
  def_method(module, "receiver_recv_or", [](const Arguments& arguments) {
    const auto [if_empty] = arguments.bind(std::array{"if_empty"}, 1);
    return receive(arguments.self, Py_None, false, if_empty);
  });
}

nb::object decode_copy(detail::Envelope& shared) {
  return decode(
      *detail::transcode<Encoded>([&](const detail::Writer& writer) { shared.write(writer); }));
}

// These wait on a copy, so that threads which share a cursor change it only with the GIL.

/// How many messages were missed, and if none, the next.
std::pair<std::uint64_t, nb::object> step(Cursor& self, nb::handle timeout, bool waits) {
  Cursor copy = self;
  const auto next =
      try_receive(timeout, waits, [&](Patience patience) { return copy.step(patience); }).unwrap();
  self = copy;
  return {next.missed, next.message ? decode_copy(*next.message) : nb::none()};
}

nb::object latest(Cursor& self, nb::handle timeout) {
  Cursor copy = self;
  const auto message =
      wait(timeout_of(timeout), [&](Timeout slice) { return copy.latest(slice); }).unwrap();
  self = copy;
  return decode_copy(*message);
}

void await_change(Cursor& self, nb::handle timeout) {
  Cursor copy = self;
  wait(timeout_of(timeout), [&](Timeout slice) { return copy.await_change(slice); }).unwrap();
  self = copy;
}

void await_close(const StrongRefHandle& sender, nb::handle timeout) {
  if (sender.is_released()) return;
  const Writing end(sender.strong_ref());
  wait(timeout_of(timeout), [&](Timeout slice) { return end.await_close(slice); }).unwrap();
}

Slot subscribe(const StrongRefHandle& sender) {
  auto future = Writing(sender.strong_ref()).subscribe<Encoded>();
  return Slot(std::move(detail::FutureAccess::slot(future)));
}

/// A sender that is on its way to another process. It is listed with its channel, which it keeps
/// open only after `keep_sendable`.
class SenderInTransit {
 public:
  SenderInTransit(const StrongRefHandle& sender, std::string description)
      : strong_ref_(sender.strong_ref_to_send()),
        keeper_(std::make_shared<const detail::channels::SenderKeeper>(
            detail::channels::SenderKeeper{std::move(description), true})) {
    detail::channels::note_keeper(sender.strong_ref_to_send(), keeper_);
  }

  /// Lets `sender` be sent, though it is closed, for as long as this object lives.
  void keep_sendable(StrongRefHandle& sender) { hold_ = sender.hold(); }
  void cut_off(std::string_view why) const {
    const auto strong = strong_ref_.lock();
    if (strong) detail::channels::report_sender_undelivered(strong, detail::printable(why));
  }

 private:
  std::weak_ptr<detail::StrongRef> strong_ref_;
  detail::channels::KeeperPtr keeper_;
  std::shared_ptr<const detail::StrongRefPtr> hold_;
};

detail::NodeRecord& own_record() {
  return detail::NodeAccess::core(this_node()).transport().self()->pool().record();
}

}  // namespace

void bind_channels(nb::module_& module) {
  const auto or_none = nb::arg().none();
  module.def("open_channel", [](std::uint32_t capacity, int overflow) {
    return open_ends<Reading>(Kind::channel, capacity, static_cast<Overflow>(overflow));
  });
  module.def("open_oneshot", [] { return open_ends<Reading>(Kind::oneshot, 1, Overflow::wait); });
  module.def("open_watch", open_watch, or_none);
  module.def("open_broadcast", [](std::uint32_t capacity) {
    return open_ends<Cursor>(Kind::broadcast, capacity, nullptr);
  });

  module.def("is_closed", [](const StrongRefHandle& sender) {
    return sender.is_released() || Writing(sender.strong_ref()).is_closed();
  });
  module.def("leave_sender", [](const StrongRefHandle& sender, std::string_view what_happened) {
    if (sender.is_released()) return;
    const auto& strong = sender.unused_strong_ref();
    if (what_happened.empty()) return detail::channels::note_dropped_sender(strong);
    detail::channels::report_lost_sender(strong, detail::printable(what_happened));
  });
  module.def("note_closed_error", [](const std::string& text) {
    detail::Actor* actor = detail::Actor::current();
    if (actor != nullptr && actor->is_excused({ErrorKind::closed, text})) actor->note_given_up();
  });
  module.def("is_of_cut_wait",
             [](const std::string& text) { return detail::is_cut_error(Error(text)); });
  module.def("report_senders_lost", [](std::string_view what_happened) {
    detail::NodeAccess::core(this_node())
        .remotes()
        .report_all_senders_lost(detail::printable(what_happened));
  });
  module.def("name_process",
             [](std::string_view name) { own_record().set_name(detail::printable(name)); });
  module.def("set_idle", [](bool is_idle) { own_record().is_idle = is_idle ? 1 : 0; });
  nb::class_<SenderInTransit>(module, "SenderInTransit")
      .def(nb::init<const StrongRefHandle&, std::string>())
      .def("keep_sendable", &SenderInTransit::keep_sendable)
      .def("cut_off", &SenderInTransit::cut_off);
  module.def("await_close", await_close, nb::arg(), or_none);
  module.def("subscribe", subscribe);

  bind_ways_to_receive(module);
  nb::class_<Reading>(module, "Reading")
      .def("close", &Reading::close)
      .def("fileno", [](const Reading& self) { return self.fd().unwrap(); });

  nb::class_<Cursor>(module, "Cursor")
      .def("step", step, or_none, nb::arg())
      .def("latest", latest, or_none)
      .def("await_change", await_change, or_none)
      .def("has_changed", [](const Cursor& self) { return self.has_changed().unwrap(); })
      .def("at_end", &Cursor::at_end)
      .def("clone", [](const Cursor& self) { return self; })
      .def("wake_on_change", [](const Cursor& self, ReadyFdHandle& handle, std::uint64_t token) {
        self.on_change(handle.waker(token)).unwrap();
      });
}

}  // namespace baton::python
