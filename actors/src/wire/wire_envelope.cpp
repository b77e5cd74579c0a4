#include "actors/src/wire/wire_envelope.hpp"

#include <algorithm>

#include "actors/src/mailbox/probe.hpp"
#include "actors/src/runtime/spare_memory.hpp"

namespace baton::detail {
namespace {

constexpr std::size_t kMaxTextBytes = 8192;

/// A ref as a payload.
class RefEnvelope final : public Envelope {
 public:
  explicit RefEnvelope(std::shared_ptr<Target> target) : target_(std::move(target)) {}

  [[nodiscard]] std::uint64_t type() const override { return 0; }
  void write(const Writer& writer) override { write_target(writer, target_); }

 private:
  std::shared_ptr<Target> target_;
};

}  // namespace

[[gnu::flatten]] WireEnvelope::~WireEnvelope() = default;

void* WireEnvelope::operator new(std::size_t /*size*/) { return SpareMemory<WireEnvelope>::take(); }

void WireEnvelope::operator delete(void* memory) noexcept {
  SpareMemory<WireEnvelope>::give_back(memory);
}

[[gnu::noinline]] void WireEnvelope::read_failure() {
  if (!frame_.details().isFailure()) return;
  failure = std::make_unique<Error>(read_error(frame_.details().getFailure()));
}

[[gnu::noinline]] void WireEnvelope::read_trace_flow() {
  trace_flow = frame_.details().getTraceFlow();
}

void WireEnvelope::write(const Writer& writer) { writer.copy(frame_.payload()); }

Result<void> WireEnvelope::consume(FunctionRef<void(Reader)> read) {
  read(frame_.payload());
  arrived->release();
  return {};
}

[[gnu::noinline]] Result<void> check_none_is_shared(const OutTable& table) {
  if (std::ranges::none_of(table.storages, &OutTable::Entry::shared)) return {};
  return Error(ErrorKind::invalid_argument,
               "a shared tensor cannot be sent to another host, which could not see its writes: "
               "freeze it, move it, or send a copy");
}

[[gnu::noinline]] void write_trace_flow(OutFrame& frame, const Envelope& message) {
  frame.details().setTraceFlow(message.trace_flow);
}

[[gnu::noinline]] void write_failure(OutFrame& frame, const Error& error) {
  write_error(frame.details().initFailure(), error);
}

void write_reply(OutFrame& frame, std::uint64_t request, const Envelope& reply) {
  frame.header.kind = schema::Frame::Kind::REPLY;
  frame.header.request = request;
  if (reply.failure) write_failure(frame, *reply.failure);
}

void write_profile(schema::Ref::Builder out, const Profile& profile) {
  out.setNode(profile.id.node);
  out.setActor(profile.id.number);
  out.setName(profile.name);
  out.setCapacity(profile.capacity);
  out.setOverflow(static_cast<std::uint8_t>(profile.overflow));
  out.setIsActor(profile.is_actor);
  out.setOnWorker(profile.on_worker);
  out.setOriginNode(profile.origin.node);
  out.setOriginActor(profile.origin.number);
  out.setCountsLosses(profile.counts_losses);
}

Result<Profile> read_profile(schema::Ref::Reader in) {
  if (in.getCapacity() == 0 || in.getCapacity() > SpawnOptions::kMaxMailbox ||
      in.getOverflow() > static_cast<std::uint8_t>(Overflow::drop_oldest) ||
      in.getName().size() > SpawnOptions::kMaxNameBytes) {
    return bad_ref();
  }
  return Profile{.id = {.node = in.getNode(), .number = in.getActor()},
                 .name = std::string(to_view(in.getName())),
                 .capacity = in.getCapacity(),
                 .overflow = static_cast<Overflow>(in.getOverflow()),
                 .is_actor = in.getIsActor(),
                 .on_worker = in.getOnWorker(),
                 .origin = {.node = in.getOriginNode(), .number = in.getOriginActor()},
                 .counts_losses = in.getCountsLosses()};
}

void write_reason(schema::Reason::Builder out, const Reason& reason) {
  out.setCause(static_cast<std::uint8_t>(reason.cause));
  out.setCode(reason.code);
  out.setText(clipped(reason.text));
}

Reason read_reason(schema::Reason::Reader in) {
  return {static_cast<Cause>(in.getCause()), in.getCode(), clipped(to_view(in.getText()))};
}

EnvelopePtr payload_of(Command& command) {
  if (command.probe) return std::make_unique<TypedEnvelope<Probe>>(std::move(*command.probe));
  return command.other ? std::make_unique<RefEnvelope>(std::move(command.other)) : nullptr;
}

void write_down(OutFrame& frame, std::uint64_t number, const Reason& reason) {
  auto down = frame.details().initDown();
  down.setActor(number);
  write_reason(down.initReason(), reason);
}

void write_order(OutFrame& frame, std::uint64_t number, Command::Order order,
                 const StreamNews& news) {
  auto group = frame.details().initOrder();
  group.setActor(number);
  group.setOrder(static_cast<std::uint8_t>(order));
  if (order != Command::Order::news) return;
  auto out = group.initNews();
  out.setKind(static_cast<std::uint8_t>(news.kind));
  out.setNode(news.who.node);
  out.setActor(news.who.number);
  out.setIsFinal(news.is_final);
  out.setText(clipped(news.text));
}

Result<Command> read_command(InFrame& frame, bool is_from_this_host) {
  Command command{.order = static_cast<Command::Order>(frame.details().getOrder().getOrder())};
  if (command.order == Command::Order::news) {
    const auto news = frame.details().getOrder().getNews();
    command.news = {.kind = static_cast<StreamNews::Kind>(news.getKind()),
                    .who = {.node = news.getNode(), .number = news.getActor()},
                    .is_final = news.getIsFinal(),
                    .text = printable(to_view(news.getText()))};
    return command;
  }
  if (command.is_from_forked_child() && is_from_this_host) return command;
  if (command.order > Command::Order::retire) return malformed("an order is of no known kind");
  if (command.order == Command::Order::link) {
    command.other = read_target(frame.payload()).unwrap_or(nullptr);
    if (!command.other) return malformed("a link names no actor");
  }
  if (command.order == Command::Order::trace) {
    auto probe = decode<Probe>(frame.payload());
    if (probe.is_err()) return malformed("a probe cannot be read");
    command.probe = std::make_shared<Probe>(*std::move(probe));
  }
  return command;
}

[[gnu::noinline]] std::string clipped(std::string_view text) {
  return std::string(text.substr(0, kMaxTextBytes));
}

}  // namespace baton::detail
