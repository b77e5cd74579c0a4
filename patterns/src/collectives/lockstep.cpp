#include "patterns/src/collectives/lockstep.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "baton/detail/text.hpp"

namespace baton::detail::collectives {

Lockstep::Lockstep(Place place, Receiver<ControlMessage> inbox,
                   std::unique_ptr<ControlPlane> control)
    : place_(place),
      other_ranks_(place.others()),
      inbox_(std::move(inbox)),
      control_(std::move(control)),
      others_(place.size) {}

Lockstep::~Lockstep() {
  announce({.kind = ControlKind::leaving,
            .text = fmt::format("rank {} has left the group", place_.rank)});
}

Result<void> Lockstep::run(std::string call, WaitLimit& limit, FunctionRef<Result<void>()> body) {
  if (failure_) return *failure_;
  call_ = std::move(call);
  limit_ = &limit;
  has_begun_ = false;
  is_called_off_ = false;

  auto outcome = body();
  if (outcome.is_ok()) {
    outcome = agree();
  } else if (!has_begun_ && !failure_) {
    const ControlMessage refusal{.kind = ControlKind::refusal,
                                 .error = outcome.error().kind(),
                                 .text = fmt::format("rank {} cannot begin {}: {}", place_.rank,
                                                     call_, printable(outcome.error().message()))};
    outcome = step(std::vector(place_.size, refusal)).error();
  }
  if (outcome.is_err() && !is_called_off_) return fail_here(outcome.error());
  auto closed = close();
  return outcome.is_err() ? outcome : closed;
}

Result<void> Lockstep::agree() {
  if (!has_begun_) BATON_TRY(step(std::vector<ControlMessage>(place_.size)));
  return {};
}

Result<std::vector<std::string>> Lockstep::tell(std::vector<std::string> texts) {
  BATON_TRY(agree());
  std::vector<ControlMessage> messages(place_.size);
  for (int rank = 0; rank < place_.size; ++rank) messages[rank].text = std::move(texts[rank]);
  messages = BATON_TRY(step(std::move(messages)));
  for (int rank = 0; rank < place_.size; ++rank) texts[rank] = std::move(messages[rank].text);
  return texts;
}

Result<std::vector<ControlMessage>> Lockstep::step(std::vector<ControlMessage> messages) {
  const bool is_first = !std::exchange(has_begun_, true);
  const bool is_last = messages.front().kind == ControlKind::closing;
  for (ControlMessage& message : messages) {
    message.from = place_.rank;
    if (is_first && message.kind == ControlKind::step) message.text = call_;
  }
  for (const int rank : other_ranks_) {
    const auto sent = control_->send(rank, std::move(messages[rank]), limit_->left());
    if (sent.is_err()) return fail_here(sent.error());
  }

  const auto is_late = [&](int rank) { return rank != place_.rank && others_[rank].steps.empty(); };
  const auto is_spoilt = [&] { return loss_ && (!is_last || first_spoilt_ <= finished_); };
  while (!is_spoilt() && std::ranges::any_of(other_ranks_, is_late)) {
    if (!BATON_TRY(listen(limit_->left())) && limit_->has_expired()) {
      return fail(limit_->timed_out(place_.name_ranks(is_late) + " in " + call_));
    }
  }
  // A rank that gave up after its last message may have changed what this one was still reading.
  if (is_last) BATON_TRY(catch_up());
  if (is_spoilt()) return fail(*loss_);

  for (const int rank : other_ranks_) {
    messages[rank] = std::move(others_[rank].steps.front());
    others_[rank].steps.pop_front();
  }
  if (is_first) BATON_TRY(compare_calls(messages));
  return messages;
}

Result<void> Lockstep::compare_calls(const std::vector<ControlMessage>& messages) {
  const auto refusal = std::ranges::find(messages, ControlKind::refusal, &ControlMessage::kind);
  const auto odd = std::ranges::find_if(
      messages, [&](const ControlMessage& message) { return message.text != messages[0].text; });
  is_called_off_ = refusal != messages.end() || odd != messages.end();
  if (!is_called_off_) return {};
  if (refusal != messages.end()) return Error(refusal->error, refusal->text);
  return Error(ErrorKind::type_mismatch,
               fmt::format("the ranks disagree: rank 0 called {}, but rank {} called {}",
                           messages[0].text, odd->from, odd->text));
}

Result<void> Lockstep::close() {
  BATON_TRY(step(std::vector(place_.size, ControlMessage{.kind = ControlKind::closing})));
  ++finished_;
  return {};
}

Result<void> Lockstep::await(std::string_view awaited, FunctionRef<Result<bool>()> is_done) {
  constexpr std::chrono::nanoseconds kLongestPause = std::chrono::milliseconds(1);
  const auto start = Clock::now();
  while (!BATON_TRY(is_done())) {
    if (loss_) return fail(*loss_);
    if (limit_->has_expired()) return fail_here(limit_->timed_out(awaited));
    BATON_TRY(
        listen(std::min<std::chrono::nanoseconds>((Clock::now() - start) / 16, kLongestPause)));
  }
  return {};
}

Error Lockstep::explain(const Error& symptom) {
  const auto end = Clock::now() + std::chrono::seconds(2);
  while (!loss_ && !failure_ && !limit_->has_expired() && Clock::now() < end) {
    static_cast<void>(listen(end - Clock::now()));
  }
  return loss_ ? fail(*loss_) : fail_here(symptom);
}

Result<void> Lockstep::offer(const std::string& contact, WaitLimit& limit) {
  fail({ErrorKind::closed, fmt::format("rank {} is regrouping: do so too", place_.rank)});
  const ControlMessage message{.kind = ControlKind::contact, .from = place_.rank, .text = contact};
  for (const int rank : other_ranks_) BATON_TRY(control_->send(rank, message, limit.left()));
  record(message);
  return {};
}

Result<std::vector<std::optional<std::string>>> Lockstep::collect_contacts(WaitLimit& limit) {
  limit_ = &limit;
  const auto is_late = [&](int rank) {
    return others_[rank].contacts.empty() && !others_[rank].is_gone;
  };
  while (!has_any_moved_ && std::ranges::any_of(other_ranks_, is_late)) {
    if (!BATON_TRY(listen(limit.left())) && limit.has_expired()) {
      return limit.timed_out(place_.name_ranks(is_late) + " to regroup");
    }
  }
  // A rank may have gone since it gave its contact.
  BATON_TRY(catch_up());
  std::vector<std::optional<std::string>> contacts(place_.size);
  for (int rank = 0; rank < place_.size && !has_any_moved_; ++rank) {
    if (others_[rank].is_gone) continue;
    contacts[rank] = std::move(others_[rank].contacts.front());
    others_[rank].contacts.pop_front();
  }
  return contacts;
}

Result<void> Lockstep::check_contacts(const std::vector<std::optional<std::string>>& contacts) {
  BATON_TRY(catch_up());
  for (const int rank : other_ranks_) {
    const Other& other = others_[rank];
    if (!contacts[rank] || (!other.is_gone && other.contacts.empty())) continue;
    return Error(ErrorKind::closed, fmt::format("rank {} {} meanwhile: regroup again", rank,
                                                other.is_gone ? "was lost" : "has started afresh"));
  }
  return {};
}

void Lockstep::move_on() {
  if (std::exchange(has_moved_, true)) return;
  announce({.kind = ControlKind::moved, .text = fmt::format("rank {} has regrouped", place_.rank)});
}

Result<void> Lockstep::catch_up() {
  while (BATON_TRY(listen({}))) {
  }
  return {};
}

Result<bool> Lockstep::listen(std::chrono::nanoseconds longest) {
  // While regrouping, the group's earlier failure is not the cause.
  const auto give_up = [&](const Error& error) { return failure_ ? error : fail_here(error); };
  const bool waits = longest.count() > 0;
  auto message = waits ? inbox_.recv(std::min<std::chrono::nanoseconds>(longest, WaitLimit::kSlice))
                       : inbox_.try_recv();
  if (message.is_ok()) {
    record(*std::move(message));
    return true;
  }
  if (message.error().kind() != (waits ? ErrorKind::timed_out : ErrorKind::would_block)) {
    return give_up(message.error());
  }
  if (!waits) return false;
  const auto going_on = limit_->check_interruption();
  if (going_on.is_err()) return give_up(going_on.error());
  return false;
}

void Lockstep::record(ControlMessage message) {
  if (message.from < 0 || message.from >= place_.size) return;
  Other& other = others_[message.from];
  switch (message.kind) {
    case ControlKind::closing:
      ++other.closings;
      [[fallthrough]];
    case ControlKind::step:
    case ControlKind::refusal:
      if (!failure_) other.steps.push_back(std::move(message));
      return;
    case ControlKind::failure:
      return lose(message, message.finished);
    case ControlKind::moved:
      has_any_moved_ = true;
      [[fallthrough]];
    case ControlKind::leaving:
    case ControlKind::death:
      other.is_gone = true;
      return lose(message, message.kind == ControlKind::death ? other.closings : message.finished);
    case ControlKind::contact:
      return other.contacts.push_back(std::move(message.text));
  }
}

void Lockstep::lose(const ControlMessage& message, std::uint64_t finished) {
  if (finished >= first_spoilt_) return;
  first_spoilt_ = finished;
  loss_ = Error(message.error, message.text);
}

Error Lockstep::fail(const Error& error) {
  if (failure_) return *failure_;
  failure_ = error;
  for (Other& other : others_) other.steps.clear();
  announce({.kind = ControlKind::failure, .error = error.kind(), .text = error.message()});
  return error;
}

Error Lockstep::fail_here(const Error& error) {
  return fail(error.context(fmt::format("rank {} gave up {}", place_.rank, call_)));
}

void Lockstep::announce(const ControlMessage& message) {
  // For a link on which another thread is writing.
  constexpr std::chrono::seconds kLongestWait{1};
  for (const int rank : other_ranks_) {
    ControlMessage copy = message;
    copy.from = place_.rank;
    copy.finished = finished_;
    static_cast<void>(control_->send(rank, std::move(copy), kLongestWait));
  }
}

}  // namespace baton::detail::collectives
