// Runs the steps of baton/_generators.py, and sends the items that they give.

#include "python/src/stream_steps.hpp"

#include "python/src/behaviors.hpp"
#include "python/src/bindings.hpp"
#include "python/src/call_request.hpp"
#include "python/src/imports.hpp"
#include "python/src/payload.hpp"
#include "python/src/thread_variables.hpp"

namespace baton::python {
namespace {

using detail::StreamProducer;

/// Adds what a suspended generator refers to, with what the generators that only it can reach do.
int add_variables_of(PyObject* generator, void* variables) {
  const visitproc add = [](PyObject* object, void* all) {
    static_cast<std::vector<PyObject*>*>(all)->push_back(object);
    const bool is_suspended_code =
        PyGen_CheckExact(object) || PyAsyncGen_CheckExact(object) || PyFrame_Check(object);
    return is_suspended_code && Py_REFCNT(object) == 1 ? add_variables_of(object, all) : 0;
  };
  const traverseproc traverse = Py_TYPE(generator)->tp_traverse;
  return traverse == nullptr ? 0 : traverse(generator, add, variables);
}

struct GeneratorNames {
  nb::object steps_of = from_python("baton._generators", "steps_of");
};

/// Where a step puts its items.
class StreamSink {
 public:
  StreamSink(std::shared_ptr<StreamProducer> producer, bool is_call) noexcept
      : producer_(std::move(producer)), is_call_(is_call) {}

  /// Says whether the step may take another item from `generator`, which is suspended.
  bool put(nb::handle item, nb::handle generator) {
    // So that `move` can account for the generator's references to an array.
    variables_.clear();
    if (PyType_IS_GC(Py_TYPE(item.ptr()))) add_variables_of(generator.ptr(), &variables_);
    const NativeScope scope(variables_);
    auto [value, moves] = or_park([&] { return encode(item, {.is_by_wire_name = !is_call_}); });
    const auto bytes = detail::bytes_held_by(value);
    detail::TypedEnvelope<Encoded> envelope(std::move(value));
    producer_->put(envelope, bytes);
    moves.commit();
    return producer_->wants_more();
  }

  /// One step of a plain generator.
  void take_from(nb::handle generator) {
    for (bool wants_more = true; wants_more;) {
      const auto item = nb::steal(or_park([&] { return PyIter_Next(generator.ptr()); }));
      if (!item && PyErr_Occurred() != nullptr) throw nb::python_error();
      if (!item) return finish();
      wants_more = put(item, generator);
    }
  }

  void finish() { producer_->drop_source(); }

 private:
  std::shared_ptr<StreamProducer> producer_;
  std::vector<PyObject*> variables_;
  bool is_call_;
};

class GeneratorSource final : public detail::StreamSource {
 public:
  /// `steps` is a `Steps` or an `AsyncSteps`.
  GeneratorSource(nb::handle steps, bool is_call)
      : step_(nb::getattr(steps, "step")), close_(nb::getattr(steps, "close")), is_call_(is_call) {}

  [[nodiscard]] nb::handle method_for(const StreamProducer::Step& step) const noexcept {
    return step.is_closing ? close_.get() : step_.get();
  }
  [[nodiscard]] bool is_call() const noexcept { return is_call_; }

  Result<void> close() override {
    return attempt([&] {
      const nb::object runner = call(from_python("baton._runner", "current"));
      call(runner.attr("complete"), call(close_.get()));
    });
  }

 private:
  Held step_;
  Held close_;
  bool is_call_;
};

void run_as_ask(Dispatcher& dispatcher, nb::handle method, nb::object arguments,
                detail::Responder& responder, bool is_call) {
  Request request({}, std::exchange(responder, {}), is_call);
  dispatcher.run(method, std::move(arguments), std::move(request), responder, true);
}

Result<void> begin_generator(Dispatcher& dispatcher, const StreamProducer::Step& step,
                             std::uint64_t type, detail::Responder& responder) {
  const bool is_call = type == detail::wire_id<Call>();
  auto opened = BATON_TRY(dispatcher.open(type, *step.message));
  const nb::object steps = call(imported<GeneratorNames>().steps_of, opened.method,
                                nb::cast(StreamSink(step.producer, is_call)));
  step.producer->set_source(std::make_shared<GeneratorSource>(steps, is_call));
  run_as_ask(dispatcher, nb::getattr(steps, "begin"), std::move(opened.arguments), responder,
             is_call);
  return {};
}

void continue_generator(Dispatcher& dispatcher, const StreamProducer::Step& step,
                        detail::Responder& responder) {
  const auto source = std::static_pointer_cast<GeneratorSource>(step.producer->source());
  if (!source) return;
  nb::list no_arguments;
  no_arguments.append(nb::none());
  run_as_ask(dispatcher, source->method_for(step), std::move(no_arguments), responder,
             source->is_call());
}

}  // namespace

Result<void> serve_stream(Dispatcher& dispatcher, detail::Envelope& mail,
                          std::span<const detail::AcceptedId> handled) {
  mail.credit.begin();
  const auto step = BATON_TRY(StreamProducer::step_for(mail, *detail::Actor::current()));
  if (!step.producer) return {};
  Result<void> served;
  run_or_fail([&] {
    if (!step.message) return continue_generator(dispatcher, step, mail.responder);
    const auto type = step.message->type();
    served = begin_generator(dispatcher, step, detail::find_accepted(handled, type).value_or(type),
                             mail.responder);
  });
  return served;
}

void bind_stream_steps(nb::module_& module) {
  nb::class_<StreamSink>(module, "StreamSink")
      .def("put", &StreamSink::put, nb::arg().none(), nb::arg())
      .def("take_from", &StreamSink::take_from)
      .def("finish", &StreamSink::finish);
}

}  // namespace baton::python
