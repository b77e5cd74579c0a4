#include "actors/src/wind_down/wind_down.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <thread>

#include "actors/src/runtime/debugger_prompt.hpp"
#include "actors/src/runtime/pending_answer.hpp"

namespace baton::detail {
namespace {

using Statuses = std::vector<const MailboxStatus*>;

constexpr std::chrono::seconds kSurveyPatience{1};
constexpr std::chrono::microseconds kShortestPause{200};
constexpr std::chrono::milliseconds kLongestPause{20};

constexpr std::chrono::seconds kLaterNotices{10};
constexpr std::size_t kMostNamed = 8;

/// Nobody can say what a bystander will do. A wait that one might end is cut only after nothing has
/// happened for this long.
constexpr std::chrono::seconds kBystanderPatience{2};

std::string count_of_messages(std::uint64_t count) {
  return fmt::format("{} message{}", count, count == 1 ? "" : "s");
}

/// A server is busy because its clients are, unless it is stuck or they are out of sight.
Statuses without_servers(const Statuses& all) {
  Statuses clients = all;
  std::erase_if(clients, [](const MailboxStatus* each) {
    return each->is_server && each->in_handler_for < WindDown::kFirstNotice;
  });
  return clients.empty() ? all : clients;
}

std::string describe_backlog(const MailboxStatus& awaited) {
  if (!awaited.is_answering) return count_of_messages(awaited.backlog);
  if (awaited.backlog == 0) return "a deferred reply";
  return count_of_messages(awaited.backlog) + " and a deferred reply";
}

std::string_view why_overdue(const ProcessTree& tree, const MailboxStatus& awaited, bool is_stuck) {
  if (tree.is_exiting(awaited.id)) return "its process has not exited in";
  if (is_stuck) return "its handler has not returned in";
  return awaited.is_answering ? "it has not replied in" : "its backlog has not shrunk for";
}

}  // namespace

/// Compares each survey of one `settle` with those before it.
class WindDown::Round {
 public:
  Round(WindDown& whole, Deadline start)
      : whole_(whole),
        marks_(start, whole.plan_.limit.length()),
        progressed_at_(start),
        changed_at_(start),
        notice_at_(start + kFirstNotice) {}

  /// Whether nothing runs now, and nothing has run since the last survey.
  bool is_quiet(const Assessment& seen, Deadline now) {
    const bool has_changed = std::exchange(activity_, seen.activity) != seen.activity;
    if (has_changed) {
      changed_at_ = now;
      barriers_.clear();
    }
    awaited_ = seen.busy;
    if (whole_.finishes_work_) add_intermediaries(seen);
    const bool was_idle = std::exchange(was_idle_, awaited_.empty());
    const bool quiet = was_idle && was_idle_ && !has_changed;
    if (!quiet) has_asked_to_recheck_ = false;
    return quiet;
  }

  [[nodiscard]] bool looks_idle() const noexcept { return was_idle_; }

  /// Takes one step towards cutting waits, after a quiet survey.
  void cut_when_sure(const Assessment& seen, Deadline now) {
    if (!std::exchange(has_asked_to_recheck_, true)) {
      whole_.request_.recheck = true;
      return;
    }
    const bool may_be_helped = seen.has_bystanders && now - changed_at_ < kBystanderPatience;
    if (!seen.has_rechecked || may_be_helped) return;
    whole_.request_.cut = seen.blocked;
    has_asked_to_recheck_ = false;
  }

  /// Says what is awaited from time to time. True once the limit has passed without progress.
  bool is_overdue(Deadline now) {
    if (marks_.have_fallen(whole_.tree_, whole_.scope_, now)) progressed_at_ = now;
    if (!awaited_.empty() && is_debugger_at_prompt()) {
      progressed_at_ = now;
      notice_at_ = now + kFirstNotice;
    }
    const auto limit = whole_.plan_.limit.length();
    if (now - progressed_at_ < limit / 2) {
      late_activity_.clear();
    } else {
      whole_.tree_.for_each([&](const MailboxStatus& each) {
        if (each.runs_code()) late_activity_.try_emplace(each.id, each.activity);
      });
    }
    if (now >= notice_at_) announce(now);
    return now - progressed_at_ >= limit;
  }

  /// What has kept the round from ending.
  [[nodiscard]] Statuses culprits(const std::set<ActorId>& stopping) const {
    const std::set<const MailboxStatus*> awaited(awaited_.begin(), awaited_.end());
    Statuses all;
    whole_.tree_.for_each([&](const MailboxStatus& each) {
      // An actor in an endless loop of quick messages may be idle whenever it is looked at.
      const auto before = late_activity_.find(each.id);
      const bool has_moved = before != late_activity_.end() && before->second != each.activity;
      const bool is_busy =
          has_moved || each.state != MailboxStatus::State::idle || stopping.contains(each.id);
      if (awaited.contains(&each) || (each.runs_code() && is_busy && whole_.scope_.has(each.id))) {
        all.push_back(&each);
      }
    });
    return without_servers(all);
  }

