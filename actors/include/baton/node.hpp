#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "baton/detail/spawning.hpp"
#include "baton/options.hpp"
#include "baton/ref.hpp"
#include "baton/stats.hpp"
#include "baton/tensor.hpp"

namespace baton {

template <class T>
struct Channel;
template <class T>
struct Oneshot;
template <class T>
struct Watch;
template <class T>
struct Broadcast;
template <class T>
struct WorkQueue;
class TensorExport;

/// Makes a new cluster's credentials in `folder`, for `HostOptions::credentials`. Only this user
/// can read them. Fails with `invalid_argument`, and changes nothing, if there are some already.
Result<void> make_credentials(const std::string& folder);

/// Whether `tensor` is in the memory of some node, on any device, or has no elements. Any other is
/// copied each time that it is sent to another process.
[[nodiscard]] bool is_in_pool(const AnyTensor& tensor) noexcept;

namespace detail {
struct NodeAccess;
}  // namespace detail

/// A pool of shared memory, the threads that run actors, and links to other nodes. Every member is
/// safe to call from any thread, and fails with `closed` after `shutdown` and in a forked child.
/// A process may have several. Tensors and refs may outlive it. With the `Counter` of
/// <baton/actor.hpp>, which the other examples use too:
///
///     auto node = baton::Node::start({.threads = 2}).unwrap();
///     auto counter = node.spawn<Counter>().unwrap();
///     counter.tell(1).unwrap();
///     node.shutdown();  // The counter handles its message first.
class Node {
 public:
  /// Fails with `invalid_argument` for options that are out of range, and with `exhausted` if the
  /// process has too few descriptors left.
  static Result<Node> start(NodeOptions options = {});

  Node(Node&&) noexcept = default;
  Node& operator=(Node other) noexcept;
  /// Shuts down, but during an exception's unwinding gives up the work that is left. Do not destroy
  /// a node in one of its own handlers.
  ~Node();

  /// Has its actors handle what was sent to them and what that sends on, then stops them, and waits
  /// for all that. Timers stop, and a wait that can no longer succeed fails with `closed`. What
  /// outlasts `NodeOptions::stop_timeout` is logged and given up: see docs/ending.md.
  /// In one of the node's own handlers, which it would wait for, it does nothing.
  void shutdown() noexcept;

  /// An uninitialised tensor in the pool, which reaches other processes without a copy. Waits up to
  /// `timeout` for room, then fails with `timed_out`; in a handler on a shared worker it fails with
  /// `would_block` instead. A size that can never fit fails at once, with `exhausted`.
  Result<TensorMut> tensor(DType dtype, Shape shape, Timeout timeout = Timeout::never()) const;
  template <Element T>
  Result<TensorMut> tensor(Shape shape, Timeout timeout = Timeout::never()) const {
    return tensor(dtype_of<T>, shape, timeout);
  }

  /// The same in this node's pool on `device`. Fails with `unsupported` if there is no such device.
  Result<TensorMut> tensor(DType dtype, Shape shape, Device device,
                           Timeout timeout = Timeout::never()) const;
  template <Element T>
  Result<TensorMut> tensor(Shape shape, Device device, Timeout timeout = Timeout::never()) const {
    return tensor(dtype_of<T>, shape, device, timeout);
  }

  /// As `tensor`, but fails with `exhausted` rather than wait.
  Result<TensorMut> try_tensor(DType dtype, Shape shape, Device device = cpu()) const {
    return tensor(dtype, shape, device, detail::kNoWait);
  }
  template <Element T>
  Result<TensorMut> try_tensor(Shape shape, Device device = cpu()) const {
    return try_tensor(dtype_of<T>, shape, device);
  }

