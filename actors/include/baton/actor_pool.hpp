#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <iterator>
#include <memory>
#include <string>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "baton/detail/actor_pool.hpp"
#include "baton/pool_map.hpp"

// Many supervised actors of one type behind one ref. docs/pools.md has the rules.

namespace baton {

struct PoolOptions {
  static constexpr std::uint32_t kMaxSize = detail::kMaxPoolSize;

  /// For every member. Its name becomes "name[rank]".
  ChildOptions member;
  /// If set, it changes a copy of `member` for one rank, such as to choose its cores or its GPU. It
  /// is called when the pool starts or grows, perhaps on another thread.
  std::function<void(std::uint32_t rank, ChildOptions& options)> for_rank;

  /// Each member's own budget. Rather than restart more often than this within `restart_period`,
  /// that member ends for good, and the others go on.
  std::uint32_t max_restarts = 5;
  Timeout restart_period = std::chrono::seconds(10);
};

namespace detail {
struct PoolAccess;
}  // namespace detail

/// The rank of the actor that the calling thread runs or constructs. It is the same after a
/// restart, and 0 outside a pool.
[[nodiscard]] std::uint32_t member_rank() noexcept;

/// A pool of supervised `A`s. It is cheap to copy, safe to use from any thread, and can travel in
/// messages. The pool ends, once its work is done, when no process has a copy.
///
/// As an `ActorRef`, it gives each message to the member that has the least work, queued or in
/// hand. `drain`, `stop` and `kill` end all the members, and `join` waits for that.
///
///     auto pool = baton::spawn_pool<Counter>(node, 2).unwrap();
///     pool.tell_all(10).unwrap();
///     assert(pool.ask(1).get().unwrap() == 11);
template <class A>
class ActorPool : public ActorRef<A> {
 public:
  /// As `tell`, to every member. They all get the same tensors.
  template <class M>
  SendResult<M> tell_all(M message, Timeout timeout = Timeout::never()) const {
    check_for_all<M>();
    auto typed = std::make_unique<detail::TypedEnvelope<M>>(std::move(message));
    M& unsent = typed->message;
    auto wrapped = detail::ForAll::wrap(std::move(typed));
    auto sent = detail::send(this->strong_ref(), wrapped, timeout);
    if (sent.is_ok()) return {};
    return SendError<M>{std::move(sent).error(), std::move(unsent)};
  }

  /// As `ask`, of every member: a future of the replies by rank, or of nothing if the handler gives
  /// nothing. The first failure completes it, and names the rank. Cancelling it cancels all.
  template <class M>
  auto ask_all(M message, Timeout timeout = Timeout::never()) const {
    check_for_all<M>();
    using Reply = detail::ReplyOf<A, M>;
    using Replies =
        std::conditional_t<std::is_void_v<Reply>, void, std::vector<detail::Carried<Reply>>>;
    auto wrapped =
        detail::ForAll::wrap(std::make_unique<detail::TypedEnvelope<M>>(std::move(message)));
    return detail::FutureAccess::future<Replies>(
        detail::request(this->strong_ref(), wrapped, timeout, true));
  }

  /// Asks each of `messages`, a range that may be endless, of the least busy member. The result
  /// keeps a range that is a temporary, and must not outlive any other.
  template <class Range>
  // NOLINTNEXTLINE(cppcoreguidelines-missing-std-forward)
  auto map(Range&& messages, const MapOptions& options = {}) const {
    using M = std::iter_value_t<decltype(std::begin(messages))>;
    using Reply = detail::ReplyOf<A, M>;
    auto ask_next = [pool = ActorRef<A>(*this), timeout = options.timeout,
                     range = std::make_unique<std::tuple<Range>>(std::forward<Range>(messages)),
                     at = std::optional<decltype(std::begin(messages))>()]() mutable
        -> std::optional<Future<Reply>> {
      auto& all = std::get<0>(*range);
      if (at) {
        ++*at;
      } else {
        at.emplace(std::begin(all));
      }
      if (*at == std::end(all)) return std::nullopt;
      if constexpr (std::is_copy_constructible_v<M> && !detail::holds_unique<M>()) {
        return pool.ask(M(**at), timeout);
      } else {
        return pool.ask(M(std::move(**at)), timeout);
      }
    };
    return PoolMap<Reply>(*this, options, std::move(ask_next));
  }

  /// The members' own refs, by rank. Those outlast restarts, and do not keep the pool running.
  /// Away from the node that started the pool this asks that node, and fails as `Future::get` does.
  Result<std::vector<ActorRef<A>>> members(Timeout timeout = Timeout::never()) const {
    std::vector<ActorRef<A>> typed;
    const auto untyped =
        BATON_TRY(detail::take_members(*this, detail::list_members(*this), timeout));
    typed.reserve(untyped.size());
    for (const AnyRef& member : untyped) typed.push_back(typed_ref(member));
    return typed;
  }

