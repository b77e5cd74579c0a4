// When a batch runs.

#include <fmt/core.h>

#include <algorithm>
#include <exception>
#include <list>
#include <mutex>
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
    for (Batch& batch : open_->take_all()) {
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
    caller->responder().on_cancel([weak = std::weak_ptr(open_)] {
      if (const auto open = weak.lock()) open->drop_cancelled();
    });
    std::unique_lock lock(open_->mutex);
    if (caller->responder().is_cancelled()) {
      lock.unlock();
      return caller->fail(cancelled_error());
    }
    const auto batch = open_->batch_for(request);
    batch->requests.push_back(std::move(request));
    batch->callers.push_back(std::move(caller));
    const bool is_full = batch->requests.size() == options_.max_size;
    lock.unlock();

    if (is_full) return run(batch, context);
    if (!batch->timer) {
      // Running a batch cancels its timer, so `batch` is good for as long as this is.
      batch->timer = ContextAccess::put_off(context, options_.max_delay,
                                            [weak = weak_from_this(), batch, &context] {
                                              if (const auto self = weak.lock())
                                                self->run(batch, context);
                                            });
    }
    if (open_->all.size() > BatchOptions::kMaxOpenBatches) run(open_->all.begin(), context);
  }

  void flush(Context& context) {
    while (!open_->all.empty()) run(open_->all.begin(), context);
  }

 private:
  struct Batch {
    std::vector<Value> requests;
    Callers callers;
    std::optional<TimerId> timer;
  };

  /// Only the actor adds and removes batches. Any thread takes cancelled requests out of them, so
  /// that a long handler does not keep their tensors.
  struct OpenBatches {
    /// Needs the lock.
    std::list<Batch>::iterator batch_for(const Value& request) {
      auto batch = std::ranges::find_if(all, [&](const Batch& open) {
        return !open.requests.empty() && are_alike(open.requests.front(), request);
      });
      if (batch != all.end()) return batch;
      batch = std::ranges::find_if(all, [](const Batch& open) { return open.requests.empty(); });
      return batch != all.end() ? batch : all.emplace(all.end());
    }

    Batch take(std::list<Batch>::iterator due) {
      const std::scoped_lock lock(mutex);
      Batch taken = std::move(*due);
      all.erase(due);
      return taken;
    }

    std::list<Batch> take_all() {
      const std::scoped_lock lock(mutex);
      return std::exchange(all, {});
    }

    void drop_cancelled() {
      Batch dropped;
      std::unique_lock lock(mutex);
      for (auto& [requests, callers, timer] : all) {
        for (auto index = std::ssize(callers) - 1; index >= 0; --index) {
          if (!callers[index]->responder().is_cancelled()) continue;
          dropped.requests.push_back(std::move(requests[index]));
          dropped.callers.push_back(std::move(callers[index]));
          requests.erase(requests.begin() + index);
          callers.erase(callers.begin() + index);
        }
      }
      lock.unlock();
      dropped.requests.clear();
      deal(cancelled_error(), dropped.callers);
    }

    std::mutex mutex;
    std::list<Batch> all;  // The oldest first. One is empty only if its requests were cancelled.
  };

  void run(std::list<Batch>::iterator due, Context& context) {
    auto [requests, callers, timer] = open_->take(due);
    if (timer) context.cancel(*timer);

    std::vector<Value*> wanted;
    wanted.reserve(requests.size());
    Deadline latest;
    for (std::size_t index = 0; index < requests.size(); ++index) {
      const Responder& responder = callers[index]->responder();
      const Deadline deadline = responder.deadline_time();
      if (responder.is_asker_gone()) {
        callers[index].reset();
      } else if (responder.is_cancelled()) {
        std::exchange(callers[index], nullptr)->fail(cancelled_error());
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
  std::shared_ptr<OpenBatches> open_ = std::make_shared<OpenBatches>();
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
