#pragma once

#include <functional>
#include <memory>

#include "baton/detail/behavior.hpp"
#include "python/src/errors.hpp"
#include "python/src/gil.hpp"

// How Python objects run as actors. Each is driven through a *runner* of baton/_runner.py.

namespace baton::python {

using BehaviorPtr = std::unique_ptr<detail::Behavior>;

BehaviorPtr actor_behavior(Held runner);
/// `role` is the number of a `Stage::Role`.
Result<BehaviorPtr> stage_behavior(Held runner, int role);

/// Runs `body` with the GIL, and gives what it throws as an error with the traceback.
template <class Body>
auto attempt(Body body, Error (*describe)(nb::handle) = to_error) -> Result<decltype(body())> {
  const WithGil gil;
  try {
    if constexpr (std::is_void_v<decltype(body())>) {
      body();
      return {};
    } else {
      return body();
    }
  } catch (const nb::python_error& error) {
    return describe(error.value());
  } catch (const Error& error) {
    return error;
  }
}

/// Runs `body` with the GIL. What Python raises is logged with its traceback, and thrown as an
/// error of one line, which ends the actor that called.
void run_or_fail(detail::FunctionRef<void()> body);

/// Does with `error` what `run_or_fail` does. It needs the GIL.
[[noreturn]] void fail_actor(const nb::python_error& error);

/// What calls `callback` with each event, as `run_or_fail` does. Empty for `None`.
template <class Event>
std::function<void(const Event&)> callback_of(nb::handle callback,
                                              nb::object (*convert)(const Event&)) {
  if (callback.is_none()) return nullptr;
  return [held = Held(callback), convert](const Event& event) {
    run_or_fail([&] { call(held.get(), convert(event)); });
  };
}

}  // namespace baton::python
