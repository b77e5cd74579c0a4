#include "actors/src/channels/passed_senders.hpp"

#include "actors/src/channels/failing_senders.hpp"
#include "actors/src/mailbox.hpp"

namespace baton::detail::channels {
namespace {

constinit thread_local std::vector<PinPtr>* senders_among_arguments = nullptr;

class ArgumentScope {
 public:
  explicit ArgumentScope(std::vector<PinPtr>& senders) noexcept
      : outer_(std::exchange(senders_among_arguments, &senders)) {}
  ArgumentScope(const ArgumentScope&) = delete;
  ArgumentScope& operator=(const ArgumentScope&) = delete;
  ~ArgumentScope() { senders_among_arguments = outer_; }

 private:
  std::vector<PinPtr>* outer_;
};

}  // namespace

void report_replaced(const std::vector<PinPtr>& senders, ActorId holder) {
  if (holder.number == Mailbox::kHosted) holder.number = 0;
  for (const auto& sender : senders) {
    if (sender->target()->inherited()) continue;
    sender->target()->obey(
        {.order = Command::Order::news,
         .news = {.kind = StreamNews::Kind::replaced, .who = holder, .sender = sender}});
  }
}

Result<PinPtr> spawn_successor(std::optional<ActorId> predecessor,
                               FunctionRef<Result<PinPtr>()> spawn) {
  if (!predecessor) return spawn();
  std::vector<PinPtr> senders;
  auto successor = [&] {
    const ArgumentScope scope(senders);
    return spawn();
  }();
  if (successor.is_ok()) report_replaced(senders, *predecessor);
  return successor;
}

Launch passing_senders_again(Launch launch) {
  return [spawn = std::move(launch), last = std::optional<ActorId>()](const Node& node) mutable {
    auto spawned = spawn_successor(last, [&] { return spawn(node); });
    if (spawned.is_ok()) last = (*spawned)->target()->profile().id;
    return spawned;
  };
}

void note_argument(const PinPtr& sender) {
  if (senders_among_arguments != nullptr && sender) senders_among_arguments->push_back(sender);
}

void note_arguments(FunctionRef<void(Writer)> write) {
  if (senders_among_arguments == nullptr) return;
  for (const auto& sender : senders_in(write)) note_argument(sender);
}

}  // namespace baton::detail::channels
