// baton/_episodes.py wraps these.

#include <nanobind/stl/map.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <memory>
#include <utility>
#include <vector>

#include "patterns/src/replay/appending.hpp"
#include "python/src/replay_calls.hpp"

namespace baton::python {
namespace {

using detail::replay::Appending;

/// Each is an environment, and whether its episode is terminated.
using EpisodeEnds = std::vector<std::pair<std::uint64_t, bool>>;

struct WriterCursors {
  WriterCursors(const std::vector<std::uint64_t>& steps, bool is_vector)
      : cursors(detail::replay::Cursors::create(steps, is_vector).unwrap()) {}

  /// Before the records are encoded, so that an end counts even if that fails.
  [[nodiscard]] Appending begin(std::vector<std::uint64_t> stepping,
                                const EpisodeEnds& given) const {
    std::vector<EpisodeEnd> ends;
    for (const auto& [environment, is_terminated] : given) {
      ends.push_back({.environment = environment,
                      .ending = is_terminated ? Ending::terminated : Ending::truncated});
    }
    return Appending::begin(cursors, std::move(stepping), ends).unwrap();
  }

  std::shared_ptr<detail::replay::Cursors> cursors;
};

void make_episodes(Episodes* self, std::map<std::string, std::uint64_t> stack,
                   std::vector<std::string> next, std::uint64_t n_steps, double discount,
                   std::string reward, int padding, std::uint64_t sequence_length,
                   std::uint64_t stride, bool pad_sequences) {
  std::construct_at(self, Episodes{.stack = std::move(stack),
                                   .next = std::move(next),
                                   .n_steps = n_steps,
                                   .discount = discount,
                                   .reward = std::move(reward),
                                   .padding = static_cast<StackPadding>(padding),
                                   .sequence_length = sequence_length,
                                   .stride = stride,
                                   .pad_sequences = pad_sequences});
}

void send_append(const detail::ReplayCall& call, Appending& appending, Insertion& insertion,
                 bool is_stacked) {
  appending
      .send(call, std::move(insertion.payload.value), is_stacked, std::move(insertion.priorities))
      .unwrap();
}

std::uint64_t append_steps(const WriterCursors& self, const Replay& replay, nb::handle records,
                           bool is_stacked, std::vector<std::uint64_t> stepping,
                           const EpisodeEnds& ends, nb::handle priorities, nb::handle timeout) {
  Appending appending = self.begin(std::move(stepping), ends);
  const detail::ReplayCall call = call_to(replay, timeout);
  Insertion insertion(records, is_stacked, priorities, timeout);
  const auto key = without_gil([&] {
                     send_append(call, appending, insertion, is_stacked);
                     return appending.finish();
                   }).unwrap();
  insertion.payload.moves.commit();
  return key;
}

Turns begin_append(const WriterCursors& self, const Replay& replay, nb::handle records,
                   bool is_stacked, std::vector<std::uint64_t> stepping, const EpisodeEnds& ends,
                   nb::handle priorities, nb::handle patience, nb::handle timeout) {
  Appending appending = self.begin(std::move(stepping), ends);
  const detail::ReplayCall call = call_to(replay, timeout);
  Insertion insertion(records, is_stacked, priorities, patience);
  without_gil([&] { send_append(call, appending, insertion, is_stacked); });
  return {std::move(appending), insertion.committer()};
}

}  // namespace

void bind_episodes(nb::module_& module) {
  const auto any = nb::arg();
  const auto or_none = nb::arg().none();
  nb::class_<Episodes>(module, "Episodes").def("__init__", make_episodes);
  nb::class_<WriterCursors>(module, "Cursors")
      .def(nb::init<const std::vector<std::uint64_t>&, bool>())
      .def("steps", [](const WriterCursors& self) { return self.cursors->steps(); })
      .def("abandon",
           [](const WriterCursors& self, const std::vector<std::uint64_t>& environments) {
             self.cursors->abandon(environments).unwrap();
           })
      .def("append", append_steps, any, any, any, any, any, or_none, or_none)
      .def("begin_append", begin_append, any, any, any, any, any, or_none, or_none, or_none);
}

}  // namespace baton::python
