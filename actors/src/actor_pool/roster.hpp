#pragma once

#include <memory>
#include <mutex>
#include <utility>

#include "actors/src/actor_pool/member.hpp"

namespace baton::detail::actor_pool {

/// Who is in a pool. Any thread may read it, and gets a list that never changes.
class Roster {
 public:
  struct Lists {
    /// Calls `visit` for those of both lists.
    void for_each(FunctionRef<void(const Member&)> visit) const {
      for (const Member& member : ranks) visit(member);
      for (const Member& member : leaving) visit(member);
    }

    Members ranks;
    Members leaving;  ///< The pool has shrunk, and they may be finishing their work.
  };

  [[nodiscard]] std::shared_ptr<const Lists> read() {
    const std::scoped_lock lock(mutex_);
    return lists_;
  }

  void write(Lists lists) {
    auto other = std::make_shared<const Lists>(std::move(lists));  // The old is dropped unlocked.
    const std::scoped_lock lock(mutex_);
    lists_.swap(other);
  }

 private:
  LightMutex mutex_;
  std::shared_ptr<const Lists> lists_ = std::make_shared<const Lists>();
};

}  // namespace baton::detail::actor_pool
