// The part of the ledger that gives pages back to the system.
//
// While the pool is large and in use, the reclaimer counts periods, and journals are read at the
// end of each. After a period in which nothing happened all that is free has gone back, and the
// counting stops. The next allocation, drop or death starts it again, for which holders now have to
// wake it.

#include "transport/src/ledger/transport.hpp"

namespace baton::detail {

void Ledger::start_giving_back() noexcept {
  giving_back_ = true;
  awaits_drops_ = false;
  transport_.reclaimer().start_giving_back();
}

Ledger::GiveBack Ledger::give_back() {
  std::unique_lock lock(mutex_);
  if (closed_) return GiveBack::done;
  if (!searching_) {
    collect();
    searching_ = resident_bytes() > usage_.bytes + kWarmBytes;
    if (!searching_) return end_period();
  }
  auto idle = reserve_.take_idle();
  if (!idle) idle = budget_.take_idle();
  if (!idle) return end_period();
  if (idle->empty()) return GiveBack::unfinished;

  // The pages stay free meanwhile, so that no allocation fails or moves. One that gets them waits.
  punching_ = {idle->front().begin, idle->back().end};
  lock.unlock();
  for (const ByteRange pages : *idle) {
    prefaulter_.forget(pages);
    punch_hole(transport_.self()->pool().fd(), pages.begin, pages.size());
  }
  lock.lock();
  punching_ = {};
  ++punches_;
  punches_.notify_all();
  return GiveBack::unfinished;
}

Ledger::GiveBack Ledger::end_period() {
  searching_ = false;
  reserve_.begin_period();
  budget_.begin_period();
  if (std::exchange(active_, false) && resident_bytes() > kWarmBytes) return GiveBack::next_period;
  giving_back_ = false;
  awaits_drops_ = resident_bytes() > kWarmBytes;
  collect();  // Tells the journals, and finds what was written just before.
  return GiveBack::done;
}

PageSet Ledger::live_pages() {
  PageSet pages;
  for (const Block& block : blocks_) {
    if (block.is_live() && block.is_in_pool()) pages.insert(block.range());
  }
  return pages;
}

/// Without an exact claim, the open one stays until the owner's last handle has gone.
void Ledger::narrow() {
  std::vector<ByteRange> held;
  for (const Block& block : blocks_) {
    if (block.holds_ != 0 && block.is_in_pool()) held.push_back(block.range());
  }
  narrowed_ = transport_.self()->claim().add(held).is_ok();
  if (narrowed_) open_claim_ = {};
}

}  // namespace baton::detail
