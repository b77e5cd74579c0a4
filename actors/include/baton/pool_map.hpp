#pragma once

#include <cstddef>
#include <cstdint>
#include <iterator>
#include <optional>
#include <utility>
#include <vector>

#include "baton/detail/map_window.hpp"

namespace baton {

template <class A>
class ActorPool;

struct MapOptions {
  /// If false, replies are given as they come.
  bool ordered = true;
  /// How many items may have been sent whose replies have not been given yet. With 0, each member
  /// gets its next item when it is free, and up to 32 for each may wait behind a slow one.
  std::uint32_t in_flight = 0;
  /// For each item, as in `ask`.
  Timeout timeout = Timeout::never();
};

/// The replies of `ActorPool::map`, as a range of `Result<T>` that can be read once, by one thread.
/// Items are sent only while it is read. Destroying it cancels those that are in flight.
template <class T>
class [[nodiscard("nothing is sent until it is read")]] PoolMap {
 public:
  class Iterator {
   public:
    // NOLINTBEGIN(readability-identifier-naming): the names are the standard's.
    using value_type = Result<T>;
    using difference_type = std::ptrdiff_t;
    // NOLINTEND(readability-identifier-naming)

    Result<T>& operator*() const { return *map_->current_; }
    Iterator& operator++() {
      map_->current_ = map_->next();
      return *this;
    }
    void operator++(int) { ++*this; }
    bool operator==(std::default_sentinel_t /*end*/) const { return !map_->current_; }

   private:
    friend PoolMap;
    explicit Iterator(PoolMap& map) noexcept : map_(&map) {}

    PoolMap* map_;
  };

  PoolMap(PoolMap&&) noexcept = default;
  PoolMap& operator=(PoolMap&&) = delete;
  ~PoolMap() { leave(); }

  /// Waits for the next reply, and is empty after the last. An item that has failed gives its error
  /// in its turn. A wait that fails, as with `would_block` on a shared worker, ends the map.
  std::optional<Result<T>> next() {
    while (true) {
      window_.collect_news();
      while (ask_next_ && window_.has_room()) ask_one();
      if (futures_.empty() || window_.empty()) return std::nullopt;
      if (const auto place = window_.take()) return std::exchange(futures_[*place], {})->get();
      if (auto waited = window_.wait(Timeout::never()); waited.is_err()) {
        leave();
        return std::move(waited).error();
      }
    }
  }

  Iterator begin() { return ++Iterator(*this); }
  [[nodiscard]] std::default_sentinel_t end() const noexcept { return {}; }

 private:
  template <class A>
  friend class ActorPool;
  using AskNext = detail::UniqueFunction<std::optional<Future<T>>()>;

  PoolMap(AnyRef pool, const MapOptions& options, AskNext ask_next)
      : window_(std::move(pool), options.ordered, options.in_flight),
        ask_next_(std::move(ask_next)) {}

  void ask_one() {
    auto future = ask_next_();
    if (!future) {
      ask_next_ = nullptr;
      return;
    }
    auto [place, on_ready] = window_.add();
    if (place == futures_.size()) futures_.emplace_back();
    detail::call_when_ready(*detail::FutureAccess::slot(*future), std::move(on_ready));
    futures_[place] = std::move(future);
  }

  void leave() {
    ask_next_ = nullptr;
    for (auto& future : std::exchange(futures_, {})) {
      if (future) detail::abandon(*detail::FutureAccess::slot(*future));
    }
  }

  detail::MapWindow window_;
  AskNext ask_next_;
  std::vector<std::optional<Future<T>>> futures_;
  std::optional<Result<T>> current_;
};

}  // namespace baton
