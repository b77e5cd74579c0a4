#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "patterns/src/replay/call.hpp"
#include "python/src/future.hpp"
#include "python/src/gil.hpp"
#include "python/src/payload.hpp"

// What the bindings of a replay and of its writers have in common.

namespace baton::python {

/// Ctrl-C ends it. `wait` would make the call again, and so might insert twice.
detail::ReplayCall call_to(const Replay& replay, nb::handle timeout);

/// An insert, an append or a sample that is under way, for a coroutine to take to its end.
struct Turns {
  /// `finish` makes the Python object for the result.
  template <class Begun, class Finish>
  Turns(Begun begun, Finish finish) {
    const auto turns = std::make_shared<Begun>(std::move(begun));
    awaited = [turns] { return Slot(turns->awaited()); };
    abandon = [turns] { without_gil([&] { turns->abandon(); }); };
    advance = [turns, convert = std::move(finish)]() mutable -> nb::object {
      auto done = without_gil([&] { return turns->advance(); }).unwrap();
      if (!done) return nb::none();
      return convert(*std::move(done));
    };
  }

  std::function<Slot()> awaited;
  std::function<void()> abandon;
  std::function<nb::object()> advance;
};

/// What a call adds to a replay, made ready with the GIL so that it can be sent without.
struct Insertion {
  /// `patience` is how long the snapshots may wait for room in the pool.
  Insertion(nb::handle records, bool is_stacked, nb::handle given, nb::handle patience);

  /// For `Turns`: takes the arrays that were moved from their sender, and gives the key.
  auto committer() {
    return [given = std::move(payload.moves)](std::uint64_t key) mutable {
      given.commit();
      return nb::int_(key);
    };
  }

  std::vector<double> priorities;
  ValuePayload payload;
};

void bind_episodes(nb::module_& module);

}  // namespace baton::python
