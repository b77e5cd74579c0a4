// baton/_replay.py wraps these.

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <memory>
#include <vector>

#include "patterns/src/replay/call.hpp"
#include "python/src/bindings.hpp"
#include "python/src/carried.hpp"
#include "python/src/future.hpp"
#include "python/src/gil.hpp"
#include "python/src/number_lists.hpp"
#include "python/src/payload.hpp"
#include "python/src/replay_calls.hpp"
#include "python/src/tensor_view.hpp"

namespace baton::python {
namespace {

using detail::ReplayCall;

template <class Member, class... Args>
auto carry_through(const ReplayCall& call, Member member, Args&&... args) {
  return without_gil([&] { return (call.*member)(std::forward<Args>(args)...); }).unwrap();
}

void make_replay_options(ReplayOptions* self, std::uint64_t capacity, int sampling,
                         double priority_exponent, std::uint64_t min_size,
                         double samples_per_insert, double tolerance, std::optional<int> device,
                         std::optional<std::uint64_t> seed, std::string name,
                         std::optional<std::uint64_t> max_bytes, std::vector<std::string> varying,
                         std::optional<Episodes> episodes) {
  std::construct_at(
      self, ReplayOptions{.capacity = capacity,
                          .sampling = static_cast<Sampling>(sampling),
                          .priority_exponent = priority_exponent,
                          .min_size = min_size,
                          .samples_per_insert = samples_per_insert,
                          .tolerance = tolerance,
                          .device = device ? std::optional(device_at(*device)) : std::nullopt,
                          .seed = seed,
                          .name = std::move(name),
                          .max_bytes = max_bytes,
                          .varying = std::move(varying),
                          .episodes = std::move(episodes)});
}

Replay open_replay(const ReplayOptions& options) {
  return Replay::create(this_node(), options).unwrap();
}

auto send_insert(const ReplayCall& call, Insertion& insertion, bool is_stacked) {
  return call
      .insert(std::move(insertion.payload.value), is_stacked, std::move(insertion.priorities))
      .unwrap();
}

std::uint64_t insert_records(const Replay& self, nb::handle records, bool is_stacked,
                             nb::handle priorities, nb::handle timeout) {
  const ReplayCall call = call_to(self, timeout);
  Insertion insertion(records, is_stacked, priorities, timeout);
  const auto key =
      without_gil([&] { return send_insert(call, insertion, is_stacked).finish(); }).unwrap();
  insertion.payload.moves.commit();
  return key;
}

Turns begin_insert(const Replay& self, nb::handle records, bool is_stacked, nb::handle priorities,
                   nb::handle patience, nb::handle timeout) {
  const ReplayCall call = call_to(self, timeout);
  Insertion insertion(records, is_stacked, priorities, patience);
  return {without_gil([&] { return send_insert(call, insertion, is_stacked); }),
          insertion.committer()};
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
  bind_episodes(module);
  nb::class_<ReplayOptions>(module, "ReplayOptions")
      .def("__init__", make_replay_options, any, any, any, any, any, any, or_none, or_none, any,
           or_none, any, or_none);
  module.def("open_replay", open_replay);
}

}  // namespace baton::python
