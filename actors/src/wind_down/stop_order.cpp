#include "actors/src/wind_down/stop_order.hpp"

#include <algorithm>
#include <bitset>
#include <map>
#include <set>

namespace baton::detail {
namespace {

/// More units than this are ordered by their age alone.
constexpr std::size_t kMostCompared = 512;

/// `id`, and the mailboxes of the root that pass mail on to it, as those of its pool do.
std::vector<ActorId> ways_to(ActorId id, const ProcessTree& tree) {
  std::vector<ActorId> ways{id};
  for (const MailboxStatus& each : tree.root().mailboxes) {
    if (each.kind != MailboxStatus::Kind::plain) continue;
    if (std::ranges::find_first_of(each.awaits, ways) != each.awaits.end()) ways.push_back(each.id);
  }
  return ways;
}

/// Which units have to stop before which, directly or through others.
class Precedence {
 public:
  Precedence(const std::vector<StopUnit>& units, const ProcessTree& tree)
      : units_(units), tree_(tree), before_(units.size()) {
    std::vector<std::vector<ActorId>> ways;
    ways.reserve(units.size());
    for (const StopUnit& unit : units) ways.push_back(ways_to(unit.id, tree));
    add_all([&](const StopUnit& first, const StopUnit& second) {
      return (is_here(first) && second.spawner == first.actor.number) ||
             std::ranges::any_of(ways[index_of(second)],
                                 [&](ActorId way) { return knows(first, way); });
    });
    // Nothing says which actor of a node has a ref. It may have any to what was there before it.
    add_all([&](const StopUnit& first, const StopUnit& second) {
      if (!is_here(first) || first.stop_hook == 0 || second.stop_hook == 0) return false;
      if (first.number < second.number) return false;
      // Actors of one type are taken for equals, unless there are more refs to the older.
      const bool are_alike = first.stop_hook == second.stop_hook && is_here(second) &&
                             tree.find(first.id)->refs >= tree.find(second.id)->refs;
      return !are_alike && !precedes(index_of(second), index_of(first));
    });
  }

  [[nodiscard]] bool precedes(std::size_t first, std::size_t second) const {
    return before_[first][second];
  }

 private:
  [[nodiscard]] bool is_here(const StopUnit& unit) const {
    return unit.actor.node == tree_.root().id;
  }
  [[nodiscard]] std::size_t index_of(const StopUnit& unit) const { return &unit - units_.data(); }

  [[nodiscard]] bool knows(const StopUnit& first, ActorId second) const {
    if (is_here(first)) {
      const MailboxStatus* actor = tree_.find(first.actor);
      return actor != nullptr && actor->has_sent_to(second);
    }
    const MailboxStatus* held = tree_.find(second);
    return held != nullptr && std::ranges::any_of(held->holders, [&](std::uint64_t node) {
             return tree_.branch_of(node) == first.actor.node;
           });
  }

  void add_all(auto is_before) {
    auto grown = before_;
    for (const StopUnit& first : units_) {
      for (const StopUnit& second : units_) {
        const bool are_ordered = first.ordered_by != 0 && first.ordered_by == second.ordered_by;
        if (are_ordered ? first.number > second.number : is_before(first, second)) {
          grown[index_of(first)].set(index_of(second));
        }
      }
    }
    for (std::size_t via = 0; via < grown.size(); ++via) {
      for (auto& row : grown) {
        if (row[via]) row |= grown[via];
      }
    }
    before_ = std::move(grown);
  }

