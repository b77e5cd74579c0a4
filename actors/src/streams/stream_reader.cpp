#include "baton/detail/stream_reader.hpp"

#include "actors/src/streams/stream_inbox.hpp"
#include "baton/detail/immortal.hpp"

namespace baton::detail {

StreamReader StreamReader::start(const StrongRefPtr& to, Envelope& message, Timeout timeout) {
  auto opened = StreamInbox::open_for(to, message, timeout);
  if (opened.is_err()) return StreamReader(std::move(opened).error());
  opened->inbox->follow(request(to, opened->request, timeout, true));
  return StreamReader(std::move(opened->inbox));
}

StreamReader::~StreamReader() {
  if (!inbox_) return;
  if (inbox_->inherited()) {
    const Immortal<std::shared_ptr<StreamInbox>> abandoned(std::move(inbox_));
    return;
  }
  inbox_->stop_reading();
  inbox_->close_fd();
}

Result<StreamInbox*> StreamReader::inbox() const {
  if (error_) return *error_;
  if (!inbox_) return Error(ErrorKind::invalid_argument, "this stream has been moved from");
  if (inbox_->inherited()) return Generation::error();
  return inbox_.get();
}

Result<EnvelopePtr> StreamReader::take(Timeout timeout) const {
  StreamInbox& own = *BATON_TRY(inbox());
  StreamInbox::Taken taken;
  BATON_TRY(own.take(timeout, taken));
  return *std::move(taken);
}

std::shared_ptr<ReplySlot> StreamReader::ready() const {
  auto usable_inbox = inbox();
  return usable_inbox.is_ok() ? (*usable_inbox)->ready() : failed_reply(usable_inbox.error());
}

Result<int> StreamReader::fd() const { return BATON_TRY(inbox())->fd(); }

void StreamReader::close() const {
  if (inbox().is_ok()) inbox_->stop_reading();
}

}  // namespace baton::detail
