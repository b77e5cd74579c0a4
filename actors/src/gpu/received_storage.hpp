#pragma once

#include "baton/result.hpp"

namespace baton::detail {

class InFrame;
class Transport;

/// Replaces each block that the frame gives a place with a storage that can open it. This uses no
/// GPU, and nor does forwarding the result. Like the frame's readers, it throws if that is damaged.
Result<void> wrap_gpu_blocks(InFrame& frame, Transport& transport);

}  // namespace baton::detail
