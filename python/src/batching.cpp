#include "python/src/batching.hpp"

#include <fmt/core.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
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
#include "python/src/payload_pickles.hpp"
#include "python/src/tensor_torch.hpp"
#include "python/src/tensor_view.hpp"

namespace baton::python {
namespace {

using detail::batching::Callers;
using detail::batching::SplitRules;

Error has_to_be_pickled(std::string_view what, std::string_view more = {}) {
  return {ErrorKind::invalid_argument,
          fmt::format("{}: it holds an object that has to be pickled: use arrays, numbers and "
                      "strings, in mappings, lists, tuples and dataclasses{}",
                      what, more)};
}

/// Has the lengths of a `Padded` arrive as a PyTorch tensor if its values do.
Result<void> label_lengths(const detail::nesting::Part& part) {
  auto* const record = part.value.get_if<Value::Record>();
  if (record == nullptr || record->name != wire_name<Padded>() || record->fields.size() != 2) {
    return {};
  }
  const auto* const label = detail::nesting::label_in(record->fields[0].second);
  const auto tag = label != nullptr ? ArrayTag::parse(label->name) : std::nullopt;
  Value& lengths = record->fields[1].second;
  if (tag && is_torch_form(tag->form) && detail::nesting::tensor_in(lengths) != nullptr) {
    lengths = Value::Alternative{ArrayTag{.form = "torch"}.name(),
                                 std::make_unique<Value>(std::move(lengths))};
  }
  return {};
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

  [[nodiscard]] bool sends_arguments() const override { return true; }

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
  BatchPort(Callers callers, const SplitRules& rules, detail::Actor& actor)
      : callers_(std::move(callers)),
        rules_(rules),
        actor_(std::static_pointer_cast<detail::Actor>(actor.shared_from_this())) {}

  void answer(std::uint64_t /*request*/, detail::EnvelopeOffer reply) override {
    auto outputs = detail::open<Value>(*reply);
    if (outputs.is_ok() && raised_in(*outputs) != nullptr) {
      for (const auto& caller : callers_) caller->reply(outputs->to<Value>().unwrap());
    } else if (outputs.is_err() || !is_pickled(*outputs)) {
      split(std::move(outputs), callers_, rules_);
    } else if (detail::Actor::current() == actor_.get() && PyGILState_Check() != 0) {
      split(without_pickles(*std::move(outputs)), callers_, rules_);
    } else {  // Another actor has answered, and this thread may not take the GIL.
      actor_->run_soon(
          [pickled = *std::move(outputs), callers = release(), rules = rules_]() mutable {
            split(without_pickles(std::move(pickled)), callers, rules);
          });
    }
  }

  void fail(std::uint64_t /*request*/, Error error) override {
    detail::batching::deal(std::move(error), callers_);
  }

  Callers release() noexcept { return std::exchange(callers_, {}); }

 private:
  static void split(Result<Value> outputs, const Callers& callers, const SplitRules& rules) {
    if (outputs.is_ok() && is_pickled(*outputs)) {
      outputs = has_to_be_pickled("cannot split the method's result",
                                  ", and tolist() for an array of strings or objects");
    }
    if (outputs.is_ok()) drop_labels_of_instances(*outputs);
    detail::batching::deal(std::move(outputs), callers, rules);
  }

  Callers callers_;
  SplitRules rules_;
  std::shared_ptr<detail::Actor> actor_;
};

Result<Encoded> encode_batch(Value inputs, bool is_padded) try {
  if (is_padded) BATON_TRY(detail::nesting::walk(inputs, &label_lengths));
  return to_encoded(std::move(inputs));
} catch (const Error& error) {
  return error;
}

detail::batching::Queue::Model model_of(std::string name, const BatchOptions& options,
                                        BatchedMethods::Invoke invoke) {
  return
      [method = std::move(name), rules = SplitRules::of(options), is_padded = !options.pad.empty(),
       call = std::move(invoke)](Value inputs, Callers& callers, Context& context) {
        auto batch = encode_batch(std::move(inputs), is_padded);
        if (batch.is_err()) {
          return detail::batching::deal(batch.error().context("cannot make the batch"), callers);
        }
        detail::Actor& actor = detail::ContextAccess::actor(context);
        const auto port = std::make_shared<BatchPort>(std::exchange(callers, {}), rules, actor);
        detail::Responder responder(port, 0, actor.deadline());
        try {
          const auto handled = call({method, *std::move(batch)}, responder);
          if (handled.is_err()) responder.fail(handled.error());
        } catch (const Error&) {
          if (responder) callers = port->release();  // The queue tells them why the actor ends.
          throw;
        }
      };
}

/// `given` is a `BatchOptions` of baton/_batching.py.
BatchOptions batch_options_of(nb::handle given) {
  using Pads = std::vector<std::pair<std::string, double>>;
  BatchOptions options{
      .max_size = nb::cast<std::uint32_t>(given.attr("max_size")),
      .max_delay = timeout_of(given.attr("max_delay")),
      .pad_side = static_cast<PadSide>(nb::cast<int>(given.attr("pad_side"))),
      .pad_axis = nb::cast<int>(given.attr("pad_axis")),
      .max_length = nb::cast<std::optional<std::uint64_t>>(given.attr("max_length")),
      .result_side = static_cast<PadSide>(nb::cast<int>(given.attr("result_side"))),
      .as_list = nb::cast<std::vector<std::string>>(given.attr("as_list"))};
  if (const auto device = nb::cast<std::optional<int>>(given.attr("device"))) {
    options.device = device_at(*device);
  }
  for (auto& [path, value] : nb::cast<Pads>(given.attr("pad"))) {
    options.pad.push_back({std::move(path), value});
  }
  return options;
}

}  // namespace

BatchedMethods::BatchedMethods(nb::handle marked, const Invoke& invoke) {
  for (const nb::handle entry : marked) {
    const auto name = nb::cast<std::string>(entry[0]);
    const BatchOptions options = batch_options_of(nb::object(entry[2]));
    methods_.push_back({name,
                        nb::cast<std::vector<std::uint64_t>>(entry[1]),
                        {options, model_of(name, options, invoke)}});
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
  if (read.is_ok() && holds_pickle(*read)) read = without_pickles(*std::move(read));
  if (read.is_err() || is_pickled(*read)) {
    caller->fail(read.is_err() ? read.error().context("cannot batch the request")
                               : has_to_be_pickled("cannot batch the request"));
    return true;
  }
  Value request = *std::move(read);
  if (!is_call) {
    Value::List arguments(2);  // No keywords, and then the message.
    arguments.back() = std::move(request);
    request = std::move(arguments);
  }
  drop_labels_of_instances(request);
  // It fails only for too deep a nesting, which the queue refuses.
  static_cast<void>(detail::nesting::walk(request, &keep_only_form));
  method->queue.add(std::move(request), std::move(caller), context);
  return true;
}

void BatchedMethods::flush(Context& context) {
  for (Method& method : methods_) method.queue.flush(context);
}

}  // namespace baton::python