  /// A contiguous copy in the pool, of a tensor of any kind or of memory that is not Baton's. It
  /// waits and fails as `tensor` does, and with `invalid_argument` if `shape` is not the data's.
  /// Without a `device`, the copy is where the source is.
  Result<TensorMut> copy_of(const AnyTensor& source, Timeout timeout = Timeout::never()) const {
    return copy_of(source, source.device(), timeout);
  }
  Result<TensorMut> copy_of(const AnyTensor& source, Device device,
                            Timeout timeout = Timeout::never()) const;
  Result<TensorMut> copy_of(std::span<const std::byte> bytes, DType dtype, Shape shape,
                            Timeout timeout = Timeout::never()) const;
  template <class Values>
    requires Element<typename Values::value_type>
  Result<TensorMut> copy_of(const Values& values, Shape shape,
                            Timeout timeout = Timeout::never()) const {
    return copy_of(std::as_bytes(std::span(values)), dtype_of<typename Values::value_type>, shape,
                   timeout);
  }

  /// Constructs an `A` from `args` and runs it in this node. What the constructor throws becomes
  /// the error, and options that are out of range are an `invalid_argument`.
  ///
  ///     auto counter = node.spawn<Counter>({.name = "steps", .mailbox = 16}).unwrap();
  ///     assert(counter.name() == "steps");
  template <class A, class... Args>
  Result<ActorRef<A>> spawn(const SpawnOptions& options, Args&&... args) const {
    return as<ActorRef<A>>(detail::spawn_here(
        *this, options, typeid(A),
        [&] { return detail::behavior_of(std::make_unique<A>(std::forward<Args>(args)...)); },
        detail::InternalActor<A>));
  }
  template <class A, class... Args>
    requires detail::kNoOptions<Args...>
  Result<ActorRef<A>> spawn(Args&&... args) const {
    return spawn<A>(SpawnOptions{}, std::forward<Args>(args)...);
  }

  /// As `spawn`, in a new process that ends with the actor or with this node, however that ends.
  /// The program's `main` must call `host<A>`, and `args` (at most 8) must be messages. Waits until
  /// the actor is constructed, so it fails with `would_block` in a handler on a shared worker,
  /// `timed_out` after `start_timeout`, and `closed`, naming the cause, if the process ends first.
  /// For an `Interface`, it runs the first type in the executable's `host` call that fits.
  ///
  ///     auto counter = node.spawn_process<Counter>().unwrap();
  ///     counter.kill();  // Ends its process, and not this one.
  ///     assert(counter.join().unwrap().cause == baton::Cause::killed);
  template <class A, class... Args>
  Result<ActorRef<A>> spawn_process(const SpawnOptions& options, Args&&... args) const {
    static_assert(detail::IsInterface<A> || detail::ConstructibleFromWire<A, sizeof...(Args)>,
                  "The actor needs exactly one constructor for that many arguments, all messages.");
    return spawn_program<ActorRef<A>>(options, {},
                                      detail::IsInterface<A> ? "" : detail::type_name(typeid(A)),
                                      std::forward<Args>(args)...);
  }
  template <class A, class... Args>
    requires detail::kNoOptions<Args...>
  Result<ActorRef<A>> spawn_process(Args&&... args) const {
    return spawn_process<A>(SpawnOptions{}, std::forward<Args>(args)...);
  }

  /// As `spawn_process`, for another program, which is looked for on the `PATH`. It runs the first
  /// type in its `host` call for which a `Ref`, an `ActorRef` or a `Recipient`, is sound; if there
  /// is none, that is a `type_mismatch`.
  template <class Ref, class... Args>
  Result<Ref> spawn_command(std::vector<std::string> command, const SpawnOptions& options = {},
                            Args&&... args) const {
    if (command.empty()) return Error(ErrorKind::invalid_argument, "the command is empty");
    return spawn_program<Ref>(options, std::move(command), "", std::forward<Args>(args)...);
  }

  /// Completes when the actor ends, or at once if it has. This does not keep the actor running.
  Future<Down> monitor(const AnyRef& actor) const;

