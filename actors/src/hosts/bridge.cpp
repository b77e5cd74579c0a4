#include "actors/src/hosts/bridge.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "actors/src/hosts/staging.hpp"
#include "actors/src/mailbox/stream_senders.hpp"

namespace baton::detail::hosts {
namespace {

constexpr int kBeatsPerDeadline = 4;

/// After this many chunks each way, other bridges have a turn.
constexpr int kRoundsPerTurn = 4;

/// How long a node that is shutting down waits for a host that takes nothing more.
constexpr std::chrono::seconds kLastWrite{2};

constexpr std::chrono::milliseconds kRoomRetry{2};

// A target's messages have its handle for a flow. Its large replies share a second, so that they
// come one after the other, and each small reply has one to itself.
constexpr std::uint64_t kLargeReplies = std::uint64_t{1} << 63;
constexpr std::uint64_t kSmallReply = std::uint64_t{1} << 62;

}  // namespace

void give_up(Target& to, Responder& asker, const Error& error) {
  if (asker) return asker.fail(error);
  const bool is_channel = to.profile().is_channel();
  if (is_channel && error.kind() == ErrorKind::closed) return;  // Its receiver has let go.
  if (is_channel) channels::report_lost_item(to, error);
  // The library's notices may well find their receiver gone.
  if (to.profile().counts_losses || error.kind() != ErrorKind::closed) {
    to.runtime().losses().add(to.profile().name, error.message());
  }
}

Bridge::Bridge(Parts parts) : Session(parts.node.runtime, false), parts_(std::move(parts)) {
  send_queue_.emplace([this](std::uint64_t flow, const StorageRef& storage) {
    stage(node(), storage, [weak = std::weak_ptr(share()), flow](Result<StorageRef> staged) {
      const auto self = weak.lock();
      if (!self) return;
      self->post([&send_queue = self->send_queue_, flow, result = std::move(staged)]() mutable {
        send_queue->on_staged(flow, std::move(result));
      });
    });
  });
  receive_queue_.emplace(node().pools, *send_queue_);
}

Result<void> Bridge::open() {
  BATON_TRY(refs_.open());
  network().timers().after(beat_interval(), later(&Bridge::beat));
  post([] {});  // TLS may have read past the greeting, and no event would say so.
  return {};
}

UniqueFunction<void()> Bridge::later(void (Bridge::*step)()) {
  return [weak = std::weak_ptr(share()), step] {
    const auto self = weak.lock();
    if (self && !self->has_ended_) (*self.*step)();
  };
}

void Bridge::post(UniqueFunction<void()> call) {
  if (runtime().inherited()) return;
  {
    const std::scoped_lock lock(posted_mutex_);
    if (has_ended_) return;
    posted_.push_back(std::move(call));
    if (std::exchange(will_pump_, true)) return;
  }
  network().yield_to(later(&Bridge::pump));
}

Result<BridgeFramePtr> Bridge::pack(Envelope& envelope) const {
  auto outgoing = std::make_unique<BridgeFrame>();
  BATON_TRY(outgoing->pack(runtime(), envelope, peer().pool_bytes));
  return outgoing;
}

Result<void> Bridge::send_reply(std::uint64_t request, EnvelopeOffer reply) {
  auto packed = BATON_TRY(pack(*reply));
  write_reply(packed->frame, request, *reply);
  post([this, outgoing = std::move(packed)] { send(*outgoing); });
  return {};
}

void Bridge::post_frame(Describe describe) {
  post([this, write = std::move(describe)] {
    OutFrame frame;
    write(frame);
    send_queue_->add(frame);
  });
}

void Bridge::send(BridgeFrame& outgoing, std::uint64_t to) {
  FrameHeader& header = outgoing.frame.header;
  if (outgoing.responder) {
    if (header.kind == schema::Frame::Kind::MESSAGE) {
      AskDeadline* const deadline = outgoing.responder.deadline().get();
      pass_on_shortenings(deadline, write_deadline(outgoing.frame, deadline));
    }
    const std::scoped_lock lock(mutex_);
    header.request = next_request();
    add_request({.responder = std::move(outgoing.responder),
                 .number = to,
                 .to = refs_.imported(to),
                 .sent_as = header.request});
  }
  refs_.export_refs(outgoing.frame);
  send_queue_->add(outgoing.frame, std::move(outgoing.extents), to);
}

void Bridge::pump() {
  const auto self = shared_from_this();
  for (int round = 0; round < kRoundsPerTurn; ++round) {
    const auto more = exchange();
    if (more.is_err()) return lose(more.error());
    if (receive_queue_->is_starved() && !std::exchange(will_retry_, true)) {
      network().timers().after(kRoomRetry, later(&Bridge::retry));
    }
    if (!*more) return;
  }
  post([] {});
}

void Bridge::run_posted() {
  std::unique_lock lock(posted_mutex_);
  will_pump_ = false;
  auto posted = std::exchange(posted_, {});
  lock.unlock();
  for (auto& call : posted) std::exchange(call, {})();
}

Result<bool> Bridge::exchange() {
  const bool more_to_read = BATON_TRY(reader_.read_some(*parts_.stream, *this));
  run_posted();
  if (owes_goodbye()) {
    has_said_goodbye_ = true;
    notify([](schema::Notice::Builder notice) { notice.setGoodbye(); });
  }
  auto more_to_write = send_queue_->write_some(*parts_.stream);
  if (more_to_write.is_ok()) return more_to_read || *more_to_write || owes_goodbye();
  // What the other side sent before it hung up is still to be had.
  while (BATON_TRY(reader_.read_some(*parts_.stream, *this))) {
  }
  return more_to_write;
}

void Bridge::retry() {
  will_retry_ = false;
  receive_queue_->retry();
  pump();
}

std::chrono::nanoseconds Bridge::beat_interval() const {
  return std::min(runtime().options().hosts.lost_after.length(), peer().lost_after) /
         kBeatsPerDeadline;
}

void Bridge::beat() {
  send_queue_->add_heartbeat();
  pump();  // First, so that this node's own pause is not blamed on the other.
  if (has_ended_) return;
  const auto now = Clock::now();
  if (std::exchange(read_at_beat_, reader_.bytes_read()) != reader_.bytes_read()) heard_at_ = now;
  const std::chrono::duration<double> limit = runtime().options().hosts.lost_after.length();
  if (now - heard_at_ >= limit) {
    return lose({ErrorKind::timed_out, fmt::format("it was silent for {:g} s", limit.count())});
  }
  network().timers().after(beat_interval(), later(&Bridge::beat));
}

void Bridge::leave() {
  run_posted();
  refs_.for_each_imported([](ImportedTarget& imported) { imported.flush(); });
  progress_at_linger_ = send_queue_->progress();
  network().timers().after(kLastWrite, later(&Bridge::linger));
  post([] {});
}

bool Bridge::owes_goodbye() const {
  return progress_at_linger_ && !has_said_goodbye_ && !send_queue_->has_transfers();
}

void Bridge::linger() {
  pump();
  if (has_ended_) return;
  const bool has_moved =
      std::exchange(progress_at_linger_, send_queue_->progress()) != send_queue_->progress();
  still_for_ = has_moved ? std::chrono::seconds(0) : still_for_ + kLastWrite;
  // A host takes tensors only when its pool has room, so a slow handler there holds them up.
  const bool is_patient = send_queue_->has_transfers() && !runtime().is_hurried() &&
                          still_for_ < runtime().options().stop_timeout.length();
  if (!has_moved && !is_patient) return lose({ErrorKind::timed_out, ""});
  network().timers().after(kLastWrite, later(&Bridge::linger));
}

void Bridge::lose(const Error& error) {
  if (progress_at_linger_) {
    if (send_queue_->has_transfers()) {
      runtime().log(LogLevel::warning,
                    "shut down with tensors that the node at " + parts_.where + " had not taken");
    }
    return end("this node has shut down");
  }
  const auto why = fmt::format("lost the node at {}: {}", parts_.where, error.message());
  if (!has_heard_goodbye_) runtime().log(LogLevel::warning, why);
  end(why);
}

void Bridge::end(const std::string& why) {
  if (has_ended_) return;
  const auto self = shared_from_this();
  receive_queue_->salvage();
  const Reason reason{.cause = Cause::link_lost, .text = why};
  refs_.for_each_imported([&](ImportedTarget& imported) {
    // The host answers for a target that it has said is down, and for all that precedes a goodbye.
    const bool is_lost = !has_said_goodbye_ && !imported.is_down();
    imported.close_for(reason);
    if (is_lost) imported.report_untaken();
  });
  {
    decltype(posted_) unsent;  // Dropped unlocked.
    const std::scoped_lock lock(posted_mutex_);
    has_ended_ = true;
    unsent.swap(posted_);
  }
  std::exchange(parts_.on_end, {})(*this);
  parts_.stream.reset();
  receive_queue_.reset();
  send_queue_.reset();
  std::unique_lock lock(mutex_);
  auto asked = take_requests();
  lock.unlock();
  for (Request& request : asked) {
    if (!request.responder) continue;
    const bool is_lost = !request.to->has_ended();
    request.responder.fail(is_lost ? request.to->refusal() : Error(ErrorKind::closed, why));
  }
  // A host that has said goodbye has let go in order.
  if (!has_heard_goodbye_ && !progress_at_linger_) {
    refs_.report_holders_lost("one of its ends was on another host, and this one " + why);
  }
  refs_.close(reason);
}

Result<void> Bridge::on_frame(const Record& record, std::span<const std::byte> frame,
                              std::span<const std::byte> tensors) {
  return guarded([&]() -> Result<void> {
    auto envelope = std::make_unique<WireEnvelope>();
    InFrame& in = envelope->frame();
    BATON_TRY(in.load(frame));
    in.table().from_another_host = true;
    BATON_TRY(refs_.import_refs(in));
    arriving_ = {record, tensors};
    return dispatch(std::move(envelope));
  });
}

Result<std::span<std::byte>> Bridge::place_chunk(const Record& record) {
  return receive_queue_->place_chunk(record);
}

void Bridge::on_chunk(const Record& record) { receive_queue_->on_chunk(record); }

Result<void> Bridge::on_message(std::unique_ptr<WireEnvelope> envelope) {
  const auto& [record, tensors] = arriving_;
  const auto exported = BATON_TRY(refs_.exported(record.to));
  auto deliver = [exported,
                  asker = std::move(envelope->responder)](Result<EnvelopePtr> whole) mutable {
    exported->deliver(std::move(whole), std::move(asker));
  };
  return receive_queue_->add(
      {record.to, std::move(deliver), [exported] { return exported->is_busy(); }}, record,
      std::move(envelope), tensors);
}

Result<void> Bridge::on_reply(std::uint64_t request, std::unique_ptr<WireEnvelope> reply) {
  const auto& [record, tensors] = arriving_;
  std::unique_lock lock(mutex_);
  const Request* const asked = find_request(request);
  if (asked == nullptr) return malformed("a reply answers no request");
  const auto flow = record.transfer != 0 ? kLargeReplies | asked->number
                                         : kSmallReply | WireCancellations::place_of(request);
  lock.unlock();
  const auto deliver = [this, request](Result<EnvelopePtr> whole) {
    static_cast<void>(complete(request, std::move(whole)));
  };
  return receive_queue_->add({flow, deliver}, record, std::move(reply), tensors);
}

Result<void> Bridge::on_order(std::uint64_t handle, Command command) {
  const auto exported = BATON_TRY(refs_.exported(handle));
  if (command.order == Command::Order::drain) {
    receive_queue_->after(handle, [exported] { exported->drain(); });
  } else {
    exported->target()->obey(std::move(command));
  }
  return {};
}

void Bridge::on_down(std::uint64_t handle, Reason reason) {
  const auto imported = refs_.imported(handle);
  if (!imported) return;
  imported->note_down(reason);
  receive_queue_->after_all([this, imported, why = std::move(reason)] {
    refs_.forget_imported(*imported);
    imported->finish(why);
    notify([&](schema::Notice::Builder notice) { notice.setForget(imported->handle()); });
  });
}

void Bridge::on_withdrawn(std::uint64_t handle, AskId ask) {
  const auto exported = refs_.exported(handle);
  if (exported.is_err()) return;  // It has ended since.
  receive_queue_->drop_cancelled(handle, ask.request);
  (*exported)->withdraw_ask(ask);
}

Result<void> Bridge::on_other(InFrame& frame) {
  if (!frame.details().isNotice())
    return malformed("a frame is of no kind that crosses between hosts");
  const auto notice = frame.details().getNotice();
  switch (notice.which()) {
    case schema::Notice::GOODBYE:
      has_heard_goodbye_ = true;
      return Error(ErrorKind::closed, "it has shut down");
    case schema::Notice::TAKEN: {
      const auto imported = refs_.imported(notice.getTaken().getHandle());
      return imported ? imported->on_taken(notice.getTaken().getCount()) : Result<void>();
    }
    case schema::Notice::RELEASE: {
      const auto exported = BATON_TRY(refs_.exported(notice.getRelease().getHandle()));
      receive_queue_->after(exported->handle(), [exported, count = notice.getRelease().getCount()] {
        exported->release(count);
      });
      return {};
    }
    case schema::Notice::FORGET: {
      const auto exported = BATON_TRY(refs_.exported(notice.getForget()));
      refs_.forget_exported(*exported);
      exported->close();
      return {};
    }
    case schema::Notice::PULL:
      return send_queue_->on_pull(notice.getPull().getTransfer(), notice.getPull().getFlow());
    case schema::Notice::DECLINE:
      send_queue_->on_decline(notice.getDecline());
      return {};
    case schema::Notice::WITHDRAW:
      return receive_queue_->on_withdraw(notice.getWithdraw().getTransfer(),
                                         read_error(notice.getWithdraw()));
  }
  return malformed("a notice is of no known kind");
}

}  // namespace baton::detail::hosts
