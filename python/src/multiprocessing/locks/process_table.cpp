#include "python/src/multiprocessing/locks/process_table.hpp"

#include <algorithm>

namespace baton::python::mp {

void ProcessTable::enter() {
  process_ = own_mark();
  const auto known =
      std::ranges::find_if(entries_, [&](const Entry& entry) { return entry.process == process_; });
  own_ = known != entries_.end() ? &*known : &find_room();
  own_->name.write_own();
}

ProcessTable::Entry& ProcessTable::find_room() {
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

}  // namespace baton::python::mp
