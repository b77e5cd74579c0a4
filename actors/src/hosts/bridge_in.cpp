// What a bridge does with the frames that arrive. Their refs are taken in at once, in the order of
// the stream, however long their tensors take.

#include "actors/src/node/core.hpp"
#include "actors/src/hosts/bridge.hpp"

namespace baton::detail::hosts {
namespace {

// A target's messages have its handle for a flow. Its large replies share a second, so that they
// come one after the other, and each small reply has one to itself.
constexpr std::uint64_t kLargeReplies = std::uint64_t{1} << 63;
constexpr std::uint64_t kSmallReply = std::uint64_t{1} << 62;

}  // namespace

Result<void> Bridge::on_frame(const Record& record, std::span<const std::byte> frame,
                              std::span<const std::byte> tensors) {
  return guarded([&]() -> Result<void> {
    auto envelope = std::make_unique<WireEnvelope>();
    InFrame& in = envelope->frame();
    in.load(frame);
    in.table().from_another_host = true;
    BATON_TRY(refs_.import_refs(in));
    const auto& root = in.root();
    switch (root.which()) {
      case schema::Frame::MESSAGE:
        return on_message(record, std::move(envelope), tensors);
      case schema::Frame::REPLY:
        return on_reply(record, std::move(envelope), tensors);
      case schema::Frame::FAILURE:
        complete(root.getFailure().getRequest(), read_error(root.getFailure()));
        return {};
      case schema::Frame::SHORTEN:
        deadlines_.shorten(in);
        return {};
      case schema::Frame::ORDER:
        return on_order(in);
      case schema::Frame::DOWN:
        on_down(root.getDown().getActor(), read_reason(root.getDown().getReason()));
        return {};
      case schema::Frame::NOTICE:
        return on_notice(root.getNotice());
      default:
        return malformed("a frame is of no kind that crosses between hosts");
    }
  });
}

Result<std::span<std::byte>> Bridge::place_chunk(const Record& record) {
  return receive_queue_->place_chunk(record);
}

void Bridge::on_chunk(const Record& record) { receive_queue_->on_chunk(record); }

Responder Bridge::responder_for(std::uint64_t request, std::shared_ptr<AskDeadline> deadline) {
  return request == 0 ? Responder() : Responder(shared_from_this(), request, std::move(deadline));
}

Result<void> Bridge::on_message(const Record& record, std::unique_ptr<WireEnvelope> envelope,
                                std::span<const std::byte> tensors) {
  const auto message = envelope->frame().root().getMessage();
  envelope->set_type(message.getType());
  envelope->sender = message.getSender();
  const auto exported = BATON_TRY(refs_.exported(record.to));
  const auto deadline = deadlines_.read(envelope->frame());
  const auto deliver = [this, exported, deadline,
                        request = message.getRequest()](Result<EnvelopePtr> whole) {
    exported->deliver(std::move(whole), responder_for(request, deadline));
  };
  return receive_queue_->add({record.to, deliver, [exported] { return exported->is_busy(); }}, record,
                      std::move(envelope), tensors);
}

Result<void> Bridge::on_reply(const Record& record, std::unique_ptr<WireEnvelope> envelope,
                              std::span<const std::byte> tensors) {
  const auto request = envelope->frame().root().getReply().getRequest();
  const auto found = requests_.find(request);
  if (found == requests_.end()) return malformed("a reply answers no request");
  envelope->read_failure();
  const auto flow =
      record.transfer != 0 ? kLargeReplies | found->second.to->handle() : kSmallReply | request;
  const auto deliver = [this, request](Result<EnvelopePtr> whole) {
    complete(request, std::move(whole));
  };
  return receive_queue_->add({flow, deliver}, record, std::move(envelope), tensors);
}

void Bridge::complete(std::uint64_t request, Result<EnvelopePtr> reply) {
  const auto asked = requests_.extract(request);
  if (asked.empty()) return;
  Responder& responder = asked.mapped().responder;
  reply.is_ok() ? responder.answer(*reply) : responder.fail(std::move(reply).error());
  asked.mapped().to->count_requests(-1);
}

Result<void> Bridge::on_order(InFrame& frame) {
  const auto order = frame.root().getOrder();
  const auto exported = BATON_TRY(refs_.exported(order.getActor()));
  auto command = BATON_TRY(read_command(frame));
  if (command.order == Command::Order::drain) {
    receive_queue_->after(exported->handle(), [exported] { exported->drain(); });
    return {};
  }
  command.responder = responder_for(order.getRequest());
  exported->target()->obey(std::move(command));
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

Result<void> Bridge::on_notice(schema::Notice::Reader notice) {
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
      receive_queue_->after(exported->handle(),
                     [exported, count = notice.getRelease().getCount()] { exported->release(count); });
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
