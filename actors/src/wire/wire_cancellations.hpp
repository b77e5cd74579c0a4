#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>
#include <unordered_map>
#include <utility>

#include "baton/detail/unique_function.hpp"
#include "transport/src/os/light_mutex.hpp"

namespace baton::detail {

/// Which of the requests that have come over one link or bridge are cancelled. It is thread-safe,
/// and takes no other lock.
///
/// The low half of a request's number is a place in the asker's table, which is used again. The
/// high half counts the asker's cancellations so far. So word that crosses the reply cannot hit a
/// later request, and one that is newer than every cancellation is checked without the lock.
class WireCancellations {
 public:
  /// What each cancellation adds to the numbers of later requests.
  static constexpr std::uint64_t kStep = std::uint64_t{1} << 32;
  static constexpr std::uint32_t place_of(std::uint64_t request) noexcept {
    return (static_cast<std::uint32_t>(request) / 2) - 1;
  }

  [[nodiscard]] bool is_cancelled(std::uint64_t request) {
    return request <= highest_ && look_up(request);
  }

  /// As `Responder::on_cancel`.
  void on_cancel(std::uint64_t request, UniqueFunction<void()> call) {
    std::unique_lock lock(mutex_);
    Place& place = places_[place_of(request)];
    if (place.cancelled == request) {
      lock.unlock();
      if (call) call();
      return;
    }
    calls_ += (call ? 1 : 0) - (place.call ? 1 : 0);
    place.watched = request;
    std::swap(place.call, call);
  }

  void cancel(std::uint64_t request) {
    std::unique_lock lock(mutex_);
    Place& place = places_[place_of(request)];
    place.cancelled = later_of(place.cancelled, request);
    highest_ = later_of(highest_, request);
    const auto call = take_call(place, request);
    lock.unlock();
    if (call) call();
  }

  /// Call it before the reply is sent.
  void note_answered(std::uint64_t request) {
    if (calls_ != 0) [[unlikely]] {
      drop_call(request);
    }
  }

 private:
  struct Place {
    std::uint64_t cancelled = 0;
    std::uint64_t watched = 0;  // The request that `call` is for.
    UniqueFunction<void()> call;
  };

  /// Two threads' frames may swap, and the numbers wrap round. `known` is 0 for none.
  static std::uint64_t later_of(std::uint64_t known, std::uint64_t request) noexcept {
    return known == 0 || static_cast<std::int64_t>(request - known) > 0 ? request : known;
  }

  [[gnu::noinline]] bool look_up(std::uint64_t request) {
    const std::scoped_lock lock(mutex_);
    const auto found = places_.find(place_of(request));
    return found != places_.end() && found->second.cancelled == request;
  }

  [[gnu::noinline]] void drop_call(std::uint64_t request) {
    UniqueFunction<void()> call;  // Dropped unlocked.
    const std::scoped_lock lock(mutex_);
    const auto found = places_.find(place_of(request));
    if (found != places_.end()) call = take_call(found->second, request);
  }

  UniqueFunction<void()> take_call(Place& place, std::uint64_t request) {
    if (place.watched != request || !place.call) return nullptr;
    --calls_;
    return std::move(place.call);
  }

  std::atomic<std::uint64_t> highest_{0};  // Of the cancelled requests.
  std::atomic<std::int64_t> calls_{0};
  LightMutex mutex_;
  std::unordered_map<std::uint32_t, Place> places_;  // Kept, so a steady stream allocates nothing.
};

}  // namespace baton::detail
