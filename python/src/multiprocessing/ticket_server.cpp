#include "python/src/multiprocessing/ticket_server.hpp"

#include <fmt/core.h>

#include <map>
#include <thread>

#include "actors/src/binding/binding.hpp"
#include "baton/detail/immortal.hpp"
#include "python/src/gil.hpp"
#include "python/src/multiprocessing/futex.hpp"
#include "python/src/node.hpp"

namespace baton::python::mp {
namespace {

using detail::RefAccess;

/// Only between two calls is there a look for Ctrl-C.
constexpr std::chrono::seconds kLongestCall{1};

std::string address_of(std::uint64_t node) { return fmt::format("multiprocessing-{:x}", node); }

detail::Profile profile_of(ActorId id) {
  return {.id = id, .name = "ticket server", .capacity = SpawnOptions::kMaxMailbox};
}

Error expired() {
  return {ErrorKind::closed,
          "the process that shared this object has ended, or has let go of it: keep both until it "
          "has arrived, or pass it with baton.multiprocessing's own Process or queues"};
}

/// A request's type is the last number of a ticket. Deposits take theirs from the mailboxes' count.
class TicketServer final : public detail::Mailbox {
 public:
  explicit TicketServer(detail::Messaging& messaging) : Mailbox(messaging, profile_of({})) {}

  [[nodiscard]] Ticket ticket(std::uint64_t key) const {
    return {profile().id.node, profile().id.number, key};
  }

  Ticket keep(Value value, Collections collections) {
    const auto key = messaging().registry.next_number();
    const std::scoped_lock lock(kept_mutex_);
    kept_.emplace(key, Deposit{std::move(value), collections});
    return ticket(key);
  }

  [[nodiscard]] bool keeps(std::uint64_t key) {
    const std::scoped_lock lock(kept_mutex_);
    return kept_.contains(key);
  }

  void discard(std::uint64_t key) {
    Deposits::node_type dropped;
    const std::scoped_lock lock(kept_mutex_);
    dropped = kept_.extract(key);
  }

  Result<Value> hand_out(std::uint64_t key) {
    std::unique_lock lock(kept_mutex_);
    if (const auto found = kept_.find(key); found != kept_.end()) {
      const auto& [value, collections] = found->second;
      if (collections == Collections::one) return std::move(kept_.extract(found).mapped().value);
      return detail::transcode<Value>(
          [&](const detail::Writer& writer) { detail::Codec<Value>::write(writer, value); });
    }
    lock.unlock();
    const auto mailbox = messaging().registry.find(key);
    auto strong = mailbox ? mailbox->upgrade() : nullptr;
    if (!strong) return expired();
    return Value::from(RefAccess::make<AnyRef>(std::move(strong)));
  }

 private:
  struct Deposit {
    Value value;
    Collections collections;
  };
  using Deposits = std::map<std::uint64_t, Deposit>;

  void attend() override {
    while (const auto request = detail::as_envelope(pop().mail)) {
      auto value = hand_out(request->type());
      if (value.is_ok()) {
        detail::answer(request->responder, *std::move(value));
      } else {
        request->responder.fail(std::move(value).error());
      }
    }
  }

  void on_unreferenced() override {}

  void finish(Reason reason) override {
    Deposits dropped;
    Mailbox::finish(std::move(reason));
    const std::scoped_lock lock(kept_mutex_);
    dropped.swap(kept_);
  }

  std::mutex kept_mutex_;
  Deposits kept_;
};

/// The server of this process's last node. A ref keeps it in the registry, and is safe to drop in a
/// forked child.
detail::StrongRefPtr& last_server() {
  static detail::Immortal<detail::StrongRefPtr> server(nullptr);
  return server.value;
}

TicketServer* open_server() {
  const detail::StrongRefPtr& server = last_server();
  if (!server || server->inherited() || server->target()->is_closed()) return nullptr;
  return static_cast<TicketServer*>(server->target().get());
}

TicketServer& this_server() {
  const Node node = this_node();
  detail::Core& core = detail::NodeAccess::core(node);
  if (TicketServer* server = open_server(); server != nullptr && &server->runtime() == &core)
    return *server;
  node.listen(address_of(core.transport().self()->id())).unwrap();
  last_server() = std::make_shared<TicketServer>(core.messaging())->open().unwrap();
  return *open_server();
}

TicketServer* issuer_of(const Ticket& ticket) {
  TicketServer* server = open_server();
  return server != nullptr && server->ticket(std::get<2>(ticket)) == ticket ? server : nullptr;
}

std::shared_ptr<detail::Peer> reach(const Node& from, std::uint64_t node) {
  detail::Core& core = detail::NodeAccess::core(from);
  if (auto known = core.transport().peers().find(node)) return known;
  while (&detail::NodeAccess::core(this_node()) == &core) {
    auto peer = without_gil([&] {
      return detail::call(core, core.manual(), address_of(node), deadline_after(kLongestCall));
    });
    if (peer.is_ok()) return *std::move(peer);
    const auto kind = peer.error().kind();
    if (kind == ErrorKind::not_found) break;
    if (kind != ErrorKind::timed_out && kind != ErrorKind::full && kind != ErrorKind::closed) {
      throw std::move(peer).error();
    }
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
    without_gil([] { std::this_thread::sleep_for(detail::Scheduler::kTick); });
  }
  throw expired();
}

}  // namespace

Ticket deposit(Value value, Collections collections) {
  return this_server().keep(std::move(value), collections);
}

bool is_deposited(const Ticket& ticket) {
  TicketServer* const server = issuer_of(ticket);
  return server != nullptr && server->keeps(std::get<2>(ticket));
}

void discard(const Ticket& ticket) {
  if (TicketServer* server = issuer_of(ticket)) server->discard(std::get<2>(ticket));
}

Ticket ticket_for(const AnyRef& mailbox) { return this_server().ticket(mailbox.id().number); }

Value collect(const Ticket& ticket) {
  const auto [issuer, number, key] = ticket;
  if (TicketServer* server = issuer_of(ticket)) return server->hand_out(key).unwrap();
  const Node node = this_node();
  detail::Core& core = detail::NodeAccess::core(node);
  const auto server =
      core.remotes().proxy(reach(node, issuer), profile_of({.node = issuer, .number = number}));
  detail::TypedEnvelope<Value> request({}, key);
  auto reply = detail::FutureAccess::future<Value>(without_gil(
      [&] { return detail::request(server->strong_ref(), request, Timeout::never(), true); }));
  auto value = wait(Timeout::never(), [&](Timeout slice) { return reply.get(slice); });
  if (value.is_err() && value.error().kind() == ErrorKind::closed) throw expired();
  return std::move(value).unwrap();
}

}  // namespace baton::python::mp
