#pragma once

#include <cstdint>
#include <optional>

#include "bench/benchmarks.hpp"

namespace baton::bench {

struct WorkItem {
  std::int64_t number = 0;
  std::optional<Tensor> tensor;  ///< Begins with the number.
};
BATON_MESSAGE(WorkItem, number, tensor)

struct WriteItems {
  WorkSender<WorkItem> to;
  std::int64_t count;
  std::int64_t bytes;
};
BATON_MESSAGE(WriteItems, to, count, bytes)

/// Writes to a work queue, or reads one to its end and replies with the sum.
struct QueueWorker {
  using Accepts = Messages<WriteItems, WorkReceiver<WorkItem>>;
  static void handle(const WriteItems& order, Context& context);
  static std::int64_t handle(const WorkReceiver<WorkItem>& items);
};

void work_queue(Report& report);

}  // namespace baton::bench
