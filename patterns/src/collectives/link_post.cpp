#include <fmt/core.h>

#include <fstream>
#include <map>
#include <optional>

#include "baton/discovery.hpp"
#include "patterns/src/collectives/post.hpp"
#include "patterns/src/collectives/words.hpp"

namespace baton::detail::collectives {
namespace {

struct InboxWanted {};
BATON_MESSAGE_NAMED(InboxWanted, "baton.GroupInboxWanted")

struct WatchRank {
  AnyRef sentry;
  std::int32_t rank = 0;
};
BATON_MESSAGE_NAMED(WatchRank, "baton.GroupWatchRank", sentry, rank)

/// Stands for its rank: it hands out the way to the inbox, and monitors the others' sentries.
class Sentry {
 public:
  static constexpr bool kIsInternal = true;
  using Accepts = Messages<InboxWanted, WatchRank>;

  explicit Sentry(Sender<Note> inbox) : inbox_(std::move(inbox)) {}

  Sender<Note> handle(InboxWanted /*question*/) { return inbox_; }

  void handle(const WatchRank& order, Context& context) {
    ranks_[order.sentry.id()] = order.rank;
    context.monitor(order.sentry);
  }

  void on_down(const Down& down) {
    const int rank = ranks_.at(down.actor);
    const auto text = down.reason.is_normal()
                          ? fmt::format("rank {} has left the group, or shut its node down", rank)
                          : fmt::format("rank {} has died: it {}", rank, to_string(down.reason));
    static_cast<void>(inbox_.try_send({.kind = NoteKind::death, .from = rank, .text = text}));
  }

 private:
  Sender<Note> inbox_;
  std::map<ActorId, int> ranks_;
};

using AnySentry = Recipient<InboxWanted, Sender<Note>>;

/// The same in all containers of one host.
std::string host_id() {
  std::string id = "unknown";
  std::ifstream("/proc/sys/kernel/random/boot_id") >> id;
  return id;
}

class LinkPost final : public Post {
 public:
  LinkPost(const Node& node, ActorRef<Sentry> sentry)
      : node_(node),
        sentry_(std::move(sentry)),
        name_(fmt::format("baton.group-{:x}-{:x}", sentry_.id().node, sentry_.id().number)) {}
  LinkPost(const LinkPost&) = delete;
  LinkPost& operator=(const LinkPost&) = delete;
  ~LinkPost() override { sentry_.stop(); }

  Result<void> listen(const std::string& address) {
    address_ = address.empty() ? fmt::format("groups-{:x}", sentry_.id().node) : address;
    BATON_TRY(node_.expose(name_, sentry_));
    auto listening = node_.listen(address_);
    // An earlier group may have had this node listen there.
    if (listening.is_err() && node_.lookup<AnySentry>(address_, name_, kNoWait).is_ok()) return {};
    return listening;
  }

  [[nodiscard]] std::string card() const override {
    return fmt::format("{} {} {}", host_id(), name_, address_);
  }

  Result<void> connect(Place place, const std::vector<std::string>& cards,
                       Patience& patience) override {
    inboxes_.resize(place.size);
    for (const int rank : place.others()) {
      const auto reached = reach(rank, cards[rank], patience);
      if (reached.is_err())
        return reached.error().context(fmt::format("cannot reach rank {}", rank));
    }
    return {};
  }

  Result<void> send(int to, Note note, Timeout timeout) override {
    if (!inboxes_[to]) return {};
    auto sent = inboxes_[to]->send(std::move(note), timeout);
    if (sent.is_ok() || sent.error().kind() == ErrorKind::closed) return {};
    return sent.error().error;
  }

 private:
  Result<AnySentry> find_sentry(std::string_view address, std::string_view name,
                                const Patience& patience) {
    // It was exposed before its card was written, so only a busy node needs any time.
    constexpr std::chrono::nanoseconds kLongestSearch = std::chrono::seconds(10);
    const Patience search(std::min(patience.left(), kLongestSearch), {});
    while (true) {
      BATON_TRY(patience.check_interruption());
      auto found = node_.lookup<AnySentry>(address, name, Patience::kSlice);
      if (found.is_ok()) return found;
      if (found.error().kind() != ErrorKind::timed_out || search.is_spent()) {
        return found.error().context("it has died, or is in a container and needs a unix: address");
      }
    }
  }

  Result<void> reach(int rank, std::string_view card, const Patience& patience) {
    if (take_word(card) != host_id()) {
      return Error(
          ErrorKind::invalid_argument,
          "it is on another host, which shared memory does not reach: choose Gloo or NCCL");
    }
    const auto name = take_word(card);
    const auto found = find_sentry(card, name, patience);
    if (found.is_err()) return found.error();
    auto inbox = found->ask(InboxWanted{}, patience.left() + Patience::kSlice);
    while (true) {
      auto answer = inbox.get(Patience::kSlice);
      if (answer.is_ok()) {
        inboxes_[rank] = *std::move(answer);
        break;
      }
      if (answer.error().kind() != ErrorKind::timed_out || patience.is_spent())
        return answer.error();
      BATON_TRY(patience.check_interruption());
    }
    BATON_TRY(sentry_.tell(WatchRank{*found, rank}, patience.left()));
    return {};
  }

  const Node& node_;
  ActorRef<Sentry> sentry_;
  std::string name_;
  std::string address_;
  std::vector<std::optional<Sender<Note>>> inboxes_;
};

}  // namespace

Result<std::unique_ptr<Post>> open_link_post(const Node& node, const std::string& address,
                                             Sender<Note> inbox) {
  const SpawnOptions options{.name = "group sentry", .mailbox = 4096};
  auto post =
      std::make_unique<LinkPost>(node, BATON_TRY(node.spawn<Sentry>(options, std::move(inbox))));
  BATON_TRY(post->listen(address));
  return std::unique_ptr<Post>(std::move(post));
}

}  // namespace baton::detail::collectives
