#include <baton/supervisor.hpp>

#include "tests/surface/surface.hpp"

namespace surface {

static_assert(count_from_zero({baton::Strategy::one_for_one, baton::Strategy::one_for_all,
                               baton::Strategy::rest_for_one}));
static_assert(count_from_zero({baton::Restart::on_failure, baton::Restart::always,
                               baton::Restart::never}));

TEST_F(Surface, Supervisors) {
  auto restarts = node().channel<std::string>(1).unwrap();
  const baton::SupervisorOptions options{
      .name = "keeper",
      .strategy = baton::Strategy::one_for_one,
      .max_restarts = baton::SupervisorOptions::kMaxRestarts,
      .restart_period = 60s,
      .min_backoff = 0s,
      .max_backoff = 1s,
      .stop_timeout = 60s,
      .on_restart = [&](const baton::Down& down) { restarts.sender.send(down.name).unwrap(); }};
  auto supervisor = baton::Supervisor::start(node()).unwrap();
  supervisor = baton::Supervisor::start(node(), options).unwrap();
  CHECK(supervisor.name() == "keeper");

  const baton::ChildOptions child{.restart = baton::Restart::always, .spawn = {.name = "child"}};
  const AdderRef adder = supervisor.spawn<Adder>(child, 1).unwrap();
  CHECK(adder.ask(1).get().unwrap() == 2);
  adder.kill();
  CHECK(restarts.receiver.recv().unwrap() == "child" && adder.ask(1).get().unwrap() == 2);
  CHECK(supervisor.restart(adder).get().is_ok() && restarts.receiver.recv().unwrap() == "child");

  CHECK(supervisor.spawn<Adder>(2)->ask(1).get().unwrap() == 3);
  CHECK(supervisor.spawn_process<Adder>(3)->ask(1).get().unwrap() == 4);
  CHECK(supervisor.spawn_process<Adder>(child, 4)->ask(1).get().unwrap() == 5);
  const auto other = supervisor.spawn_command<Adding>({"/proc/self/exe", "--adder"}, child, 5);
  CHECK(other->ask(1).get().unwrap() == 6);
}

}  // namespace surface
