// The waits that Python does itself: waking them, and listing them so that the node can tell when
// they hang.

#include "python/src/waits.hpp"

#include <nanobind/stl/vector.h>

#include <bit>

#include "python/src/bindings.hpp"
#include "python/src/future.hpp"
#include "python/src/gil.hpp"
#include "python/src/sending.hpp"

namespace baton::python {
namespace {

class TokenWaker final : public detail::Waker {
 public:
  TokenWaker(std::shared_ptr<detail::ReadyFd> fd, std::uint64_t token) noexcept
      : fd_(std::move(fd)), token_(token) {}

  void wake() override { fd_->post(token_); }

 private:
  std::shared_ptr<detail::ReadyFd> fd_;
  std::uint64_t token_;
};

/// As `Slot::is_ready`, but first reads what has arrived, which spares waking another thread.
bool poll_for(const Slot& slot) {
  if (slot.is_ready()) return true;
  slot.native()->source()->runtime().poller().try_poll();
  return slot.is_ready();
}

/// Equal for the futures whose waits are listed alike.
std::uintptr_t awaited_by(const Slot& slot) {
  return std::bit_cast<std::uintptr_t>(slot.native()->source()) +
         static_cast<std::uintptr_t>(slot.holds());
}

/// One wait of a coroutine, from the first call until `end`.
struct CoroutineWait {
  detail::Waiting direct;
  detail::LongWait retried;
};

}  // namespace

std::shared_ptr<detail::Waker> ReadyFdHandle::waker(std::uint64_t token) {
  if (wakers_.size() >= prune_at_) {
    std::erase_if(wakers_, [](const auto& each) { return each.second.expired(); });
    prune_at_ = (2 * wakers_.size()) + 16;
  }
  auto& known = wakers_[token];
  auto kept = known.lock();
  if (!kept) known = kept = std::make_shared<TokenWaker>(native, token);
  return kept;
}

void bind_waits(nb::module_& module) {
  using detail::Blocks;
  nb::class_<ReadyFdHandle>(module, "ReadyFd")
      .def(nb::init<>())
      .def("fileno", [](const ReadyFdHandle& self) { return self.native->open().unwrap(); })
      .def("take", [](const ReadyFdHandle& self) { return self.native->take(); })
      .def("post_when_ready", [](const ReadyFdHandle& self, Slot& slot, std::uint64_t token) {
        if (slot.listeners() && slot.listeners()->has(self.native.get())) return;
        slot.listen([fd = self.native, token] { fd->post(token); }, self.native.get());
      });

  module.def("is_ready", poll_for);
  module.def("awaited_by", awaited_by);
  nb::class_<CoroutineWait>(module, "Wait")
      .def(nb::init<>())
      .def("for_reply",
           [](CoroutineWait& self, const Slot& slot) {
             slot.native()->list_wait(self.direct, Blocks::coroutine);
           })
      .def("for_room",
           [](CoroutineWait& self, const Outgoing& outgoing) {
             self.direct.begin(detail::Wait::Kind::room, outgoing.target(), Blocks::coroutine);
           })
      .def("retry",
           [](CoroutineWait& self, nb::handle attempt, bool is_last) {
             const detail::LongWait::Slice slice(self.retried, is_last);
             return call(attempt);
           })
      .def("renew",
           [](CoroutineWait& self) {
             self.direct.renew();
             self.retried.end();
           })
      .def("end", [](CoroutineWait& self) {
        self.direct.end();
        self.retried.end();
      });
}

}  // namespace baton::python
