#include "python/src/batching.hpp"

#include <fmt/core.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <memory>
#include <utility>

#include "actors/src/binding/binding.hpp"
#include "baton/detail/text.hpp"
#include "patterns/src/nesting.hpp"
#include "python/src/gil.hpp"
#include "python/src/payload.hpp"
#include "python/src/payload_forms.hpp"
#include "python/src/tensor_view.hpp"

namespace baton::python {
namespace {

using detail::batching::Callers;

Error has_to_be_pickled(std::string_view what, std::string_view more = {}) {
  return {ErrorKind::invalid_argument,
          fmt::format("{}: it holds an object that has to be pickled: use arrays, numbers and "
                      "strings, in dicts, lists, tuples and dataclasses{}",
                      what, more)};
}

/// A batch is new memory, so only an array's library matters. The rest of its tag would keep alike
/// requests apart, such as one that has the same array twice.
Result<void> keep_only_form(const detail::nesting::Part& part) {
  auto* label = detail::nesting::label_in(part.value);
  if (label == nullptr) return {};
  auto tag = ArrayTag::parse(label->name);
  if (!tag) return {};
  if (tag->form.empty()) {
    part.value = Value(std::move(*label->value));
  } else {
    label->name = ArrayTag{.form = std::move(tag->form)}.name();
  }
  return {};
}

class BatchCaller final : public detail::batching::Caller {
 public:
  BatchCaller(std::string_view method, std::uint64_t type, detail::Envelope& envelope,
              Context& context)
      : actor_(std::static_pointer_cast<detail::Actor>(
            detail::ContextAccess::actor(context).shared_from_this())),
        method_(method),
        type_(type),
        sender_(envelope.sender),
        is_tell_(!envelope.responder),
        credit_(envelope.set_aside()),
        responder_(std::move(envelope.responder)) {}

  [[nodiscard]] const detail::Responder& responder() const override { return responder_; }

  void begin() override {
    is_begun_ = true;
    credit_.begin();
  }

  bool hand_back(Value& request) override {
    if (credit_.is_kept()) {
      credit_.forget();
      responder_.forget();
      return true;
    }
    detail::Forwarder* keeper = actor_->keeper();
    if (keeper == nullptr) return false;
    detail::MailQueue one;
    one.push(enclose_again(std::move(request)));
    keeper->take_back(std::move(one));
    return true;
  }

  void reply(Value row) override {
    if (raised_in(row) == nullptr) return detail::answer(responder_, std::move(row));
    // Only an asker in Python can raise the exception itself.
    if (!is_call() || is_tell_) return report_failure(error_in(row));
    auto failure = std::make_unique<Error>(error_in(row));
    answer_with(responder_, std::move(row), std::move(failure));
  }

  void fail(Error error) override {
    const bool has_run = is_begun_ && error.kind() != ErrorKind::closed;
    if (!is_tell_ || has_run) return report_failure(std::move(error));
    actor_->runtime().losses().add(actor_->profile().name, detail::printable(error.message()),
                                   std::move(credit_));
  }

 private:
  [[nodiscard]] bool is_call() const { return type_ == detail::wire_id<Call>(); }

  void report_failure(Error error) {
    if (!is_tell_) return responder_.fail(std::move(error));
    actor_->runtime().unread_failures().report("a batched request to " +
                                                   detail::in_quotes(actor_->profile().name) +
                                                   " that wanted no reply",
                                               error);
  }

  detail::EnvelopePtr enclose_again(Value request) {
    detail::EnvelopePtr envelope;
    if (is_call()) {
      envelope = std::make_unique<detail::TypedEnvelope<Call>>(
          Call{std::string(method_), to_encoded(std::move(request))});
    } else {
      envelope = std::make_unique<detail::TypedEnvelope<Value>>(
          std::move(request.get_if<Value::List>()->back()), type_);
    }
    envelope->sender = sender_;
    envelope->responder = std::move(responder_);
    envelope->credit = std::move(credit_);
    return envelope;
  }

