// What a bridge does with the frames that arrive. Their refs are taken in at once, in the order of
// the stream, however long their tensors take.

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
  const auto flow = record.transfer != 0 ? kLargeReplies | asked->number : kSmallReply | request;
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

Result<void> Bridge::on_other(InFrame& frame) {
  if (!frame.root().isNotice())
    return malformed("a frame is of no kind that crosses between hosts");
  const auto notice = frame.root().getNotice();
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
