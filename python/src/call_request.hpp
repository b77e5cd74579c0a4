#pragma once

#include <nanobind/nanobind.h>

#include <memory>
#include <string>
#include <string_view>

#include "actors/src/binding/binding.hpp"

namespace baton::python {

namespace nb = nanobind;

/// The duty to answer a message that has arrived, if it was asked. It needs the GIL.
class Request {
 public:
  /// Unless it `is_call`, the message came by wire name, and its asker may not be Python. `method`
  /// has to last until `detach`.
  Request(std::string_view method, detail::Responder responder, bool is_call) noexcept
      : method_(method), responder_(std::move(responder)), is_call_(is_call) {}

  [[nodiscard]] bool is_asker_gone() const { return responder_.is_asker_gone(); }
  /// Both are as `Responder`'s.
  [[nodiscard]] bool is_cancelled() const { return responder_.is_cancelled(); }
  void on_cancel(detail::UniqueFunction<void()> call) const {
    responder_.on_cancel(std::move(call));
  }

  /// Replies with `object`, or if that is a future, with what it comes to hold.
  void answer(nb::handle object);
  /// `failure` is `(kind, text, pickle or None)`. The pickle is the exception, for Python's askers.
  void fail(nb::handle failure);

  /// A promise of `actor`'s. This one is left with nobody to answer.
  Request detach(detail::Actor& actor);
  detail::Responder release() noexcept { return std::move(responder_); }

 private:
  struct Told {
    std::shared_ptr<detail::Target> actor;
    std::string description;
  };

  void reply(nb::handle object);

  detail::OpenReply promise_;  // First, so that it outlasts the responder.
  std::string_view method_;
  detail::Responder responder_;
  std::unique_ptr<Told> told_;  // For a promise that answers a tell.
  bool is_call_;
};

}  // namespace baton::python
