#include "actors/src/mailbox/lost_senders.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "actors/src/mailbox/mailbox.hpp"
#include "actors/src/mailbox/stream_senders.hpp"

namespace baton::detail {
namespace {

/// A node that is not the parent knows only that the process is gone.
std::string describe_death(const EndedNode& node, const std::optional<Reason>& reason) {
  if (!node.has_node) return describe(node) + ", which died before it had used that sender";
  const bool is_known = reason && !reason->is_normal() && reason->cause != Cause::link_lost;
  return describe(node) + ", which " + (is_known ? to_string(*reason) : "died");
}

}  // namespace

std::string describe(const EndedNode& node) {
  const auto name = node.name.empty() ? "a process" : in_quotes(node.name);
  return node.pid == 0 ? name : fmt::format("{} (pid {})", name, node.pid);
}

std::uint64_t in_hand_key(const Target& sender) noexcept {
  const ActorId id = sender.profile().id;  // The node's half is random.
  return ((id.node + id.number) << 1U) | 1U;
}

void LostSenders::token_released(Ledger::ReleasedToken token) {
  const auto mailbox = token.lost.empty() ? nullptr : find_channel(token.tag);
  if (mailbox) {
    const auto is_unreaped = [&](const EndedNode& holder) { return is_unreaped_(holder.id); };
    if (std::ranges::any_of(token.lost, is_unreaped)) {
      return awaiting_causes_.push_back(std::move(token));
    }
    tell_of(token.lost, *mailbox);
  }
  if (const auto released = registry_.find(token.tag)) released->token_released();
}

void LostSenders::node_lost(NodeId node, const Reason& reason,
                            std::vector<std::weak_ptr<Target>> proxies) {
  Ended ended{.reason = reason, .proxies = std::move(proxies)};
  if (const auto peer = runtime_.transport().peers().find(node)) ended.node = EndedNode::of(*peer);
  {
    const std::scoped_lock lock(mutex_);
    ended_.insert_or_assign(node, std::move(ended));
  }
  for (auto& token : std::exchange(awaiting_causes_, {})) token_released(std::move(token));
  forget_later(node);
}

void LostSenders::forget_later(NodeId node) {
  runtime_.timers().after(kRememberedFor, [this, node] { forget(node); });
}

void LostSenders::forget(NodeId node) {
  for (const auto& token : runtime_.transport().ledger().forget_dead_holder(node)) {
    if (const auto channel = find_channel(token.tag)) tell_of(token.lost, *channel);
  }
  const std::scoped_lock lock(mutex_);
  if (const auto found = ended_.find(node); found != ended_.end()) found->second.is_old = true;
  std::erase_if(ended_, [](const auto& entry) {
    return entry.second.is_old &&
           std::ranges::all_of(entry.second.proxies, &std::weak_ptr<Target>::expired);
  });
}

std::shared_ptr<Mailbox> LostSenders::find_channel(std::uint64_t tag) {
  const auto mailbox = registry_.find(tag);
  return mailbox && mailbox->profile().is_channel() ? mailbox : nullptr;
}

void LostSenders::tell_of(const std::vector<EndedNode>& holders, Mailbox& channel) {
  const bool is_sender = channels::is_sender(channel.profile());
  const std::string end = is_sender ? "a sender" : "its receiver";
  for (const EndedNode& holder : holders) {
    // A forked child has a token both by its fork and by its node for a moment.
    const auto is_its_node = [&](const EndedNode& other) {
      return other.has_node && other.pid == holder.pid;
    };
    if (!holder.has_node && (!is_sender || std::ranges::any_of(holders, is_its_node))) continue;
    const auto ended = find(holder.id);
    const auto death = describe_death(holder, ended ? std::optional(ended->reason) : std::nullopt);
    channel.obey(
        {.order = Command::Order::news,
         .news = {.kind = StreamNews::Kind::loss,
                  .who = {.node = holder.id},
                  .is_final = std::ranges::count(holder.in_hand, in_hand_key(channel)) != 0,
                  .text = fmt::format("{} was lost with {}", end, death)}});
  }
}

std::string LostSenders::cut_by_end_of(Target& upstream) {
  const Reason reason = upstream.down().reason;
  const auto ended = find(upstream.profile().id.node).value_or(Ended()).node;
  if (!ended && reason.is_normal()) return {};
  if (!ended && reason.cause == Cause::error) return reason.text;
  if (!ended) return "a process that it ran through " + to_string(reason);
  if (!ended->has_shut_down) {
    return "it ran through " + describe_death(*ended, reason);
  }
  if (!ended->left_cut_streams) return {};
  return fmt::format("it ran through {}, which ended before this receiver was first used",
                     describe(*ended));
}

std::optional<LostSenders::Ended> LostSenders::find(NodeId node) {
  const std::scoped_lock lock(mutex_);
  const auto found = ended_.find(node);
  return found == ended_.end() ? std::nullopt : std::optional(found->second);
}

}  // namespace baton::detail
