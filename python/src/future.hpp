#pragma once

#include <nanobind/nanobind.h>

#include <cstdint>
#include <memory>

#include "actors/src/binding/binding.hpp"

// The state of a `baton.Future`. A bound function that takes or gives a `Slot` takes or gives that.

namespace baton::python {

namespace nb = nanobind;

class SharedReply;

/// What to call when a reply is ready. It is thread-safe, and needs no GIL.
class ReplyListeners {
 public:
  /// Calls `call` when the reply is ready, or at once. `key` is for the next two.
  void add(const void* key, detail::UniqueFunction<void()> call);
  [[nodiscard]] bool has(const void* key);
  void remove(const void* key);
  void call_all();

 private:
  struct Listener {
    const void* key;
    detail::UniqueFunction<void()> call;
  };

  std::mutex mutex_;
  std::vector<Listener> calls_;
  bool are_called_ = false;
};

/// A reply slot that many may listen to and read. Every member needs the GIL.
class Slot {
 public:
  enum class Holds : std::uint8_t { payload, down };

  explicit Slot(std::shared_ptr<detail::ReplySlot> slot, Holds holds = Holds::payload) noexcept
      : slot_(std::move(slot)), holds_(holds) {}

  [[nodiscard]] bool is_ready() const { return slot_->is_ready(); }
  [[nodiscard]] const std::shared_ptr<detail::ReplySlot>& native() const noexcept { return slot_; }
  [[nodiscard]] Holds holds() const noexcept { return holds_; }

  /// Waits until there is an `outcome`. It throws if the wait ends first, and to the one caller
  /// that fails to decode the reply.
  void settle(nb::handle timeout);
  /// The reply if it `has_succeeded`, and else `(kind, text, pickle or None)`. Invalid until then.
  [[nodiscard]] nb::handle outcome() const noexcept { return outcome_; }
  [[nodiscard]] bool has_succeeded() const noexcept { return has_succeeded_; }
  [[nodiscard]] PyObject* release_outcome() noexcept { return outcome_.release().ptr(); }

  /// Calls `call` when it is ready, on any thread and perhaps without the GIL.
  void listen(detail::UniqueFunction<void()> call, const void* key = nullptr);
  /// Null until `listen`, which passes `key` on to it.
  [[nodiscard]] const std::shared_ptr<ReplyListeners>& listeners() const noexcept {
    return listeners_;
  }

  /// The reply, for calls that have the future as an argument. Null if it has been taken.
  [[nodiscard]] std::shared_ptr<SharedReply> share();

  /// In place of `settle`. An exception becomes an error unless the asker `is_python`.
  void forward(detail::Responder responder, bool is_python);

 private:
  struct Decoding;

  Result<void> claim();
  Result<void> take();
  void await_decoding();

  std::shared_ptr<detail::ReplySlot> slot_;
  std::shared_ptr<ReplyListeners> listeners_;
  std::shared_ptr<SharedReply> shared_;
  std::shared_ptr<Decoding> decoding_;  // Only while a second thread waits for the first's.
  nb::object outcome_;
  detail::Generation generation_;
  Holds holds_;
  bool is_taken_ = false;
  bool is_decoding_ = false;
  bool has_succeeded_ = false;
};

/// A new `baton.Future`.
nb::object to_future(Slot slot);
/// Null unless `object` is a future.
Slot* slot_in(nb::handle object) noexcept;

}  // namespace baton::python

// NOLINTBEGIN(readability-identifier-naming): the names are nanobind's.
template <>
struct nanobind::detail::type_caster<baton::python::Slot> {
  using Value = baton::python::Slot;
  static constexpr auto Name = const_name("baton.Future");
  template <class>
  using Cast = Value&;

  bool from_python(handle source, std::uint32_t /*flags*/, cleanup_list* /*cleanup*/) noexcept {
    value = baton::python::slot_in(source);
    return value != nullptr;
  }
  static handle from_cpp(Value slot, rv_policy /*policy*/, cleanup_list* /*cleanup*/) noexcept {
    try {
      return baton::python::to_future(std::move(slot)).release();
    } catch (python_error& error) {
      error.restore();
      return {};
    }
  }
  template <class>
  static constexpr bool can_cast() {
    return true;
  }
  explicit operator Value&() const { return *value; }

  Value* value = nullptr;
};
// NOLINTEND(readability-identifier-naming)
