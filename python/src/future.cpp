#include "python/src/future.hpp"

#include <algorithm>
#include <future>

#include "python/src/bindings.hpp"
#include "python/src/errors.hpp"
#include "python/src/future_arguments.hpp"
#include "python/src/gil.hpp"
#include "python/src/imports.hpp"
#include "python/src/messages.hpp"
#include "python/src/method_descriptor.hpp"
#include "python/src/payload.hpp"
#include "python/src/read_in_place.hpp"
#include "python/src/references.hpp"

namespace baton::python {
namespace {

struct FutureObject {
  PyObject header;
  Slot slot;
};

struct FutureClass {
  nb::object type = from_python("baton._future", "Future");
  nb::object rebuild = from_python("baton._future", "rebuild");
};

/// The description of the exception that `reply` is, without a pickle that may not be loaded.
nb::object decode_raised(Value reply) {
  auto& raised = *reply.get_if<Value::Alternative>();
  if (!raised.from_another_host || unpickles_from_hosts()) return decode(std::move(*raised.value));
  return to_failure(error_in(reply));
}

Result<detail::EnvelopePtr> take_reply(detail::ReplySlot& slot, SharedReply* shared) {
  if (shared == nullptr) return slot.take();
  return detail::EnvelopePtr(BATON_TRY(shared->copy()));
}

Result<void> pass_reply_on(Result<detail::EnvelopePtr> taken, detail::Responder& to,
                           bool is_python) {
  const auto envelope = BATON_TRY(std::move(taken));
  auto reply = BATON_TRY(detail::open<Encoded>(*envelope));
  if (!is_python && is_raised(reply.reader())) {
    Value raised = BATON_TRY(detail::decode<Value>(reply.reader()));
    return error_in(raised);
  }
  answer_with(to, std::move(reply), std::move(envelope->failure));
  return {};
}

Slot& slot_of(const Arguments& arguments) {
  Slot* const slot = slot_in(arguments.self);
  if (slot == nullptr) throw nb::type_error("expected a baton.Future");
  return *slot;
}

nb::object future_get(const Arguments& arguments) {
  const auto [timeout] = arguments.bind(std::array{"timeout"});
  Slot& slot = slot_of(arguments);
  if (!slot.outcome()) slot.settle(timeout);
  if (slot.has_succeeded()) return nb::borrow(slot.outcome());
  // A new one each time: one that was kept would keep the caller's frames in a cycle.
  const nb::object exception = call(imported<FutureClass>().rebuild, slot.outcome());
  PyErr_SetObject(exception.type().ptr(), exception.ptr());
  return {};
}

nb::object future_is_ready(const Arguments& arguments) {
  arguments.expect_none();
  return nb::bool_(slot_of(arguments).is_ready());
}

nb::object future_cancel(const Arguments& arguments) {
  arguments.expect_none();
  return nb::bool_(slot_of(arguments).native()->cancel());
}

int traverse_future(PyObject* self, visitproc visit, void* arg) {
  Py_VISIT(Py_TYPE(self));
  Py_VISIT(reinterpret_cast<FutureObject*>(self)->slot.outcome().ptr());
  return 0;
}

/// It needs no `tp_clear`: a cycle through a future also runs through its reply, which was changed.
void free_future(PyObject* self) {
  PyObject_GC_UnTrack(self);
  Slot& slot = reinterpret_cast<FutureObject*>(self)->slot;
  Py_XDECREF(slot.release_outcome());  // Not in a destructor, since it may run any code.
  std::destroy_at(&slot);
  PyTypeObject* const type = Py_TYPE(self);
  type->tp_free(self);
  Py_DECREF(type);
}

}  // namespace

void ReplyListeners::add(const void* key, detail::UniqueFunction<void()> call) {
  std::unique_lock lock(mutex_);
  if (!are_called_) return calls_.push_back({key, std::move(call)});
  lock.unlock();
  call();
}

bool ReplyListeners::has(const void* key) {
  const std::scoped_lock lock(mutex_);
  return std::ranges::any_of(calls_, [&](const Listener& each) { return each.key == key; });
}

void ReplyListeners::remove(const void* key) {
  const std::scoped_lock lock(mutex_);
  std::erase_if(calls_, [&](const Listener& each) { return each.key == key; });
}

void ReplyListeners::call_all() {
  std::unique_lock lock(mutex_);
  are_called_ = true;
  const auto calls = std::exchange(calls_, {});
  lock.unlock();
  for (const auto& each : calls) each.call();
}

/// Dropping it makes `ended` ready.
struct Slot::Decoding {
  std::promise<void> promise;
  std::shared_future<void> ended = promise.get_future();
};

void Slot::settle(nb::handle timeout) {
  const auto limit = timeout_of(timeout);
  if (is_ready()) {
    slot_->wait(detail::kNoWait).unwrap();
  } else {
    wait(limit, [&](Timeout slice) { return slot_->wait_to_take(slice); }).unwrap();
  }
  while (is_decoding_) await_decoding();
  if (outcome_) return;
  const auto end_decoding = [](Slot* self) {
    self->is_decoding_ = false;
    self->decoding_.reset();
  };
  const std::unique_ptr<Slot, decltype(end_decoding)> decoding(this);
  is_decoding_ = true;
  try {
    if (const auto taken = take(); taken.is_err()) outcome_ = to_failure(taken.error());
  } catch (const std::exception&) {
    const auto error = current_python_error();
    const nb::object described = call(from_python("baton._errors", "to_native"), error.value());
    outcome_ = nb::make_tuple(described[0], described[1], nb::none());
    throw nb::python_error(error);
  }
}

// Decoding may run Python code, and so let another thread ask for the same reply.
void Slot::await_decoding() {
  if (generation_.inherited()) throw detail::Generation::error();
  if (!decoding_) decoding_ = std::make_shared<Decoding>();
  const auto ended = decoding_->ended;
  without_gil([&] { ended.wait_for(kSignalLatency); });
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
}

Result<void> Slot::claim() {
  if (generation_.inherited()) return detail::Generation::error();
  if (!std::exchange(is_taken_, true)) return {};
  return Error(ErrorKind::invalid_argument, "this future's reply has been passed on");
}

Result<void> Slot::take() {
  BATON_TRY(claim());
  const auto envelope = BATON_TRY(take_reply(*slot_, shared_.get()));
  return read_in_place(*envelope, [&](const detail::Reader& reply) {
    if (holds_ == Holds::payload && is_raised(reply)) {
      outcome_ = decode_raised(detail::decode<Value>(reply).unwrap());
      return;
    }
    outcome_ =
        holds_ == Holds::down ? to_python(detail::decode<Down>(reply).unwrap()) : decode(reply);
    has_succeeded_ = true;
  });
}

void Slot::listen(detail::UniqueFunction<void()> call, const void* key) {
  if (generation_.inherited()) return call();
  if (!listeners_) {
    listeners_ = std::make_shared<ReplyListeners>();
    slot_->on_ready([listeners = listeners_] { listeners->call_all(); });
  }
  listeners_->add(key, std::move(call));
}

std::shared_ptr<SharedReply> Slot::share() {
  if (generation_.inherited()) return nullptr;
  if (!shared_ && !is_taken_) shared_ = std::make_shared<SharedReply>(slot_);
  return shared_;
}

void Slot::forward(detail::Responder responder, bool is_python) {
  if (!responder) return;
  if (const auto claimed = claim(); claimed.is_err()) return responder.fail(claimed.error());
  detail::ReplySlot::stand_for(slot_, responder);
  listen([slot = slot_, shared = shared_, work = slot_->open_forward(), to = std::move(responder),
          is_python]() mutable {
    if (auto passed = pass_reply_on(take_reply(*slot, shared.get()), to, is_python);
        passed.is_err()) {
      to.fail(std::move(passed).error());
    }
  });
}

nb::object to_future(Slot slot) {
  PyTypeObject* const type = as_type(imported<FutureClass>().type);
  auto future = checked(type->tp_alloc(type, 0));
  std::construct_at(&reinterpret_cast<FutureObject*>(future.ptr())->slot, std::move(slot));
  return future;
}

Slot* slot_in(nb::handle object) noexcept {
  const FutureClass* const known = if_imported<FutureClass>;  // Until then there is no future.
  if (known == nullptr || !object.type().is(known->type)) return nullptr;
  return &reinterpret_cast<FutureObject*>(object.ptr())->slot;
}

void bind_futures(nb::module_& module) {
  std::array slots{PyType_Slot{Py_tp_dealloc, reinterpret_cast<void*>(free_future)},
                   PyType_Slot{Py_tp_traverse, reinterpret_cast<void*>(traverse_future)},
                   PyType_Slot{}};
  PyType_Spec spec{"baton._core.Slot", sizeof(FutureObject), 0,
                   Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC |
                       Py_TPFLAGS_DISALLOW_INSTANTIATION,
                   slots.data()};
  module.attr("Slot") = checked(PyType_FromSpec(&spec));
  def_method(module, "future_get", future_get);
  def_method(module, "future_is_ready", future_is_ready);
  def_method(module, "future_cancel", future_cancel);
  module.def("give_up", [](const Slot& slot) { slot.native()->give_up(); });
  module.def("dismiss", [](const Slot& slot) { slot.native()->dismiss(); });
}

}  // namespace baton::python
