// baton/_replay.py wraps these.

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <functional>
#include <memory>

#include "patterns/src/replay/call.hpp"
#include "python/src/bindings.hpp"
#include "python/src/carried.hpp"
#include "python/src/future.hpp"
#include "python/src/gil.hpp"
#include "python/src/payload.hpp"
#include "python/src/payload_forms.hpp"
#include "python/src/tensor_view.hpp"

namespace baton::python {
namespace {

using detail::ReplayCall;

void raise_if_signalled() {
  const WithGil locked;
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
}

/// Ctrl-C ends it. `wait` would make the call again, and so might insert twice.
ReplayCall call_to(const Replay& replay, nb::handle timeout) {
  return {replay, timeout_of(timeout), handles_signals() ? raise_if_signalled : nullptr};
}

template <class Member, class... Args>
auto carry_through(const ReplayCall& call, Member member, Args&&... args) {
  return without_gil([&] { return (call.*member)(std::forward<Args>(args)...); }).unwrap();
}

/// An insert or a sample that is under way, for a thread or a coroutine to take to its end.
struct Turns {
  /// `finish` makes the Python object for the result.
  template <class T, class Finish>
  Turns(detail::ReplayTurns<T> begun, Finish finish) {
    const auto turns = std::make_shared<detail::ReplayTurns<T>>(std::move(begun));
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

Replay open_replay(std::uint64_t capacity, int sampling, double priority_exponent,
                   std::uint64_t min_size, double samples_per_insert, double tolerance,
                   std::optional<int> device, std::optional<std::uint64_t> seed, std::string name) {
  return Replay::create(this_node(),
                        {.capacity = capacity,
                         .sampling = static_cast<Sampling>(sampling),
                         .priority_exponent = priority_exponent,
                         .min_size = min_size,
                         .samples_per_insert = samples_per_insert,
                         .tolerance = tolerance,
                         .device = device ? std::optional(device_at(*device)) : std::nullopt,
                         .seed = seed,
                         .name = std::move(name)})
      .unwrap();
}

/// `patience` is the part of `timeout` for which the snapshots may wait for room in the pool.
Turns insert_records(const Replay& self, nb::handle records, bool is_stacked,
                     std::vector<double> priorities, nb::handle patience, nb::handle timeout) {
  const ReplayCall call = call_to(self, timeout);
  auto [value, moves] = encode_value(records, {.is_stored = true, .timeout = timeout_of(patience)});
  if (is_pickled(value)) {
    throw Error(ErrorKind::type_mismatch,
                "a record is real numbers of up to 64 bits and dense numeric arrays, in plain "
                "dicts, lists, tuples, named "
                "tuples and dataclasses: this one holds something else, which would be pickled");
  }
  drop_labels_of_instances(value);
  return {
      carry_through(call, &ReplayCall::insert, std::move(value), is_stacked, std::move(priorities)),
      [given = std::move(moves)](std::uint64_t key) mutable {
        given.commit();
        return nb::int_(key);
      }};
}

Turns sample_records(const Replay& self, std::uint64_t count, bool as_torch, nb::handle timeout) {
  return {carry_through(call_to(self, timeout), &ReplayCall::sample, count),
          [as_torch](ReplayBatch batch) {
            const nb::object records =
                or_park([&] { return decode(std::move(batch.records), {.as_torch = as_torch}); });
            return nb::make_tuple(records, batch.keys, batch.probabilities);
          }};
}

std::uint64_t set_priorities(const Replay& self, std::vector<std::uint64_t> keys,
                             std::vector<double> priorities, nb::handle timeout) {
  return carry_through(call_to(self, timeout), &ReplayCall::update, std::move(keys),
                       std::move(priorities));
}

void close_replay(const Replay& self, nb::handle timeout) {
  carry_through(call_to(self, timeout), &ReplayCall::close);
}

nb::object replay_stats(const Replay& self, nb::handle timeout) {
  return decode(Value::from(carry_through(call_to(self, timeout), &ReplayCall::stats)).unwrap());
}

}  // namespace

void bind_replay(nb::module_& module) {
  const auto any = nb::arg();
  const auto or_none = nb::arg().none();
  nb::class_<Turns>(module, "Turns")
      .def("awaited", [](const Turns& self) { return self.awaited(); })
      .def("abandon", [](const Turns& self) { self.abandon(); })
      .def("advance", [](const Turns& self) { return self.advance(); });
  carry<Replay>(module, "Replay")
      .def("insert", insert_records, or_none, any, any, or_none, or_none)
      .def("sample", sample_records, any, any, or_none)
      .def("update_priorities", set_priorities, any, any, or_none)
      .def("close", close_replay, or_none)
      .def("stats", replay_stats, or_none);
  module.def("open_replay", open_replay, any, any, any, any, any, any, or_none, or_none, any);
}

}  // namespace baton::python
