// What a connection does with the frames that arrive. None of it runs user code, or waits.

#include <algorithm>

#include "actors/src/gpu/received_storage.hpp"
#include "actors/src/mailbox/stream_senders.hpp"
#include "actors/src/remote/connection.hpp"
#include "actors/src/remote/connection_frames.hpp"
#include "actors/src/remote/remotes.hpp"
#include "actors/src/runtime/spare_memory.hpp"
#include "baton/actor.hpp"
#include "baton/future.hpp"
#include "transport/src/os/crash_point.hpp"

namespace baton::detail {
namespace {

/// How long a link waits for a descriptor to come free before it gives up.
constexpr std::chrono::seconds kMostStarved{1};

constexpr std::size_t kPacketsThatMayFillASocket = 6;

Error long_gone() { return {ErrorKind::closed, "the actor has ended"}; }

}  // namespace

[[gnu::flatten]] [[gnu::noinline]] std::size_t Connection::read_batch(std::size_t most) {
  RingReader& ring = link_->reader().ring();
  std::size_t count = 0;
  do {
    if (const auto read = read_frame(); read.is_err()) [[unlikely]] {
      on_read_error(read.error());
      break;
    }
    starved_since_.reset();
  } while (++count < most && ring.has_frame());
  SpareMemory<WireEnvelope>::note_batch(count);
  if (ring.release()) post_room();
  if (const auto packets = link_->reader().take_packet_count(); packets != 0) [[unlikely]] {
    // A wake packet may have been among them, and an empty socket is no event for the service
    // thread.
    runtime_->scheduler().watch();
    if (packets >= kPacketsThatMayFillASocket) post_room();
  }
  return count;
}

void Connection::arm() {
  if (reading_) link_->reader().ring().arm();
}

void Connection::read_packets() {
  if (!reading_) return;
  const auto read = link_->reader().read_packets();
  if (read.is_err()) return on_read_error(read.error());
  starved_since_.reset();
  if (link_->reader().take_packet_count() >= kPacketsThatMayFillASocket) post_room();
}

void Connection::retry_reading() {
  if (!starved_since_) return;
  read_packets();
  runtime_->scheduler().watch();  // As in `read_batch`.
  read_frames(Ring::kMaxFrames);
}

[[gnu::noinline]] void Connection::on_read_error(const Error& error) {
  if (error.kind() == ErrorKind::exhausted) {
    if (!starved_since_) starved_since_ = Clock::now();
    runtime_->transport().retry_soon();
    if (Clock::now() - *starved_since_ < kMostStarved) return;
  }
  reading_ = false;
  for (const InFlow& flow : in_flows_) {
    if (flow.mailbox && channels::is_sender(flow.mailbox->profile())) {
      channels::report_lost_item(*flow.mailbox, error);
    }
  }
  remotes_.cut(peer_id_, error.message());
}

Result<void> Connection::read_frame() {
  auto envelope = std::make_unique<WireEnvelope>();
  if (!BATON_TRY(link_->reader().receive(envelope->frame(), hosts_))) return {};
  return guarded([&]() -> Result<void> {
    if (!hosts_.empty()) [[unlikely]] {
      BATON_TRY(import_refs(envelope->frame(), remotes_, std::exchange(hosts_, {})));
    }
    if (envelope->frame().has_details() && envelope->frame().details().hasPlaces()) [[unlikely]] {
      BATON_TRY(wrap_gpu_blocks(envelope->frame(), runtime_->transport()));
    }
    return dispatch(std::move(envelope));
  });
}

[[gnu::flatten]] Result<void> Connection::on_reply(std::uint64_t request,
                                                   std::unique_ptr<WireEnvelope> reply) {
  return complete(request, EnvelopePtr(std::move(reply)));
}

void Connection::on_down(std::uint64_t number, Reason reason) {
  remotes_.on_down({.node = peer_id_, .number = number}, std::move(reason));
}

void Connection::on_withdrawn(std::uint64_t number, AskId ask) {
  if (const auto mailbox = remotes_.messaging().registry.find(number)) mailbox->withdraw_ask(ask);
}

[[gnu::noinline]] Result<void> Connection::on_other(InFrame& in) {
  const auto frame = in.details();
  switch (frame.which()) {
    case schema::Details::OPEN:
      return on_open(frame.getOpen().getFlow(), frame.getOpen().getActor());
    case schema::Details::CLOSE:
      on_close(frame.getClose().getFlow());
      return {};

    case schema::Details::ROOM:
      drop_begun_messages();
      flush();
      remotes_.notify_room();
      return {};
    case schema::Details::LOG:
      runtime_->log(std::min(static_cast<LogLevel>(frame.getLog().getLevel()), LogLevel::error),
                    printable_lines(to_view(frame.getLog().getText())));
      return {};
    case schema::Details::LOST:
      runtime_->losses().report(printable(to_view(frame.getLost().getName())),
                                frame.getLost().getCount(),
                                printable(to_view(frame.getLost().getWhy())));
      return {};
    default:
      return malformed("a frame is of no known kind");
  }
}

[[gnu::flatten]] Result<void> Connection::on_message(std::unique_ptr<WireEnvelope> envelope) {
  const FrameHeader& message = envelope->frame().header();
  const auto flow = message.flow;
  if (flow >= in_flows_.size()) return malformed("a message came down a flow that is not open");

  const bool is_counted = message.is_counted != 0;
  const auto receipt = message.receipt;
  if (receipt > Receipts::kLast) return malformed("a message's receipt is out of range");
  if (is_counted) ++tells_read_;
  if (is_counted && hosted_.shared == &in_->flows[flow]) ++hosted_.tells;
  envelope->credit = Credit({shared_from_this(), this}, in_->flows[flow], is_counted, receipt);

  if (const auto& mailbox = in_flows_[flow].mailbox) {
    mailbox->deliver(std::move(envelope));
  } else if (is_counted) {
    runtime_->losses().add("an actor", long_gone().message(), std::move(envelope->credit));
  } else {
    envelope->responder.fail(long_gone());
  }
  return {};
}

Result<void> Connection::on_open(std::uint32_t flow, std::uint64_t number) {
  if (flow >= LinkMemory::kMaxFlows) return malformed("a flow is out of range");
  if (flow >= in_flows_.size()) in_flows_.resize(flow + 1);
  on_close(flow);
  // A flow serves another mailbox only once all its messages are finished with.
  CreditCounters* const shared = &in_->flows[flow];
  if (number == Mailbox::kHosted && hosted_.shared != shared) {
    hosted_ = {.shared = shared, .tells = shared->tells_finished};
  } else if (number != Mailbox::kHosted && hosted_.shared == shared) {
    hosted_ = {};
  }
  const auto mailbox = remotes_.messaging().registry.find(number);
  if (!mailbox) {
    post_down(number, {});
    return {};
  }
  const auto monitor = caf_actor_.monitor(mailbox->watchable(), [self = self(), mailbox] {
    self->post_down(mailbox->profile().id.number, mailbox->down().reason);
  });
  in_flows_[flow] = {.mailbox = mailbox, .monitor = monitor};
  return {};
}

void Connection::on_close(std::uint32_t flow) {
  if (flow >= in_flows_.size() || !in_flows_[flow].mailbox) return;
  const auto [mailbox, monitor] = std::exchange(in_flows_[flow], {});
  caf_actor_.demonitor(mailbox->watchable(), monitor);
}

Result<void> Connection::on_order(std::uint64_t number, Command command) {
  const auto mailbox = remotes_.messaging().registry.find(number);
  if (!command.is_from_forked_child()) {
    if (mailbox) mailbox->obey(std::move(command));
  } else if (command.order == Command::Order::lease) {
    if (mailbox && mailbox->lend_receiver(command.responder)) return {};
    command.responder.fail({ErrorKind::closed, "the parent has dropped it"});
  } else if (auto held = mailbox ? mailbox->strong_ref_if_referenced() : nullptr) {
    detail::answer(command.responder, RefAccess::make<AnyRef>(std::move(held)));
  }
  return {};
}

bool Connection::end() {
  if (!link_) return true;
  announce_leaving();
  {
    const std::scoped_lock lock(mutex_);
    link_->shut();
  }
  BATON_CRASH_POINT(shutdown_link_shut);
  // One ring's worth: a peer that is still alive may go on writing.
  read_frames(Ring::kMaxFrames);
  if (reading_ && starved_since_ && link_->reader().ring().has_frame()) return false;
  reading_ = false;
  orphan_tells();
  caf_actor_.end(true);
  in_flows_.clear();
  if (link_->reader().seal().is_err()) return false;

  std::unique_ptr<Link> link;
  const std::scoped_lock lock(mutex_);
  link.swap(link_);
  return true;
}

}  // namespace baton::detail
