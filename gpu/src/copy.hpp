#pragma once

#include "baton/gpu/stream.hpp"
#include "baton/tensor.hpp"
#include "gpu/src/walk.hpp"

namespace baton::detail {

/// Queues on `stream` a copy of all of `from` to `to`, which is as large. One of them is on the
/// stream's GPU, and the other there too or in pinned memory. It waits for nothing.
Result<void> copy_storage(Storage& from, Storage& to, const gpu::Stream& stream);

/// As `gpu::copy` and `gpu::add`, but it trusts its arguments and counts nothing.
Result<void> transfer(Operation operation, const TensorBase& from, const TensorBase& to,
                      Source source);

}  // namespace baton::detail
