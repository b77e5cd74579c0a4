#include "actors/src/wind_down/surveyor.hpp"

#include <algorithm>
#include <mutex>

#include "actors/src/actor/actor.hpp"
#include "actors/src/remote/proxy.hpp"

#include "baton/future.hpp"

namespace baton::detail {
namespace {

/// Room for the requests that a stopped child leaves unread.
constexpr std::uint32_t kSurveyorCapacity = 64;

/// Lets `mailbox`, if it is an actor, send more to each full mailbox that it is waiting for. A
/// handler that has piled up too much there has its wait cut instead.
void lift_bounds(Mailbox& mailbox) {
  // An outbox has an end, but a handler may be in an endless loop.
  constexpr std::uint32_t kMostFromAHandler = 1U << 18;
  auto* actor = dynamic_cast<Actor*>(&mailbox);
  if (actor == nullptr) return;
  for (const ListedWait& wait : actor->messaging().waits.of(actor->profile().id.number)) {
    if (wait.kind != Wait::Kind::room) continue;
    Target& full = *wait.target;
    const auto backlog = full.backlog();
    if (wait.blocks == Blocks::overdraft) {
      actor->make_bound_override().forgive_overdraft(full);
    } else if (backlog < full.profile().capacity + actor->extra_room(full)) {
      continue;  // It has room by now, or is waiting for the pool.
    } else if (wait.blocks != Blocks::outbox &&
               backlog >= full.profile().capacity + kMostFromAHandler) {
      actor->cut_wait();
      actor->runtime().futex().wake_all(~NodeFutex::kWorkers);
    } else {
      actor->make_bound_override().lift(full);
      full.notify_room();
    }
    actor->wake();
  }
}

/// Nothing says which thread has a promise, so any may.
void add_answering_threads(UserThreads& threads, NodeStatus& node) {
  std::optional<bool> has_unknown;
  for (MailboxStatus& each : node.mailboxes) {
    if (!each.has_promises) continue;
    const auto known = threads.count();
    if (!each.lists_threads && !has_unknown) has_unknown = threads.has_unknown();
    each.is_answering |= known.awake != 0 || (!each.lists_threads && *has_unknown);
    each.is_cuttable |= known.asleep != 0;  // It is given up only once those have looked again.
  }
}

/// A future's callback may send, so it counts as work.
void add_callbacks(CallbackThread::Progress callbacks, NodeStatus& node) {
  node.omitted_activity += callbacks.finished;
  if (callbacks.backlog == 0) return;
  node.mailboxes.push_back({.id = {node.id, UINT64_MAX},
                            .name = "the callbacks of futures",
                            .state = MailboxStatus::State::running,
                            .backlog = callbacks.backlog});
}

/// Collects the children's answers, and is done when the last of them lets go of it.
class SurveyCollector {
 public:
  SurveyCollector(NodeStatus own, UniqueFunction<void(Survey&&)> done) : done_(std::move(done)) {
    survey_.push_back(std::move(own));
  }
  SurveyCollector(const SurveyCollector&) = delete;
  SurveyCollector& operator=(const SurveyCollector&) = delete;
  ~SurveyCollector() { done_(std::move(survey_)); }

  void add(const Remotes::Spawned& child, Result<Survey> answer) {
    const NodeId id = child.surveyor->profile().id.node;
    if (answer.is_err() || answer->empty()) {
      answer = Survey{{.id = id,
                       .is_leaving = child.is_leaving,
                       .mailboxes = {{.id = {id, Mailbox::kHosted},
                                      .name = child.name,
                                      .kind = MailboxStatus::Kind::actor,
                                      .state = MailboxStatus::State::running,
                                      .in_handler_for = Timeout::never().length(),
                                      .is_winding_down = true}}}};
    }
    const std::scoped_lock lock(mutex_);
    answer->front().parent = survey_.front().id;
    answer->front().number = child.number;
    answer->front().spawner = child.spawner;
    std::ranges::move(*answer, std::back_inserter(survey_));
  }

 private:
  UniqueFunction<void(Survey&&)> done_;
  std::mutex mutex_;
  Survey survey_;
};

class SurveyInbox final : public Mailbox {
 public:
  SurveyInbox(Messaging& messaging, Surveyor& surveyor)
      : Mailbox(messaging, {.id = {.number = kSurveyor}, .name = "surveyor"}),
        surveyor_(surveyor) {}

 private:
  void attend() override {
    while (const auto envelope = as_envelope(pop().mail)) {
      auto request = detail::open<SurveyRequest>(*envelope);
      if (request.is_err()) continue;
      auto reply = [to = std::move(envelope->responder)](Survey survey) mutable {
        answer(to, std::move(survey));
      };
      surveyor_.start(*std::move(request), std::move(reply), false);
    }
  }
  void on_unreferenced() override {}

