#include <baton/supervisor.hpp>

#ifdef TASK_ON_OLD_GCC
#include <baton/task.hpp>
#endif

struct Keeper {
  using Accepts = baton::Messages<>;

#if defined(MOVE_ONLY_ARGUMENT)
  baton::TensorMut kept;
#elif defined(HIDDEN_MOVE_ONLY_ARGUMENT)
  std::vector<baton::TensorMut> kept;
#else
  baton::Tensor kept;
#endif
};

auto supervise(const baton::Supervisor& supervisor, decltype(Keeper::kept) argument) {
  return supervisor.spawn_process<Keeper>(std::move(argument));
}
