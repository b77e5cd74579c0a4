#pragma once

#include <functional>
#include <memory>

#include "gpu/src/fence.hpp"

// The completion thread does what has to wait for a GPU, and the driver's calls that may wait for a
// whole device. A process has one, while there is something for it to do. In a forked child these
// functions do nothing.

namespace baton::detail {

/// Has that thread call `then`, and destroy it, once `fence` is passed or, with false, has failed.
/// A null `fence` is passed. Returns false if no thread will come to it for now.
bool after_fence(std::shared_ptr<Fence> fence, std::function<void(bool passed)> then);

/// Has that thread call `chore`, and destroy it. Chores run in order.
void run_later(std::function<void()> chore);

/// Has that thread drop `owner` once `fence` is passed. If it fails, `owner` is kept for good,
/// because the GPU may still be using what it owns.
void keep_until(std::shared_ptr<Fence> fence, std::shared_ptr<const void> owner);

/// The same for the work that is on `stream` now.
void keep_until_done(const gpu::Stream& stream, std::shared_ptr<const void> owner);

/// Never drops `owner`, which a GPU or another process may use for as long as this one lives.
void keep_for_good(std::shared_ptr<const void> owner);

/// Waits until all that is ready for that thread now has been done, unless it is the caller.
void await_chores();

}  // namespace baton::detail
