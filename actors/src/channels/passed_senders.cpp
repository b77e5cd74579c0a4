#include "actors/src/channels/passed_senders.hpp"

#include "actors/src/actor/failing_senders.hpp"
#include "actors/src/channels/sender_holders.hpp"
#include "actors/src/mailbox/mailbox.hpp"
#include "actors/src/mailbox/stream_senders.hpp"

namespace baton::detail::channels {
namespace {

constinit thread_local std::vector<StrongRefPtr>* senders_among_arguments = nullptr;

class ArgumentScope {
 public:
  explicit ArgumentScope(std::vector<StrongRefPtr>& senders) noexcept
      : outer_(std::exchange(senders_among_arguments, &senders)) {}
  ArgumentScope(const ArgumentScope&) = delete;
  ArgumentScope& operator=(const ArgumentScope&) = delete;
  ~ArgumentScope() { senders_among_arguments = outer_; }

 private:
  std::vector<StrongRefPtr>* outer_;
};

/// Calls `spawn`, and makes `keeper` that of the senders among its arguments.
Result<StrongRefPtr> spawn_first(KeeperPtr& keeper, FunctionRef<Result<StrongRefPtr>()> spawn) {
  std::vector<StrongRefPtr> senders;
  const ArgumentScope scope(senders);
  auto actor = BATON_TRY(spawn());
  keeper = std::make_shared<const SenderKeeper>(SenderKeeper{
      .description = "the supervisor of " + in_quotes(actor->target()->profile().name) +
                     ", which keeps that actor's arguments for a restart (stop the actor, or pass "
                     "the sender in a message)"});
  for (const auto& sender : senders) note_keeper(sender, keeper);
  return actor;
}

}  // namespace

Result<StrongRefPtr> spawn_successor(std::optional<ActorId> predecessor,
                                     FunctionRef<Result<StrongRefPtr>()> spawn) {
  if (!predecessor) return spawn();
  std::vector<StrongRefPtr> senders;
  auto successor = [&] {
    const ArgumentScope scope(senders);
    return spawn();
  }();
  if (successor.is_ok()) report_replaced(senders, *predecessor);
  return successor;
}

Launch passing_senders_again(Launch launch) {
  return [spawn = std::move(launch), last = std::optional<ActorId>(),
          keeper = KeeperPtr()](const Node& node) mutable {
    const auto start = [&] { return spawn(node); };
    auto spawned = last ? spawn_successor(last, start) : spawn_first(keeper, start);
    if (spawned.is_ok()) last = (*spawned)->target()->profile().id;
    return spawned;
  };
}

void note_argument(const StrongRefPtr& sender) {
  if (senders_among_arguments != nullptr && sender) senders_among_arguments->push_back(sender);
}

void note_arguments(FunctionRef<void(Writer)> write) {
  if (senders_among_arguments == nullptr) return;
  for (const auto& sender : senders_in(write)) note_argument(sender);
}

}  // namespace baton::detail::channels
