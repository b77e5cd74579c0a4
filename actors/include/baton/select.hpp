#pragma once

#include <cstddef>
#include <memory>
#include <ranges>
#include <vector>

#include "baton/broadcast.hpp"
#include "baton/channel.hpp"
#include "baton/future.hpp"
#include "baton/oneshot.hpp"
#include "baton/watch.hpp"
#include "baton/work_queue.hpp"

// Waiting for whichever of several futures and receivers is ready first, with no descriptor.
//
// A *source* is a future, or a receiver of any kind. It is ready when reading it would not wait,
// be that for a value, a failure or the close. A watch is ready while it has a value that has not
// been seen. Nothing is taken, so read the source next. Where others share a receiver's items, use
// `try_recv` for that, since one of them may be faster.

namespace baton {
namespace detail {

template <class T>
SelectablePtr selectable(const Future<T>& future) {
  return selectable_reply(FutureAccess::slot(future));
}

template <template <class> class End, class T>
  requires std::same_as<End<T>, Receiver<T>> || std::same_as<End<T>, OneshotReceiver<T>> ||
           std::same_as<End<T>, WatchReceiver<T>> || std::same_as<End<T>, BroadcastReceiver<T>> ||
           std::same_as<End<T>, WorkReceiver<T>>
SelectablePtr selectable(const End<T>& receiver) {
  return channels::Access::untyped(receiver).selectable();
}

template <class T>
concept FutureOrReceiver = requires(const T& source) { detail::selectable(source); };

/// One source, or a range of them.
template <class T>
concept Selectables =
    FutureOrReceiver<std::remove_cvref_t<T>> || FutureOrReceiver<std::ranges::range_value_t<T>>;

template <class... Sources>
std::vector<SelectablePtr> selectables(Sources&... sources) {
  std::vector<SelectablePtr> all;
  [[maybe_unused]] const auto add = [&]<class S>(S& some) {
    if constexpr (FutureOrReceiver<std::remove_const_t<S>>) {
      all.push_back(detail::selectable(some));
    } else {
      for (const auto& each : some) all.push_back(detail::selectable(each));
    }
  };
  (add(sources), ...);
  return all;
}

Result<std::size_t> select_one(std::vector<SelectablePtr> sources, Timeout timeout);

}  // namespace detail

/// Waits until one of `sources` is ready, and gives its position. Each argument is a source, or a
/// range of them that counts as its elements. Of several that are ready, it picks one at random, so
/// none is starved. It passes over a future that has given its reply. It fails with `timed_out`,
/// `would_block` on a shared worker, or `invalid_argument` if there is nothing to wait for.
///
/// Each call looks at every source: use a `Selector` for a loop over many.
///
///     auto counter = node.spawn<Counter>().unwrap();
///     auto [stop, stopped] = node.oneshot<bool>().unwrap();
///     auto total = counter.ask(2);
///     assert(baton::select(std::chrono::seconds(30), stopped, total).unwrap() == 1);
template <detail::Selectables... Sources>
// NOLINTNEXTLINE(cppcoreguidelines-missing-std-forward): a view may be a temporary.
Result<std::size_t> select(Timeout timeout, Sources&&... sources) {
  return detail::select_one(detail::selectables(sources...), timeout);
}
template <detail::Selectables... Sources>
// NOLINTNEXTLINE(cppcoreguidelines-missing-std-forward)
Result<std::size_t> select(Sources&&... sources) {
  return detail::select_one(detail::selectables(sources...), Timeout::never());
}

/// A `select` that is kept, so that a wait costs the same however many sources it has. Each source
/// has a *key*, and these count from 0 in the order of adding. A source may be moved meanwhile, but
/// `remove` it before it is dropped or sent. One thread uses a selector at a time.
///
///     auto counter = node.spawn<Counter>().unwrap();
///     std::vector<baton::Future<int>> replies;
///     for (int more = 0; more < 10; ++more) replies.push_back(counter.ask(more));
///     for (baton::Selector pending(replies); !pending.empty();) {
///       replies[pending.next().unwrap()].get().unwrap();
///     }
class Selector {
 public:
  /// The arguments are as `select`'s.
  template <detail::Selectables... Sources>
  // NOLINTNEXTLINE(cppcoreguidelines-missing-std-forward)
  explicit Selector(Sources&&... sources) {
    for (auto& source : detail::selectables(sources...)) insert(std::move(source));
  }
  Selector(Selector&&) noexcept = default;
  Selector& operator=(Selector&&) noexcept = default;
  ~Selector() = default;

  /// Gives the source's key.
  template <detail::FutureOrReceiver Source>
  std::size_t add(const Source& source) {
    return insert(detail::selectable(source));
  }
  /// A key that it does not have is ignored.
  void remove(std::size_t key);
  [[nodiscard]] bool empty() const noexcept;

  /// The key of a source that is ready. Those that are take turns. A future is given once, and then
  /// leaves. A receiver stays until it is removed, even after its close. Fails as `select` does.
  Result<std::size_t> next(Timeout timeout = Timeout::never());

 private:
  class State;
  struct Delete {
    void operator()(State* state) const noexcept;
  };
  friend Result<std::size_t> detail::select_one(std::vector<detail::SelectablePtr> sources,
                                                Timeout timeout);

  std::size_t insert(detail::SelectablePtr source);

  std::unique_ptr<State, Delete> state_;
};

}  // namespace baton
