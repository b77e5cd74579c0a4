#pragma once

#include "actors/src/mailbox/target.hpp"
#include "actors/src/runtime/this_thread.hpp"

namespace baton::detail {

/// Counts a reply as unfinished work of an actor. Let go of it, on any thread, once the reply is on
/// its way.
class OpenReply {
 public:
  OpenReply() = default;
  /// On the thread of `actor`, which may be null.
  OpenReply(RunningActor* actor, RunningActor::Owed kind) : kind_(kind) {
    if (actor != nullptr && actor->begin_owing(kind))
      actor_ = {actor->target().shared_from_this(), actor};
  }
  OpenReply(OpenReply&&) noexcept = default;
  OpenReply& operator=(OpenReply other) noexcept {
    actor_.swap(other.actor_);
    std::swap(kind_, other.kind_);
    return *this;
  }
  ~OpenReply() {
    if (actor_) actor_->end_owing(kind_);
  }

 private:
  std::shared_ptr<RunningActor> actor_;
  RunningActor::Owed kind_{};
};

}  // namespace baton::detail
