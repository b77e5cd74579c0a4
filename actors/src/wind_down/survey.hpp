#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <vector>

#include "actors/src/mailbox/mailbox_status.hpp"
#include "baton/down.hpp"
#include "baton/message.hpp"

// What a wind-down asks of a node and the processes below it, and what they answer.

namespace baton::detail {

struct NodeStatus {
  std::uint64_t id = 0;
  std::uint64_t parent = 0;
  std::uint64_t number = 0;   ///< Its place among the numbers of its parent's mailboxes.
  std::uint64_t spawner = 0;  ///< The number of the parent's actor that started it.
  bool is_leaving = false;    ///< Its own actor has ended.
  bool has_awake_threads = false;
  std::uint64_t omitted_activity = 0;  ///< Of the idle mailboxes that a crowded node leaves out.
  std::vector<ActorId> unfinished;     ///< What has not finished with this node's messages.
  std::vector<ActorId> asked;          ///< What owes it a reply, which may have been deferred.
  std::vector<MailboxStatus> mailboxes;
};
BATON_MESSAGE(NodeStatus, id, parent, number, spawner, is_leaving, has_awake_threads,
              omitted_activity, unfinished, asked, mailboxes)

/// The node that was asked comes first, and each process after its parent.
using Survey = std::vector<NodeStatus>;

/// Each node does what concerns its own mailboxes before it answers.
struct SurveyRequest {
  std::chrono::nanoseconds patience{};  ///< For the answers of its children.
  bool is_for_all = false;              ///< Every actor is winding down,
  std::vector<ActorId> wind_down;       ///< or these are.
  bool recheck = false;
  std::vector<ActorId> lift;  ///< See `lift_bounds`.
  std::vector<ActorId> cut;
  std::vector<ActorId> stop;
  std::vector<ActorId> kill;
};
BATON_MESSAGE(SurveyRequest, patience, is_for_all, wind_down, recheck, lift, cut, stop, kill)

}  // namespace baton::detail
