// What a connection sends.

#include <fmt/core.h>

#include "actors/src/memory/pools.hpp"
#include "actors/src/remote/connection.hpp"
#include "actors/src/remote/connection_frames.hpp"
#include "actors/src/remote/remotes.hpp"

namespace baton::detail {
namespace {

/// See `Session::next_request`.
NodeFutex::Mask asker_of(std::uint64_t request) {
  return request % 2 != 0 ? NodeFutex::kWorkers : NodeFutex::kCallers;
}

bool is_temporary(const Error& error) { return error.kind() == ErrorKind::full; }

[[gnu::noinline]] void note_blocked(BlockedSendLog& log, Pools& pools,
                                    const OutgoingFrame& outgoing, const Error& error,
                                    const Profile& to) {
  log.note(pools, {outgoing.lacking(), error.message()},
           [&] { return "a message to " + in_quotes(to.name); });
}

}  // namespace

Connection::Connection(Remotes& remotes, std::unique_ptr<Link> link)
    : Session(remotes.runtime(), true),
      remotes_(remotes),
      peer_(link->peer()),
      peer_id_(link->peer()->id()),
      link_id_(link->id()),
      memory_(link->memory()),
      out_(&link->out()),
      in_(&link->in()),
      caf_actor_(runtime_->system(), CafActor::Kind::local),

