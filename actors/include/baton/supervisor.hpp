#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "baton/detail/launch.hpp"
#include "baton/node.hpp"

namespace baton {

/// Which children are restarted together when one of them has to be.
enum class Strategy : std::uint8_t {
  one_for_one = 0,   ///< That child alone.
  one_for_all = 1,   ///< All of them.
  rest_for_one = 2,  ///< That child, and those that were spawned after it.
};

/// When a child that has ended is started again.
enum class Restart : std::uint8_t {
  on_failure = 0,  ///< Unless its cause is `normal`.
  always = 1,
  never = 2,  ///< Not even when the strategy has stopped it for a sibling's sake.
};

struct SupervisorOptions {
  static constexpr std::uint32_t kMaxRestarts = 1'000'000;

  std::string name = "Supervisor";
  Strategy strategy = Strategy::one_for_one;

  /// The budget, for all children together. Rather than restart more often than this within
  /// `restart_period`, the supervisor stops its children and fails. A restart that fails counts
  /// too.
  std::uint32_t max_restarts = 5;
  Timeout restart_period = std::chrono::seconds(10);

  /// The pause before a restart. It doubles with each restart of the same child, up to
  /// `max_backoff`, and starts afresh once that child has run for a whole `restart_period`.
  Timeout min_backoff = std::chrono::milliseconds(10);
  Timeout max_backoff = std::chrono::seconds(5);

  /// How long a child's handler may take when the child is to end, before it is killed. A backlog
  /// may take longer, while it shrinks.
  Timeout stop_timeout = std::chrono::seconds(30);

  /// Called for each child that is running again, with the id of its ref and why it had ended. It
  /// runs on the supervisor's thread, which does nothing else meanwhile, and fails if it throws.
  std::function<void(const Down&)> on_restart;
};

struct ChildOptions {
  Restart restart = Restart::on_failure;
  SpawnOptions spawn;
};

namespace detail {

/// For a child that saves as it stops, and so is stopped and waited for where others are killed.
/// Once it has ended, this gives a line for the log about what it has not saved, or nothing.
using UnsavedNotice = UniqueFunction<std::string()>;

class NewChildren;
struct SupervisorAccess;

template <class... Args>
inline constexpr bool kNoChildOptions = kNoOptions<Args...>;
template <class First, class... Rest>
  requires std::same_as<std::remove_cvref_t<First>, ChildOptions>
inline constexpr bool kNoChildOptions<First, Rest...> = false;

}  // namespace detail

/// Owns actors, and starts them again when they fail. Every member is safe to call from any thread.
///
/// It is also a ref to an actor of its own, which can be monitored, linked to and joined. `drain`
/// has the children finish their work, as `Node::shutdown` does, `stop` and `kill` do the same to
/// each child, and then it ends. A strategy other than `one_for_one` stops them from the last to
/// the first.
///
///     auto supervisor = baton::Supervisor::start(node, {.max_restarts = 3}).unwrap();
///     auto counter = supervisor.spawn_process<Counter>().unwrap();
///     counter.kill();  // As a crash would. A new counter starts behind the same ref.
///     while (counter.ask(1).get().is_err()) continue;  // The old one may take an ask with it.
class Supervisor : public AnyRef {
 public:
  /// Fails with `invalid_argument` for options that are out of range, and `closed` if `node` is.
  static Result<Supervisor> start(const Node& node, SupervisorOptions options = {});

  Supervisor(Supervisor&&) noexcept = default;
  Supervisor& operator=(Supervisor other) noexcept;
  /// Drains it and waits for that, except on a shared worker, where it does not wait. During an
  /// exception's unwinding, or for an owner that has failed, it stops it, and soon kills it.
  ~Supervisor();

