#include "actors/src/supervision/supervised_spawn.hpp"

#include <filesystem>
#include <string_view>

#include "actors/src/core.hpp"
#include "actors/src/supervision/stand_in.hpp"

namespace baton::detail {
namespace {

constinit thread_local SupervisedSpawn* launching = nullptr;

}  // namespace

SupervisedSpawn* SupervisedSpawn::take() noexcept { return std::exchange(launching, nullptr); }

Result<PinPtr> SupervisedSpawn::launch(Core& core, Launch& how) {
  // Copying an argument may throw before the spawn has taken it.
  const std::unique_ptr<SupervisedSpawn, void (*)(SupervisedSpawn*)> withdraw(
      launching = this, [](SupervisedSpawn* /*self*/) { launching = nullptr; });
  return how(core.node());
}

Result<PinPtr> SupervisedSpawn::lasting_ref(Core& core, const SpawnOptions& options,
                                            const std::string& name) {
  if (pin_) return pin_;
  auto stand_in = std::make_shared<StandIn>(core, options, name);
  pin_ = BATON_TRY(stand_in->open());
  stand_in_ = std::move(stand_in);
  return pin_;
}

std::string SupervisedSpawn::find_own_path() {
  constexpr std::string_view kUnlinked = " (deleted)";
  std::error_code unreadable;
  std::string path = std::filesystem::read_symlink("/proc/self/exe", unreadable);
  if (path.ends_with(kUnlinked)) path.resize(path.size() - kUnlinked.size());
  return path;
}

}  // namespace baton::detail
