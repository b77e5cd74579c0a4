#pragma once

#include <nanobind/nanobind.h>

// Each adds to the extension module what the source file of its name has.

namespace baton::python {

void bind_actor_pools(nanobind::module_& module);
void bind_actors(nanobind::module_& module);
void bind_channels(nanobind::module_& module);
void bind_debugging(nanobind::module_& module);
void bind_discovery(nanobind::module_& module);
void bind_actor_loop(nanobind::module_& module);
void bind_dispatch(nanobind::module_& module);
void bind_forks(nanobind::module_& module);
void bind_future_arguments(nanobind::module_& module);
void bind_future_set(nanobind::module_& module);
void bind_futures(nanobind::module_& module);
void bind_groups(nanobind::module_& module);
void bind_method_descriptor(nanobind::module_& module);
void bind_multiprocessing(nanobind::module_& module);
void bind_node(nanobind::module_& module);
void bind_pipelines(nanobind::module_& module);
void bind_references(nanobind::module_& module);
void bind_replay(nanobind::module_& module);
void bind_replay_files(nanobind::module_& module);
void bind_sending(nanobind::module_& module);
void bind_spawning(nanobind::module_& module);
void bind_stream_reading(nanobind::module_& module);
void bind_stream_steps(nanobind::module_& module);
void bind_supervisor(nanobind::module_& module);
void bind_waits(nanobind::module_& module);
void bind_weights(nanobind::module_& module);

namespace envs {
void bind_dispatcher(nanobind::module_& module);
void bind_worker_loop(nanobind::module_& module);
}  // namespace envs

namespace mp {
void bind_locks(nanobind::module_& module);
void bind_pipes(nanobind::module_& module);
}  // namespace mp

}  // namespace baton::python
