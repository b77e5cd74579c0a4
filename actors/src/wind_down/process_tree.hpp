#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "actors/src/wind_down/survey.hpp"

namespace baton::detail {

/// A survey, with ways to look things up in it.
class ProcessTree {
 public:
  ProcessTree() = default;
  explicit ProcessTree(Survey survey);

  [[nodiscard]] const Survey& nodes() const noexcept { return nodes_; }
  [[nodiscard]] const NodeStatus& root() const { return nodes_.front(); }

  /// Null for what is outside the tree, or has ended.
  [[nodiscard]] const NodeStatus* node(std::uint64_t id) const;
  [[nodiscard]] const MailboxStatus* find(ActorId id) const;

  /// The child of the root that `node` is, or is below. Zero for any other.
  [[nodiscard]] std::uint64_t branch_of(std::uint64_t node) const;
  /// Whether `id` is still there, or the process that was spawned for it is.
  [[nodiscard]] bool has(ActorId id) const;
  /// Whether `id` has ended, and stands for its process, which has yet to exit.
  [[nodiscard]] bool is_exiting(ActorId id) const;

  void for_each(auto visit) const {
    for (const NodeStatus& node : nodes_) {
      for (const MailboxStatus& mailbox : node.mailboxes) visit(mailbox);
    }
  }

 private:
  Survey nodes_;
  std::map<std::uint64_t, std::size_t> index_;
  std::map<std::uint64_t, std::uint64_t> branches_;
};

}  // namespace baton::detail
