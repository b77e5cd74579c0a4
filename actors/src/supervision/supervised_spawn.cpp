#include "actors/src/supervision/supervised_spawn.hpp"

#include <filesystem>
#include <string_view>

#include "actors/src/supervision/supervised_ref.hpp"

namespace baton::detail {
namespace {

constinit thread_local SupervisedSpawn* launching = nullptr;

}  // namespace

SupervisedSpawn* SupervisedSpawn::take() noexcept { return std::exchange(launching, nullptr); }

Result<StrongRefPtr> SupervisedSpawn::launch(Messaging& messaging, Launch& how) {
  // Copying an argument may throw before the spawn has taken it.
  const std::unique_ptr<SupervisedSpawn, void (*)(SupervisedSpawn*)> withdraw(
      launching = this, [](SupervisedSpawn* /*self*/) { launching = nullptr; });
  return how(messaging.hooks.node());
}

Result<StrongRefPtr> SupervisedSpawn::lasting_ref(Messaging& messaging, const SpawnOptions& options,
                                                  const std::string& name) {
  if (strong_ref_) return strong_ref_;
  auto supervised_ref = std::make_shared<SupervisedRef>(messaging, options, name);
  strong_ref_ = BATON_TRY(supervised_ref->open());
  supervised_ref_ = std::move(supervised_ref);
  return strong_ref_;
}

std::string SupervisedSpawn::find_own_path() {
  constexpr std::string_view kUnlinked = " (deleted)";
  std::error_code unreadable;
  std::string path = std::filesystem::read_symlink("/proc/self/exe", unreadable);
  if (path.ends_with(kUnlinked)) path.resize(path.size() - kUnlinked.size());
  return path;
}

}  // namespace baton::detail
