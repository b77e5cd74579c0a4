// When a batch runs.

#include <fmt/core.h>

#include <algorithm>
#include <exception>
#include <list>
#include <mutex>
#include <utility>

#include "baton/batcher.hpp"
#include "baton/detail/text.hpp"
#include "patterns/src/batching/joining.hpp"

namespace baton::detail::batching {

class Queue::State : public std::enable_shared_from_this<State> {
 public:
  State(BatchOptions options, Model model)
      : options_(std::move(options)), model_(std::move(model)) {}
  State(const State&) = delete;
  State& operator=(const State&) = delete;

  ~State() {
    for (Batch& batch : open_->take_all()) {
      for (std::size_t index = 0; index < batch.callers.size(); ++index) {
        Value request = std::move(batch.requests[index]).into_whole();
        if (batch.callers[index]->hand_back(request)) batch.callers[index].reset();
      }
      std::erase(batch.callers, nullptr);
      deal(Error(ErrorKind::closed, "the model's actor ended before the request's batch was run"),
           batch.callers);
    }
  }

  void add(Value whole, std::unique_ptr<Caller> caller, Context& context) {
    auto request = Request::prepare(std::move(whole), options_, caller->sends_arguments());
    if (request.is_err()) return caller->fail(request.error().context("cannot batch the request"));
    caller->responder().on_cancel([weak = std::weak_ptr(open_)] {
      if (const auto open = weak.lock()) open->drop_cancelled();
    });
    std::unique_lock lock(open_->mutex);
    if (caller->responder().is_cancelled()) {
      lock.unlock();
      return caller->fail(cancelled_error());
    }
    const auto batch = open_->batch_for(*request);
    batch->requests.push_back(*std::move(request));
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
  using Pick = std::vector<std::size_t> (*)(std::span<const Request>);

  struct Batch {
    /// Those requests, in the order in which they came.
    Batch take(const std::vector<std::size_t>& indices) {
      if (indices.size() == callers.size()) return std::exchange(*this, {});
      std::vector<bool> is_taken(callers.size());
      for (const std::size_t index : indices) is_taken[index] = true;
      Batch all = std::exchange(*this, {});
      Batch taken;
      for (std::size_t index = 0; index < is_taken.size(); ++index) {
        Batch& to = is_taken[index] ? taken : *this;
        to.requests.push_back(std::move(all.requests[index]));
        to.callers.push_back(std::move(all.callers[index]));
      }
      return taken;
    }

    std::vector<Request> requests;
    Callers callers;
    std::optional<TimerId> timer;
  };

  /// Only the actor adds and removes batches. Any thread takes cancelled requests out of them, so
  /// that a long handler does not keep their tensors.
  struct OpenBatches {
    /// Needs the lock.
    std::list<Batch>::iterator batch_for(const Request& request) {
      auto batch = std::ranges::find_if(all, [&](const Batch& open) {
        return !open.requests.empty() && open.requests.front().is_like(request);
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

    void put_back(Batch batch) {
      const std::scoped_lock lock(mutex);
      if (!batch.callers.empty()) all.push_front(std::move(batch));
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
    Batch batch = open_->take(due);
    if (const auto timer = std::exchange(batch.timer, {})) context.cancel(*timer);
    run_in_parts(batch, context, first_to_run);
  }

  /// Runs the requests that `pick` gives, and so on until none is left.
  void run_in_parts(Batch& batch, Context& context, Pick pick) {
    for (drop_unwanted(batch, context); !batch.callers.empty(); drop_unwanted(batch, context)) {
      Batch part = batch.take(pick(batch.requests));
      pick = first_to_run;
      try {
        run_together(part, context);
      } catch (const std::exception&) {
        open_->put_back(std::move(batch));  // The actor ends, and they have not begun.
        throw;
      }
    }
  }

  static void drop_unwanted(Batch& batch, Context& context) {
    std::vector<std::size_t> wanted;
    wanted.reserve(batch.callers.size());
    for (std::size_t index = 0; index < batch.callers.size(); ++index) {
      Caller& caller = *batch.callers[index];
      if (caller.responder().is_asker_gone()) continue;
      if (caller.responder().is_cancelled()) {
        caller.fail(cancelled_error());
      } else if (auto error = ContextAccess::expire(context, caller.responder().deadline_time())) {
        caller.fail(*std::move(error));
      } else {
        wanted.push_back(index);
      }
    }
    batch = batch.take(wanted);
  }

  void run_together(Batch& batch, Context& context) {
    auto inputs = join(batch.requests, context.node(), options_);
    if (inputs.is_ok() && !*inputs) return run_in_parts(batch, context, smaller_half);
    batch.requests.clear();  // Their owners may reuse the memory while the model runs.

    Callers& callers = batch.callers;
    Deadline latest;
    for (const auto& caller : callers) {
      latest = std::max(latest, caller->responder().deadline_time());
      caller->begin();
    }
    if (inputs.is_err()) return deal(inputs.error().context("cannot make the batch"), callers);
    try {
      ContextAccess::run_by(context, latest,
                            [&] { model_(**std::move(inputs), callers, context); });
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
  check_paths(options);
  state_ = std::make_shared<State>(options, std::move(model));
}

// Both hold the state, because the model may replace its own batcher.

void Queue::add(Value request, std::unique_ptr<Caller> caller, Context& context) {
  std::shared_ptr(state_)->add(std::move(request), std::move(caller), context);
}

void Queue::flush(Context& context) { std::shared_ptr(state_)->flush(context); }

}  // namespace baton::detail::batching
