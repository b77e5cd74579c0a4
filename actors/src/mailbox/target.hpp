#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "actors/src/mailbox/messaging.hpp"
#include "actors/src/mailbox/replacement.hpp"
#include "baton/detail/fork.hpp"
#include "baton/detail/sending.hpp"
#include "baton/down.hpp"
#include "baton/options.hpp"

namespace baton::detail {

/// What a channel is told, past its queue, about how its stream ends. The numbers travel.
struct StreamNews {
  enum class Kind : std::uint8_t {
    loss = 0,  ///< A sender has gone with `who`, and `text` says how.
    replaced =
        1,    ///< The sender of `who` is not lost: its successor gets it, or its spawner has it.
    end = 2,  ///< From the node upstream: it has sent all. With a `text`, that is not all.
  };

  Kind kind{};
  ActorId who;            ///< With the number 0, a whole node.
  bool is_final = false;  ///< For a loss that no successor makes good.
  std::string text;
  StrongRefPtr sender;  ///< Keeps the channel open until the news has left this node.
};

class Peer;
class OutFrame;
struct Probe;

/// What a sender has to know of a target. It travels with every ref.
struct Profile {
  ActorId id;
  std::string name;
  std::uint32_t capacity = 1;
  Overflow overflow = Overflow::wait;
  bool is_actor = false;   ///< Only an actor can stall: a channel may rightly go unread.
  bool on_worker = false;  ///< Its messages are handled by a worker, and not by a waiting thread.
  ActorId origin;  ///< Set for an imported target: the target on another host that it stands for.
  /// A tell that it never handles is reported. Not so for the library's own notices.
  bool counts_losses = false;
  std::uint32_t rank = 0;  ///< Of an actor in a pool. Only the actor's own node knows it.

  [[nodiscard]] bool is_imported() const noexcept { return origin.node != 0; }
  /// Whether a thread that waits, and no actor, takes its messages.
  [[nodiscard]] bool is_channel() const noexcept { return !is_actor && !on_worker; }
  /// What users know it by.
  [[nodiscard]] ActorId identity() const noexcept { return is_imported() ? origin : id; }
};

/// What can be asked of a target past its mailbox. The numbers travel between processes.
struct Command {
  enum class Order : std::uint8_t {
    drain = 0,
    stop = 1,
    kill = 2,
    link = 3,
    probe = 4,
    trace = 5,
    flush = 6,    ///< Answer once the mail that has been sent so far is in its actor's mailbox.
    replace = 7,  ///< Stop, to be restarted.
    retire = 8,   ///< The same, but only once the replies that it awaits have come.
    news = 16,
    hold = 32,   ///< From a forked child: answer with a ref, unless the last has gone.
    lease = 33,  ///< From one too, to a channel's queue: answer with its receiver.
  };

  Order order{};
  std::shared_ptr<Target> other;  ///< For `link`: end if this fails.
  Responder responder;            ///< For `probe`: answer as soon as no handler is running.
  std::shared_ptr<Probe> probe;   ///< For `trace`: follow your waits, and answer with a cycle.
  StreamNews news;                ///< For `news`, which only channels heed.

  [[nodiscard]] bool is_from_forked_child() const noexcept {
    return order == Order::hold || order == Order::lease;
  }
};

constexpr SenderTag tag_of(ActorId sender) noexcept {
  return static_cast<SenderTag>(sender.node + (2 * sender.number)) | 1U;
}

/// The messages to one target that wait in this node for futures: see `CallLine`.
struct CallLines {
  std::atomic<std::uint32_t> uses{0};  ///< Lines and `DependentCall`s. Every send reads it.
  std::mutex mutex;
  std::vector<std::shared_ptr<Target>> all;  ///< A pool's has its members' too.
  std::weak_ptr<Target> pool;                ///< For a member, which then has one more use.
};

/// Anything that messages can be sent to: a `Mailbox` in this process or a `Proxy` of one in
/// another. A `shared_ptr` to it is a weak ref; a `StrongRef` is a strong one. All of it is
/// thread-safe.
class Target : public Attachment, public std::enable_shared_from_this<Target> {
 public:
  /// What another process needs in order to reach it.
  struct Export {
    std::shared_ptr<Peer> host;
    StorageRef token;
    std::optional<Reason> ended;
  };