      link_(std::move(link)) {}

Result<Connection::OutFlow> Connection::find_flow(std::uint64_t number) {
  // Its last flow still counts what waits in the mailbox: dropping a ref must not renew its credit.
  if (const auto last = closed_flows_.extract(number)) return last.mapped();
  if (closed_flows_.size() >= sweep_at_ || flow_count_ == LinkMemory::kMaxFlows) {
    // A flow's counters run on, so it serves another only once its last message is finished with.
    std::erase_if(closed_flows_, [&](const auto& entry) {
      const OutFlow& flow = entry.second;
      const bool spent = flow.shared->finished() == flow.sent &&
                         flow.shared->tells_finished == tells_out_[flow.index].count;
      if (spent) free_flows_.push_back(flow);
      return spent;
    });
    sweep_at_ = (2 * closed_flows_.size()) + 16;
  }
  if (!free_flows_.empty()) {
    const OutFlow flow = free_flows_.back();
    free_flows_.pop_back();
    return flow;
  }
  if (flow_count_ == LinkMemory::kMaxFlows) {
    return Error(ErrorKind::exhausted,
                 fmt::format("one node can use at most {} actors of another at a time: drop refs",
                             LinkMemory::kMaxFlows));
  }
  const auto index = flow_count_++;
  tells_out_.emplace_back();
  return OutFlow{.index = index, .shared = &out_->flows[index]};
}

Result<Connection::OutFlow> Connection::open_flow(const Profile& to) {
  const auto number = to.id.number;
  std::unique_lock lock(mutex_);
  OutFlow flow = BATON_TRY(find_flow(number));
  flow.number = number;
  tells_out_[flow.index].name = to.name;
  tells_out_[flow.index].number = number;
  lock.unlock();
  post_frame([index = flow.index, number](OutFrame& frame) {
    auto open = frame.details().initOpen();
    open.setFlow(index);
    open.setActor(number);
  });
  return flow;
}

void Connection::close_flow(const OutFlow& flow) {
  post_frame([index = flow.index](OutFrame& frame) { frame.details().initClose().setFlow(index); });
  const std::scoped_lock lock(mutex_);
  closed_flows_.emplace(flow.number, flow);
}

std::vector<ActorId> Connection::unfinished() {
  std::vector<ActorId> targets;
  const std::scoped_lock lock(mutex_);
  for (const auto& [number, flow] : closed_flows_) {
    if (!ended_ && flow.shared->finished() != flow.sent) targets.push_back({peer_id_, number});
  }
  // Its actor may have ended. The messages come back only once its process has too.
  if (kept_ && kept_->has_unbegun()) targets.push_back({peer_id_, Mailbox::kHosted});
  return targets;
}

std::uint32_t Connection::unfinished_tells(const OutFlow& flow) {
  const std::scoped_lock lock(mutex_);
  const auto left = tells_out_[flow.index].count - flow.shared->tells_finished;
  return std::max(static_cast<std::int32_t>(left), 0);
}

void Connection::add_asked_to(std::set<ActorId>& targets) {
  const std::scoped_lock lock(mutex_);
  for (const Request& request : requests()) {
    if (request.responder) targets.insert({peer_id_, request.number});
  }
}

Result<bool> Connection::send_message(std::uint32_t flow, const Profile& to, EnvelopeOffer offered,
                                      BlockedSendLog& blocked_log) {
  if (has_posted_ && !catch_up()) return false;
  OutgoingFrame outgoing;
  outgoing.frame.header = {.type = offered->type(),
                           .flow = flow,
                           .sender = offered->sender,
                           .kind = schema::Frame::Kind::MESSAGE};
  if (offered->trace_flow != 0) write_trace_flow(outgoing.frame, *offered);
  const auto deadline = offered->responder.deadline();
  const auto stated = write_deadline(outgoing.frame, deadline.get());
  auto sent = outgoing.pack(remotes_.pools().gpus(), *offered, peer_);
  if (to.is_imported() && sent.is_ok()) [[unlikely]] {
    sent = check_none_is_shared(outgoing.frame.table());
  }
  if (sent.is_ok()) {
    sent = transmit_message(outgoing, flow, to, offered);
    if (sent.is_ok() && deadline) pass_on_shortenings(deadline.get(), stated);
    if (sent.is_ok()) return true;
    if (sent.error().kind() == ErrorKind::closed) return false;  // The cause is yet to be known.
  }
  if (!is_temporary(sent.error())) return std::move(sent).error();
  if (!offered->awaits_gpu())
    note_blocked(blocked_log, remotes_.pools(), outgoing, sent.error(), to);
  return false;
}

Result<void> Connection::transmit_message(OutgoingFrame& outgoing, std::uint32_t flow,
                                          const Profile& to, EnvelopeOffer offered) {
  const std::scoped_lock lock(mutex_);
  // Under the lock, so that `withdraw_ask` finds any that is cancelled later.
  if (offered->responder.is_cancelled()) [[unlikely]] {
    return cancelled_error();
  }
  const auto request = offered->responder ? next_request() : 0;
  const bool is_counted = request == 0 && to.counts_losses;
  const bool is_kept = kept_ && to.id.number == Mailbox::kHosted;
  const auto receipt = is_kept ? kept_->next_receipt() : 0;
  if (is_kept && receipt == 0) {
    return Error(ErrorKind::full, "the actor has yet to begin the messages that were sent before");
  }
  outgoing.lent.is_kept = is_kept;
  FrameHeader& header = outgoing.frame.header;
  header.request = request;
  header.is_counted = is_counted ? 1 : 0;
  header.receipt = receipt;
  BATON_TRY(transmit(outgoing, to.on_worker ? NodeFutex::kWorkers : NodeFutex::kCallers));
  if (request != 0)
    add_request({std::move(offered->responder), to.id.number, receipt, nullptr, request});
  if (is_counted) {
    ++tells_out_[flow].count;
    ++tells_sent_;
  }
  if (is_kept) kept_->add({offered.take(), request, receipt, flow});
  return {};
}

EnvelopePtr Connection::on_withdrawing(const Request& request) {
  cancellation_in(*out_, request.sent_as) = request.sent_as;
  return kept_ && request.receipt != 0 ? kept_->empty_out(request.sent_as, request.receipt)
                                       : nullptr;
}

[[gnu::flatten]] Result<void> Connection::send_reply(std::uint64_t request, EnvelopeOffer reply) {
  if (!has_posted_) {
    auto sent = transmit_reply(request, *reply);
    if (sent.is_ok() || !is_temporary(sent.error())) return sent;
  }
  enqueue({.payload = reply.take(), .answers = request});
  return {};
}

Result<void> Connection::transmit_reply(std::uint64_t request, Envelope& reply) {
  OutgoingFrame outgoing;
  outgoing.lent.is_reply = true;
  write_reply(outgoing.frame, request, reply);
  BATON_TRY(outgoing.pack(remotes_.pools().gpus(), reply, peer_));
  const std::scoped_lock lock(mutex_);
  return transmit(outgoing, asker_of(request));
}

[[gnu::noinline]] bool Connection::is_closed() {
  if (generation_.inherited()) return true;
  if (const auto peer = peer_.lock(); peer && peer->has_ended()) return true;
  const std::scoped_lock lock(mutex_);
  return ended_;
}

void Connection::post_command(std::uint64_t number, Command command) {
  // A probe is tried again, and must not pile up for a peer that is not reading.
  if (command.probe && has_posted_ && jammed_) return;
  std::uint64_t request = 0;
  if (command.responder) {
    const std::scoped_lock lock(mutex_);
    if (ended_) return;
    request = next_request();
    add_request({std::move(command.responder), number});
  }
  auto describe = [number, request, what = command.order,
                   news = std::move(command.news)](OutFrame& frame) {
    write_order(frame, number, what, news);
    frame.header.request = request;
  };
  enqueue({.describe = std::move(describe), .payload = payload_of(command)});
}

void Connection::post_down(std::uint64_t number, const Reason& reason) {
  post_frame([number, reason](OutFrame& frame) { write_down(frame, number, reason); });
}

[[gnu::noinline]] void Connection::post_room() {
  post_frame([](OutFrame& frame) { frame.details().setRoom(); });
}

void Connection::post_log(LogLevel level, std::string_view text) {
  // A parent that is not reading must not cost much memory.
  constexpr std::size_t kMostWaitingLines = 4096;
  if (!has_posted_) waiting_lines_ = 0;
  const auto write = [](OutFrame& frame, LogLevel its_level, const std::string& line) {
    auto log = frame.details().initLog();
    log.setLevel(static_cast<std::uint8_t>(its_level));
    log.setText(line);
  };
  Posted posted{[=, line = clipped(text)](OutFrame& frame) { write(frame, level, line); }};
  // The line may be about that reply, which can wait for good.
  if (is_behind_reply_ && !generation_.inherited() && send_posted(posted).is_ok()) return;
  if (++waiting_lines_ <= kMostWaitingLines) return post_frame(std::move(posted.describe));
  if (dropped_lines_++ != 0) return;
  post_frame([this, write, count = std::uint64_t{0}](OutFrame& frame) mutable {
    count += dropped_lines_.exchange(0);  // This frame may take several attempts.
    write(frame, LogLevel::error, describe_dropped_lines(count));
  });
}

[[gnu::noinline]] void Connection::enqueue(Posted posted) {
  if (generation_.inherited()) return;
  {
    const std::scoped_lock lock(mutex_);
    if (ended_) return;
    posted_.push_back(std::move(posted));
    has_posted_ = true;
  }
  flush();
}

/// As `flush`, but a thread that is flushing meanwhile is waited for. A sender would take that for
/// a full mailbox, and some cannot try again.
[[gnu::noinline]] bool Connection::catch_up() {
  // In case that thread has come to need a lock which the caller holds.
  constexpr std::chrono::seconds kLongestFlush{1};
  const auto deadline = Clock::now() + kLongestFlush;
  while (!flush()) {
    if (jammed_ || flusher_ == std::this_thread::get_id()) return false;
    while (flushers_ != 0 && has_posted_ && !jammed_) {
      if (Clock::now() >= deadline) return false;
      std::this_thread::yield();
    }
    if (!has_posted_) break;
  }
  return true;
}

bool Connection::flush() {
  // One thread flushes, once more for each that came meanwhile. Those may be that same thread,
  // further down its stack: dropping a payload can post.
  if (flushers_++ != 0) {
    runtime_->transport().retry_soon();  // Tells those whom this turns away when to try again.
    return !has_posted_;
  }
  for (int asked = 1; asked != 0; asked = (flushers_ -= asked)) {
    flusher_ = std::this_thread::get_id();
    while (true) {
      std::unique_lock lock(mutex_);
      has_posted_ = !posted_.empty();
      if (posted_.empty()) break;
      Posted posted = std::move(posted_.front());
      posted_.pop_front();
      lock.unlock();
      const auto sent = send_posted(posted);
      note_attempt(posted, sent);
      if (sent.is_ok() || sent.error().kind() == ErrorKind::closed) continue;
      if (jammed_) {
        lock.lock();
        if (!ended_) posted_.push_front(std::move(posted));
        lock.unlock();
        break;
      }
      if (posted.answers == 0) {
        remotes_.cut(peer_id_, sent.error().message());  // The peer must miss nothing.
      } else {
        send_failure(posted.answers, sent.error().context("cannot reply"));
      }
    }
    flusher_ = std::thread::id();
  }
  return !has_posted_;
}

void Connection::note_attempt(const Posted& posted, const Result<void>& sent) {
  awaits_gpu_ = posted.payload && posted.payload->awaits_gpu();
  jammed_ = sent.is_err() && is_temporary(sent.error());
  is_behind_reply_ = jammed_ && posted.answers != 0 && !awaits_gpu_;
  if (sent.is_ok()) blocked_log_.clear();
  if (!is_behind_reply_) return;
  blocked_log_.note(remotes_.pools(), {.text = sent.error().message()},
                    [] { return std::string("a reply, with all that is behind it,"); });
}

Result<void> Connection::send_posted(Posted& posted) {
  if (posted.answers != 0) {
    try {
      return transmit_reply(posted.answers, *posted.payload);
    } catch (const std::exception& exception) {
      return Error(exception.what());  // Any thread may be flushing, and must go on doing so.
    }
  }
  OutgoingFrame outgoing;
  posted.describe(outgoing.frame);
  if (posted.payload) BATON_TRY(outgoing.pack(remotes_.pools().gpus(), *posted.payload, peer_));
  const std::scoped_lock lock(mutex_);
  // Before the first frame, which is always an `open` and so comes this way.
  if (link_) BATON_TRY(link_->announce());
  return transmit(outgoing, NodeFutex::kCallers);
}

Result<void> Connection::transmit(OutgoingFrame& outgoing, NodeFutex::Mask wake) {
  if (!link_) return Error(ErrorKind::closed, "the link has ended");
  LinkWriter& writer = link_->writer();
  auto sent = writer.send(outgoing.frame, outgoing.lent);
  if (writer.take_wake()) writer.wake_peer(wake);
  if (writer.take_new_orphans()) [[unlikely]] {
    remotes_.forget_orphans_later();
  }
  return sent;
}

bool Connection::forget_orphans() {
  const std::scoped_lock lock(mutex_);
  if (!link_) return true;
  const bool done = link_->writer().forget_orphans(runtime_->timers().now());
  if (link_->writer().take_wake()) link_->writer().wake_peer(NodeFutex::kWorkers);
  return done;
}

void Connection::fail_requests(FunctionRef<Error(std::uint64_t number)> error_for) {
  std::unique_lock lock(mutex_);
  ended_ = true;
  awaits_gpu_ = false;
  auto asked = take_requests();
  const auto posted = std::exchange(posted_, {});

  lock.unlock();
  for (Request& request : asked) {
    if (request.responder) request.responder.fail(error_for(request.number));
  }
}

}  // namespace baton::detail
