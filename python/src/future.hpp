#pragma once

#include <nanobind/nanobind.h>

#include <cstdint>
#include <memory>

#include "actors/src/binding/binding.hpp"

// What `baton.Future` wraps, and how an event loop hears that a wait is over.

namespace baton::python {

namespace nb = nanobind;

/// Python's handle to one. The core must not share a Python object, whose release needs the GIL.
struct ReadyFdHandle {
  ReadyFdHandle() { native->open().unwrap(); }
  std::shared_ptr<detail::ReadyFd> native = std::make_shared<detail::ReadyFd>();
};

/// A reply slot that many may listen to. Every member needs the GIL.
class Slot {
 public:
  enum class Holds : std::uint8_t { payload, down };

  explicit Slot(std::shared_ptr<detail::ReplySlot> slot, Holds holds = Holds::payload) noexcept
      : slot_(std::move(slot)), holds_(holds) {}

  [[nodiscard]] bool is_ready() const { return slot_->is_ready(); }
  void wait(nb::handle timeout) const;
  void give_up() const { slot_->give_up(); }
  void dismiss() const { slot_->dismiss(); }
  [[nodiscard]] const std::shared_ptr<detail::ReplySlot>& native() const noexcept { return slot_; }
  /// For a wait that Python does itself.
  void list_wait(detail::Waiting& waiting) const {
    slot_->list_wait(waiting, detail::Blocks::coroutine);
  }

  /// Once, when it is ready: `(True, reply)`, or `(False, [kind, text, pickle or None])`.
  nb::tuple take();

  /// Calls `call` when it is ready, on any thread and perhaps without the GIL.
  void listen(detail::UniqueFunction<void()> call);

  /// In place of `take`. An exception becomes an error unless the asker `is_python`.
  void forward(detail::Responder responder, bool is_python);

 private:
  struct Listeners;

  Result<void> claim();

  std::shared_ptr<detail::ReplySlot> slot_;
  std::shared_ptr<Listeners> listeners_;
  detail::Generation generation_;
  Holds holds_;
  bool is_taken_ = false;
};

}  // namespace baton::python
