#include "python/src/future.hpp"

#include <nanobind/stl/vector.h>

#include "python/src/bindings.hpp"
#include "python/src/errors.hpp"
#include "python/src/gil.hpp"
#include "python/src/messages.hpp"
#include "python/src/payload.hpp"
#include "python/src/references.hpp"

namespace baton::python {
namespace {

/// The description of the exception that `reply` is, without a pickle that may not be loaded.
nb::object decode_raised(Value reply) {
  auto& raised = *reply.get_if<Value::Alternative>();
  if (!raised.from_another_host || unpickles_from_hosts()) return decode(std::move(*raised.value));
  const Error error = error_in(reply);
  return nb::make_tuple(static_cast<int>(error.kind()), to_str(error.message()), nb::none());
}

Result<Encoded> take_value(detail::ReplySlot& slot) {
  auto reply = BATON_TRY(slot.take());
  return detail::open<Encoded>(*reply);
}

Result<void> pass_reply_on(detail::ReplySlot& slot, detail::Responder& to, bool is_python) {
  const auto envelope = BATON_TRY(slot.take());
  auto reply = BATON_TRY(detail::open<Encoded>(*envelope));
  if (!is_python && is_raised(reply)) {
    Value raised = BATON_TRY(detail::decode<Value>(reply.reader()));
    return error_in(raised);
  }
  answer_with(to, std::move(reply), std::move(envelope->failure));
  return {};
}

nb::tuple failure(const Error& error) {
  return nb::make_tuple(
      false, nb::make_tuple(static_cast<int>(error.kind()), to_str(error.message()), nb::none()));
}

}  // namespace

struct Slot::Listeners {
  std::mutex mutex;
  std::vector<detail::UniqueFunction<void()>> calls;
  bool are_called = false;
};

void Slot::wait(nb::handle timeout) const {
  const auto limit = timeout_of(timeout);
  if (is_ready()) return slot_->wait(detail::kNoWait).unwrap();
  python::wait(limit, [&](Timeout slice) { return slot_->wait_to_take(slice); }).unwrap();
}

Result<void> Slot::claim() {
  if (generation_.inherited()) return detail::Generation::error();
  if (!std::exchange(is_taken_, true)) return {};
  return Error(ErrorKind::invalid_argument, "this future's reply has been passed on");
}

nb::tuple Slot::take() {
  if (const auto claimed = claim(); claimed.is_err()) return failure(claimed.error());
  auto reply = take_value(*slot_);
  if (reply.is_err()) return failure(reply.error());
  if (holds_ == Holds::down) {
    return nb::make_tuple(true, to_python(detail::decode<Down>(reply->reader()).unwrap()));
  }
  if (is_raised(*reply)) return nb::make_tuple(false, decode_raised(to_value(*std::move(reply))));
  return nb::make_tuple(true, or_park([&] { return decode(*std::move(reply)); }));
}

void Slot::listen(detail::UniqueFunction<void()> call) {
  if (generation_.inherited()) return call();
  if (!listeners_) {
    listeners_ = std::make_shared<Listeners>();
    slot_->on_ready([listeners = listeners_] {
      std::unique_lock lock(listeners->mutex);
      listeners->are_called = true;
      const auto calls = std::exchange(listeners->calls, {});
      lock.unlock();
      for (const auto& each : calls) each();
    });
  }
  std::unique_lock lock(listeners_->mutex);
  if (!listeners_->are_called) return listeners_->calls.push_back(std::move(call));
  lock.unlock();
  call();
}

void Slot::forward(detail::Responder responder, bool is_python) {
  if (!responder) return;
  if (const auto claimed = claim(); claimed.is_err()) return responder.fail(claimed.error());
  slot_->stand_for(responder);
  listen(
      [slot = slot_, work = slot_->open_forward(), to = std::move(responder), is_python]() mutable {
        if (auto passed = pass_reply_on(*slot, to, is_python); passed.is_err()) {
          to.fail(std::move(passed).error());
        }
      });
}

void bind_futures(nb::module_& module) {
  nb::class_<ReadyFdHandle>(module, "ReadyFd")
      .def(nb::init<>())
      .def("fileno", [](const ReadyFdHandle& self) { return self.native->open().unwrap(); })
      .def("take", [](const ReadyFdHandle& self) { return self.native->take(); });

  nb::class_<Slot>(module, "Slot")
      .def("is_ready", &Slot::is_ready)
      .def("wait", &Slot::wait, nb::arg().none())
      .def("take", &Slot::take)
      .def("give_up", &Slot::give_up)
      .def("dismiss", &Slot::dismiss)
      .def("post_when_ready", [](Slot& self, const ReadyFdHandle& handle, std::uint64_t token) {
        self.listen([fd = handle.native, token] { fd->post(token); });
      });
}

}  // namespace baton::python
