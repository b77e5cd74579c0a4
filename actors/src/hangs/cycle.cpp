#include "actors/src/hangs/cycle.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <optional>
#include <tuple>

namespace baton::detail {
namespace {

bool has_role(const Cycle& cycle, Hop::Role role) {
  return std::ranges::count(cycle, role, &Hop::role) != 0;
}

bool actor_awaits_room(const Hop& member) {
  return member.role == Hop::Role::actor && member.kind == Wait::Kind::room;
}

/// For an actor that takes no mail though it may, or that needs none.
std::optional<Remedy> remedy_for_idle_member(const Cycle& cycle) {
  for (std::size_t member = 0; member < cycle.size(); ++member) {
    const auto intake = cycle[member].intake;
    if (intake != Hop::Intake::starved && intake != Hop::Intake::futile) continue;
    // Other senders have taken all the room, or else the outbox has to be got out of the way.
    const auto before = sender_of(cycle, member);
    const bool is_crowded_out = intake == Hop::Intake::starved && actor_awaits_room(cycle[before]);
    return Remedy{Remedy::Step::lift, is_crowded_out ? before : member};
  }
  return std::nullopt;
}

/// Something has to pile up. The handler that began first is the one that hands out the work: once
/// it is over, the results can be taken. A channel's capacity is the last to give.
Remedy remedy_for_busy_members(const Cycle& cycle) {
  const auto rank = [&](std::size_t member) {
    const bool into_channel = cycle[(member + 1) % cycle.size()].role == Hop::Role::channel;
    return std::tuple(actor_awaits_room(cycle[member]), !into_channel, cycle[member].handler_age);
  };
  std::size_t best = 0;
  for (std::size_t member = 1; member < cycle.size(); ++member) {
    if (rank(member) > rank(best)) best = member;
  }
  const bool is_in_handler = cycle[best].intake == Hop::Intake::none;
  return {is_in_handler ? Remedy::Step::lift : Remedy::Step::add_slack, best};
}

std::string describe_link(const Hop& member) {
  if (member.role == Hop::Role::channel) return "is to be read by";
  return fmt::format("waits for {}", awaited_phrase(member.kind));
}

std::string_view advice_for(const Cycle& cycle) {
  if (has_role(cycle, Hop::Role::channel)) {
    return "Unless another thread is going to read the channel, read it while sending, or give it "
           "a larger capacity";
  }
  if (std::ranges::count(cycle, Wait::Kind::reply, &Hop::kind) == 0) {
    return "Have one of them monitor the next, and not wait for its end";
  }
  return "An actor takes no message while its handler waits: have one of them go on with `then`, "
         "or defer its reply";
}

}  // namespace

std::size_t sender_of(const std::vector<Hop>& hops, std::size_t member) {
  for (std::size_t steps = 0; steps < hops.size(); ++steps) {
    member = (member + hops.size() - 1) % hops.size();
    if (hops[member].role != Hop::Role::forwarder) break;
  }
  return member;
}

bool is_read_meanwhile(const Cycle& cycle) {
  for (std::size_t member = 0; member < cycle.size(); ++member) {
    const Hop& next = cycle[(member + 1) % cycle.size()];
    if (cycle[member].role == Hop::Role::channel && next.lets_others_run) return true;
  }
  return false;
}

Remedy remedy_for(const Cycle& cycle) {
  // A thread is not known to be the only reader of a channel, and a wrong lift would undo
  // back-pressure. An actor that fills a channel for itself has asked for that bound.
  if (has_role(cycle, Hop::Role::thread)) return {};
  if (has_role(cycle, Hop::Role::channel) &&
      std::ranges::count(cycle, Hop::Role::actor, &Hop::role) < 2) {
    return {};
  }
  if (std::ranges::none_of(cycle, actor_awaits_room)) return {};
  if (std::ranges::count(cycle, Hop::Intake::unadmitted, &Hop::intake) != 0) {
    return {Remedy::Step::admit};
  }
  if (!std::ranges::all_of(cycle, &Hop::is_needed) && age_of(cycle) < Wait::kSettled) return {};
  if (const auto remedy = remedy_for_idle_member(cycle)) return *remedy;
  return remedy_for_busy_members(cycle);
}

bool is_proved(const Cycle& cycle) {
  return std::ranges::all_of(cycle, &Hop::is_needed) && !has_role(cycle, Hop::Role::channel);
}

std::chrono::nanoseconds age_of(const Cycle& cycle) {
  auto least = std::chrono::nanoseconds::max();
  for (const Hop& member : cycle) {
    if (member.wait != 0) least = std::min(least, std::chrono::nanoseconds(member.wait_age));
  }
  return least;
}

bool is_reporter(const Cycle& cycle, std::size_t member) {
  const auto is_last_on_host = [](const Hop& each) { return each.wait != 0 && each.leaves_host; };
  if (std::ranges::any_of(cycle, is_last_on_host)) return is_last_on_host(cycle[member]);
  const auto rank = [](const Hop& each) {
    return std::tuple(each.wait == 0, each.role != Hop::Role::thread, each.id);
  };
  return &*std::ranges::min_element(cycle, {}, rank) == &cycle[member];
}

std::string describe_member(const Hop& member) {
  if (member.role == Hop::Role::channel) return "a " + printable(member.name);
  const auto name = member.role == Hop::Role::thread ? "a thread" : in_quotes(member.name);
  return fmt::format("{} (pid {})", name, member.pid);
}

std::string describe_cycle(const Cycle& cycle, std::size_t first) {
  Cycle shown(cycle.size());
  std::ranges::rotate_copy(cycle, cycle.begin() + static_cast<std::ptrdiff_t>(first),
                           shown.begin());
  // A supervised child's ref stands for the child, and a channel that has moved is still one.
  std::erase_if(shown, [&](const Hop& member) {
    return member.kind == Wait::Kind::forward && member.id != cycle[first].id;
  });
  auto text = fmt::format("{}: {}", is_proved(cycle) ? "deadlock" : "likely deadlock",
                          describe_member(shown.front()));
  for (std::size_t member = 0; member < shown.size(); ++member) {
    const Hop& next = shown[(member + 1) % shown.size()];
    const bool is_that_thread = next.role == Hop::Role::thread && member + 1 == shown.size();
    text += fmt::format("{} {} {}", member == 0 ? "" : ", which", describe_link(shown[member]),
                        is_that_thread ? "that thread" : describe_member(next));
  }
  return fmt::format("{}. {}", text, advice_for(cycle));
}

}  // namespace baton::detail
