#pragma once

#include <memory>
#include <string>

#include "actors/src/mailbox/messaging.hpp"
#include "baton/detail/launch.hpp"

namespace baton::detail {

class SupervisedRef;

/// What a supervisor adds to each spawn of one child. A `Launch` calls the public `Node::spawn` or
/// its like, so this reaches `spawn_here` and `spawn_there` by way of the calling thread.
class SupervisedSpawn {
 public:
  /// The one that the calling thread is launching, once. Null for any other spawn.
  static SupervisedSpawn* take() noexcept;

  Result<StrongRefPtr> launch(Messaging& messaging, Launch& how);

  /// The ref that outlasts the incarnations. The first call makes it, under `name`.
  Result<StrongRefPtr> lasting_ref(Messaging& messaging, const SpawnOptions& options,
                                   const std::string& name);
  /// Both are null until then.
  [[nodiscard]] const StrongRefPtr& strong_ref() const noexcept { return strong_ref_; }
  [[nodiscard]] const std::shared_ptr<SupervisedRef>& supervised_ref() const noexcept {
    return supervised_ref_;
  }

  /// What a child with no `SpawnOptions::executable` runs. If empty, the file that is running.
  [[nodiscard]] const std::string& own_executable() const noexcept { return own_executable_; }
  /// From now on, that is whatever file has the path that this program had at the first launch.
  void follow_own_path() { own_executable_ = own_path_; }

 private:
  static std::string find_own_path();

  std::shared_ptr<SupervisedRef> supervised_ref_;
  StrongRefPtr strong_ref_;
  std::string own_path_ = find_own_path();
  std::string own_executable_;
};

}  // namespace baton::detail
