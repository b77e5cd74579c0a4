// The steps of a C++ actor's streams.

#include "baton/detail/stream_source.hpp"

#include "actors/src/streams/stream_producer.hpp"

namespace baton::detail {
namespace {

std::uint64_t weigh_item(Envelope& item) {
  OutTable table;
  item.write(Writer(table));
  std::uint64_t bytes = table.payload.size();
  for (const auto& entry : table.storages) bytes += entry.storage->size();
  return bytes;
}

/// Says false once the generator has finished.
Result<bool> take_items(StreamProducer& producer, Context& context) {
  const auto source = std::dynamic_pointer_cast<ItemSource>(producer.source());
  if (!source) return Error(ErrorKind::invalid_argument, "the generator has been moved from");
  const auto put = [&](Envelope& item, bool may_be_large) {
    producer.put(item, may_be_large ? weigh_item(item) : 0);
  };
  do {
    if (!BATON_TRY(source->next(context, put))) return false;
  } while (producer.wants_more());
  return true;
}

void run_stream_step(StreamProducer& producer, Responder& responder, Context& context) {
  auto has_more = responder.is_cancelled() ? false : take_items(producer, context);
  if (has_more.is_err() || !*has_more) producer.drop_source();
  has_more.is_ok() ? answer(responder, std::monostate{})
                   : responder.fail(std::move(has_more).error());
}

}  // namespace

Result<void> serve_stream(Envelope& mail, Context& context,
                          FunctionRef<Result<void>(Envelope& message)> dispatch) {
  const auto step = BATON_TRY(StreamProducer::step_for(mail, ContextAccess::actor(context)));
  if (!step.producer) return {};
  if (step.message) return dispatch(*step.message);
  if (step.is_closing) {
    step.producer->drop_source();
    answer(mail.responder, std::monostate{});
  } else {
    run_stream_step(*step.producer, mail.responder, context);
  }
  return {};
}

bool expect_stream(Responder& responder, Context& context) {
  if (StreamProducer::of(responder)) return true;
  Error error(ErrorKind::type_mismatch,
              "the handler of this message returns a Generator: use stream");
  responder ? responder.fail(std::move(error)) : report_unasked(context, error);
  return false;
}

void begin_stream(std::unique_ptr<ItemSource> source, Responder& responder, Context& context) {
  const auto producer = StreamProducer::of(responder);
  producer->set_source(std::move(source));
  run_stream_step(*producer, responder, context);
}

Error not_a_generator() {
  return {ErrorKind::type_mismatch, "the handler of this message returns no Generator: use ask"};
}

}  // namespace baton::detail
