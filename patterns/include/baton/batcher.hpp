#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "baton/detail/batch_queue.hpp"
#include "baton/padded.hpp"

namespace baton {

/// Where the padding of a row goes.
enum class PadSide : std::uint8_t { right, left };

/// A part of a request whose tensors vary in length.
struct Padding {
  /// Its fields, keys and indices, joined by dots. Empty for the whole request.
  std::string path;
  /// What fills the gaps. If one path is under another, the longer one's value counts.
  double value = 0;
};

struct BatchOptions {
  static constexpr std::uint32_t kMaxSize = 1U << 16;
  /// How many batches of unlike requests may be filling. One more has the oldest run early.
  static constexpr std::size_t kMaxOpenBatches = 64;

  /// A batch runs as soon as it has this many requests: from 1 to `kMaxSize`.
  std::uint32_t max_size = 32;

  /// Or once its first request has waited this long, to the millisecond. With 0, it takes what is
  /// in the mailbox and waits for no more, so batches grow with the load.
  Timeout max_delay = std::chrono::seconds(0);

  /// Where the batch is allocated. If empty, where the requests' tensors are.
  std::optional<Device> device;

  /// Each tensor and vector of numbers at or under these paths reaches the model as a `Padded`.
  std::vector<Padding> pad;
  PadSide pad_side = PadSide::right;
  /// The dimension of a request's tensor that varies, and of a result's row that is cut. A negative
  /// one counts from the end. A tensor that lacks it is stacked.
  int pad_axis = 0;
  /// A request with a longer tensor to pad fails at once, and so fails nobody else in the model.
  std::optional<std::uint64_t> max_length;
  /// Where a `Padded` among the outputs has its padding. If empty, `pad_side`.
  std::optional<PadSide> result_side;

  /// What is at these paths reaches the model as a vector with an item for each caller: strings,
  /// bytes, tensors of any size, or nestings of them.
  std::vector<std::string> as_list;
};

/// A member of an actor that runs a model on many callers' requests at once. The actor's other
/// messages, such as new weights, are handled between batches.
///
/// The model gets an `In` that is like one request, but each tensor has a new first dimension, with
/// a row for each caller. Numbers become tensors too, so `In` is `Value` if requests have any. It
/// returns an `Out`, or a `Result` of one, and may take a `Context&` as its last parameter. Each
/// caller gets that with a view of its own row in place of each tensor. A vector with an item for
/// each caller is split too: a caller gets a vector of its own item, or in a `Value` the item. A
/// `Padded` is cut: a caller gets one with its own row and length, or in a `Value` just the row.
///
/// Only requests that differ in nothing but their numbers and elements, and the sizes that
/// `BatchOptions` lets vary, share a batch. So one with a wrong dtype or shape reaches the model
/// alone, and fails nobody else.
template <Message In, Message Out = In>
class Batcher {
  static_assert(std::is_same_v<Out, Value> || !detail::holds_unique<Out>(),
                "The callers share the model's outputs: use Tensor in place of TensorMut.");

 public:
  /// Throws `invalid_argument` if an option is out of range, or a path is named twice.
  template <class Model>
  Batcher(const BatchOptions& options, Model model)
      : queue_(options,
               [call = std::move(model), rules = rules_for(options)](
                   Value inputs, detail::batching::Callers& callers, Context& context) mutable {
                 detail::batching::deal(run(call, std::move(inputs), context), callers, rules);
               }) {}

  /// For a handler to return. It runs the batch if that is now full, less the requests that are
  /// cancelled, past their deadline or from a caller that is known to be dead. The future fails
  /// with:
  /// - `invalid_argument`, at once, if the request holds what cannot be stacked or padded;
  /// - the error that the model returned for its batch, or that allocating the batch gave;
  /// - `type_mismatch` if the batch is no `In`, or a tensor or a vector among the outputs has not
  ///   one row for each caller;
  /// - `closed` if the model throws, which ends the actor, or if the actor ends first.
  template <Message Request>
  Future<Out> add(Request request, Context& context) {
    auto [promise, future] = context.defer<Out>();
    if (auto value = as<Value>(std::move(request)); value.is_ok()) {
      queue_.add(*std::move(value), std::make_unique<Asker>(std::move(promise)), context);
    } else {
      promise.fail(std::move(value).error());
    }
    return std::move(future);
  }

  /// Runs every batch now, as a `drain` does by itself.
  void flush(Context& context) { queue_.flush(context); }

 private:
  static detail::batching::SplitRules rules_for(const BatchOptions& options) {
    return detail::batching::SplitRules::of(
        options, !detail::holds_any<detail::batching::IsVectorOfTensors, Out>(),
        !std::is_same_v<Out, Value>);
  }

  class Asker final : public detail::batching::Caller {
   public:
    explicit Asker(Promise<Out> promise) noexcept : promise_(std::move(promise)) {}

    [[nodiscard]] const detail::Responder& responder() const override {
      return detail::FutureAccess::responder(promise_);
    }
    void fail(Error error) override { promise_.fail(std::move(error)); }
    void reply(Value row) override {
      auto typed = as<Out>(std::move(row));
      typed.is_ok() ? promise_.reply(*std::move(typed)) : fail(std::move(typed).error());
    }

   private:
    Promise<Out> promise_;
  };

  template <class To, class From>
  static Result<To> as(From message) {
    if constexpr (std::is_same_v<To, From>) {
      return message;
    } else {
      return detail::convert<To>(std::move(message));
    }
  }

  template <class Model>
  static Result<Value> run(Model& model, Value inputs, Context& context) {
    In batch = BATON_TRY(as<In>(std::move(inputs)));
    if constexpr (std::is_invocable_v<Model&, In, Context&>) {
      return as<Value>(BATON_TRY(Result<Out>(model(std::move(batch), context))));
    } else {
      return as<Value>(BATON_TRY(Result<Out>(model(std::move(batch)))));
    }
  }

  detail::batching::Queue queue_;
};

}  // namespace baton
