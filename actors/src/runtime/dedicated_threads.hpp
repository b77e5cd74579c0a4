#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <thread>

#include "actors/src/runtime/timers.hpp"
#include "baton/result.hpp"

namespace baton::detail {

/// The threads of actors that have their own. Each is joined once it has finished.
class DedicatedThreads {
 public:
  explicit DedicatedThreads(Timers& timers) : timers_(timers) {}

  Result<void> start(UniqueFunction<void()> body);
  void join_all();

 private:
  void join(std::uint64_t id);

  Timers& timers_;
  std::mutex mutex_;
  std::map<std::uint64_t, std::thread> threads_;
  std::uint64_t last_id_ = 0;
};

}  // namespace baton::detail
