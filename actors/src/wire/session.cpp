#include "actors/src/wire/session.hpp"

#include "actors/src/wire/wire_envelope.hpp"

namespace baton::detail {

Session::Session(Runtime& runtime, bool is_on_this_host)
    : runtime_(runtime.shared_from_this()),
      is_on_this_host_(is_on_this_host),
      deadlines_(runtime.timers(), is_on_this_host) {}

Result<void> Session::dispatch(std::unique_ptr<WireEnvelope> envelope) {
  InFrame& in = envelope->frame();
  const FrameHeader& header = in.header();
  if (header.kind == schema::Frame::Kind::MESSAGE) {
    envelope->set_type(header.type);
    envelope->sender = header.sender;
    if (in.has_details()) envelope->read_trace_flow();
    if (header.request != 0)
      envelope->responder =
          responder_for(header.request, in.has_details() ? deadlines_.read(in) : nullptr);
    return on_message(std::move(envelope));
  }
  if (header.kind == schema::Frame::Kind::REPLY) {
    if (in.has_details()) envelope->read_failure();
    return on_reply(header.request, std::move(envelope));
  }
  return dispatch_other(in);
}

[[gnu::noinline]] Result<void> Session::dispatch_other(InFrame& in) {
  const auto details = in.details();
  const std::uint64_t request = in.header().request;
  switch (details.which()) {
    case schema::Details::FAILURE:
      return complete(request, read_error(details.getFailure()));
    case schema::Details::SHORTEN:
      deadlines_.shorten(in);
      return {};
    case schema::Details::CANCEL:
      cancellations_.cancel(request);
      on_withdrawn(details.getCancel(), {this, request});
      return {};
    case schema::Details::ORDER: {
      auto command = BATON_TRY(read_command(in, is_on_this_host_));
      if (request != 0) command.responder = responder_for(request);
      return on_order(details.getOrder().getActor(), std::move(command));
    }
    case schema::Details::DOWN:
      on_down(details.getDown().getActor(), read_reason(details.getDown().getReason()));
      return {};
    default:
      return on_other(in);
  }
}

Responder Session::responder_for(std::uint64_t request, std::shared_ptr<AskDeadline> deadline) {
  ++open_asks_;
  return Responder(shared_from_this(), request, std::move(deadline));
}

[[gnu::flatten]] void Session::answer(std::uint64_t request, EnvelopeOffer reply) {
  if (generation_.inherited()) return;
  --open_asks_;
  cancellations_.note_answered(request);
  if (reply->failure && is_closed()) return send_failure(request, *reply->failure);
  if (const auto sent = send_reply(request, reply); sent.is_err())
    send_failure(request, sent.error().context("cannot reply"));
}

void Session::fail(std::uint64_t request, Error error) {
  --open_asks_;
  if (!generation_.inherited()) cancellations_.note_answered(request);
  send_failure(request, std::move(error));
}

void Session::on_cancel(std::uint64_t request, UniqueFunction<void()> call) {
  if (generation_.inherited()) return;
  if (call && is_cancelled(request)) {
    cancellations_.note_answered(request);  // An earlier one may still await the frame.
    return call();
  }
  cancellations_.on_cancel(request, std::move(call));
}

void Session::withdraw_ask(AskId ask) {
  std::unique_lock lock(mutex_);
  Request* const found = find_withdrawn(ask);
  if (found == nullptr) return;
  request_base_ += WireCancellations::kStep;
  auto kept = on_withdrawing(*found);
  const auto request = std::exchange(found->sent_as, 0);
  const auto number = found->number;
  lock.unlock();
  kept.reset();
  post_frame([request, number](OutFrame& frame) {
    frame.header.request = request;
    frame.details().setCancel(number);
  });
}

/// It searches outwards from the last, as many asks are mostly cancelled in order or in reverse.
Session::Request* Session::find_withdrawn(AskId ask) {
  const std::size_t size = requests_.size();
  for (std::size_t step = 0; step < size; ++step) {
    const auto offset = step % 2 == 0 ? step / 2 : size - ((step + 1) / 2);
    const auto index = (last_withdrawn_ + offset) % size;
    Request& request = requests_[index];
    if (request.sent_as == 0 || !request.responder.is_withdrawn_by(ask)) continue;
    last_withdrawn_ = index;
    return &request;
  }
  return nullptr;
}

[[gnu::noinline]] void Session::send_failure(std::uint64_t request, Error error) {
  if (is_closed()) return runtime_->unread_failures().report_asker_gone(error);
  post_frame([request, why = std::move(error)](OutFrame& frame) {
    frame.header.request = request;
    write_failure(frame, why);
  });
}

WireDeadlines::Stated Session::write_deadline(OutFrame& message, const AskDeadline* deadline) {
  if (deadline == nullptr) return {};
  const auto stated = deadlines_.state(*deadline);
  deadlines_.add_to(message, stated);
  return stated;
}

[[gnu::noinline]] void Session::pass_on_shortenings(AskDeadline* deadline,
                                                    WireDeadlines::Stated stated) {
  if (stated.number == 0) return;
  deadline->on_shortened(stated.time, [weak = weak_from_this(), stated](Deadline time) {
    const auto self = weak.lock();
    if (!self) return;
    self->post_frame([&deadlines = self->deadlines_, time, stated](OutFrame& frame) {
      deadlines.write_news(frame, {time, stated.number});
    });
  });
}

std::uint64_t Session::next_request() const noexcept {
  const std::uint64_t index = free_requests_.empty() ? requests_.size() : free_requests_.back();
  return request_base_ + (2 * (index + 1)) + (this_thread.worker_of != nullptr ? 1 : 0);
}

void Session::add_request(Request request) {
  if (free_requests_.empty()) return requests_.push_back(std::move(request));
  requests_[free_requests_.back()] = std::move(request);
  free_requests_.pop_back();
}

Session::Request* Session::find_request(std::uint64_t request) noexcept {
  const std::size_t index = WireCancellations::place_of(request);
  return index < requests_.size() && requests_[index].responder ? &requests_[index] : nullptr;
}

Result<void> Session::complete(std::uint64_t request, Result<EnvelopePtr> reply) {
  std::unique_lock lock(mutex_);
  Request* const found = find_request(request);
  if (found == nullptr) return malformed("a reply answers no request");
  free_requests_.push_back(static_cast<std::uint32_t>(found - requests_.data()));
  Request asked = std::move(*found);
  lock.unlock();
  reply.is_ok() ? asked.responder.answer(*reply) : asked.responder.fail(std::move(reply).error());
  if (asked.to) on_completed(*asked.to);
  return {};
}

std::vector<Session::Request> Session::take_requests() {
  free_requests_.clear();
  return std::exchange(requests_, {});
}

}  // namespace baton::detail
