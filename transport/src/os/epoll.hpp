#pragma once

#include <sys/epoll.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cstdint>
#include <vector>

#include "baton/detail/fd.hpp"
#include "baton/time.hpp"
#include "transport/src/os/ids.hpp"

namespace baton::detail {

/// Something that needs a node's service thread.
struct Event {
  enum class Source : std::uint8_t { wake, peer_socket, peer, link, claims, other };

  Source source{};
  std::uint64_t id = 0;  ///< At most `kIdBits` bits.
  bool hung_up = false;
};

/// The descriptors that a node's service thread waits for. Each is reported when it changes, and
/// not again until it changes again. Any thread may add and remove them.
class Epoll {
 public:
  enum class Interest : std::uint8_t { hang_up, input, input_and_output };

  static Result<Epoll> create() {
    auto fd = BATON_TRY(Fd::open("create an epoll", [] { return ::epoll_create1(EPOLL_CLOEXEC); }));
    auto wake = BATON_TRY(EventFd::create());
    Epoll epoll(std::move(fd), std::move(wake));
    BATON_TRY(epoll.add(epoll.wake_.fd(), Interest::input, {.source = Event::Source::wake}));
    return epoll;
  }

  Result<void> add(const Fd& fd, Interest interest, Event event) const {
    epoll_event entry{};
    entry.events = EPOLLET | (interest != Interest::hang_up ? std::uint32_t{EPOLLIN} : 0U);
    if (interest == Interest::input_and_output) entry.events |= EPOLLOUT;
    entry.data.u64 = (static_cast<std::uint64_t>(event.source) << kIdBits) | event.id;
    if (::epoll_ctl(fd_.get(), EPOLL_CTL_ADD, fd.get(), &entry) != 0) {
      return system_error("watch a descriptor", errno);
    }
    return {};
  }

  /// Closing is not enough: other processes have the same socket open.
  void remove(int fd) const noexcept { ::epoll_ctl(fd_.get(), EPOLL_CTL_DEL, fd, nullptr); }

  /// Replaces `events`. Returns at `deadline`, to the millisecond, or sooner.
  void wait(Deadline deadline, std::vector<Event>& events) const {
    long timeout = -1;
    if (deadline != kNever) {
      timeout = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now()).count();
      timeout = std::clamp<long>(timeout, 0, INT_MAX);
    }
    std::array<epoll_event, 64> ready{};
    const int count =
        ::epoll_wait(fd_.get(), ready.data(), ready.size(), static_cast<int>(timeout));
    events.clear();
    for (int index = 0; index < count; ++index) {
      const epoll_event entry = ready.at(index);
      events.push_back({.source = static_cast<Event::Source>(entry.data.u64 >> kIdBits),
                        .id = entry.data.u64 & ((1UL << kIdBits) - 1),
                        .hung_up = (entry.events & (EPOLLHUP | EPOLLERR)) != 0});
    }
  }

  /// Ends a `wait` with a `wake` event.
  void wake() const noexcept { wake_.set(); }

 private:
  Epoll(Fd fd, EventFd wake) : fd_(std::move(fd)), wake_(std::move(wake)) {}

  Fd fd_;
  EventFd wake_;
};

}  // namespace baton::detail
