#include "actors/src/node/inherited_refs.hpp"

#include <unistd.h>

#include <cerrno>

#include "actors/src/actor/actor.hpp"
#include "actors/src/mailbox/stream_senders.hpp"
#include "actors/src/node/core.hpp"
#include "actors/src/remote/proxy.hpp"
#include "baton/fork.hpp"
#include "serialization/src/frame.hpp"
#include "transport/src/fork/fork_loans.hpp"
#include "transport/src/fork/fork_peers.hpp"
#include "transport/src/fork/forked_child.hpp"

namespace baton::detail {
namespace {

/// After this long the ref is used as it is. The token still comes, ahead of any reply.
constexpr std::chrono::seconds kPatienceForToken{1};

/// It has no log: the parent's `on_log` may take a lock that this process inherited held.
Result<std::shared_ptr<Core>> node_for_the_purpose(const Runtime& former) {
  static constinit std::atomic<const std::shared_ptr<Core>*> kept{nullptr};
  const auto* known = kept.load();
  if (known != nullptr && !(*known)->inherited()) return *known;
  const NodeOptions& options = former.options();
  auto made = std::make_unique<const std::shared_ptr<Core>>(
      BATON_TRY(Core::start({.threads = 1,
                             .pool_bytes = options.pool_bytes,
                             .stall_after = options.stall_after,
                             .trusted_users = options.trusted_users,
                             .inspectable = options.inspectable})));
  if (kept.compare_exchange_strong(known, made.get())) return *made.release();
  (*made)->shutdown();
  return *known;
}

constinit std::atomic<ChildNodeSource> child_node_source{node_for_the_purpose};

Result<std::shared_ptr<Core>> child_node(const Target& inherited) {
  // A handler that has forked is an ordinary thread in the child.
  if (this_thread.actor != nullptr && Actor::current()->inherited()) this_thread = {};
  return child_node_source.load()(inherited.runtime());
}

/// `not_found` if the node had ended before the fork.
Result<std::shared_ptr<Peer>> host_of(Core& core, const Target& inherited) {
  const NodeId node = inherited.profile().id.node;
  PeerTable& peers = core.transport().peers();
  if (auto known = peers.find(node)) return known;
  auto packet = BATON_TRY(present_inherited(node));
  return peers.admit(packet, 0);
}

std::shared_ptr<ReplySlot> order_from_child(const Target& inherited, Command::Order order) {
  auto sent = [&]() -> Result<std::shared_ptr<ReplySlot>> {
    const auto core = BATON_TRY(child_node(inherited));
    const auto host = BATON_TRY(host_of(*core, inherited));
    const auto link = BATON_TRY(core->remotes().connect(host));
    const Profile& profile = inherited.profile();
    auto reply = std::make_shared<ReplySlot>(core->remotes().proxy(host, profile), kNever);
    link->post_command(profile.id.number, {.order = order, .responder = Responder(reply)});
    return reply;
  }();
  if (sent.is_ok()) return *std::move(sent);
  const bool has_ended = sent.error().kind() == ErrorKind::not_found;
  return ReplySlot::failed(has_ended ? Error(ErrorKind::closed, sent.error().message())
                                     : std::move(sent).error());
}

}  // namespace

std::shared_ptr<ReplySlot> Core::ask_for_receiver(const Target& inherited) {
  return order_from_child(inherited, Command::Order::lease);
}

void set_child_node_source(ChildNodeSource source) noexcept { child_node_source = source; }

Result<std::shared_ptr<Target>> Core::proxy_for(const Target& inherited) {
  const auto core = BATON_TRY(child_node(inherited));
  const Profile& profile = inherited.profile();
  if (auto reason = inherited.reason_at_fork()) {
    return Proxy::of_ended(core->remotes(), profile, *std::move(reason));
  }
  auto host = host_of(*core, inherited);
  if (host.is_ok()) return core->remotes().proxy(*host, profile);
  if (host.error().kind() != ErrorKind::not_found) return std::move(host).error();
  return Proxy::of_ended(core->remotes(), profile,
                         {.cause = Cause::link_lost, .text = host.error().message()});
}

Result<StrongRefPtr> Core::replacement_for(const Target& inherited, StorageRef fork_loan) {
  const auto proxy = BATON_TRY(proxy_for(inherited));
  auto strong = proxy->strong_ref();
  const auto held = proxy->prepare_export(true);
  if (held.ended || held.token) return strong;
  static_cast<void>(proxy->watchable());  // If it has ended, word of that comes first.
  // The reply is a ref, whose arrival gives the proxy its token. The loan holds it until then.
  const auto reply = order_from_child(inherited, Command::Order::hold);
  if (reply->wait(kPatienceForToken).is_err()) {
    reply->on_ready([reply, kept = std::move(fork_loan)] {});
  }
  return strong;
}

Result<std::vector<StrongRefPtr>> strong_refs_in(FunctionRef<void(Writer)> write) {
  OutFrame frame;
  write(frame.payload());
  if (frame.table().error) return *frame.table().error;
  return strong_refs_in(frame);
}

void give_to_next_fork(std::vector<StrongRefPtr> strong_refs,
                       const std::shared_ptr<ForkedChild>& child) {
  std::vector<StorageRef> tokens;
  std::vector<StrongRefPtr> lent;
  for (auto& strong : strong_refs) {
    Target& target = *strong->target();
    StorageRef token;
    if (target.inherited()) {  // It is passed on only if it was itself given.
      token = strong->latest().exchange_fork_loan({});
      strong->latest().exchange_fork_loan(token);
    } else {
      token = target.prepare_export(true).token;
    }
    if (!token || Lendable::from(*token).inherited()) continue;
    if (channels::is_sender(target.profile())) describe_next_fork(child);
    tokens.push_back(std::move(token));
    lent.push_back(std::move(strong));
  }
  auto take = [given = std::move(lent)](std::span<StorageRef> loans) -> Result<void> {
    for (std::size_t index = 0; index < loans.size(); ++index) {
      given[index]->latest().exchange_fork_loan(std::move(loans[index]));
    }
    return {};
  };
  lend_at_next_fork({std::move(tokens), std::move(take)});
}

Result<pid_t> fork_giving(std::initializer_list<FunctionRef<void(Writer)>> given) {
  std::vector<StrongRefPtr> strong_refs;
  for (const auto& write : given) {
    for (auto& strong : BATON_TRY(strong_refs_in(write))) strong_refs.push_back(std::move(strong));
  }
  const auto child =
      std::make_shared<ForkedChild>(program_invocation_short_name, NodeRecord::Gift::certain);
  give_to_next_fork(std::move(strong_refs), child);
  const pid_t pid = ::fork();
  if (pid < 0) return system_error("fork", errno);
  if (pid != 0) child->note_pid(pid);
  return pid;
}

}  // namespace baton::detail
