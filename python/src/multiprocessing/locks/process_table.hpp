#pragma once

#include <algorithm>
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
  void enter() {
    process_ = own_mark();
    const auto known = std::ranges::find_if(
        entries_, [&](const Entry& entry) { return entry.process == process_; });
    own_ = known != entries_.end() ? &*known : &find_room();
    own_->name.write_own();
  }

  Entry& find_room() {
    const auto named = entries_.subspan(1);
    for (Entry& entry : named) {
      if (ProcessMark none = 0; entry.process.compare_exchange_strong(none, process_)) return entry;
    }
    for (Entry& entry : named) {
      ProcessMark former = entry.process;
      if (entry.count > 0 || !has_ended(former)) continue;
      if (!entry.process.compare_exchange_strong(former, process_)) continue;
      entries_.front().count += entry.count.exchange(0);
      entry.round = 0;
      return entry;
    }
    return entries_.front();
  }

  std::span<Entry> entries_;
  ProcessMark process_ = 0;
  Entry* own_ = nullptr;
};

}  // namespace baton::python::mp
