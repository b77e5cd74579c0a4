// What `baton.Supervisor` wraps.

#include "baton/supervisor.hpp"

#include <nanobind/stl/string.h>

#include "python/src/bindings.hpp"
#include "python/src/blueprint.hpp"
#include "python/src/future.hpp"
#include "python/src/references.hpp"

namespace baton::python {
namespace {

using SupervisorHandle = Owned<Supervisor>;

void start_supervisor(SupervisorHandle* self, std::string name, int strategy,
                      std::uint32_t max_restarts, nb::handle restart_period, nb::handle min_backoff,
                      nb::handle max_backoff, nb::handle stop_timeout, nb::handle on_restart) {
  SupervisorOptions options{std::move(name),
                            static_cast<Strategy>(strategy),
                            max_restarts,
                            timeout_of(restart_period),
                            timeout_of(min_backoff),
                            timeout_of(max_backoff),
                            timeout_of(stop_timeout)};
  options.on_restart = callback_of<Down>(on_restart, to_python);
  auto started = Supervisor::start(this_node(), std::move(options)).unwrap();
  std::construct_at(self, std::make_shared<Supervisor>(std::move(started)));
}

}  // namespace

void bind_supervisor(nb::module_& module) {
  const auto arg = nb::arg();
  const auto or_none = nb::arg().none();
  nb::class_<SupervisorHandle>(module, "SupervisorHandle")
      .def("__init__", start_supervisor, arg, arg, arg, or_none, or_none, or_none, or_none, or_none)
      .def("strong_ref", [](const SupervisorHandle& self) { return StrongRefHandle(*self.get()); })
      .def("restart",
           [](const SupervisorHandle& self, const StrongRefHandle& child) {
             auto done = self.get()->restart(child.ref());
             return Slot(detail::FutureAccess::slot(done));
           })
      .def("adopt", [](const SupervisorHandle& self, BlueprintHandle& handle, int restart) {
        auto strong =
            wait_aside([supervisor = self.get(), blueprint = std::move(handle.blueprint), restart] {
              return detail::SupervisorAccess::adopt(
                  *supervisor, static_cast<Restart>(restart),
                  [blueprint](const Node& node) { return blueprint->launch(node); });
            }).unwrap();
        handle.moves.commit();
        return StrongRefHandle(std::move(strong));
      });
}

}  // namespace baton::python
