#pragma once

#include <memory>
#include <type_traits>
#include <vector>

#include "baton/context.hpp"
#include "baton/value.hpp"

// The untyped core of a `Batcher`, which Python uses too.

namespace baton {

struct BatchOptions;

namespace detail::batching {

/// Whoever awaits the reply to one request. Only its first answer counts.
class Caller {
 public:
  virtual ~Caller() = default;

  [[nodiscard]] virtual const Responder& responder() const = 0;
  virtual void reply(Value row) = 0;
  virtual void fail(Error error) = 0;

  /// Whether its request is `[keywords, arguments...]`, any of which may be left out.
  [[nodiscard]] virtual bool sends_arguments() const { return false; }
  /// Its batch is about to run.
  virtual void begin() {}
  /// The actor has ended before that. True if `request` goes to a next incarnation, which answers.
  virtual bool hand_back(Value& /*request*/) { return false; }
};

/// In the order of their rows.
using Callers = std::vector<std::unique_ptr<Caller>>;

/// What a batcher's options and the type of its outputs say about how those are split.
struct SplitRules {
  /// The other arguments are as the first two members. Their defaults are Python's.
  static SplitRules of(const BatchOptions& options, bool may_group_tensors = false,
                       bool keeps_types = false);

  /// A list may be a tuple, so one whose tensors all have a row for each caller is never split.
  bool may_group_tensors = false;
  /// A reply has the type of the outputs: an item comes in a list, and a cut row in a `Padded`.
  bool keeps_types = false;
  /// Every list has an item for each caller, as the model's inputs do, whatever the items' shapes.
  bool splits_every_list = false;
  int pad_axis = 0;
  bool is_padded_on_left = false;
};

template <class T>
struct IsTensor : std::is_base_of<TensorBase, T> {};

template <class T>
struct IsVectorOfTensors : std::false_type {};
template <class T, class Allocator>
struct IsVectorOfTensors<std::vector<T, Allocator>> : std::bool_constant<holds_any<IsTensor, T>()> {
};

/// Answers each caller with its row of `outputs`, or fails them all.
void deal(Result<Value> outputs, const Callers& callers, const SplitRules& rules = {});

/// The requests that wait for their batches to run. Only its actor may use it.
class Queue {
 public:
  /// It answers the callers, or takes them away to do so later.
  using Model = UniqueFunction<void(Value inputs, Callers& callers, Context& context)>;

  Queue(const BatchOptions& options, Model model);
  Queue(Queue&&) noexcept = default;
  Queue& operator=(Queue&&) noexcept = default;
  ~Queue() = default;

  void add(Value request, std::unique_ptr<Caller> caller, Context& context);
  void flush(Context& context);

 private:
  class State;
  std::shared_ptr<State> state_;
};

}  // namespace detail::batching
}  // namespace baton
