#include "actors/src/fork/inherited_refs.hpp"

#include <unistd.h>

#include <cerrno>

#include "actors/src/actor.hpp"
#include "actors/src/channels/queue.hpp"
#include "actors/src/core.hpp"
#include "actors/src/proxy.hpp"
#include "actors/src/reply_slot.hpp"
#include "actors/src/this_thread.hpp"
#include "baton/fork.hpp"
#include "serialization/src/frame.hpp"
#include "transport/src/fork_loans.hpp"
#include "transport/src/fork_peers.hpp"
#include "transport/src/forked_child.hpp"

namespace baton::detail {
namespace {

/// After this long the ref is used as it is. The token still comes, ahead of any reply.
constexpr std::chrono::seconds kPatienceForToken{1};

/// It has no log: the parent's `on_log` may take a lock that this process inherited held.
Result<std::shared_ptr<Core>> node_for_the_purpose(const Core& former) {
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
  if (this_thread.actor != nullptr && this_thread.actor->inherited()) this_thread = {};
  return child_node_source.load()(inherited.core());
}

/// `not_found` if the node had ended before the fork.
Result<std::shared_ptr<Peer>> host_of(Core& core, const Target& inherited) {
  const NodeId node = inherited.profile().id.node;
  PeerTable& peers = core.transport().peers();
  if (auto known = peers.find(node)) return known;
  auto packet = BATON_TRY(present_inherited(node));
  return peers.admit(packet, 0);
}

}  // namespace

void set_child_node_source(ChildNodeSource source) noexcept { child_node_source = source; }

Result<std::shared_ptr<Target>> proxy_for(const Target& inherited) {
  const auto core = BATON_TRY(child_node(inherited));
  const Profile& profile = inherited.profile();
  if (auto reason = inherited.reason_at_fork()) {
    return Proxy::of_ended(*core, profile, *std::move(reason));
  }
  auto host = host_of(*core, inherited);
  if (host.is_ok()) return core->remotes().proxy(*host, profile);
  if (host.error().kind() != ErrorKind::not_found) return std::move(host).error();
  return Proxy::of_ended(*core, profile,
                         {.cause = Cause::link_lost, .text = host.error().message()});
}

Result<PinPtr> replacement_for(Pin& pin) {
  if (!pin.target()->inherited()) return pin.target()->pin();
  return replacement_for(*pin.target(), pin.latest().exchange_fork_loan({}));
}

Result<PinPtr> replacement_for(const Target& inherited, StorageRef fork_loan) {
  const auto proxy = BATON_TRY(proxy_for(inherited));
  auto pin = proxy->pin();
  const auto held = proxy->prepare_export(true);
  if (held.ended || held.token) return pin;
  static_cast<void>(proxy->watchable());  // If it has ended, word of that comes first.
  // The reply is a ref, whose arrival gives the proxy its token. The loan holds it until then.
  const auto reply = order_from_child(inherited, Command::Order::hold);
  if (reply->wait(kPatienceForToken).is_err()) {
    reply->on_ready([reply, kept = std::move(fork_loan)] {});
  }
  return pin;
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

void obey_child(Core& core, std::uint64_t number, Command::Order order, Responder responder) {
  const auto mailbox = core.registry().find(number);
  if (order == Command::Order::lease) {
    return channels::lease_to_child(std::dynamic_pointer_cast<channels::Queue>(mailbox), responder);
  }
  if (auto pin = mailbox ? mailbox->pin_if_referenced() : nullptr) {
    answer(responder, RefAccess::make<AnyRef>(std::move(pin)));
  }
}

Result<void> replace_inherited(std::vector<std::shared_ptr<Attachment>>& references) {
  for (auto& reference : references) {
    if (auto* pin = dynamic_cast<Pin*>(reference.get())) {
      BATON_TRY(pin->replace());
    } else if (const auto& target = static_cast<const Target&>(*reference); target.inherited()) {
      reference = BATON_TRY(proxy_for(target));
    }
  }
  return {};
}

Result<std::vector<PinPtr>> pins_in(FunctionRef<void(Writer)> write) {
  OutFrame frame;
  write(frame.payload());
  if (frame.table().error) return *frame.table().error;
  std::vector<PinPtr> pins;
  for (const auto& reference : frame.table().references) {
    if (auto pin = std::dynamic_pointer_cast<Pin>(reference)) pins.push_back(std::move(pin));
  }
  return pins;
}

void give_to_next_fork(std::vector<PinPtr> pins, const std::shared_ptr<ForkedChild>& child) {
  std::vector<StorageRef> tokens;
  std::vector<PinPtr> lent;
  for (auto& pin : pins) {
    Target& target = *pin->target();
    StorageRef token;
    if (target.inherited()) {  // It is passed on only if it was itself given.
      token = pin->latest().exchange_fork_loan({});
      pin->latest().exchange_fork_loan(token);
    } else {
      token = target.prepare_export(true).token;
    }
    if (!token || Lendable::from(*token).inherited()) continue;
    if (channels::is_sender(target.profile())) describe_next_fork(child);
    tokens.push_back(std::move(token));
    lent.push_back(std::move(pin));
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
  std::vector<PinPtr> pins;
  for (const auto& write : given) {
    for (auto& pin : BATON_TRY(pins_in(write))) pins.push_back(std::move(pin));
  }
  const auto child =
      std::make_shared<ForkedChild>(program_invocation_short_name, NodeRecord::Gift::certain);
  give_to_next_fork(std::move(pins), child);
  const pid_t pid = ::fork();
  if (pid < 0) return system_error("fork", errno);
  if (pid != 0) child->note_pid(pid);
  return pid;
}

}  // namespace baton::detail
