#pragma once

// Tensors, messages, actors, channels, supervision and pipelines. Include the rest by name:
// - the patterns: <baton/batcher.hpp>, <baton/group.hpp>, <baton/replay.hpp>, <baton/weights.hpp>;
// - GPUs: <baton/gpu.hpp>, <baton/gpu_messages.hpp>, <baton/gpu_pool.hpp>;
// - <baton/safetensors.hpp>, <baton/sparse.hpp>, <baton/task.hpp> and <baton/testing.hpp>.

#include "baton/actor.hpp"
#include "baton/actor_pool.hpp"
#include "baton/broadcast.hpp"
#include "baton/channel.hpp"
#include "baton/context.hpp"
#include "baton/discovery.hpp"
#include "baton/dlpack.hpp"
#include "baton/fork.hpp"
#include "baton/generator.hpp"
#include "baton/host.hpp"
#include "baton/interface.hpp"
#include "baton/message.hpp"
#include "baton/node.hpp"
#include "baton/oneshot.hpp"
#include "baton/pipeline.hpp"
#include "baton/ref.hpp"
#include "baton/select.hpp"
#include "baton/stream.hpp"
#include "baton/supervisor.hpp"
#include "baton/tensor.hpp"
#include "baton/value.hpp"
#include "baton/watch.hpp"
#include "baton/work_queue.hpp"
