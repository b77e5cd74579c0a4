#include "testing/src/crew.hpp"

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

Result<std::unique_ptr<Crew>> Crew::start(int size, testing::Placement placement) {
  if (placement == testing::Placement::processes && !main_hosts_ranks()) {
    return Error(ErrorKind::invalid_argument, "processes need main to call baton::testing::main");
  }
  const auto before = current_resources();
  auto crew = std::make_unique<Crew>();
  for (int rank = 0; rank < size; ++rank) {
    crew->members_.push_back(BATON_TRY(start_member(placement)));
  }
  crew->exemption_.emplace(resources_since(before));
  return crew;
}

Result<Crew::Member> Crew::start_member(testing::Placement placement) {
  auto ends = BATON_TRY(Socket::pair());
  Member member{.line = Line(std::move(ends.first))};
  if (placement == testing::Placement::processes) {
    // Run anew, since a fork would inherit the locks of threads that it does not have.
    const ChildProcess::Program program{
        .path = "/proc/self/exe",
        .arguments = {program_invocation_name},
        .environment = {{kRankVariable, std::to_string(ends.second.fd().get())}}};
    member.process = BATON_TRY(ChildProcess::start(program, ends.second));
    return member;
  }
  std::packaged_task<void()> serve([line = Line(std::move(ends.second))]() mutable {
    serve_rank(Line(std::move(line)), testing::Placement::threads);
  });
  member.thread_ended = serve.get_future();
  member.thread =
      BATON_TRY(start_thread("baton-rank-line", [task = std::move(serve)]() mutable { task(); }));
  return member;
}

std::vector<int> Crew::await_news(Deadline deadline) const {
  std::vector<pollfd> lines;
  lines.reserve(members_.size());
  for (const Member& member : members_) {
    lines.push_back({.fd = member.buried ? -1 : member.line.socket().fd().get(), .events = POLLIN});
  }
  std::vector<int> ranks;
  while (ranks.empty() && Clock::now() < deadline) {
    const auto wait = std::min<milliseconds>(time_until(deadline), std::chrono::hours(1));
    if (::poll(lines.data(), lines.size(), static_cast<int>(wait.count())) <= 0) continue;
    for (int rank = 0; std::cmp_less(rank, lines.size()); ++rank) {
      if (lines[rank].revents != 0) ranks.push_back(rank);
    }
  }
  return ranks;
}

std::string Crew::bury(int rank) {
  Member& member = members_[rank];
  member.buried = true;
  if (!member.process) return "stopped listening to the test";
  return to_string(std::exchange(member.process, nullptr)->reap(kTimeToLeave));
}

std::vector<Crew::Casualty> Crew::end(bool at_once) {
  for (const Member& member : members_) {
    if (at_once && member.process) member.process->kill(Cause::killed);
    member.line.socket().shut();
  }
  const auto deadline = Clock::now() + kTimeToLeave;
  std::vector<Casualty> casualties;
  for (int rank = 0; Member & member : members_) {
    if (member.process) {
      const auto reason = member.process->reap(time_until(deadline));
      const bool as_told = at_once ? reason.cause == Cause::killed
                                   : reason.cause == Cause::exit_code && reason.code == 0;
      // Without a status, as when SIGCHLD is ignored, there is nothing to hold against it.
      if (!as_told && reason.cause != Cause::link_lost) {
        casualties.push_back({rank, to_string(reason)});
      }
    } else if (member.thread.joinable()) {
      if (member.thread_ended.wait_until(deadline) == std::future_status::ready) {
        member.thread.join();
      } else {
        member.thread.detach();
        casualties.push_back({rank, "is still running, and a thread cannot be killed"});
      }
    }
    ++rank;
  }
  members_.clear();
  return casualties;
}

}  // namespace baton::detail
