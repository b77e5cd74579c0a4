#pragma once

#include <cstddef>
#include <optional>
#include <type_traits>
#include <utility>
#include <vector>

#include "baton/detail/pipeline_plan.hpp"
#include "baton/node.hpp"
#include "baton/stage.hpp"

// A stream of items through three kinds of plain struct:
// - A producer has `std::optional<T> produce()`. An empty result ends the stream.
// - A relay has `U relay(T)`. An optional `U` filters.
// - A consumer has `void consume(T)`, and may also have `R finish()`.
//
// Each of these may block, may take a `Context&` as its last parameter, and may return a `Result`,
// whose error fails the pipeline.
//
//     struct Countdown {
//       std::optional<int> produce() { return left > 0 ? std::optional(left--) : std::nullopt; }
//       int left = 3;
//     };
//     struct Sum {
//       void consume(int item) { sum += item; }
//       int finish() { return sum; }
//       int sum = 0;
//     };
//
//     auto running = baton::Pipeline(node).producer<Countdown>().consumer<Sum>().start().unwrap();
//     assert(running.join().unwrap() == 6);

namespace baton {

namespace detail::pipeline {
template <class R, class... Ts>
class Complete;
}  // namespace detail::pipeline

/// A pipeline that has started, whose consumers' `finish` gives an `R`. Dropping it has the items
/// under way consumed and ends every stage without `finish`. It waits, except on a shared worker.
template <class R = void>
class RunningPipeline {
 public:
  /// Waits until every stage has ended, and gives the consumer's result. It fails with:
  /// - the error that a role returned, or `closed` if a stage died, naming the stage and the cause;
  /// - `timed_out`, after which it may be called again (a role's `timed_out` becomes `failed`);
  /// - `would_block` in a handler on a shared worker;
  /// - `invalid_argument` if there are several results, or if they have been taken.
  Result<R> join(Timeout timeout = Timeout::never()) {
    [[maybe_unused]] auto results = BATON_TRY(run_.join(timeout, false));
    if constexpr (std::is_void_v<R>) {
      return {};
    } else {
      return std::move(results.front()).template to<R>();
    }
  }

  /// As `join`, with the result of each consumer and replica that gives one, in the order of
  /// `stages`.
  Result<std::vector<R>> join_all(Timeout timeout = Timeout::never())
    requires(!std::is_void_v<R>)
  {
    auto values = BATON_TRY(run_.join(timeout, true));
    std::vector<R> results;
    for (Value& value : values) results.push_back(BATON_TRY(std::move(value).template to<R>()));
    return results;
  }

  /// Ends the stream early, and does not wait. What is under way is still consumed, and `finish`
  /// still runs. An item that `produce` has yet to return is dropped. Any thread may call it.
  void stop() const { run_.stop(); }

  /// The producers, relays and consumers in the order in which they were added, with one entry for
  /// each replica. Any thread may call it.
  [[nodiscard]] std::vector<Stage> stages() const { return run_.stages(); }

 private:
  template <class, class...>
  friend class detail::pipeline::Complete;
  explicit RunningPipeline(detail::pipeline::Run run) noexcept : run_(std::move(run)) {}

  detail::pipeline::Run run_;
};

namespace detail::pipeline {

/// After a consumer.
template <class R, class... Ts>
class [[nodiscard("a pipeline does nothing until it is started")]] Complete {
 public:
  explicit Complete(Plan plan) noexcept : plan_(std::move(plan)) {}

  /// One more consumer, which gets every item too.
  template <class C, class... Args>
  auto consumer(const StageOptions& options = {}, Args&&... args) && {
    static_assert((Copyable<Ts> && ...),
                  "An item that has one owner, such as a TensorMut, cannot go to two consumers: "
                  "freeze it, or use replicas.");
    return after<C>(std::move(plan_), options, std::forward<Args>(args)...);
  }
  template <class M, class Reply>
  auto consumer(const Recipient<M, Reply>& actor, const StageOptions& options = {}) && {
    return std::move(*this).template consumer<AskingConsumer<M, Reply>>(
        standing_in_for(actor, options), actor);
  }

  /// Constructs every stage, then lets the items flow. If one cannot be constructed, the others
  /// are ended and that is the error. Fails with `invalid_argument` for options past their limits
  /// or arguments that do not suit them, and with `would_block` in a handler on a shared worker.
  Result<RunningPipeline<R>> start() && {
    return RunningPipeline<R>(BATON_TRY(Run::start(std::move(plan_))));
  }

 private:
  template <class...>
  friend class Flowing;

  template <class C, class... Args>
  static auto after(Plan plan, const StageOptions& options, Args&&... args) {
    using Out = ConsumerTraits<C>::Out;
    check_takes<typename ConsumerTraits<C>::In, Ts...>();
    static_assert(std::is_void_v<R> || std::is_void_v<Out> || std::is_same_v<R, Out>,
                  "The consumers whose finish gives a result must all give the same type.");
    plan.add<C>(Stage::Role::consumer, options, std::forward<Args>(args)...).has_result =
        !std::is_void_v<Out>;
    return Complete<std::conditional_t<std::is_void_v<R>, Out, R>, Ts...>(std::move(plan));
  }

