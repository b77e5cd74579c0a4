#pragma once

#include <filesystem>
#include <memory>
#include <string>

#include "actors/src/supervision/supervised_ref.hpp"
#include "baton/detail/launch.hpp"

namespace baton::detail {

/// What a supervisor adds to each spawn of one child. A `Launch` calls the public `Node::spawn` or
/// its like, so this reaches `spawn_here` and `spawn_there` by way of the calling thread.
class SupervisedSpawn {
 public:
  /// The one that the calling thread is launching, once. Null for any other spawn.
  static SupervisedSpawn* take() noexcept { return std::exchange(launching, nullptr); }

  Result<StrongRefPtr> launch(Messaging& messaging, Launch& how) {
    // Copying an argument may throw before the spawn has taken it.
    const std::unique_ptr<SupervisedSpawn, void (*)(SupervisedSpawn*)> withdraw(
        launching = this, [](SupervisedSpawn* /*self*/) { launching = nullptr; });
    return how(messaging.hooks.node());
  }

  /// The ref that outlasts the incarnations. The first call makes it, under `name`.
  Result<StrongRefPtr> lasting_ref(Messaging& messaging, const SpawnOptions& options,
                                   const std::string& name) {
    if (strong_ref_) return strong_ref_;
    auto supervised_ref = std::make_shared<SupervisedRef>(messaging, options, name);
    strong_ref_ = BATON_TRY(supervised_ref->open());
    supervised_ref_ = std::move(supervised_ref);
    return strong_ref_;
  }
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
  static std::string find_own_path() {
    constexpr std::string_view kUnlinked = " (deleted)";
    std::error_code unreadable;
    std::string path = std::filesystem::read_symlink("/proc/self/exe", unreadable);
    if (path.ends_with(kUnlinked)) path.resize(path.size() - kUnlinked.size());
    return path;
  }

  static inline constinit thread_local SupervisedSpawn* launching = nullptr;
  std::shared_ptr<SupervisedRef> supervised_ref_;
  StrongRefPtr strong_ref_;
  std::string own_path_ = find_own_path();
  std::string own_executable_;
};

}  // namespace baton::detail
