// baton/_replay.py wraps these.

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <functional>
#include <memory>
#include <vector>

#include "patterns/src/replay/call.hpp"
#include "python/src/bindings.hpp"
#include "python/src/carried.hpp"
#include "python/src/future.hpp"
#include "python/src/gil.hpp"
#include "python/src/number_lists.hpp"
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

/// An insert or a sample that is under way, for a coroutine to take to its end.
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
                   std::optional<int> device, std::optional<std::uint64_t> seed, std::string name,
                   std::optional<std::uint64_t> max_bytes, std::vector<std::string> varying) {
  return Replay::create(this_node(),
                        {.capacity = capacity,
                         .sampling = static_cast<Sampling>(sampling),
                         .priority_exponent = priority_exponent,
                         .min_size = min_size,
                         .samples_per_insert = samples_per_insert,
                         .tolerance = tolerance,
                         .device = device ? std::optional(device_at(*device)) : std::nullopt,
                         .seed = seed,
                         .name = std::move(name),
                         .max_bytes = max_bytes,
                         .varying = std::move(varying)})
      .unwrap();
}

/// A call that adds records, made ready with the GIL so that it can be sent without.
struct Insertion {
  /// `patience` is how long the snapshots may wait for room in the pool.
  Insertion(nb::handle records, bool stacked, nb::handle given, nb::handle patience)
      : is_stacked(stacked) {
    if (!given.is_none()) priorities = reals_in("priorities", given);
    if (!given.is_none() && priorities.empty()) {
      throw Error(ErrorKind::invalid_argument,
                  "there are no priorities: give one for each record, or None");
    }
    payload = encode_value(records,
                           {.is_stored = true,
                            .packing = stacked ? Packing::of_stacked_records : Packing::of_a_record,
                            .timeout = timeout_of(patience)});
    if (is_pickled(payload.value)) {
      throw Error(ErrorKind::type_mismatch,
                  "a record is real numbers of up to 64 bits, text, bytes and dense numeric "
                  "arrays, in plain "
                  "dicts, lists, tuples, named tuples and dataclasses: this one holds something "
                  "else, which would be pickled");
    }
    drop_labels_of_instances(payload.value);
  }

  auto send(const ReplayCall& call) {
    return call.insert(std::move(payload.value), is_stacked, std::move(priorities)).unwrap();
  }

  bool is_stacked;
  std::vector<double> priorities;
  ValuePayload payload;
};

std::uint64_t insert_records(const Replay& self, nb::handle records, bool is_stacked,
                             nb::handle priorities, nb::handle timeout) {
  const ReplayCall call = call_to(self, timeout);
  Insertion insertion(records, is_stacked, priorities, timeout);
  const auto key = without_gil([&] { return insertion.send(call).finish(); }).unwrap();
  insertion.payload.moves.commit();
  return key;
}

Turns begin_insert(const Replay& self, nb::handle records, bool is_stacked, nb::handle priorities,
                   nb::handle patience, nb::handle timeout) {
  const ReplayCall call = call_to(self, timeout);
  Insertion insertion(records, is_stacked, priorities, patience);
  return {without_gil([&] { return insertion.send(call); }),
          [given = std::move(insertion.payload.moves)](std::uint64_t key) mutable {
            given.commit();
            return nb::int_(key);
          }};
}

template <class Number>
nb::bytearray bytearray_of(const std::vector<Number>& numbers) {
  return nb::bytearray(numbers.data(), numbers.size() * sizeof(Number));
}

/// The records, and the bytes of the keys and of the probabilities.
nb::tuple batch_parts(ReplayBatch batch, bool as_torch) {
  const nb::object records =
      or_park([&] { return decode(std::move(batch.records), {.as_torch = as_torch}); });
  return nb::make_tuple(records, bytearray_of(batch.keys), bytearray_of(batch.probabilities));
}

nb::tuple sample_records(const Replay& self, std::uint64_t count, bool as_torch,
                         nb::handle timeout) {
  const ReplayCall call = call_to(self, timeout);
  return batch_parts(without_gil([&] { return call.sample(count).unwrap().finish(); }).unwrap(),
                     as_torch);
}

Turns begin_sample(const Replay& self, std::uint64_t count, bool as_torch, nb::handle timeout) {
  return {carry_through(call_to(self, timeout), &ReplayCall::sample, count),
          [as_torch](ReplayBatch batch) { return batch_parts(std::move(batch), as_torch); }};
}

std::uint64_t set_priorities(const Replay& self, nb::handle keys, nb::handle priorities,
                             nb::handle timeout) {
  auto counts = counts_in("keys", keys);
  auto reals = reals_in("priorities", priorities);
  return carry_through(call_to(self, timeout), &ReplayCall::update, std::move(counts),
                       std::move(reals));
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
      .def("insert", insert_records, or_none, any, or_none, or_none)
      .def("begin_insert", begin_insert, or_none, any, or_none, or_none, or_none)
      .def("sample", sample_records, any, any, or_none)
      .def("begin_sample", begin_sample, any, any, or_none)
      .def("update_priorities", set_priorities, or_none, or_none, or_none)
      .def("close", close_replay, or_none)
      .def("stats", replay_stats, or_none);
  module.def("open_replay", open_replay, any, any, any, any, any, any, or_none, or_none, any,
             or_none, any);
}

}  // namespace baton::python
