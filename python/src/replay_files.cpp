// baton/_replay_files.py wraps these.

#include <nanobind/stl/optional.h>

#include "baton/supervisor.hpp"
#include "patterns/src/replay/loading.hpp"
#include "patterns/src/replay/supervised_table.hpp"
#include "patterns/src/replay/table.hpp"
#include "python/src/bindings.hpp"
#include "python/src/blueprint.hpp"
#include "python/src/future.hpp"
#include "python/src/gil.hpp"
#include "python/src/node.hpp"
#include "python/src/tensor_view.hpp"

namespace baton::python {
namespace {

Slot begin_replay_save(const Replay& replay, const nb::bytes& path, nb::handle timeout) {
  const std::string name = from_bytes(path);
  const Timeout limit = timeout_of(timeout);
  auto done = without_gil([&] { return replay.save_async(name, limit); }).unwrap();
  return Slot(detail::FutureAccess::slot(done));
}

/// The replay, and the future of its records.
nb::tuple begin_replay_load(const nb::bytes& path, std::optional<int> device) {
  const auto node = this_node();
  const std::string name = from_bytes(path);
  const auto place = device ? std::optional(device_at(*device)) : std::nullopt;
  auto [replay, done] =
      without_gil([&] { return detail::replay::start_load(node, name, place); }).unwrap();
  return nb::make_tuple(std::move(replay), Slot(detail::FutureAccess::slot(done)));
}

Replay supervise_replay(const Owned<Supervisor>& supervisor, const ReplayOptions& options,
                        const nb::bytes& path, nb::handle save_every, const BlueprintHandle& host,
                        int restart) {
  return wait_aside([owner = supervisor.get(), options,
                     file = ReplayFile{from_bytes(path), timeout_of(save_every)},
                     child = ChildOptions{static_cast<Restart>(restart), host.blueprint->options},
                     command = host.blueprint->command] {
           return detail::replay::supervise_table(*owner, options, file, child, command);
         })
      .unwrap();
}

}  // namespace

void bind_replay_files(nb::module_& module) {
  const auto any = nb::arg();
  const auto or_none = nb::arg().none();
  module.def("save_replay", begin_replay_save, any, any, or_none);
  module.def("load_replay", begin_replay_load, any, or_none);
  module.def("supervise_replay", supervise_replay, any, any, any, or_none, any, any);
  module.def("kill_replay", [](const Replay& replay) {
    without_gil([&] { detail::ReplayAccess::table(replay).kill(); });
  });
  module.def("host_replay", [] {
    return without_gil([] { return detail::serve_parent({detail::hosted<Replay>()}); });
  });
}

}  // namespace baton::python