  /// Gives the pool `size` members, for all who hold it. The highest ranks leave at once, and end
  /// when they have handled what they were sent. New ranks, and those that have ended for good,
  /// start side by side, and the future is ready once they run. If one cannot start, none is added.
  Future<void> resize(std::uint32_t size) const { return detail::resize_pool(*this, size); }

 private:
  friend detail::PoolAccess;

  explicit ActorPool(const AnyRef& router) : ActorRef<A>(typed_ref(router)) {}

  static ActorRef<A> typed_ref(const AnyRef& ref) {
    return detail::RefAccess::make<ActorRef<A>>(detail::RefAccess::strong_ref(ref));
  }

  template <class M>
  static constexpr void check_for_all() {
    static_assert(detail::Accepts<A, M>,
                  "The actor does not accept this message: its type is not listed in Accepts.");
    static_assert(!detail::holds_unique<M>(),
                  "Every member gets the message, so it cannot hold anything that has one owner, "
                  "such as a TensorMut: freeze the tensor.");
  }
};

namespace detail {

struct PoolAccess {
  template <class A>
  static ActorPool<A> make(const AnyRef& router) {
    return ActorPool<A>(router);
  }
};

template <class A>
struct Codec<ActorPool<A>> {
  static constexpr bool kUnique = false;
  static std::string name() { return wire_name<SentPool>(); }
  static void write(const Writer& writer, const ActorPool<A>& pool) {
    Codec<SentPool>::write(writer, {pool});
  }
  static Result<ActorPool<A>> read(const Reader& reader) {
    return PoolAccess::make<A>(BATON_TRY(Codec<SentPool>::read(reader)).router);
  }
};

template <class... Args>
inline constexpr bool kNoPoolOptions = kNoChildOptions<Args...>;
template <class First, class... Rest>
  requires std::same_as<std::remove_cvref_t<First>, PoolOptions>
inline constexpr bool kNoPoolOptions<First, Rest...> = false;

template <class A, class Spawn, class... Args>
// NOLINTBEGIN(cppcoreguidelines-missing-std-forward)
Result<ActorPool<A>> spawn_pool_by(Spawn spawn, const Node& node, std::uint32_t size,
                                   const PoolOptions& options, Args&&... args) {
  auto plan_member = [spawn, options, ... kept = Kept<Args>(std::forward<Args>(args))](
                         std::uint32_t rank) -> Result<MemberPlan> {
    MemberPlan plan{.options = options.member};
    if (options.for_rank) options.for_rank(rank, plan.options);
    if (plan.options.spawn.name.empty()) plan.options.spawn.name = type_name(typeid(A));
    plan.make_launch = [spawn, kept...](const SpawnOptions& how) {
      return launch_with(spawn, how, kept...);
    };
    return plan;
  };
  return PoolAccess::make<A>(BATON_TRY(start_pool(
      node, size, {options.max_restarts, options.restart_period, std::move(plan_member)})));
}
// NOLINTEND(cppcoreguidelines-missing-std-forward)

}  // namespace detail

/// Starts `size` actors in this node, side by side, each from copies of `args`, and waits for all.
/// If one cannot be constructed, that is the error, and none is left. It fails with
/// `invalid_argument` for a size that is not from 1 to `PoolOptions::kMaxSize`, and with
/// `would_block` in a handler on a shared worker.
template <class A, class... Args>
Result<ActorPool<A>> spawn_pool(const Node& node, std::uint32_t size, const PoolOptions& options,
                                Args&&... args) {
  const auto spawn = [](const Node& home, const SpawnOptions& how, auto... copies) {
    return home.spawn<A>(how, std::move(copies)...);
  };
  return detail::spawn_pool_by<A>(spawn, node, size, options, std::forward<Args>(args)...);
}
template <class A, class... Args>
  requires detail::kNoPoolOptions<Args...>
Result<ActorPool<A>> spawn_pool(const Node& node, std::uint32_t size, Args&&... args) {
  return spawn_pool<A>(node, size, PoolOptions{}, std::forward<Args>(args)...);
}

/// As `spawn_pool`, with a process for each member: see `Node::spawn_process`.
template <class A, class... Args>
Result<ActorPool<A>> spawn_process_pool(const Node& node, std::uint32_t size,
                                        const PoolOptions& options, Args&&... args) {
  const auto spawn = [](const Node& home, const SpawnOptions& how, const auto&... kept) {
    return home.spawn_process<A>(how, kept...);
  };
  return detail::spawn_pool_by<A>(spawn, node, size, options, std::forward<Args>(args)...);
}
template <class A, class... Args>
  requires detail::kNoPoolOptions<Args...>
Result<ActorPool<A>> spawn_process_pool(const Node& node, std::uint32_t size, Args&&... args) {
  return spawn_process_pool<A>(node, size, PoolOptions{}, std::forward<Args>(args)...);
}

}  // namespace baton
