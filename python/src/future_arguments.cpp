#include "python/src/future_arguments.hpp"

#include "baton/detail/dependent_call.hpp"
#include "python/src/bindings.hpp"
#include "python/src/call_request.hpp"
#include "python/src/gil.hpp"
#include "python/src/payload_forms.hpp"
#include "python/src/payload_rewrite.hpp"

namespace baton::python {
namespace {

class CallWithFutures final : public detail::DependentCall {
 public:
  using Enclose = detail::UniqueFunction<detail::EnvelopePtr(Encoded)>;

  CallWithFutures(const detail::StrongRefPtr& to, Encoded content, Enclose enclose)
      : DependentCall(to), content_(std::move(content)), enclose_(std::move(enclose)) {}

  void add(std::shared_ptr<SharedReply> reply) { replies_.push_back(std::move(reply)); }
  void write(const detail::Writer& writer) override {
    detail::Codec<Encoded>::write(writer, content_);
  }

 private:
  Result<detail::EnvelopePtr> make_message() override {
    std::vector<Encoded> values;
    for (const auto& shared : replies_) {
      auto reply = BATON_TRY(shared->copy());
      if (reply->failure) return detail::EnvelopePtr(std::move(reply));
      values.push_back(std::move(reply->message));
    }
    return enclose_(BATON_TRY(fill_places(content_, values)));
  }

  Encoded content_;
  Enclose enclose_;
  std::vector<std::shared_ptr<SharedReply>> replies_;
};

/// Null if its reply has been taken already, and is now its `outcome`.
std::shared_ptr<SharedReply> share_as_argument(Slot& future) {
  if (future.holds() != Slot::Holds::payload) {
    throw Error(ErrorKind::type_mismatch,
                "a monitor's future cannot be an argument: send the ref, and monitor it there");
  }
  auto shared = future.share();
  if (!shared && !future.outcome()) future.settle(nb::none());
  return shared;
}

/// For a constructor, which its spawner waits for anyway. Raises as `get` does.
nb::object await_argument(nb::handle argument) {
  Slot* const future = slot_in(argument);
  if (future == nullptr) return nb::borrow(argument);
  if (const auto shared = share_as_argument(*future)) {
    wait(Timeout::never(), [slot = future->native()](Timeout slice) {
      return slot->wait_to_take(slice);
    }).unwrap();
    if (auto reply = shared->copy(); reply.is_ok() && !(*reply)->failure) {
      return nb::cast(
          FuturePlace{.reply = std::make_shared<Encoded>(std::move((*reply)->message))});
    }
  }
  return call(argument.attr("get"));
}

}  // namespace

Result<Encoded> SharedReply::take() {
  const auto slot = std::move(slot_);
  BATON_TRY(slot->wait(detail::kNoWait));  // Which completes one whose deadline has passed.
  const auto envelope = BATON_TRY(slot->take());
  auto reply = BATON_TRY(detail::open<Encoded>(*envelope));
  if (is_raised(reply.reader())) {
    Value raised = BATON_TRY(detail::decode<Value>(reply.reader()));
    failure_ = error_in(raised);
  }
  return for_many_readers(reply);
}

Result<std::unique_ptr<SharedReply::Reply>> SharedReply::copy() {
  const std::scoped_lock lock(mutex_);
  if (!reply_) reply_ = take();
  if (reply_->is_err()) return reply_->error();
  detail::OutTable table;
  detail::Codec<Encoded>::write(detail::Writer(table), **reply_);
  if (table.error) return *std::move(table.error);
  auto copied = std::make_unique<Reply>(Encoded(std::move(table)));
  if (failure_) copied->failure = std::make_unique<Error>(*failure_);
  return copied;
}

void FuturePlace::write(const detail::Writer& writer) const {
  const auto place = writer.alternative(reply ? kReplyTag : kPlaceTag);
  if (!place) return;
  reply ? detail::Codec<Encoded>::write(*place, *reply) : place->unsigned_integer(number);
}

bool FutureArguments::are_among(PyObject* keywords) noexcept {
  PyObject* value = nullptr;
  for (Py_ssize_t at = 0; PyDict_Next(keywords, &at, nullptr, &value) != 0;) {
    if (slot_in(value) != nullptr) return true;
  }
  return false;
}

FutureArguments::FutureArguments(detail::StrongRefPtr to, nb::handle content, bool is_call)
    : to_(std::move(to)) {
  if (!is_call) {
    content_ = replace(content);
    return;
  }
  nb::list replaced;
  for (const nb::handle item : content) replaced.append(replace(item));
  if (const nb::object given = content[0]; !given.is_none()) {
    const nb::dict keywords;
    for (const auto [name, value] : nb::cast<nb::dict>(given)) keywords[name] = replace(value);
    replaced[0] = keywords;
  }
  content_ = std::move(replaced);
}

nb::object FutureArguments::replace(nb::handle argument) {
  Slot* const future = slot_in(argument);
  if (future == nullptr) return nb::borrow(argument);
  auto reply = share_as_argument(*future);
  if (!reply && future->has_succeeded()) return nb::borrow(future->outcome());
  if (!reply) {
    auto again = detail::ReplySlot::make(to_->target(), detail::kNever);
    Request({}, detail::Responder(again), true).fail(future->outcome());
    reply = std::make_shared<SharedReply>(std::move(again));
  }
  inputs_.push_back({nb::borrow(argument), std::move(reply)});
  return nb::cast(FuturePlace{.number = inputs_.size() - 1});
}

detail::EnvelopePtr FutureArguments::make_call(
    Encoded content, detail::UniqueFunction<detail::EnvelopePtr(Encoded)> enclose) {
  if (inputs_.empty()) return enclose(std::move(content));
  auto made = std::make_unique<CallWithFutures>(to_, std::move(content), std::move(enclose));
  for (Input& input : inputs_) {
    Slot& future = *slot_in(input.future);
    if (!future.is_ready()) future.listen(made->expect(*future.native()));
    made->add(std::move(input.reply));
  }
  return made;
}

void bind_future_arguments(nb::module_& module) {
  const nb::class_<FuturePlace> place(module, "FuturePlace");
  module.def("await_argument", await_argument, nb::arg().none());
}

}  // namespace baton::python