  /// As `Node::spawn`, and fails as that does, or with `closed` if the supervisor has ended. A
  /// child whose first start fails is not kept. Each *incarnation* of it gets copies of `args`.
  ///
  /// The ref, and its id, stay the same through restarts, in every process. Only the message that
  /// an incarnation was handling when it ended fails; all the others wait, in order, for the next.
  /// `drain` and `stop` end the child for good, which dropping all refs does not. `kill` ends only
  /// the incarnation, as a crash would. `Context::self` in the child is this ref too.
  template <class A, class... Args>
  Result<ActorRef<A>> spawn(const ChildOptions& options, Args&&... args) const {
    return supervise<ActorRef<A>>(
        options,
        [](const Node& node, const SpawnOptions& how, auto... copies) {
          return node.spawn<A>(how, std::move(copies)...);
        },
        std::forward<Args>(args)...);
  }
  template <class A, class... Args>
    requires detail::kNoChildOptions<Args...>
  Result<ActorRef<A>> spawn(Args&&... args) const {
    return spawn<A>(ChildOptions{}, std::forward<Args>(args)...);
  }

  /// As `spawn`, with a new process for each incarnation. Like `Node::spawn_process` it waits for
  /// the first, so it fails with `would_block` in a handler on a shared worker.
  template <class A, class... Args>
  Result<ActorRef<A>> spawn_process(const ChildOptions& options, Args&&... args) const {
    return supervise<ActorRef<A>>(
        options,
        [](const Node& node, const SpawnOptions& how, const auto&... kept) {
          return node.spawn_process<A>(how, kept...);
        },
        std::forward<Args>(args)...);
  }
  template <class A, class... Args>
    requires detail::kNoChildOptions<Args...>
  Result<ActorRef<A>> spawn_process(Args&&... args) const {
    return spawn_process<A>(ChildOptions{}, std::forward<Args>(args)...);
  }

  /// As `spawn_process`, for another program: see `Node::spawn_command`.
  template <class Ref, class... Args>
  Result<Ref> spawn_command(std::vector<std::string> command, const ChildOptions& options = {},
                            Args&&... args) const {
    return supervise<Ref>(
        options,
        [argv = std::move(command)](const Node& node, const SpawnOptions& how,
                                    const auto&... kept) {
          return node.spawn_command<Ref>(argv, how, kept...);
        },
        std::forward<Args>(args)...);
  }

  /// Replaces the incarnation of `child` gracefully, to run a new executable for one: it finishes
  /// its current message and its `on_stop`, within `stop_timeout`, and the next takes over its
  /// mailbox at once. That spends no budget, and leaves the siblings alone. A child that is down
  /// is restarted when it is due. It does not wait.
  ///
  /// The future is ready once the next incarnation runs and `on_restart` has returned. It fails
  /// with `not_found` for a ref that is no child of this supervisor, `closed` if either has ended,
  /// and as `spawn` does if the start fails, which is then a failure of the child like any other.
  Future<void> restart(const AnyRef& child) const;

 private:
  friend detail::SupervisorAccess;
  Supervisor(AnyRef actor, std::shared_ptr<detail::NewChildren> new_children) noexcept
      : AnyRef(std::move(actor)), new_children_(std::move(new_children)) {}

  template <class Ref, class Spawn, class... Args>
  Result<Ref> supervise(const ChildOptions& options, Spawn how, Args&&... args) const {
    auto launch = detail::launch_with(std::move(how), options.spawn, std::forward<Args>(args)...);
    return detail::RefAccess::make<Ref>(BATON_TRY(adopt(options.restart, std::move(launch))));
  }

  Result<detail::StrongRefPtr> adopt(Restart restart, detail::Launch launch,
                                     detail::UnsavedNotice unsaved = {}) const;

  std::shared_ptr<detail::NewChildren> new_children_;
};

namespace detail {

struct SupervisorAccess {
  static Result<StrongRefPtr> adopt(const Supervisor& supervisor, Restart restart, Launch launch,
                                    UnsavedNotice unsaved = {}) {
    return supervisor.adopt(restart, std::move(launch), std::move(unsaved));
  }
};

}  // namespace detail
}  // namespace baton
