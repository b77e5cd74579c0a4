#include "tests/actors/far_host.hpp"

#include <baton/discovery.hpp>

#include "tests/actors/cast.hpp"
#include "tests/actors/narrator.hpp"

namespace baton::test {
namespace {

std::mutex far_gates_mutex;
std::vector<SharedTensor> far_gates;

template <class A, class... Args>
Result<AnyRef> launch(const Node& node, const Launch& order, Args... args) {
  const SpawnOptions options{
      .name = order.name, .mailbox = order.mailbox, .overflow = order.overflow};
  return BATON_TRY(order.own_process ? node.spawn_process<A>(options, args...)
                                     : node.spawn<A>(options, args...));
}

}  // namespace

SharedTensor FarGate::flags() const {
  const std::scoped_lock lock(far_gates_mutex);
  return far_gates.at(index);
}

Result<void> Agent::on_start(Context& context) {
  BATON_TRY(context.node().expose("agent", context.self<Agent>()));
  return context.node().listen(address_);
}

Result<AnyRef> Agent::handle(const Launch& order, Context& context) {
  if (order.type.ends_with("Puppet")) return launch<Puppet>(context.node(), order);
  if (order.type.ends_with("Narrator")) return launch<Narrator>(context.node(), order);
  if (order.type.ends_with("Keeper")) return launch<Keeper>(context.node(), order);
  return launch<Fussy>(context.node(), order, order.argument);
}

FarGate Agent::handle(SharedTensor flags) {
  const std::scoped_lock lock(far_gates_mutex);
  far_gates.push_back(std::move(flags));
  return {far_gates.size() - 1};
}

FarHost::FarHost(Timeout lost_after)
    : options_{.credentials = cluster_.folder(), .lost_after = lost_after},
      parent_(Node::start({.threads = 1,
                           .on_log =
                               [this](LogLevel /*level*/, std::string_view text) {
                                 const std::scoped_lock lock(log_mutex_);
                                 log_.emplace_back(text);
                               },
                           .hosts = options_})
                  .unwrap()) {
  instance = this;
}

FarHost::~FarHost() {
  kill();
  instance = nullptr;
}

void FarHost::start(std::uint64_t pool_bytes) {
  cable_.at_far_end([&] {
    const SpawnOptions options{.dedicated_thread = true, .threads = 3, .pool_bytes = pool_bytes};
    direct_ = parent_.spawn_process<Agent>(options, cable_.far_address()).unwrap();
  });
  direct_->ask(0).get().unwrap();
}

void FarHost::kill() {
  if (!direct_) return;
  direct_->kill();
  static_cast<void>(direct_->join());
}

void FarHost::connect(const Node& node) {
  over_tls_ = node.lookup<ActorRef<Agent>>(cable_.far_address(), "agent", 60s).unwrap();
}

std::vector<std::string> FarHost::log() {
  direct_->ask(0).get().unwrap();  // The log comes the same way.
  const std::scoped_lock lock(log_mutex_);
  return log_;
}

}  // namespace baton::test