 private:
  void announce(Deadline now) {
    Statuses at_work = awaited_;
    // A process that is slow to exit is announced by its parent, whatever has ended its actor.
    std::erase_if(at_work, [&](const auto* each) { return whole_.tree_.is_exiting(each->id); });
    if (at_work.empty()) return;
    whole_.announce(without_servers(with_clients(at_work)));
    notice_at_ = now + kLaterNotices;
  }

  /// One that a server has just answered looks asleep, though it is the reason for the work.
  [[nodiscard]] Statuses with_clients(Statuses awaited) const {
    if (!std::ranges::all_of(awaited, &MailboxStatus::is_server)) return awaited;
    whole_.tree_.for_each([&](const MailboxStatus& each) {
      const bool is_waiting = each.runs_code() && each.state != MailboxStatus::State::idle;
      if (is_waiting && !each.is_server && whole_.scope_.has(each.id)) awaited.push_back(&each);
    });
    return awaited;
  }

  /// An intermediary is awaited for the messages that it had, and not for those that keep coming.
  void add_intermediaries(const Assessment& seen) {
    for (const MailboxStatus* each : seen.intermediaries) {
      const auto [last, is_new] = outside_activity_.try_emplace(each->id, each->activity);
      const bool has_moved = std::exchange(last->second, each->activity) != each->activity;
      if (each->state != MailboxStatus::State::running && !has_moved) continue;
      const auto barrier = each->taken + std::max<std::uint64_t>(each->backlog, 1);
      if (each->taken < barriers_.try_emplace(each->id, barrier).first->second) {
        awaited_.push_back(each);
      }
    }
  }