  Plan plan_;
};

/// After the producers, or a relay.
template <class... Ts>
class [[nodiscard("a pipeline needs a consumer")]] Flowing {
 public:
  explicit Flowing(Plan plan) noexcept : plan_(std::move(plan)) {}

  /// A relay, constructed from copies of `args`.
  template <class R, class... Args>
  auto relay(const StageOptions& options = {}, Args&&... args) && {
    check_takes<typename RelayTraits<R>::In, Ts...>();
    plan_.add<R>(Stage::Role::relay, options, std::forward<Args>(args)...);
    return Flowing<typename RelayTraits<R>::Out>(std::move(plan_));
  }

  /// Asks `actor` with each item, and passes on its reply.
  template <class M, class Reply>
  auto relay(const Recipient<M, Reply>& actor, const StageOptions& options = {}) && {
    return std::move(*this).template relay<AskingRelay<M, Reply>>(standing_in_for(actor, options),
                                                                  actor);
  }

  /// `count` relays in a row, which may be none.
  template <class R, class... Args>
  auto relays(std::size_t count, const StageOptions& options = {}, Args&&... args) && {
    using Out = RelayTraits<R>::Out;
    check_takes<typename RelayTraits<R>::In, Out, Ts...>();
    plan_.add<R>(Stage::Role::relay, options, std::forward<Args>(args)...).length = count;
    return Flowing<Out, Ts...>(std::move(plan_));
  }

  /// A consumer, constructed from copies of `args`.
  template <class C, class... Args>
  auto consumer(const StageOptions& options = {}, Args&&... args) && {
    return Complete<void, Ts...>::template after<C>(std::move(plan_), options,
                                                    std::forward<Args>(args)...);
  }

  /// Asks `actor` with each item, and discards its reply.
  template <class M, class Reply>
  auto consumer(const Recipient<M, Reply>& actor, const StageOptions& options = {}) && {
    return std::move(*this).template consumer<AskingConsumer<M, Reply>>(
        standing_in_for(actor, options), actor);
  }

 protected:
  Plan& plan() noexcept { return plan_; }

 private:
  Plan plan_;
};

/// While there are only producers.
template <class... Ts>
class [[nodiscard("a pipeline needs a consumer")]] Producing : public Flowing<Ts...> {
 public:
  using Flowing<Ts...>::Flowing;

  /// One more producer, whose items mingle with those of the others.
  template <class P, class... Args>
  auto producer(const StageOptions& options = {}, Args&&... args) && {
    using Out = ProducerTraits<P>::Out;
    this->plan().template add<P>(Stage::Role::producer, options, std::forward<Args>(args)...);
    return Producing<Ts..., Out>(std::move(this->plan()));
  }
  template <class M, class T>
  auto producer(const Recipient<M, std::optional<T>>& actor, const StageOptions& options = {}) && {
    return std::move(*this).template producer<AskingProducer<M, T>>(standing_in_for(actor, options),
                                                                    actor);
  }

  /// Has the producers keep each item until it has been consumed. A relay that dies is restarted,
  /// and the consumers see nothing lost, repeated or out of order. A relay may see an item twice.
  Flowing<Ts...> lossless(bool on = true) && {
    static_assert((Copyable<Ts> && ...),
                  "A lossless pipeline cannot send again an item that has one owner, such as a "
                  "TensorMut: freeze it in the producer.");
    this->plan().lossless = on;
    return Flowing<Ts...>(std::move(this->plan()));
  }
};

}  // namespace detail::pipeline

/// Builds a pipeline in one expression: producers, then `lossless` if it is wanted, relays if there
/// are any, consumers, and `start`. A stage that does not take what the one before it gives fails
/// to compile. Nothing else can fail before `start`. As stages are added it becomes a `Producing`,
/// a `Flowing` and a `Complete`, whose `Ts` are the types of the items so far.
class [[nodiscard("a pipeline needs a producer and a consumer")]] Pipeline {
 public:
  explicit Pipeline(const Node& node, PipelineOptions options = {});

  /// A producer, constructed from copies of `args`.
  template <class P, class... Args>
  auto producer(const StageOptions& options = {}, Args&&... args) && {
    return detail::pipeline::Producing<>(std::move(plan_))
        .producer<P>(options, std::forward<Args>(args)...);
  }

  /// Asks `actor` for each item, with an `M{}`, until its reply is empty.
  template <class M, class T>
  auto producer(const Recipient<M, std::optional<T>>& actor, const StageOptions& options = {}) && {
    return detail::pipeline::Producing<>(std::move(plan_)).producer(actor, options);
  }

 private:
  detail::pipeline::Plan plan_;
};

}  // namespace baton
