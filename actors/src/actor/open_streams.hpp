#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <set>
#include <vector>

#include "baton/detail/function_ref.hpp"
#include "baton/error.hpp"

namespace baton::detail {

/// What an actor needs of a stream that it is producing. Any thread may call all but `close`.
class OpenStream {
 public:
  virtual ~OpenStream() = default;
  /// Has it end with `why`, and cancels its running step.
  virtual void cut(const Error& why) = 0;
  /// For an actor that is ending: closes the generator now, and tells the consumer.
  virtual void close() = 0;
  /// The actor is draining, or winding down.
  virtual void note_drain() = 0;
  virtual void note_wind_down() = 0;
};

/// The streams of one actor. It is thread-safe.
class OpenStreams {
 public:
  using Stream = std::shared_ptr<OpenStream>;

  [[nodiscard]] bool empty() const noexcept { return is_empty_; }

  void add(Stream stream) {
    const std::scoped_lock lock(mutex_);
    if (!streams_) streams_ = std::make_unique<std::set<Stream>>();
    streams_->insert(std::move(stream));
    is_empty_ = false;
  }
  void remove(const Stream& stream) {
    const std::scoped_lock lock(mutex_);
    streams_->erase(stream);
    is_empty_ = streams_->empty();
  }
  /// `act` may add or remove streams.
  [[gnu::noinline]] void for_each(FunctionRef<void(OpenStream&)> act) {
    if (empty()) return;
    std::unique_lock lock(mutex_);
    const std::vector<Stream> all(streams_->begin(), streams_->end());
    lock.unlock();
    for (const Stream& stream : all) act(*stream);
  }

 private:
  std::mutex mutex_;
  std::unique_ptr<std::set<Stream>> streams_;  // Most actors never have one.
  std::atomic<bool> is_empty_{true};
};

}  // namespace baton::detail
