#include "actors/src/hosts/staging.hpp"

#include "gpu/src/completions.hpp"
#include "gpu/src/copy.hpp"
#include "gpu/src/gpu_storage.hpp"

namespace baton::detail::hosts {
namespace {

/// No event announces that pinned memory has come free.
constexpr std::chrono::milliseconds kStagingRetry{5};

/// The storage to read once `fence` is passed, or none if there is no room for it now.
Result<StorageRef> start_staging(const NodeParts& node, Storage& storage, Fence& fence) {
  auto& source = *GpuStorage::from(BATON_TRY(GpuStorage::from(&storage)->open()));
  if (source.device() == cpu()) {
    source.add_users(fence);
    return StorageRef(source);
  }
  const auto pinned = BATON_TRY(node.pools.gpus().pool(cpu()));
  auto copy = BATON_TRY(pinned->try_allocate(source.size(), SlabPool::Caller::sender));
  if (!copy) {
    node.staging_log.note(node.pools, {.lacking = {source.size(), cpu(), true}},
                          [] { return std::string("a GPU tensor for another host"); });
    return copy;
  }
  node.staging_log.clear();
  const auto stream = BATON_TRY(node.pools.gpus().copy_stream(source.device()));
  BATON_TRY(copy_storage(source, *copy, stream));
  fence.add(stream);
  node.runtime.transport().count_copy(source.size(), CopyReason::staged);
  node.runtime.transport().count_staged(source.size());
  return copy;
}

}  // namespace

// On the completion thread, because opening a storage may load the driver.
void stage(const NodeParts& node, StorageRef storage,
           std::function<void(Result<StorageRef>)> done) {
  run_later([node, weak = node.runtime.weak_from_this(), source = std::move(storage),
             then = std::move(done)] {
    const auto runtime = weak.lock();
    if (!runtime) return;
    const auto fence = std::make_shared<Fence>();
    const auto staged = start_staging(node, *source, *fence);
    if (staged.is_err()) return then(staged);
    if (!*staged) {
      runtime->timers().after(kStagingRetry, [node, source, then] { stage(node, source, then); });
      return;
    }
    after_fence(fence, [source, staged, then](bool passed) {
      then(passed ? staged : Error(ErrorKind::system, "the GPU work on a tensor has failed"));
    });
  });
}

}  // namespace baton::detail::hosts
