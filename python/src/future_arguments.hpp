#pragma once

#include <nanobind/nanobind.h>

#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <string_view>
#include <vector>

#include "python/src/future.hpp"
#include "python/src/messages.hpp"
#include "python/src/payload.hpp"

// Futures as arguments. A call is encoded at once, with a numbered place for each future. The
// replies are copied into those places in their encoded form, so their arrays stay handles.

namespace baton::python {

/// The reply of a future that has been an argument, for any number of readers. Its arrays are
/// frozen, and each reader's writes go to pages of its own. It is thread-safe, and needs no GIL.
class SharedReply {
 public:
  using Reply = detail::TypedEnvelope<Encoded>;

  explicit SharedReply(std::shared_ptr<detail::ReplySlot> slot) noexcept : slot_(std::move(slot)) {}

  /// As `ReplySlot::take`, any number of times.
  Result<std::unique_ptr<Reply>> copy();

 private:
  Result<Encoded> take();

  std::mutex mutex_;
  std::shared_ptr<detail::ReplySlot> slot_;
  std::optional<Result<Encoded>> reply_;
  std::optional<Error> failure_;
};

/// What is encoded in the place of a future: the number of its reply, or the reply itself.
struct FuturePlace {
  std::size_t number = 0;
  std::shared_ptr<const Encoded> reply;

  void write(const detail::Writer& writer) const;
};

/// The futures among the arguments of one call. All of it needs the GIL.
class FutureArguments {
 public:
  /// `content` is `[kwargs or None, *args]` if it `is_call`, and else the one argument.
  static bool are_in(nb::handle content, bool is_call) noexcept {
    if (!is_call || !PyList_CheckExact(content.ptr())) return slot_in(content) != nullptr;
    PyObject* const* const items = PySequence_Fast_ITEMS(content.ptr());
    for (Py_ssize_t at = PyList_GET_SIZE(content.ptr()) - 1; at > 0; --at) {
      if (slot_in(items[at]) != nullptr) return true;
    }
    return PyList_GET_SIZE(content.ptr()) != 0 && items[0] != Py_None && are_among(items[0]);
  }

  FutureArguments(detail::StrongRefPtr to, nb::handle content, bool is_call);

  /// As it was given, with a `FuturePlace` for each future, or its value if that has been read.
  [[nodiscard]] nb::handle content() const noexcept { return content_; }

  /// The `DependentCall` for `content` in its encoded form. `enclose` makes the real envelope.
  detail::EnvelopePtr make_call(Encoded content,
                                detail::UniqueFunction<detail::EnvelopePtr(Encoded)> enclose);

 private:
  struct Input {
    nb::object future;
    std::shared_ptr<SharedReply> reply;
  };

  static bool are_among(PyObject* keywords) noexcept;
  nb::object replace(nb::handle argument);

  detail::StrongRefPtr to_;
  std::vector<Input> inputs_;
  nb::object content_;
};

}  // namespace baton::python
