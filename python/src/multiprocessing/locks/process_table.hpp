#pragma once

#include <span>

#include "python/src/multiprocessing/locks/process_mark.hpp"

namespace baton::python::mp {

/// The processes that use a semaphore or a barrier, each with a count of its own, so that the
/// others can tell what one that has died was holding. All of it needs the GIL.
class ProcessTable {
 public:
  /// In shared memory, and all zeros at first.
  struct Entry {
    std::atomic<ProcessMark> process;
    std::atomic<std::int64_t> count;
    std::atomic<std::int64_t> round;  ///< For a barrier.
    SharedName name;
  };

  explicit ProcessTable(std::span<Entry> entries) : entries_(entries) {}

  /// This process's. If there is no room for it, the first, which names nobody.
  Entry& own() {
    if (process_ != own_mark()) [[unlikely]] {
      enter();
    }
    return *own_;
  }

  [[nodiscard]] std::span<Entry> entries() const noexcept { return entries_; }

 private:
  void enter();
  Entry& find_room();

  std::span<Entry> entries_;
  ProcessMark process_ = 0;
  Entry* own_ = nullptr;
};

}  // namespace baton::python::mp
