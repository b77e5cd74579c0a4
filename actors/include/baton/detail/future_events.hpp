#pragma once

#include <memory>

#include "baton/detail/envelope.hpp"
#include "baton/detail/selectable.hpp"

namespace baton::detail {

class ReplySlot;

/// What a future keeps for an event loop. It is one null pointer until that is used.
class FutureEvents {
 public:
  using Callback = UniqueFunction<void(Result<EnvelopePtr>)>;

  Result<int> fd(const std::shared_ptr<ReplySlot>& slot);
  /// Takes `slot`, whose reply goes to `callback`.
  void call_back(std::shared_ptr<ReplySlot>& slot, Callback callback);
  /// Cancels `slot`, or the one that `call_back` has taken.
  [[nodiscard]] bool cancel(const std::shared_ptr<ReplySlot>& slot) const;

 private:
  struct State;
  struct Delete {
    void operator()(State* state) const noexcept;
  };

  State& state();

  std::unique_ptr<State, Delete> state_;
};

SelectablePtr selectable_reply(const std::shared_ptr<ReplySlot>& slot);

}  // namespace baton::detail
