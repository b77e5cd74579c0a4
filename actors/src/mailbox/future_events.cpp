// What an event loop needs of a future: a callback, a descriptor, and a place in a `select`.

#include "actors/src/mailbox/reply_slot.hpp"
#include "actors/src/runtime/ready_fd.hpp"
#include "baton/future.hpp"

namespace baton::detail {

struct FutureEvents::State {
  Generation generation;
  std::shared_ptr<ReadyFd> fd;
  std::weak_ptr<ReplySlot> handed_over;  // To a callback.
};

namespace {

/// Whether no node is left to complete it, or to call back.
bool has_no_node(const ReplySlot* slot) {
  return slot == nullptr || slot->source() == nullptr || slot->source()->inherited();
}

class SelectableReply final : public Selectable {
 public:
  explicit SelectableReply(std::shared_ptr<ReplySlot> slot) noexcept : slot_(std::move(slot)) {}

  [[nodiscard]] Runtime* runtime() const override {
    return has_no_node(slot_.get()) ? nullptr : &slot_->source()->runtime();
  }
  [[nodiscard]] bool is_ready() override { return slot_->is_ready(); }
  [[nodiscard]] bool is_single() const override { return true; }
  void add_waker(const std::shared_ptr<Waker>& waker) override { slot_->add_waker(waker); }
  void remove_waker(const Waker& waker) override {
    if (!has_no_node(slot_.get())) slot_->remove_waker(waker);
  }

 private:
  std::shared_ptr<ReplySlot> slot_;
};

}  // namespace

SelectablePtr selectable_reply(const std::shared_ptr<ReplySlot>& slot) {
  return slot ? std::make_shared<SelectableReply>(slot) : nullptr;
}

void FutureEvents::Delete::operator()(State* state) const noexcept {
  const std::unique_ptr<State> owned(state);
  if (state->fd && !state->generation.inherited()) state->fd->close();
}

FutureEvents::State& FutureEvents::state() {
  if (!state_) state_.reset(std::make_unique<State>().release());
  return *state_;
}

Result<int> FutureEvents::fd(const std::shared_ptr<ReplySlot>& slot) {
  State& self = state();
  if (self.generation.inherited()) return Generation::error();
  if (self.fd) return self.fd->open();
  auto made = std::make_shared<ReadyFd>();
  const int number = BATON_TRY(made->open());
  if (!is_ready(slot.get())) slot->add_waker(made);
  if (is_ready(slot.get())) made->wake();
  self.fd = std::move(made);
  return number;
}

void FutureEvents::call_back(std::shared_ptr<ReplySlot>& slot, Callback callback) {
  if (has_no_node(slot.get())) return callback(await_reply(slot, Timeout::never()));
  CallbackThread& thread = slot->source()->runtime().callbacks();
  if (auto started = thread.start(); started.is_err()) {
    return callback(started.error().context("cannot call back"));
  }
  const auto taken = std::exchange(slot, nullptr);
  state().handed_over = taken;
  // The reply is taken at once, so that a shutdown does not call its failure unread.
  taken->on_ready([taken, &thread, call = std::move(callback)]() mutable {
    thread.post(
        [reply = taken->take(), then = std::move(call)]() mutable { then(std::move(reply)); });
  });
}

bool FutureEvents::cancel(const std::shared_ptr<ReplySlot>& slot) const {
  return detail::cancel(slot || !state_ ? slot : state_->handed_over.lock());
}

}  // namespace baton::detail
