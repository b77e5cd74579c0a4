#include <fmt/core.h>

#include <fstream>
#include <map>
#include <optional>

#include "baton/detail/text.hpp"
#include "baton/discovery.hpp"
#include "patterns/src/collectives/control_plane.hpp"

namespace baton::detail::collectives {
namespace {

struct InboxWanted {};
BATON_MESSAGE_NAMED(InboxWanted, "baton.GroupInboxWanted")

struct WatchRank {
  AnyRef monitor;
  std::int32_t rank = 0;
};
BATON_MESSAGE_NAMED(WatchRank, "baton.GroupWatchRank", monitor, rank)

/// Stands for its rank: it hands out the way to the inbox, and monitors the other ranks'.
class RankMonitor {
 public:
  static constexpr bool kIsInternal = true;
  using Accepts = Messages<InboxWanted, WatchRank>;

  explicit RankMonitor(Sender<ControlMessage> inbox) : inbox_(std::move(inbox)) {}

  Sender<ControlMessage> handle(InboxWanted /*question*/) { return inbox_; }

  void handle(const WatchRank& order, Context& context) {
    ranks_[order.monitor.id()] = order.rank;
    context.monitor(order.monitor);
  }

  void on_down(const Down& down) {
    const int rank = ranks_.at(down.actor);
    const auto text = down.reason.is_normal()
                          ? fmt::format("rank {} has left the group, or shut its node down", rank)
                          : fmt::format("rank {} has died: it {}", rank, to_string(down.reason));
    static_cast<void>(inbox_.try_send({.kind = ControlKind::death, .from = rank, .text = text}));
  }

 private:
  Sender<ControlMessage> inbox_;
  std::map<ActorId, int> ranks_;
};

using AnyRankMonitor = Recipient<InboxWanted, Sender<ControlMessage>>;

/// The same in all containers of one host.
std::string host_id() {
  std::string id = "unknown";
  std::ifstream("/proc/sys/kernel/random/boot_id") >> id;
  return id;
}

class LinkControlPlane final : public ControlPlane {
 public:
  LinkControlPlane(const Node& node, ActorRef<RankMonitor> monitor)
      : node_(node),
        monitor_(std::move(monitor)),
        name_(fmt::format("baton.group-{:x}-{:x}", monitor_.id().node, monitor_.id().number)) {}
  LinkControlPlane(const LinkControlPlane&) = delete;
  LinkControlPlane& operator=(const LinkControlPlane&) = delete;
  ~LinkControlPlane() override { monitor_.stop(); }

  Result<void> listen(const std::string& address) {
    address_ = address.empty() ? fmt::format("groups-{:x}", monitor_.id().node) : address;
    BATON_TRY(node_.expose(name_, monitor_));
    auto listening = node_.listen(address_);
    // An earlier group may have had this node listen there.
    if (listening.is_err() && node_.lookup<AnyRankMonitor>(address_, name_, kNoWait).is_ok())
      return {};
    return listening;
  }

  [[nodiscard]] std::string contact() const override {
    return fmt::format("{} {} {}", host_id(), name_, address_);
  }

  Result<void> connect(Place place, const std::vector<std::string>& contacts,
                       WaitLimit& limit) override {
    inboxes_.resize(place.size);
    for (const int rank : place.others()) {
      const auto reached = reach(rank, contacts[rank], limit);
      if (reached.is_err())
        return reached.error().context(fmt::format("cannot reach rank {}", rank));
    }
    return {};
  }

  Result<void> send(int to, ControlMessage message, Timeout timeout) override {
    if (!inboxes_[to]) return {};
    auto sent = inboxes_[to]->send(std::move(message), timeout);
    if (sent.is_ok() || sent.error().kind() == ErrorKind::closed) return {};
    return sent.error().error;
  }

 private:
  Result<AnyRankMonitor> find_monitor(std::string_view address, std::string_view name,
                                      const WaitLimit& limit) {
    // It was exposed before its contact was written, so only a busy node needs any time.
    constexpr std::chrono::nanoseconds kLongestSearch = std::chrono::seconds(10);
    const WaitLimit search(std::min(limit.left(), kLongestSearch), {});
    while (true) {
      BATON_TRY(limit.check_interruption());
      auto found = node_.lookup<AnyRankMonitor>(address, name, WaitLimit::kSlice);
      if (found.is_ok()) return found;
      if (found.error().kind() != ErrorKind::timed_out || search.has_expired()) {
        return found.error().context("it has died, or is in a container and needs a unix: address");
      }
    }
  }

  Result<void> reach(int rank, std::string_view contact, const WaitLimit& limit) {
    if (take_word(contact) != host_id()) {
      return Error(
          ErrorKind::invalid_argument,
          "it is on another host, which shared memory does not reach: choose Gloo or NCCL");
    }
    const auto name = take_word(contact);
    const auto found = find_monitor(contact, name, limit);
    if (found.is_err()) return found.error();
    auto inbox = found->ask(InboxWanted{}, limit.left() + WaitLimit::kSlice);
    while (true) {
      auto answer = inbox.get(WaitLimit::kSlice);
      if (answer.is_ok()) {
        inboxes_[rank] = *std::move(answer);
        break;
      }
      if (answer.error().kind() != ErrorKind::timed_out || limit.has_expired())
        return answer.error();
      BATON_TRY(limit.check_interruption());
    }
    BATON_TRY(monitor_.tell(WatchRank{*found, rank}, limit.left()));
    return {};
  }

  const Node& node_;
  ActorRef<RankMonitor> monitor_;
  std::string name_;
  std::string address_;
  std::vector<std::optional<Sender<ControlMessage>>> inboxes_;
};

}  // namespace

Result<std::unique_ptr<ControlPlane>> open_link_control_plane(const Node& node,
                                                              const std::string& address,
                                                              Sender<ControlMessage> inbox) {
  const SpawnOptions options{.name = "group sentry", .mailbox = 4096};
  auto control = std::make_unique<LinkControlPlane>(
      node, BATON_TRY(node.spawn<RankMonitor>(options, std::move(inbox))));
  BATON_TRY(control->listen(address));
  return control;
}

}  // namespace baton::detail::collectives
