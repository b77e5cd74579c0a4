#pragma once

#include <condition_variable>
#include <cstddef>
#include <memory>
#include <mutex>
#include <stop_token>
#include <thread>
#include <vector>

namespace baton::detail::replay {

/// Shares the copies of a large batch among idle cores, since one core cannot draw all that memory
/// gives. The caller copies too, and waits only for copies that a helper has begun. So a helper
/// that finds no core costs next to nothing.
class CopyThreads {
 public:
  struct Copy {
    const std::byte* from = nullptr;  ///< Null for zeros.
    std::byte* to = nullptr;
    std::size_t size = 0;
  };

  /// Neighbours in the list go to one core, whose cache serves the bytes that they share.
  void copy(std::vector<Copy> copies);

 private:
  struct Job;

  void start_helpers();
  void help(const std::stop_token& stop);

  std::mutex mutex_;
  std::condition_variable_any posted_;
  std::shared_ptr<Job> job_;
  bool has_started_ = false;
  std::vector<std::jthread> helpers_;
};

}  // namespace baton::detail::replay
