#include "patterns/src/collectives/roll.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "baton/detail/text.hpp"

namespace baton::detail::collectives {

Roll::Roll(Place place, Receiver<Note> inbox, std::unique_ptr<Post> post)
    : place_(place),
      other_ranks_(place.others()),
      inbox_(std::move(inbox)),
      post_(std::move(post)),
      others_(place.size) {}

Roll::~Roll() {
  announce(
      {.kind = NoteKind::leaving, .text = fmt::format("rank {} has left the group", place_.rank)});
}

Result<void> Roll::conduct(std::string call, Patience& patience, FunctionRef<Result<void>()> body) {
  if (failure_) return *failure_;
  call_ = std::move(call);
  patience_ = &patience;
  has_begun_ = false;
  is_called_off_ = false;

  auto outcome = body();
  if (outcome.is_ok()) {
    outcome = agree();
  } else if (!has_begun_ && !failure_) {
    const Note refusal{.kind = NoteKind::refusal,
                       .error = outcome.error().kind(),
                       .text = fmt::format("rank {} cannot begin {}: {}", place_.rank, call_,
                                           printable(outcome.error().message()))};
    outcome = step(std::vector(place_.size, refusal)).error();
  }
  if (outcome.is_err() && !is_called_off_) return fail_here(outcome.error());
  auto closed = close();
  return outcome.is_err() ? outcome : closed;
}

Result<void> Roll::agree() {
  if (!has_begun_) BATON_TRY(step(std::vector<Note>(place_.size)));
  return {};
}

Result<std::vector<Tensor>> Roll::lend(std::vector<Tensor> pieces) {
  std::vector<Note> notes(place_.size);
  for (int rank = 0; rank < place_.size; ++rank) notes[rank].piece = std::move(pieces[rank]);
  notes = BATON_TRY(step(std::move(notes)));
  for (int rank = 0; rank < place_.size; ++rank) pieces[rank] = std::move(notes[rank].piece);
  return pieces;
}

Result<std::vector<std::string>> Roll::tell(std::vector<std::string> texts) {
  BATON_TRY(agree());
  std::vector<Note> notes(place_.size);
  for (int rank = 0; rank < place_.size; ++rank) notes[rank].text = std::move(texts[rank]);
  notes = BATON_TRY(step(std::move(notes)));
  for (int rank = 0; rank < place_.size; ++rank) texts[rank] = std::move(notes[rank].text);
  return texts;
}

Result<std::vector<Note>> Roll::step(std::vector<Note> notes) {
  const bool is_first = !std::exchange(has_begun_, true);
  const bool is_last = notes.front().kind == NoteKind::closing;
  for (Note& note : notes) {
    note.from = place_.rank;
    if (is_first && note.kind == NoteKind::step) note.text = call_;
  }
  for (const int rank : other_ranks_) {
    const auto sent = post_->send(rank, std::move(notes[rank]), patience_->left());
    if (sent.is_err()) return fail_here(sent.error());
  }

  const auto is_late = [&](int rank) { return rank != place_.rank && others_[rank].steps.empty(); };
  const auto is_spoilt = [&] { return loss_ && (!is_last || first_spoilt_ <= finished_); };
  while (!is_spoilt() && std::ranges::any_of(other_ranks_, is_late)) {
    if (!BATON_TRY(listen(patience_->left())) && patience_->is_spent()) {
      return fail(patience_->timed_out(place_.name_ranks(is_late) + " in " + call_));
    }
  }
  // A rank that gave up after its last note may have changed what this one was still reading.
  if (is_last) BATON_TRY(catch_up());
  if (is_spoilt()) return fail(*loss_);

  for (const int rank : other_ranks_) {
    notes[rank] = std::move(others_[rank].steps.front());
    others_[rank].steps.pop_front();
  }
  if (is_first) BATON_TRY(compare_calls(notes));
  return notes;
}

Result<void> Roll::compare_calls(const std::vector<Note>& notes) {
  const auto refusal = std::ranges::find(notes, NoteKind::refusal, &Note::kind);
  const auto odd =
      std::ranges::find_if(notes, [&](const Note& note) { return note.text != notes[0].text; });
  is_called_off_ = refusal != notes.end() || odd != notes.end();
  if (!is_called_off_) return {};
  if (refusal != notes.end()) return Error(refusal->error, refusal->text);
  return Error(ErrorKind::type_mismatch,
               fmt::format("the ranks disagree: rank 0 called {}, but rank {} called {}",
                           notes[0].text, odd->from, odd->text));
}

Result<void> Roll::close() {
  BATON_TRY(step(std::vector(place_.size, Note{.kind = NoteKind::closing})));
  ++finished_;
  return {};
}

Result<void> Roll::await(std::string_view awaited, FunctionRef<Result<bool>()> is_done) {
  constexpr std::chrono::nanoseconds kLongestPause = std::chrono::milliseconds(1);
  const auto start = Clock::now();
  while (!BATON_TRY(is_done())) {
    if (loss_) return fail(*loss_);
    if (patience_->is_spent()) return fail_here(patience_->timed_out(awaited));
    BATON_TRY(
        listen(std::min<std::chrono::nanoseconds>((Clock::now() - start) / 16, kLongestPause)));
  }
  return {};
}

Error Roll::explain(const Error& symptom) {
  const auto end = Clock::now() + std::chrono::seconds(2);
  while (!loss_ && !failure_ && !patience_->is_spent() && Clock::now() < end) {
    static_cast<void>(listen(end - Clock::now()));
  }
  return loss_ ? fail(*loss_) : fail_here(symptom);
}

Result<void> Roll::offer(const std::string& card, Patience& patience) {
  fail({ErrorKind::closed, fmt::format("rank {} is regrouping: do so too", place_.rank)});
  const Note note{.kind = NoteKind::card, .from = place_.rank, .text = card};
  for (const int rank : other_ranks_) BATON_TRY(post_->send(rank, note, patience.left()));
  file(note);
  return {};
}

Result<std::vector<std::optional<std::string>>> Roll::collect_cards(Patience& patience) {
  patience_ = &patience;
  const auto is_late = [&](int rank) {
    return others_[rank].cards.empty() && !others_[rank].is_gone;
  };
  while (!has_any_moved_ && std::ranges::any_of(other_ranks_, is_late)) {
    if (!BATON_TRY(listen(patience.left())) && patience.is_spent()) {
      return patience.timed_out(place_.name_ranks(is_late) + " to regroup");
    }
  }
  // A rank may have gone since it gave its card.
  BATON_TRY(catch_up());
  std::vector<std::optional<std::string>> cards(place_.size);
  for (int rank = 0; rank < place_.size && !has_any_moved_; ++rank) {
    if (others_[rank].is_gone) continue;
    cards[rank] = std::move(others_[rank].cards.front());
    others_[rank].cards.pop_front();
  }
  return cards;
}

Result<void> Roll::check_cards(const std::vector<std::optional<std::string>>& cards) {
  BATON_TRY(catch_up());
  for (const int rank : other_ranks_) {
    const Other& other = others_[rank];
    if (!cards[rank] || (!other.is_gone && other.cards.empty())) continue;
    return Error(ErrorKind::closed, fmt::format("rank {} {} meanwhile: regroup again", rank,
                                                other.is_gone ? "was lost" : "has started afresh"));
  }
  return {};
}

void Roll::move_on() {
  if (std::exchange(has_moved_, true)) return;
  announce({.kind = NoteKind::moved, .text = fmt::format("rank {} has regrouped", place_.rank)});
}

Result<void> Roll::catch_up() {
  while (BATON_TRY(listen({}))) {
  }
  return {};
}

Result<bool> Roll::listen(std::chrono::nanoseconds longest) {
  // While regrouping, the group's earlier failure is not the cause.
  const auto give_up = [&](const Error& error) { return failure_ ? error : fail_here(error); };
  const bool waits = longest.count() > 0;
  auto note = waits ? inbox_.recv(std::min<std::chrono::nanoseconds>(longest, Patience::kSlice))
                    : inbox_.try_recv();
  if (note.is_ok()) {
    file(*std::move(note));
    return true;
  }
  if (note.error().kind() != (waits ? ErrorKind::timed_out : ErrorKind::would_block)) {
    return give_up(note.error());
  }
  if (!waits) return false;
  const auto going_on = patience_->check_interruption();
  if (going_on.is_err()) return give_up(going_on.error());
  return false;
}

void Roll::file(Note note) {
  if (note.from < 0 || note.from >= place_.size) return;
  Other& other = others_[note.from];
  switch (note.kind) {
    case NoteKind::closing:
      ++other.closings;
      [[fallthrough]];
    case NoteKind::step:
    case NoteKind::refusal:
      if (!failure_) other.steps.push_back(std::move(note));
      return;
    case NoteKind::failure:
      return lose(note, note.finished);
    case NoteKind::moved:
      has_any_moved_ = true;
      [[fallthrough]];
    case NoteKind::leaving:
    case NoteKind::death:
      other.is_gone = true;
      return lose(note, note.kind == NoteKind::death ? other.closings : note.finished);
    case NoteKind::card:
      return other.cards.push_back(std::move(note.text));
  }
}

void Roll::lose(const Note& note, std::uint64_t finished) {
  if (finished >= first_spoilt_) return;
  first_spoilt_ = finished;
  loss_ = Error(note.error, note.text);
}

Error Roll::fail(const Error& error) {
  if (failure_) return *failure_;
  failure_ = error;
  for (Other& other : others_) other.steps.clear();
  announce({.kind = NoteKind::failure, .error = error.kind(), .text = error.message()});
  return error;
}

Error Roll::fail_here(const Error& error) {
  return fail(error.context(fmt::format("rank {} gave up {}", place_.rank, call_)));
}

void Roll::announce(const Note& note) {
  // For a link on which another thread is writing.
  constexpr std::chrono::seconds kLongestWait{1};
  for (const int rank : other_ranks_) {
    Note copy = note;
    copy.from = place_.rank;
    copy.finished = finished_;
    static_cast<void>(post_->send(rank, std::move(copy), kLongestWait));
  }
}

}  // namespace baton::detail::collectives
