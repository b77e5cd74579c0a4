#include "actors/src/wind_down/stop_hooks.hpp"

#include <fmt/core.h>

#include <set>
#include <thread>

#include "actors/src/runtime/pending_answer.hpp"
#include "actors/src/wind_down/wind_down.hpp"

namespace baton::detail {
namespace {

constexpr std::chrono::milliseconds kStopHookSurveyPatience{500};
constexpr std::chrono::milliseconds kBetweenStopHookSurveys{20};
/// What a process gets to leave once its `on_stop` has returned, or to answer another survey.
constexpr std::chrono::seconds kAfterStopHook{1};

std::set<std::string> names_in_stop_hooks(Surveyor& surveyor) {
  const PendingAnswer<Survey> survey(surveyor.remotes().runtime());
  surveyor.start({.patience = kStopHookSurveyPatience}, survey);
  std::set<std::string> names;
  if (survey.await(Clock::now() + (2 * kStopHookSurveyPatience)) != Scheduler::Woke::ready)
    return names;
  ProcessTree(survey.take()).for_each([&](const MailboxStatus& each) {
    if (each.is_in_stop_hook) names.insert(in_quotes(each.name));
  });
  return names;
}

}  // namespace

void await_stop_hooks(Surveyor& surveyor, const UniqueFunction<void()>& on_survey) {
  Runtime& runtime = surveyor.remotes().runtime();
  const auto start = Clock::now();
  const auto limit = runtime.options().stop_timeout.length();
  // A spawned process leaves that to the root, which sees the same.
  const bool logs = !runtime.losses().parent();
  std::set<std::string> announced;
  for (auto until = runtime.kill_at(); runtime.spares_stop_hooks();) {
    if (surveyor.remotes().has_no_children() &&
        surveyor.remotes().messaging().registry.actors() == 0)
      return;
    if (on_survey) on_survey();
    if (Clock::now() < runtime.kill_at()) {
      // It looks, because `on_survey` is a heartbeat and may change what is waited for.
      std::this_thread::sleep_for(Scheduler::kTick);
      continue;
    }
    const auto names = names_in_stop_hooks(surveyor);
    const auto now = Clock::now();
    const bool is_overdue = now - start >= limit;
    for (const std::string& name : logs ? names : std::set<std::string>()) {
      if (is_overdue) {
        runtime.log(LogLevel::warning,
                    fmt::format("gave up waiting for {}: its on_stop has not returned in {:g} s "
                                "(stop_timeout)",
                                name, std::chrono::duration<double>(limit).count()));
      } else if (now - start >= WindDown::kFirstNotice && announced.insert(name).second) {
        runtime.log(
            LogLevel::warning,
            fmt::format("waiting for the on_stop of {}: a second Ctrl-C ends it at once", name));
      }
    }
    if (!names.empty()) until = now + kAfterStopHook;
    if (is_overdue || now >= until) return;
    std::this_thread::sleep_for(kBetweenStopHookSurveys);
  }
}

}  // namespace baton::detail