  /// <baton/channel.hpp>, <baton/oneshot.hpp>, <baton/watch.hpp> and <baton/broadcast.hpp> describe
  /// these four. Each gives a `sender` and a `receiver`, which can travel in messages. A capacity
  /// is from 1 to `SpawnOptions::kMaxMailbox`, or else an `invalid_argument`.
  template <class T>
  Result<Channel<T>> channel(std::uint32_t capacity, Overflow overflow = Overflow::wait) const;
  template <class T>
  Result<Oneshot<T>> oneshot() const;
  template <class T>
  Result<Watch<T>> watch(T initial) const;
  template <class T>
  Result<Broadcast<T>> broadcast(std::uint32_t capacity) const;
  /// The same for <baton/work_queue.hpp>. `exhausted` if the pool has no room for its counters.
  template <class T>
  Result<WorkQueue<T>> work_queue(std::uint32_t capacity) const;

  // <baton/discovery.hpp> defines these.

  /// Lets programs of this user find this node at `address` until it shuts down: a name, or
  /// `unix:PATH` to reach across containers. At `tls://HOST:PORT` it lets in those who have the
  /// cluster's credentials. `invalid_argument` if the address is bad or taken.
  Result<void> listen(std::string_view address) const;

  /// Offers an `ActorRef` or a `Recipient` to lookups, in place of any other of that `name`, and
  /// keeps its actor running until it ends or is withdrawn. Fails with `invalid_argument` unless
  /// the name has from 1 to 200 bytes.
  template <class Ref>
  Result<void> expose(std::string_view name, const Ref& ref) const;
  /// Refs that have been looked up stay good. A name that is not exposed is ignored.
  void withdraw(std::string_view name) const;

  /// Waits up to `timeout` for a node to listen at `address` and expose `name`. Fails with
  /// `timed_out`, saying which is missing; `type_mismatch` if a `Ref` to that actor is not sound;
  /// `refused` for another user, cluster or protocol version; `would_block` on a shared worker.
  template <class Ref>
  Result<Ref> lookup(std::string_view address, std::string_view name, Timeout timeout) const;

  /// Bytes that can travel by any means, and from which another process can import a `Tensor` or a
  /// `SharedTensor` without a copy, for as long as the result lives. Fails with `invalid_argument`
  /// for a `SharedTensor` that is in no pool.
  template <class Kind>
  Result<TensorExport> export_tensor(Kind tensor) const;
  /// Fails with `malformed` for other bytes, `not_found` if the export or its node is gone, and
  /// `timed_out` if that node does not answer.
  template <class Kind>
  Result<Kind> import_tensor(std::span<const std::byte> bytes,
                             Timeout timeout = Timeout::never()) const;

  /// It never waits, and works after `shutdown` too.
  [[nodiscard]] Stats stats() const;

 private:
  friend detail::NodeAccess;
  Node(std::shared_ptr<detail::Core> core, bool owns) noexcept
      : core_(std::move(core)), owns_(owns) {}

  /// Throws if this node has been moved from.
  [[nodiscard]] detail::Core& core() const;
  [[nodiscard]] detail::Messaging& messaging() const;

  template <class Ref>
  static Result<Ref> as(Result<detail::StrongRefPtr> strong) {
    return detail::RefAccess::make<Ref>(BATON_TRY(std::move(strong)));
  }

  template <class Ref, class... Args>
  Result<Ref> spawn_program(const SpawnOptions& options, std::vector<std::string> command,
                            std::string type, Args&&... args) const {
    static_assert(((!std::is_lvalue_reference_v<Args> ||
                    !detail::holds_unique<std::remove_cvref_t<Args>>()) &&
                   ...),
                  "An argument that has one owner, such as a TensorMut, must be moved.");
    auto strong = detail::spawn_there(
        *this, options, {std::move(command), std::move(type), detail::RefAccess::protocol<Ref>()},
        [&](detail::Writer writer) { detail::write_arguments(writer, args...); });
    if (strong.is_ok()) (detail::give_up(std::forward<Args>(args)), ...);
    return as<Ref>(std::move(strong));
  }

  std::shared_ptr<detail::Core> core_;
  bool owns_ = false;  // False for the one that `Context::node` gives.
};

namespace detail {

struct NodeAccess {
  static Node make(std::shared_ptr<Core> core, bool owns) { return {std::move(core), owns}; }
  static Core& core(const Node& node) { return node.core(); }
};

}  // namespace detail
}  // namespace baton
