// The extension module `baton._core`. baton/_core.pyi declares what it holds.

#include <nanobind/nanobind.h>

#include "python/src/bindings.hpp"
#include "python/src/errors.hpp"
#include "python/src/payload.hpp"

NB_MODULE(_core, module) {        // NOLINT
  using namespace baton::python;  // NOLINT(google-build-using-namespace)
  nb::set_leak_warnings(false);   // Refs and arrays in globals rightly live to the end.
  module.attr("__version__") = BATON_VERSION;
  translate_errors();
  bind_method_descriptor(module);
  bind_node(module);
  bind_payload(module);
  bind_futures(module);
  bind_future_arguments(module);
  bind_future_set(module);
  bind_references(module);
  bind_forks(module);
  bind_sending(module);
  bind_waits(module);
  bind_channels(module);
  bind_actors(module);
  bind_dispatch(module);
  bind_stream_reading(module);
  bind_stream_steps(module);
  bind_spawning(module);
  bind_supervisor(module);
  bind_actor_pools(module);
  bind_pipelines(module);
  bind_debugging(module);
  bind_discovery(module);
  bind_groups(module);
  bind_weights(module);
  bind_replay(module);
  bind_replay_files(module);
  bind_multiprocessing(module);
  envs::bind_dispatcher(module);
  envs::bind_worker_loop(module);
}
