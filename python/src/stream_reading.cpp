// What a `baton.Stream` does.

#include "python/src/stream_reading.hpp"

#include "python/src/bindings.hpp"
#include "python/src/errors.hpp"
#include "python/src/future.hpp"
#include "python/src/gil.hpp"
#include "python/src/imports.hpp"
#include "python/src/method_descriptor.hpp"
#include "python/src/read_in_place.hpp"

namespace baton::python {
namespace {

class StreamHandle {
 public:
  explicit StreamHandle(detail::StreamReader reader) noexcept : reader_(std::move(reader)) {}

  /// These two are as a `MethodBody`.
  nb::object next(nb::handle timeout) {
    const auto limit = timeout_of(timeout);
    detail::StreamInbox& inbox = *reader_.inbox().unwrap();
    auto taken = inbox.try_take();
    if (!taken) wait(limit, [&](Timeout slice) { return inbox.take(slice, taken); }).unwrap();
    return open_item(*std::move(taken), PyExc_StopIteration);
  }
  nb::object next_or(nb::handle if_empty) {
    auto taken = reader_.inbox().unwrap()->try_take();
    return taken ? open_item(*std::move(taken), PyExc_StopAsyncIteration) : nb::borrow(if_empty);
  }

  [[nodiscard]] Slot ready() const { return Slot(reader_.ready()); }
  void close() const { reader_.close(); }
  void leave() const {
    const auto inbox = reader_.inbox();
    if (inbox.is_err()) return;
    (*inbox)->stop_reading(Error(ErrorKind::closed,
                                 "this stream was closed when a loop over it was left: to take "
                                 "some items and go on later, use next(stream)"));
  }

 private:
  nb::object open_item(Result<detail::EnvelopePtr> taken, PyObject* end) {
    if (taken.is_ok() && *taken) return decode_in_place(**taken);
    if (taken.is_ok()) {
      PyErr_SetNone(end);
      return {};
    }
    if (auto raised = reader_.inbox().unwrap()->raised()) {
      if (!failure_) failure_ = to_future(Slot(std::move(raised)));
      return call(from_python("baton._stream", "raise_failure"), nb::handle(failure_));
    }
    set_python_error(taken.error());
    return {};
  }

  detail::StreamReader reader_;
  nb::object failure_;  // A future that raises what the generator has raised.
};

struct StreamClasses {
  AttributeReader reader{from_python("baton._stream", "Items"), "_reader"};
  nb::object stream = from_python("baton._stream", "Stream");
};

}  // namespace

nb::object to_stream(detail::StreamReader reader, nb::handle owner) {
  return imported<StreamClasses>().stream(nb::cast(StreamHandle(std::move(reader))), owner);
}

void bind_stream_reading(nb::module_& module) {
  nb::class_<StreamHandle>(module, "StreamReader")
      .def("ready", &StreamHandle::ready)
      .def("close", &StreamHandle::close)
      .def("leave", &StreamHandle::leave);
  def_method(module, "stream_next", [](const Arguments& arguments) {
    const auto [timeout] = arguments.bind(std::array{"timeout"});
    const nb::object handle = imported<StreamClasses>().reader(arguments.self);
    return nb::cast<StreamHandle&>(handle).next(timeout);
  });
  def_method(module, "stream_next_or", [](const Arguments& arguments) {
    const auto [if_empty] = arguments.bind(std::array{"if_empty"}, 1);
    const nb::object handle = imported<StreamClasses>().reader(arguments.self);
    return nb::cast<StreamHandle&>(handle).next_or(if_empty);
  });
}

}  // namespace baton::python