  WindDown& whole_;
  BacklogMarks marks_;
  Deadline progressed_at_;
  Deadline changed_at_;
  Deadline notice_at_;
  std::optional<std::uint64_t> activity_;
  bool was_idle_ = false;
  bool has_asked_to_recheck_ = false;
  Statuses awaited_;
  std::map<ActorId, std::uint64_t> outside_activity_;
  std::map<ActorId, std::uint64_t> barriers_;
  std::map<ActorId, std::uint64_t> late_activity_;
};

void WindDown::finish_work() {
  finishes_work_ = true;
  if (!plan_.tend) let_a_crowd_thin_out();
  settle({});
}

void WindDown::let_a_crowd_thin_out() {
  constexpr int kMostPausesInVain = 25;
  auto fewest = surveyor_.remotes().messaging().registry.actors();
  for (int in_vain = 0; fewest > Surveyor::kCrowd && in_vain < kMostPausesInVain;) {
    pause(kShortestPause);
    const auto left = surveyor_.remotes().messaging().registry.actors();
    in_vain = left < fewest ? 0 : in_vain + 1;
    fewest = std::min(fewest, left);
    if (plan_.is_abandoned()) return;
  }
}

void WindDown::stop_in_waves() {
  if (is_abandoned_ || (!finishes_work_ && !survey())) return;
  auto units = stop_units(tree_, children_);
  while (!is_abandoned_) {
    auto wave = take_next_wave(units, tree_);
    if (wave.empty() && children_) wave = std::exchange(units, {});
    if (wave.empty()) return;
    std::set<ActorId> stopping;
    for (const StopUnit& unit : wave) {
      // A supervisor that is stopped closes its children's refs itself, for its own reason.
      request_.stop.push_back(finishes_work_ ? unit.id : unit.actor);
      stopping.insert({unit.id, unit.actor});
    }
    settle(std::move(stopping));
  }
}

void WindDown::settle(std::set<ActorId> stopping) {
  // The first round to give up stops the culprits, and the second kills them.
  constexpr int kMostRounds = 3;
  for (int round = 0; round < kMostRounds; ++round) {
    if (run_round(stopping)) return;
  }
}

bool WindDown::run_round(std::set<ActorId>& stopping) {
  const auto start = runtime_.timers().now();
  Round round(*this, start);
  const auto is_awaited = [&](ActorId id) { return tree_.has(id) && !given_up_.contains(id); };
  for (bool has_paused = true; survey();) {
    const auto now = runtime_.timers().now();
    const Assessment seen(tree_, scope_);
    const bool is_quiet = round.is_quiet(seen, now);
    const bool is_done = !finishes_work_ || (is_quiet && seen.blocked.empty());
    if (is_done && std::ranges::none_of(stopping, is_awaited)) return true;
    if (is_quiet && !seen.blocked.empty()) round.cut_when_sure(seen, now);
    // What looks idle is looked at again at once, so that an idle program ends without a pause.
    has_paused = !has_paused || !round.looks_idle();
    if (round.is_overdue(now) && has_paused) {
      const auto culprits = round.culprits(stopping);
      give_up_on(culprits, stopping);
      return culprits.empty();
    }
    if (!has_paused) continue;
    pause(std::clamp<std::chrono::nanoseconds>((now - start) / 8, kShortestPause, kLongestPause));
  }
  return true;
}

bool WindDown::survey() {
  is_abandoned_ = is_abandoned_ || plan_.is_abandoned();
  if (is_abandoned_) return false;
  if (plan_.tend) children_ = plan_.tend();
  request_.patience = kSurveyPatience;
  request_.is_for_all = !children_;
  const PendingAnswer<Survey> answer(runtime_);
  surveyor_.start(std::exchange(request_, {}), answer);

  // As no actor: a supervisor is at work all this while, and only `is_abandoned` interrupts it.
  const auto outer = std::exchange(this_thread, {});
  // In slices, because `is_abandoned` also tells a parent process that this one is still at work.
  while (!answer.has_come() && !is_abandoned_) {
    if (runtime_.scheduler().is_manual()) {
      surveyor_.manual().serve(kLongestPause);
    } else {
      static_cast<void>(answer.await(Clock::now() + kLongestPause));
    }
    is_abandoned_ = plan_.is_abandoned();
  }
  this_thread = outer;
  if (is_abandoned_) return false;

  tree_ = ProcessTree(answer.take());
  if (children_) scope_ = Scope(tree_, plan_.supervisor, *children_);
  scope_.exclude(given_up_);
  if (!children_) return true;
  tree_.for_each([&](const MailboxStatus& each) {
    if (each.runs_code() && !each.is_winding_down && scope_.has(each.id)) {
      request_.wind_down.push_back(each.id);
    }
  });
  return true;
}

void WindDown::pause(std::chrono::nanoseconds length) {
  if (runtime_.scheduler().is_manual()) return surveyor_.manual().pass(length);
  std::this_thread::sleep_for(length);
}

void WindDown::announce(const Statuses& awaited) const {
  std::string names;
  for (const MailboxStatus* each : std::span(awaited).first(std::min(awaited.size(), kMostNamed))) {
    names += fmt::format("{}{} ({})", names.empty() ? "" : ", ", in_quotes(each->name),
                         describe_backlog(*each));
  }
  if (awaited.size() > kMostNamed)
    names += fmt::format(" and {} more", awaited.size() - kMostNamed);
  const MailboxStatus* supervisor = tree_.find(plan_.supervisor);
  runtime_.log(
      LogLevel::warning,
      fmt::format("{} is ending, and is waiting for {}",
                  supervisor != nullptr ? in_quotes(supervisor->name) : "the node", names));
}

void WindDown::give_up_on(const Statuses& culprits, std::set<ActorId>& stopping) {
  std::set<ActorId> ids;
  for (const MailboxStatus* each : culprits) {
    if (scope_.has(each->id)) ids.insert(each->id);
  }
  // First, so that nothing is restarted.
  tree_.for_each([&](const MailboxStatus& each) {
    if (each.kind != MailboxStatus::Kind::supervised) return;
    if (ids.contains(each.id) || (!each.awaits.empty() && ids.contains(each.awaits.front()))) {
      request_.stop.push_back(each.id);
      given_up_.insert(each.id);
    }
  });

  const auto limit = plan_.limit.length();
  for (const MailboxStatus* each : culprits) {
    if (given_up_.contains(each->id)) continue;
    const bool is_stuck = each->in_handler_for >= limit / 2;
    const auto why = why_overdue(tree_, *each, is_stuck);
    runtime_.log(LogLevel::warning,
                 fmt::format("gave up waiting for {}, which has {}: {} {:g} s (stop_timeout)",
                             in_quotes(each->name), describe_backlog(*each), why,
                             std::chrono::duration<double>(limit).count()));
    const bool is_member = ids.contains(each->id);
    if (is_member) request_.cut.push_back(each->id);
    if (is_member && each->runs_code() && !is_stuck && stopping.insert(each->id).second) {
      request_.stop.push_back(each->id);
      continue;
    }
    if (is_member && each->runs_code()) request_.kill.push_back(each->id);
    given_up_.insert(each->id);
  }
}

}  // namespace baton::detail