  Target(Messaging& messaging, Profile profile, CafActor::Kind kind);

  [[nodiscard]] Runtime& runtime() const noexcept { return *runtime_; }
  [[nodiscard]] Messaging& messaging() const noexcept { return messaging_; }
  [[nodiscard]] const Profile& profile() const noexcept { return profile_; }
  [[nodiscard]] bool inherited() const noexcept { return generation_.inherited(); }

  /// True once it has the message; false, with the message untouched, when there is no room now.
  virtual Result<bool> try_send(EnvelopeOffer offered) = 0;
  /// The same, however full the mailbox is. For what a supervised actor sends to itself.
  virtual Result<bool> try_send_past_capacity(EnvelopeOffer offered) = 0;
  virtual void obey(Command command) = 0;
  /// For an ask that was sent here, and has been cancelled: drops it if it still waits, or else
  /// tells whoever has it now. It does not block. Hold no lock.
  virtual void withdraw_ask(AskId /*ask*/) {}
  /// How many of this node's messages count against its bound.
  [[nodiscard]] virtual std::uint32_t backlog() = 0;

  /// Makes sure that room will be announced. Call `try_send` once more afterwards.
  virtual void expect_room() {}
  /// The same, but the news may wait until there is room for many messages.
  virtual void expect_much_room() { expect_room(); }
  [[nodiscard]] Notifier& room() noexcept { return room_; }
  /// As `expect_room`, and wakes `waker` then.
  void on_room(std::shared_ptr<Waker> waker);
  /// As `try_send`, but when it finds no room `waker` is woken once there may be some.
  Result<bool> send_or_wake(EnvelopeOffer offered, const std::shared_ptr<Waker>& waker);
  void notify_room();
  [[nodiscard]] CallLines& call_lines() noexcept { return call_lines_; }

  /// Its CAF actor, which from now on will end when the target does.
  [[nodiscard]] CafActor& watchable();
  void report_stalls_to(std::weak_ptr<Target> monitor);
  [[nodiscard]] std::vector<std::weak_ptr<Target>> stall_monitors();
  /// Set once it has begun to end.
  [[nodiscard]] std::optional<Reason> reason();
  /// For an inherited target, whose lock may be held for good: set if it had ended.
  [[nodiscard]] std::optional<Reason> reason_at_fork() const {
    return has_ended_ ? reason_ : std::nullopt;
  }
  /// Whether that is complete, which `ended()` announces.
  [[nodiscard]] bool has_ended() const noexcept { return has_ended_; }
  [[nodiscard]] Notifier& ended() noexcept { return ended_; }
  /// Only once it has ended.
  [[nodiscard]] Down down();

  /// Why it takes no more messages.
  [[nodiscard]] Error refusal();
  /// Whether `offered`, which `try_send` has just found no room for, must not wait for some.
  [[nodiscard]] bool refuses(const Envelope& offered) const {
    return profile().overflow == Overflow::refuse && !offered.awaits_gpu() && !is_behind_gpu();
  }
  /// Whether its messages have to wait for another's GPU work.
  [[nodiscard]] virtual bool is_behind_gpu() const { return false; }
  /// If a pool's lack of room holds its messages up: which, and who holds it. Otherwise empty.
  [[nodiscard]] virtual std::string describe_shortage() { return {}; }
  [[nodiscard]] Error full_error() const;
  [[nodiscard]] bool is_closed() const noexcept { return closed_; }

  /// Null once it has ended or lost its last strong ref.
  [[nodiscard]] StrongRefPtr upgrade();
  /// A strong ref in any case, which holds `token` unless the target has one already.
  [[nodiscard]] StrongRefPtr strong_ref(StorageRef token = {});
  /// How many refs to it this node has.
  [[nodiscard]] std::uint64_t ref_count();
  [[nodiscard]] Export prepare_export(bool strong);

