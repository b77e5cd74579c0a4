#include "gpu/src/scratch.hpp"

#include <algorithm>
#include <list>
#include <mutex>
#include <optional>

#include "gpu/src/completions.hpp"
#include "gpu/src/stream_state.hpp"

namespace baton::detail {
namespace {

/// One GPU's buffers that no copy has taken, oldest first. Work on them may be pending.
class FreeList {
 public:
  static FreeList& of(Device device) {
    static auto& immortal = *std::make_unique<std::array<FreeList, kMaxGpus>>().release();
    return immortal[device.index];
  }

  std::optional<Scratch::Buffer> take(const gpu::Stream& stream) {
    const std::scoped_lock lock(mutex_);
    auto best = std::ranges::find_if(buffers_, [&](const Scratch::Buffer& buffer) {
      return buffer.last_stream == stream.handle() || buffer.last_use.is_done().unwrap_or(false);
    });
    if (best == buffers_.end()) {
      if (buffers_.size() < Scratch::kMaxBusy) return std::nullopt;
      best = buffers_.begin();
    }
    auto buffer = std::move(*best);
    buffers_.erase(best);
    return buffer;
  }

  std::list<Scratch::Buffer> take_idle() {
    std::list<Scratch::Buffer> idle;
    const std::scoped_lock lock(mutex_);
    for (auto next = buffers_.begin(); next != buffers_.end();) {
      const auto buffer = next++;
      if (buffer->last_use.is_done().unwrap_or(false)) idle.splice(idle.end(), buffers_, buffer);
    }
    return idle;
  }

  void put(Scratch::Buffer buffer) {
    const std::scoped_lock lock(mutex_);
    buffers_.push_back(std::move(buffer));
  }

 private:
  std::mutex mutex_;
  std::list<Scratch::Buffer> buffers_;
};

/// Virtual memory where it can be, because freeing that holds up no other work.
Result<std::shared_ptr<Segment>> make_scratch_segment(const Gpu& gpu) {
  if (gpu.has_virtual_memory &&
      Scratch::kBytes % BATON_TRY(VirtualSegment::granularity(gpu)) == 0) {
    return BATON_TRY(VirtualSegment::create(gpu, Scratch::kBytes));
  }
  return BATON_TRY(ClassicSegment::create(gpu, Scratch::kBytes));
}

}  // namespace

void Scratch::free_idle(Device device) { FreeList::of(device).take_idle(); }

Result<std::unique_ptr<Scratch>> Scratch::take(const gpu::Stream& stream) {
  FreeList& free_list = FreeList::of(stream.device());
  auto buffer = free_list.take(stream);
  if (!buffer) {
    const auto event = BATON_TRY(gpu::Event::create(stream.device()));
    auto segment = BATON_TRY(make_scratch_segment(StreamAccess::state(stream).gpu));
    buffer = Buffer{std::move(segment), event};
  } else if (auto waited = stream.wait(buffer->last_use); waited.is_err()) {
    free_list.put(std::move(*buffer));
    return waited.error();
  }
  return std::make_unique<Scratch>(std::move(*buffer), stream);
}

Scratch::~Scratch() {
  if (buffer_.last_use.record(stream_).is_ok()) {
    buffer_.last_stream = stream_.handle();
    FreeList::of(stream_.device()).put(std::move(buffer_));
  } else {
    keep_until_done(stream_, std::move(buffer_.segment));
  }
}

}  // namespace baton::detail
