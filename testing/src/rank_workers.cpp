#include "testing/src/rank_workers.hpp"

#include <poll.h>

#include <algorithm>
#include <cerrno>

#include "actors/src/remote/child_process.hpp"
#include "baton/detail/thread.hpp"
#include "testing/src/serve_rank.hpp"

namespace baton::detail {
namespace {

using std::chrono::milliseconds;

constexpr std::chrono::seconds kTimeToLeave{20};

milliseconds time_until(Deadline deadline) {
  return std::max(std::chrono::ceil<milliseconds>(deadline - Clock::now()), milliseconds(0));
}

}  // namespace

Result<std::unique_ptr<RankWorkers>> RankWorkers::start(int size, testing::Placement placement) {
  if (placement == testing::Placement::processes && !main_hosts_ranks()) {
    return Error(ErrorKind::invalid_argument, "processes need main to call baton::testing::main");
  }
  const auto before = current_resources();
  auto workers = std::make_unique<RankWorkers>();
  for (int rank = 0; rank < size; ++rank) {
    workers->workers_.push_back(BATON_TRY(start_worker(placement)));
  }
  workers->exemption_.emplace(resources_since(before));
  return workers;
}

Result<RankWorkers::Worker> RankWorkers::start_worker(testing::Placement placement) {
  auto ends = BATON_TRY(Socket::pair());
  Worker worker{.socket = RankSocket(std::move(ends.first))};
  if (placement == testing::Placement::processes) {
    // Run anew, since a fork would inherit the locks of threads that it does not have.
    const ChildProcess::Program program{
        .path = "/proc/self/exe",
        .arguments = {program_invocation_name},
        .environment = {{kRankVariable, std::to_string(ends.second.fd().get())}}};
    worker.process = BATON_TRY(ChildProcess::start(program, ends.second));
    return worker;
  }
  std::packaged_task<void()> serve([socket = RankSocket(std::move(ends.second))]() mutable {
    serve_rank(RankSocket(std::move(socket)), testing::Placement::threads);
  });
  worker.thread_ended = serve.get_future();
  worker.thread =
      BATON_TRY(start_thread("baton-rank-line", [task = std::move(serve)]() mutable { task(); }));
  return worker;
}

std::vector<int> RankWorkers::await_readable(Deadline deadline) const {
  std::vector<pollfd> sockets;
  sockets.reserve(workers_.size());
  for (const Worker& worker : workers_) {
    sockets.push_back(
        {.fd = worker.is_reaped ? -1 : worker.socket.get().fd().get(), .events = POLLIN});
  }
  std::vector<int> ranks;
  while (ranks.empty() && Clock::now() < deadline) {
    const auto wait = std::min<milliseconds>(time_until(deadline), std::chrono::hours(1));
    if (::poll(sockets.data(), sockets.size(), static_cast<int>(wait.count())) <= 0) continue;
    for (int rank = 0; std::cmp_less(rank, sockets.size()); ++rank) {
      if (sockets[rank].revents != 0) ranks.push_back(rank);
    }
  }
  return ranks;
}

std::string RankWorkers::reap(int rank) {
  Worker& worker = workers_[rank];
  worker.is_reaped = true;
  if (!worker.process) return "stopped listening to the test";
  return to_string(std::exchange(worker.process, nullptr)->reap(kTimeToLeave));
}

std::vector<RankWorkers::AbnormalExit> RankWorkers::end(bool at_once) {
  for (const Worker& worker : workers_) {
    if (at_once && worker.process) worker.process->kill(Cause::killed);
    worker.socket.get().shut();
  }
  const auto deadline = Clock::now() + kTimeToLeave;
  std::vector<AbnormalExit> abnormal_exits;
  for (int rank = 0; Worker & worker : workers_) {
    if (worker.process) {
      const auto reason = worker.process->reap(time_until(deadline));
      const bool as_told = at_once ? reason.cause == Cause::killed
                                   : reason.cause == Cause::exit_code && reason.code == 0;
      // Without a status, as when SIGCHLD is ignored, there is nothing to hold against it.
      if (!as_told && reason.cause != Cause::link_lost) {
        abnormal_exits.push_back({rank, to_string(reason)});
      }
    } else if (worker.thread.joinable()) {
      if (worker.thread_ended.wait_until(deadline) == std::future_status::ready) {
        worker.thread.join();
      } else {
        worker.thread.detach();
        abnormal_exits.push_back({rank, "is still running, and a thread cannot be killed"});
      }
    }
    ++rank;
  }
  workers_.clear();
  return abnormal_exits;
}

}  // namespace baton::detail