 protected:
  [[nodiscard]] CafActor& caf_actor() noexcept { return caf_actor_; }

  /// Fails sends from now on with `refusal`, which a later call can put more exactly.
  void close(Error refusal);
  /// Fails sends from now on, ahead of `end`.
  void close_for(const Reason& reason) {
    if (!reason.is_normal()) has_failed_ = true;
    close(ended_error(reason));
  }
  /// Whether it has been closed for any reason but a normal end.
  [[nodiscard]] bool has_failed() const noexcept { return has_failed_; }
  /// For a target that stands for a distant one: closes it, if `order` will close that.
  void anticipate(Command::Order order);
  /// Closes it, has it `let_go` of what it holds, and then tells all who wait or watch. Only the
  /// first call counts.
  void end(Reason reason, FunctionRef<void()> let_go);
  [[nodiscard]] Error draining_error() const;
  [[nodiscard]] Error ended_error(const Reason& reason) const;

 private:
  friend class StrongRef;

  virtual void prepare_watch() {}
  [[nodiscard]] virtual std::shared_ptr<Peer> host() = 0;
  /// For `upgrade`, when this node has no strong ref: a token if one is needed, or empty to refuse.
  [[nodiscard]] virtual std::optional<StorageRef> revive() = 0;
  void drop_token() noexcept;

  std::shared_ptr<Runtime> runtime_;
  Messaging& messaging_;
  Profile profile_;
  CafActor caf_actor_;
  Generation generation_;
  std::atomic<bool> closed_{false};
  std::atomic<bool> has_ended_{false};
  std::atomic<bool> has_failed_{false};
  CallLines call_lines_;
  Notifier room_;
  Notifier ended_;

  std::mutex mutex_;
  std::weak_ptr<StrongRef> strong_ref_;
  StorageRef token_;  // Held while `strong_ref_` lives and the target has not ended.
  std::optional<Error> refusal_;
  std::optional<Reason> reason_;
  std::vector<std::weak_ptr<Target>> stall_monitors_;
};

/// All of one node's strong refs to a target share one of these. It holds the target's *token*, a
/// block of no bytes, so the ledger counts refs across processes, and crashes, as it does tensors.
class StrongRef final : public Attachment {
 public:
  explicit StrongRef(std::shared_ptr<Target> target) : target_(std::move(target)) {}
  StrongRef(const StrongRef&) = delete;
  StrongRef& operator=(const StrongRef&) = delete;
  ~StrongRef() override;

  [[nodiscard]] const std::shared_ptr<Target>& target() const noexcept {
    const StrongRefPtr* const replacement = replacement_.get();
    return replacement == nullptr ? target_ : (*replacement)->target();
  }

  // For a forked child: see node/inherited_refs.hpp.

  /// Whether it was made before a fork, replaced or not.
  [[nodiscard]] bool inherited() const noexcept { return target_->inherited(); }
  /// Itself, or the last of its replacements.
  [[nodiscard]] StrongRef& latest() noexcept;
  /// Gives an inherited strong ref a replacement that this process can use, unless it has one.
  Result<void> replace();
  /// The token that the fork has lent the child, which is dropped with the strong ref.
  StorageRef exchange_fork_loan(StorageRef loan) noexcept;

 private:
  std::shared_ptr<Target> target_;
  Replacement<StrongRefPtr> replacement_;
  std::atomic<Storage*> fork_loan_{nullptr};  // A counted handle.
};

/// A strong ref that this process can use in the place of `strong_ref`, inherited or not.
Result<StrongRefPtr> replacement_for(StrongRef& strong_ref);

/// Those that have been encoded in `frame`.
std::vector<StrongRefPtr> strong_refs_in(OutFrame& frame);

/// The target of a ref that has not been moved from. An inherited ref is replaced first.
Result<Target*> usable(const StrongRefPtr& strong_ref);

}  // namespace baton::detail
