#pragma once

#include <baton/baton.hpp>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "tests/actors/cable.hpp"
#include "tests/support/cluster.hpp"

namespace baton::test {

/// One of the cast, by the name of its type.
struct Launch {
  std::string type;
  std::string name;
  std::uint32_t mailbox = SpawnOptions().mailbox;
  Overflow overflow = Overflow::wait;
  bool own_process = false;
  std::string argument;
};
BATON_MESSAGE(Launch, type, name, mailbox, overflow, own_process, argument)

/// Stands for a gate, whose memory cannot cross the cable and so has gone round it.
struct FarGate {
  std::size_t index = 0;

  [[nodiscard]] SharedTensor flags() const;
};
BATON_MESSAGE(FarGate, index)

/// The first actor of a far host.
class Agent {
 public:
  using Accepts = Messages<Launch, SharedTensor, int>;

  explicit Agent(std::string address) : address_(std::move(address)) {}

  Result<void> on_start(Context& context);
  Result<AnyRef> handle(const Launch& order, Context& context);
  FarGate handle(SharedTensor flags);
  /// How many actors run beside it.
  std::uint64_t handle(int /*any*/, Context& context) { return context.node().stats().actors - 1; }

 private:
  std::string address_;
};

/// A process at the other end of a cable. A second node of this process is its parent, so the
/// test's node has no way to it but TLS.
class FarHost {
 public:
  /// The one that exists, if any.
  static FarHost* current() { return instance; }

  explicit FarHost(Timeout lost_after = std::chrono::seconds(60));
  FarHost(const FarHost&) = delete;
  FarHost& operator=(const FarHost&) = delete;
  ~FarHost();

  [[nodiscard]] const HostOptions& options() const { return options_; }
  [[nodiscard]] const Cable& cable() const { return cable_; }

  void start(std::uint64_t pool_bytes = 0);
  void kill();

  /// Looks the agent up from `node`, for the calls below.
  void connect(const Node& node);

  template <class A>
  Result<ActorRef<A>> spawn(Launch order = {}) {
    order.type = detail::type_name(typeid(A));
    const auto spawned = BATON_TRY(over_tls_->ask(std::move(order)).get());
    return detail::RefAccess::make<ActorRef<A>>(detail::RefAccess::strong_ref(spawned));
  }

  /// Waits until each side has what the other had sent, except for large tensors.
  void sync() const { static_cast<void>(over_tls_->ask(0).get()); }

  // These go round the cable.
  FarGate lend(SharedTensor flags) { return direct_->ask(std::move(flags)).get().unwrap(); }
  [[nodiscard]] std::uint64_t actors() const { return direct_->ask(0).get().unwrap(); }
  [[nodiscard]] std::vector<std::string> log();

 private:
  static inline FarHost* instance = nullptr;

  Cluster cluster_;
  HostOptions options_;
  Cable cable_;
  std::mutex log_mutex_;
  std::vector<std::string> log_;
  Node parent_;
  std::optional<ActorRef<Agent>> direct_;
  std::optional<ActorRef<Agent>> over_tls_;
};

}  // namespace baton::test
