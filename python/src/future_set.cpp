// Waiting for whichever of many futures is ready next, for `baton.wait` and `baton.as_completed`.

#include <nanobind/stl/vector.h>

#include "python/src/bindings.hpp"
#include "python/src/future.hpp"
#include "python/src/gil.hpp"

namespace baton::python {
namespace {

/// Each future reports its own index when it is ready, so no wait looks at the others.
class FutureSet {
 public:
  using Indices = std::vector<std::size_t>;

  explicit FutureSet(const nb::list& futures) : size_(futures.size()) {
    std::vector<std::pair<std::size_t, Slot*>> unready;
    for (std::size_t index = 0; index < size_; ++index) {
      Slot* const slot = slot_in(futures[index]);
      if (slot == nullptr) throw nb::type_error("expected a list of futures");
      if (slot->is_ready()) {
        shared_->ready.push_back(index);
      } else {
        unready.emplace_back(index, slot);
      }
    }
    if (unready.empty()) return;
    shared_->runtime = unready[0].second->native()->source()->runtime().shared_from_this();
    for (const auto& [index, slot] : unready) {
      slot->listen([shared = shared_, own = index] { shared->add(own); }, this);
      listened_.push_back(slot->listeners());
    }
  }
  FutureSet(const FutureSet&) = delete;
  FutureSet& operator=(const FutureSet&) = delete;

  ~FutureSet() {
    if (generation_.inherited()) return;
    for (const auto& listeners : listened_) listeners->remove(this);
  }

  /// Those that have become ready since the last call, in that order. Empty after the timeout.
  Indices take(nb::handle timeout) {
    if (generation_.inherited()) return all();
    Indices ready = shared_->take();
    if (!ready.empty() || !shared_->runtime) return ready;
    const auto waited = wait(timeout_of(timeout), [&](Timeout slice) { return await(slice); });
    ready = shared_->take();
    if (ready.empty() && waited.is_err() && waited.error().kind() != ErrorKind::timed_out) {
      waited.unwrap();
    }
    return ready;
  }

 private:
  struct Shared {
    void add(std::size_t index) {
      std::unique_lock lock(mutex);
      ready.push_back(index);
      has_news = true;
      lock.unlock();
      notifier.notify(runtime->futex());
    }
    Indices take() {
      const std::scoped_lock lock(mutex);
      has_news = false;
      return std::exchange(ready, {});
    }

    std::shared_ptr<detail::Runtime> runtime;
    detail::Notifier notifier;
    std::atomic<bool> has_news{false};
    std::mutex mutex;
    Indices ready;
  };

  Result<void> await(Timeout timeout) const {
    detail::Runtime& runtime = *shared_->runtime;
    auto woke =
        runtime.scheduler().wait(shared_->notifier, runtime.timers().deadline_after(timeout),
                                 [&](bool /*last*/) { return shared_->has_news.load(); });
    if (woke == detail::Scheduler::Woke::ready) return {};
    if (timeout.length().count() == 0) woke = detail::Scheduler::Woke::timed_out;
    return detail::wait_error(woke, "a reply", "use Context.then");
  }

  /// In a forked child every future has failed.
  [[nodiscard]] Indices all() const {
    Indices indices(size_);
    for (std::size_t index = 0; index < size_; ++index) indices[index] = index;
    return indices;
  }

  std::size_t size_;
  std::shared_ptr<Shared> shared_ = std::make_shared<Shared>();
  std::vector<std::shared_ptr<ReplyListeners>> listened_;
  detail::Generation generation_;
};

}  // namespace

void bind_future_set(nb::module_& module) {
  nb::class_<FutureSet>(module, "FutureSet")
      .def(nb::init<const nb::list&>())
      .def("take", &FutureSet::take, nb::arg().none());
}

}  // namespace baton::python
