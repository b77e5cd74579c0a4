// When a batch runs.

#include <fmt/core.h>

#include <algorithm>
#include <exception>
#include <list>
#include <utility>

#include "baton/batcher.hpp"
#include "baton/detail/text.hpp"
#include "patterns/src/batching/stacking.hpp"

namespace baton::detail::batching {

class Queue::State : public std::enable_shared_from_this<State> {
 public:
  State(const BatchOptions& options, Model model) : options_(options), model_(std::move(model)) {}
  State(const State&) = delete;
  State& operator=(const State&) = delete;

  ~State() {
    for (Batch& batch : open_) {
      for (std::size_t index = 0; index < batch.callers.size(); ++index) {
        if (batch.callers[index]->hand_back(batch.requests[index])) batch.callers[index].reset();
      }
      std::erase(batch.callers, nullptr);
      deal(Error(ErrorKind::closed, "the model's actor ended before the request's batch was run"),
           batch.callers);
    }
  }

  void add(Value request, std::unique_ptr<Caller> caller, Context& context) {
    if (const auto prepared = prepare_request(request); prepared.is_err()) {
      return caller->fail(prepared.error().context("cannot batch the request"));
    }
    auto batch = std::ranges::find_if(
        open_, [&](const Batch& open) { return are_alike(open.requests.front(), request); });
    if (batch == open_.end()) batch = open_.emplace(open_.end());
    batch->requests.push_back(std::move(request));
    batch->callers.push_back(std::move(caller));

    if (batch->requests.size() == options_.max_size) return run(batch, context);
    if (batch->requests.size() == 1) {
      // Running a batch cancels its timer, so `batch` is good for as long as this is.
      batch->timer = ContextAccess::put_off(context, options_.max_delay,
                                            [weak = weak_from_this(), batch, &context] {
                                              if (const auto self = weak.lock())
                                                self->run(batch, context);
                                            });
    }
    if (open_.size() > BatchOptions::kMaxOpenBatches) run(open_.begin(), context);
  }

  void flush(Context& context) {
    while (!open_.empty()) run(open_.begin(), context);
  }

 private:
  struct Batch {
    std::vector<Value> requests;
    Callers callers;
    std::optional<TimerId> timer;
  };

  void run(std::list<Batch>::iterator due, Context& context) {
    auto [requests, callers, timer] = std::move(*due);
    open_.erase(due);
    if (timer) context.cancel(*timer);

    std::vector<Value*> wanted;
    wanted.reserve(requests.size());
    Deadline latest;
    for (std::size_t index = 0; index < requests.size(); ++index) {
      const Responder& responder = callers[index]->responder();
      const Deadline deadline = responder.deadline_time();
      if (responder.is_asker_gone()) {
        callers[index].reset();
      } else if (auto error = ContextAccess::expire(context, deadline)) {
        std::exchange(callers[index], nullptr)->fail(*std::move(error));
      } else {
        latest = std::max(latest, deadline);
        callers[index]->begin();
        wanted.push_back(&requests[index]);
      }
    }
    std::erase(callers, nullptr);
    if (callers.empty()) return;

    auto inputs = stack(wanted, context.node(), options_.device);
    requests.clear();  // Their owners may reuse the memory while the model runs.
    if (inputs.is_err()) return deal(inputs.error().context("cannot make the batch"), callers);
    try {
      ContextAccess::run_by(context, latest, [&] { model_(*std::move(inputs), callers, context); });
    } catch (const std::exception& exception) {
      deal(
          Error(ErrorKind::closed, fmt::format("{} failed in its model: {}",
                                               in_quotes(context.self().name()), exception.what())),
          callers);
      throw;
    }
  }

  BatchOptions options_;
  Model model_;
  std::list<Batch> open_;  // The oldest first. None is empty.
};

Queue::Queue(const BatchOptions& options, Model model) {
  if (options.max_size == 0 || options.max_size > BatchOptions::kMaxSize) {
    throw Error(ErrorKind::invalid_argument, fmt::format("max_size is from 1 to {}, not {}",
                                                         BatchOptions::kMaxSize, options.max_size));
  }
  state_ = std::make_shared<State>(options, std::move(model));
}

// Both hold the state, because the model may replace its own batcher.

void Queue::add(Value request, std::unique_ptr<Caller> caller, Context& context) {
  std::shared_ptr(state_)->add(std::move(request), std::move(caller), context);
}

void Queue::flush(Context& context) { std::shared_ptr(state_)->flush(context); }

}  // namespace baton::detail::batching
