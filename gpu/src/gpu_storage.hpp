#pragma once

#include <algorithm>
#include <memory>
#include <mutex>
#include <vector>

#include "gpu/src/completions.hpp"
#include "gpu/src/copy.hpp"
#include "gpu/src/fence.hpp"
#include "gpu/src/stream_state.hpp"
#include "tensor/src/device_storage.hpp"

namespace baton::detail {

/// The storage of a tensor on `device` without elements, whose copies go to `pool` while it lasts.
StorageRef make_vacancy(Device device, std::weak_ptr<Pool> pool);

/// A storage that remembers the streams which have used it. That orders a new stream after them,
/// tells a sender what to wait for, and keeps the memory until their work is done.
///
/// When the last handle goes, the object is destroyed once that work has finished, on the
/// completion thread if it has not. If the work fails, it never is.
class GpuStorage : public DeviceStorage {
 public:
  /// Null for any other storage.
  static GpuStorage* from(Storage* storage) noexcept {
    return static_cast<GpuStorage*>(DeviceStorage::from(storage));
  }

  ~GpuStorage() override = default;

  void use(bool writes) noexcept final {
    // What makes this fail makes the caller's launch fail too.
    if (const auto stream = gpu::Stream::current(device())) {
      static_cast<void>(use_on(*stream, writes));
    }
  }

  /// Has `stream` wait for the work on other streams that its own would conflict with.
  Result<void> use_on(const gpu::Stream& stream, bool writes) {
    const std::scoped_lock lock(mutex_);
    User& user = find_user(stream);
    const bool is_behind = std::exchange(user.writes_seen, writes_) != writes_;
    if (writes) {
      user.wrote = true;
      user.writes_seen = ++writes_;
    }
    for (const User& other : users_) {
      const bool conflicts = writes || (other.wrote && is_behind);
      if (conflicts) BATON_TRY(order_after(stream, other.stream));
    }
    return {};
  }

  /// Adds to `fence` the streams that have used it.
  void add_users(Fence& fence) {
    const std::scoped_lock lock(mutex_);
    for (const User& user : users_) fence.add(user.stream);
  }

  [[nodiscard]] StorageRef vacancy() const noexcept final {
    return device() == cpu() ? StorageRef() : make_vacancy(device(), pool());
  }

  Result<void> copy(const TensorBase& from, TensorMut& to, Source source) final {
    return transfer(Operation::copy, from, to, source);
  }

  /// For host memory: pins it in this process, if it is not yet.
  virtual Result<void> pin(Device /*for_device*/) { return {}; }

 protected:
  GpuStorage() = default;

  /// Called on the thread that dropped the last handle.
  virtual void on_dropped() noexcept {}
  /// True if the destructor may wait for the device or run a user's code, and so belongs on the
  /// completion thread.
  [[nodiscard]] virtual bool is_slow_to_destroy() const noexcept { return false; }

 private:
  struct User {
    gpu::Stream stream;
    bool wrote = false;
    std::uint64_t writes_seen = 0;
  };

  void release() noexcept final {
    const bool is_idle = users_.empty() && !is_slow_to_destroy();
    if (!is_idle && Driver::is_forked()) return;
    std::unique_ptr<GpuStorage> self(this);
    on_dropped();
    if (is_idle) return;
    auto fence = std::make_shared<Fence>();
    add_users(*fence);
    if (!is_slow_to_destroy() && fence->is_passed().unwrap_or(false)) return;
    keep_until(std::move(fence), std::move(self));
  }

  User& find_user(const gpu::Stream& stream) {
    const auto known = std::ranges::find(users_, stream, &User::stream);
    if (known != users_.end()) return *known;
    std::erase_if(users_, [](const User& user) {
      return StreamAccess::state(user.stream).is_abandoned &&
             user.stream.is_done().unwrap_or(false);
    });
    return users_.emplace_back(User{.stream = StreamAccess::follower(stream)});
  }

  std::mutex mutex_;
  std::vector<User> users_;
  std::uint64_t writes_ = 0;
};

/// The process's heap, on the host and on every GPU. It caches nothing.
std::shared_ptr<Pool> gpu_heap();

}  // namespace baton::detail
