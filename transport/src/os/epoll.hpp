#pragma once

#include <cstdint>
#include <vector>

#include "baton/detail/fd.hpp"
#include "baton/time.hpp"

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

  static Result<Epoll> create();

  Result<void> add(const Fd& fd, Interest interest, Event event) const;
  /// Closing is not enough: other processes have the same socket open.
  void remove(int fd) const noexcept;

  /// Replaces `events`. Returns at `deadline`, to the millisecond, or sooner.
  void wait(Deadline deadline, std::vector<Event>& events) const;
  /// Ends a `wait` with a `wake` event.
  void wake() const noexcept { wake_.set(); }

 private:
  Epoll(Fd fd, EventFd wake) : fd_(std::move(fd)), wake_(std::move(wake)) {}

  Fd fd_;
  EventFd wake_;
};

}  // namespace baton::detail
