#include "gpu/src/fence.hpp"

#include <algorithm>
#include <thread>

namespace baton::detail {

void Fence::add(const gpu::Stream& stream) {
  const std::scoped_lock lock(mutex_);
  if (auto marked = mark(stream); marked.is_err()) failure_ = std::move(marked).error();
}

Result<void> Fence::mark(const gpu::Stream& stream) {
  if (BATON_TRY(stream.is_done())) return {};
  auto known = std::ranges::find(marks_, stream, &Mark::stream);
  if (known == marks_.end()) {
    known = marks_.insert(known, {stream, BATON_TRY(gpu::Event::create(stream.device()))});
  }
  return known->event.record(stream);
}

Result<bool> Fence::is_passed() {
  Streams busy;
  return is_passed(busy);
}

Result<bool> Fence::is_passed(Streams& busy) {
  const std::scoped_lock lock(mutex_);
  if (failure_) return *failure_;
  for (; !marks_.empty(); marks_.pop_back()) {
    const auto& [stream, event] = marks_.back();
    if (std::ranges::find(busy, stream) != busy.end()) return false;
    if (BATON_TRY(event.is_done())) continue;
    busy.push_back(stream);
    return false;
  }
  return true;
}

Result<void> order_after(const gpu::Stream& stream, const gpu::Stream& other) {
  if (stream.wait(other).is_ok()) return {};
  return poll_until([&] { return other.is_done(); }, Timeout::never());
}

std::chrono::nanoseconds pause_after(std::chrono::nanoseconds waited) {
  constexpr std::chrono::microseconds kBeforeSleeping{200};
  constexpr std::chrono::nanoseconds kLongest = std::chrono::milliseconds(1);
  return waited < kBeforeSleeping ? std::chrono::nanoseconds(0) : std::min(waited / 16, kLongest);
}

Result<void> poll_until(const std::function<Result<bool>()>& is_done, Timeout timeout) {
  const auto start = Clock::now();
  while (!BATON_TRY(is_done())) {
    const auto waited = Clock::now() - start;
    if (waited >= timeout.length()) {
      return Error(ErrorKind::timed_out, "the GPU has not finished its work in time");
    }
    std::this_thread::yield();
    std::this_thread::sleep_for(pause_after(waited));
  }
  return {};
}

}  // namespace baton::detail