  Surveyor& surveyor_;
};

}  // namespace

void Surveyor::obey(const SurveyRequest& request) {
  const NodeId here = runtime_.id();
  const auto for_each_here = [&](const std::vector<ActorId>& ids, auto act) {
    for (const ActorId id : ids) {
      const auto mailbox = id.node == here ? messaging_.registry.find(id.number) : nullptr;
      if (mailbox) act(*mailbox);
    }
  };
  for_each_here(request.wind_down, [](Mailbox& each) { each.begin_wind_down(); });
  for_each_here(request.lift, lift_bounds);
  for_each_here(request.cut, [](Mailbox& each) { each.cut_wait(); });
  for_each_here(request.stop, [](Mailbox& each) { each.obey({.order = Command::Order::stop}); });
  // By the parent too, because a request, unlike an order, is not sent when the link is full.
  for (const ActorId id : request.stop) remotes_.stop_process_of(id);
  for (const ActorId id : request.kill) remotes_.kill_process_of(id, Cause::killed);
  for_each_here(request.kill, [](Mailbox& each) { each.abort({.cause = Cause::killed}); });
}

void Surveyor::add_waits_and_holders(NodeStatus& node) {
  const auto with_number = [&](std::uint64_t number) -> MailboxStatus* {
    const auto found =
        std::ranges::lower_bound(node.mailboxes, ActorId{node.id, number}, {}, &MailboxStatus::id);
    return found != node.mailboxes.end() && found->id.number == number ? &*found : nullptr;
  };
  for (const Wait& wait : messaging_.waits.all()) {
    MailboxStatus* waiter = with_number(wait.waiter);
    if (waiter == nullptr || wait.target.node == 0) continue;
    waiter->awaits.push_back(wait.target);
    waiter->awaits_room |= wait.kind == Wait::Kind::room;
  }
  runtime_.transport().ledger().read_journals();
  runtime_.transport().ledger().for_each_token_holder(
      [&](std::uint64_t number, const Peer& holder) {
        MailboxStatus* held = with_number(number);
        if (held != nullptr && holder.id() != node.id) held->holders.push_back(holder.id());
      });
}

NodeStatus Surveyor::look(const SurveyRequest& request, bool is_first) {
  // Before the rings are read, so that no reply falls between its sender's work and its arrival.
  NodeStatus node{
      .id = runtime_.id(), .unfinished = remotes_.unfinished(), .asked = remotes_.asked()};
  remotes_.catch_up();
  node.has_awake_threads =
      runtime_.scheduler().user_threads().is_any_awake(request.recheck) || remotes_.awaits_gpu();

  const auto all = messaging_.registry.all();
  const bool omits = all.size() > kCrowd && (request.is_for_all || !is_first);
  for (const auto& mailbox : all) {
    const Profile& profile = mailbox->profile();
    if (profile.id.number == Mailbox::kHosted) node.is_leaving = mailbox->has_ended();
    if (mailbox->has_ended() || profile.id.number == Mailbox::kSurveyor) continue;
    if (request.is_for_all) mailbox->begin_wind_down();
    auto status = mailbox->status(request.recheck);
    const bool matters = status.state != MailboxStatus::State::idle || status.backlog != 0 ||
                         status.stop_hook != 0 || status.expects_replies || status.has_promises ||
                         status.is_answering || status.is_server ||
                         status.kind > MailboxStatus::Kind::actor ||
                         profile.id.number == Mailbox::kHosted;
    if (omits && !matters) {
      node.omitted_activity += status.activity + 1;
      continue;
    }
    status.name = profile.name;
    node.mailboxes.push_back(std::move(status));
  }
  add_callbacks(runtime_.callbacks().progress(), node);
  std::ranges::sort(node.mailboxes, {}, &MailboxStatus::id);
  add_waits_and_holders(node);
  add_answering_threads(runtime_.scheduler().user_threads(), node);
  if (request.recheck || !request.cut.empty()) runtime_.futex().wake_all(~NodeFutex::kWorkers);
  return node;
}

void Surveyor::survey_now(const SurveyRequest& asked, bool is_first, Done done) {
  obey(asked);
  const auto collector = std::make_shared<SurveyCollector>(look(asked, is_first), std::move(done));
  for (auto& child : remotes_.spawned({.id = {.number = Mailbox::kSurveyor},
                                       .name = "surveyor",
                                       .capacity = kSurveyorCapacity,
                                       .on_worker = true})) {
    TypedEnvelope<SurveyRequest> onward{SurveyRequest(asked)};
    onward.message.patience = asked.patience * 3 / 4;
    const auto slot = request(child.surveyor->strong_ref(), onward, asked.patience, false);
    slot->on_ready([collector, slot, from = std::move(child)] {
      auto reply = slot->take();
      collector->add(from, reply.is_ok() ? open<Survey>(**reply) : reply.error());
    });
  }
  runtime_.scheduler()
      .user_threads()
      .withdraw();  // Asking has made this thread look like a user's.
}

void Surveyor::start(SurveyRequest request, Done done, bool is_first) {
  runtime_.timers().soon(
      [this, is_first, asked = std::move(request), then = std::move(done)]() mutable {
        survey_now(asked, is_first, std::move(then));
      });
}

Result<StrongRefPtr> Surveyor::open_inbox() {
  return std::make_shared<SurveyInbox>(messaging_, *this)->open();
}

}  // namespace baton::detail