  const std::vector<StopUnit>& units_;
  const ProcessTree& tree_;
  std::vector<std::bitset<kMostCompared>> before_;
};

/// The units that a supervisor's order, if they have one, lets stop. The youngest come first.
std::vector<std::size_t> candidates_among(const std::vector<StopUnit>& units) {
  std::vector<std::size_t> candidates;
  std::set<std::uint64_t> supervisors;
  for (std::size_t index = 0; index < units.size(); ++index) {
    const StopUnit& unit = units[index];
    if (unit.is_silent()) continue;
    if (unit.ordered_by == 0 || supervisors.insert(unit.ordered_by).second) {
      candidates.push_back(index);
    }
  }
  return candidates;
}

/// Of units that may all send to each other, those of the commonest kind: workers, most likely, and
/// not what they report to.
void keep_commonest(std::vector<std::size_t>& cycle, const std::vector<StopUnit>& units) {
  std::map<std::uint64_t, std::size_t> counts;
  for (const auto index : cycle) ++counts[units[index].stop_hook];
  const auto chosen = *std::ranges::max_element(
      cycle, {}, [&](std::size_t index) { return counts[units[index].stop_hook]; });
  std::erase_if(cycle,
                [&](auto index) { return units[index].stop_hook != units[chosen].stop_hook; });
}

std::set<std::size_t> choose_wave(const std::vector<StopUnit>& units, const ProcessTree& tree) {
  auto candidates = candidates_among(units);
  if (candidates.empty()) return {};
  if (units.size() > kMostCompared) {
    const auto youngest = units[candidates.front()].stop_hook;
    std::erase_if(candidates, [&](auto index) { return units[index].stop_hook != youngest; });
    return {candidates.begin(), candidates.end()};
  }

  const Precedence order(units, tree);
  std::set<std::size_t> wave;
  for (const auto index : candidates) {
    std::vector<std::size_t> cycle{index};
    bool is_first = true;
    for (const auto other : candidates) {
      if (other == index || !order.precedes(other, index)) continue;
      is_first &= order.precedes(index, other);
      cycle.push_back(other);
    }
    if (!is_first) continue;
    std::ranges::sort(cycle);
    keep_commonest(cycle, units);
    wave.insert(cycle.begin(), cycle.end());
  }
  return wave;
}

/// For a process, that of the first of its actors to have one.
std::uint64_t stop_hook_of(const ProcessTree& tree, ActorId actor) {
  if (actor.node == tree.root().id) {
    const MailboxStatus* status = tree.find(actor);
    return status != nullptr ? status->stop_hook : 0;
  }
  for (const NodeStatus& node : tree.nodes()) {
    if (tree.branch_of(node.id) != actor.node) continue;
    const auto found = std::ranges::find_if(
        node.mailboxes, [](const auto& each) { return (each.stop_hook | each.ordered_by) != 0; });
    if (found != node.mailboxes.end()) return found->stop_hook | 1;
  }
  return 0;
}

StopUnit supervised_unit(const MailboxStatus& ref, ActorId actor) {
  return {ref.id, actor, ref.id.number, ref.spawner, 0, ref.ordered_by};
}

std::vector<StopUnit> units_of_root(const ProcessTree& tree) {
  const NodeStatus& root = tree.root();
  std::vector<StopUnit> units;
  std::set<ActorId> incarnations;
  for (const MailboxStatus& each : root.mailboxes) {
    if (each.kind != MailboxStatus::Kind::supervised) continue;
    units.push_back(supervised_unit(each, each.awaits.empty() ? each.id : each.awaits.front()));
    incarnations.insert(units.back().actor);
  }
  for (const MailboxStatus& each : root.mailboxes) {
    if (each.kind != MailboxStatus::Kind::actor || incarnations.contains(each.id)) continue;
    units.push_back({each.id, each.id, each.id.number, each.spawner});
  }
  for (const NodeStatus& node : tree.nodes()) {
    const ActorId hosted{node.id, Mailbox::kHosted};
    if (node.parent != root.id || incarnations.contains(hosted)) continue;
    units.push_back({hosted, hosted, node.number, node.spawner});
  }
  return units;
}

std::vector<StopUnit> units_of(const ProcessTree& tree,
                               const std::vector<SupervisedChild>& children) {
  std::vector<StopUnit> units;
  for (const auto& [id, incarnation] : children) {
    const MailboxStatus* ref = tree.find(id);
    if (ref != nullptr) units.push_back(supervised_unit(*ref, incarnation.value_or(id)));
  }
  return units;
}

}  // namespace

std::vector<StopUnit> stop_units(const ProcessTree& tree,
                                 const std::optional<std::vector<SupervisedChild>>& children) {
  auto units = children ? units_of(tree, *children) : units_of_root(tree);
  for (StopUnit& unit : units) unit.stop_hook = stop_hook_of(tree, unit.actor);
  std::ranges::sort(units, std::greater(), &StopUnit::number);
  return units;
}

std::vector<StopUnit> take_next_wave(std::vector<StopUnit>& units, const ProcessTree& tree) {
  std::erase_if(units, [&](const StopUnit& unit) { return !tree.has(unit.id); });
  const auto chosen = choose_wave(units, tree);
  std::vector<StopUnit> wave;
  std::vector<StopUnit> left;
  for (std::size_t index = 0; index < units.size(); ++index) {
    (chosen.contains(index) ? wave : left).push_back(units[index]);
  }
  units = std::move(left);
  return wave;
}

}  // namespace baton::detail
