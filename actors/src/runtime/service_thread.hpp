#pragma once

#include <atomic>
#include <chrono>
#include <memory>
#include <mutex>
#include <thread>
#include <unordered_map>
#include <vector>

#include "baton/detail/unique_function.hpp"
#include "baton/result.hpp"
#include "transport/src/os/epoll.hpp"

namespace baton::detail {

class Scheduler;
class Timers;
class Transport;

/// The one thread of a node that runs no user code: it notices deaths, lets in links, fires timers,
/// gives memory back and covers for busy workers. With nothing to do, it does not wake.
class ServiceThread {
 public:
  /// Ends a `watch` when it is destroyed, which must be before its descriptor is.
  class Watch {
   public:
    Watch() = default;
    Watch(Watch&& other) noexcept
        : service_(std::exchange(other.service_, nullptr)), fd_(other.fd_), id_(other.id_) {}
    Watch& operator=(Watch other) noexcept;
    ~Watch();

    explicit operator bool() const noexcept { return service_ != nullptr; }

   private:
    friend ServiceThread;
    Watch(ServiceThread& service, int fd, std::uint64_t id)
        : service_(&service), fd_(fd), id_(id) {}

    ServiceThread* service_ = nullptr;
    int fd_ = -1;
    std::uint64_t id_ = 0;
  };

  /// What the layers above do on this thread.
  class Handler {
   public:
    virtual ~Handler() = default;
    /// For the peer socket, a peer or a link.
    virtual void on_event(const Event& event) = 0;
    /// Tries again whatever has called `Transport::retry_soon`.
    virtual void retry() = 0;
  };

  ServiceThread(Transport& transport, Timers& timers, Scheduler& scheduler, Handler& handler)
      : transport_(transport), timers_(timers), scheduler_(scheduler), handler_(handler) {}

  Result<void> start();
  void stop();

  /// Calls `on_event` on this thread each time that `fd` gets more to read, or hangs up. It may end
  /// its own watch. Ended from another thread, one last call may be under way.
  Result<Watch> watch(const Fd& fd, UniqueFunction<void()> on_event);

  /// Does what there is to do, having waited up to `deadline` for something. True if there was any.
  bool step(Deadline deadline);

 private:
  using Callback = std::shared_ptr<UniqueFunction<void()>>;

  void run();
  void handle(const Event& event);

  void schedule_retry();

  Transport& transport_;
  Timers& timers_;
  Scheduler& scheduler_;
  Handler& handler_;
  std::thread thread_;
  std::atomic<bool> stopped_{false};
  std::vector<Event> events_;
  Deadline next_tick_;
  Deadline last_retry_;
  std::chrono::milliseconds retry_delay_{1};
  bool retry_scheduled_ = false;

  std::mutex mutex_;
  std::unordered_map<std::uint64_t, Callback> callbacks_;
  std::uint64_t last_watch_ = 0;
};

}  // namespace baton::detail