  std::shared_ptr<detail::Actor> actor_;
  std::string_view method_;  // Its `Method` outlives the queue.
  std::uint64_t type_;
  detail::SenderTag sender_;
  bool is_tell_;
  bool is_begun_ = false;
  detail::Credit credit_;
  detail::Responder responder_;
};

/// Takes the method's answer to the one call that a batch is, whenever and wherever that comes.
class BatchPort final : public detail::ReplyPort {
 public:
  explicit BatchPort(Callers callers) noexcept : callers_(std::move(callers)) {}

  void answer(std::uint64_t request, detail::EnvelopeOffer reply) override {
    auto outputs = detail::open<Value>(*reply);
    if (outputs.is_ok() && raised_in(*outputs) != nullptr) {
      for (const auto& caller : callers_) caller->reply(outputs->to<Value>().unwrap());
    } else if (outputs.is_ok() && is_pickled(*outputs)) {
      fail(request, has_to_be_pickled("cannot split the method's result",
                                      ", and tolist() for an array of strings or objects"));
    } else {
      if (outputs.is_ok()) drop_labels_of_instances(*outputs);
      detail::batching::deal(std::move(outputs), callers_);
    }
  }

  void fail(std::uint64_t /*request*/, Error error) override {
    detail::batching::deal(std::move(error), callers_);
  }

  Callers release() noexcept { return std::exchange(callers_, {}); }

 private:
  Callers callers_;
};

detail::batching::Queue::Model model_of(std::string name, BatchedMethods::Invoke invoke) {
  return [method = std::move(name), call = std::move(invoke)](Value inputs, Callers& callers,
                                                              Context& context) {
    const auto port = std::make_shared<BatchPort>(std::exchange(callers, {}));
    detail::Responder responder(port, 0, detail::ContextAccess::actor(context).deadline());
    try {
      const auto handled = call({method, to_encoded(std::move(inputs))}, responder);
      if (handled.is_err()) responder.fail(handled.error());
    } catch (const Error&) {
      if (responder) callers = port->release();  // The queue tells them why the actor ends.
      throw;
    }
  };
}

}  // namespace

BatchedMethods::BatchedMethods(nb::handle marked, const Invoke& invoke) {
  for (const nb::handle entry : marked) {
    const auto name = nb::cast<std::string>(entry[0]);
    const nb::object given = entry[2];
    BatchOptions options{.max_size = nb::cast<std::uint32_t>(given.attr("max_size")),
                         .max_delay = timeout_of(given.attr("max_delay"))};
    if (const auto device = nb::cast<std::optional<int>>(given.attr("device"))) {
      options.device = device_at(*device);
    }
    methods_.push_back(
        {name, nb::cast<std::vector<std::uint64_t>>(entry[1]), {options, model_of(name, invoke)}});
  }
}

bool BatchedMethods::take(std::uint64_t type, Call& message, detail::Envelope& envelope,
                          Context& context) {
  const bool is_call = type == detail::wire_id<Call>();
  const auto method = std::ranges::find_if(methods_, [&](const Method& candidate) {
    return is_call ? candidate.name == message.method
                   : std::ranges::count(candidate.wire_ids, type) != 0;
  });
  if (method == methods_.end()) return false;

  auto caller = std::make_unique<BatchCaller>(method->name, type, envelope, context);
  auto read = detail::convert<Value>(std::move(message.arguments));
  if (read.is_err() || is_pickled(*read)) {
    caller->fail(read.is_err() ? read.error() : has_to_be_pickled("cannot batch the request"));
    return true;
  }
  Value request = *std::move(read);
  if (!is_call) {
    Value::List arguments(2);  // No keywords, and then the message.
    arguments.back() = std::move(request);
    request = std::move(arguments);
  }
  if (!drop_labels_of_instances(request)) {
    caller->fail(has_to_be_pickled("cannot batch the request"));
    return true;
  }
  // It fails only for too deep a nesting, which the queue refuses.
  static_cast<void>(detail::nesting::walk(request, &keep_only_form));
  method->queue.add(std::move(request), std::move(caller), context);
  return true;
}

void BatchedMethods::flush(Context& context) {
  for (Method& method : methods_) method.queue.flush(context);
}

}  // namespace baton::python
