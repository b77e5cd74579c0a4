#include "actors/src/wire/wire_envelope.hpp"

#include <algorithm>

#include "actors/src/node/core.hpp"
#include "actors/src/node/inherited_refs.hpp"
#include "actors/src/gpu/gpu_send.hpp"
#include "actors/src/mailbox/mailbox.hpp"
#include "actors/src/remote/proxy.hpp"
#include "actors/src/wire/spare_memory.hpp"

namespace baton::detail {
namespace {

constexpr std::size_t kMaxTextBytes = 8192;

Error bad_ref() { return {ErrorKind::malformed, "a frame has a ref that cannot be"}; }

/// A ref as a payload.
class RefEnvelope final : public Envelope {
 public:
  explicit RefEnvelope(std::shared_ptr<Target> target) : target_(std::move(target)) {}

  [[nodiscard]] std::uint64_t type() const override { return 0; }
  void write(const Writer& writer) override { write_target(writer, target_); }

 private:
  std::shared_ptr<Target> target_;
};

Result<std::shared_ptr<Target>> find_target(Core& core, schema::Ref::Reader ref,
                                            const std::shared_ptr<Peer>& host) {
  if (host && host->id() != ref.getNode()) return bad_ref();
  auto profile = BATON_TRY(read_profile(ref));
  if (!host) return Proxy::of_ended(core, std::move(profile), read_reason(ref.getEnded()));
  if (host != core.transport().self()) return core.remotes().proxy(host, std::move(profile));
  if (auto mailbox = core.registry().find(profile.id.number)) return mailbox;
  return Proxy::of_ended(core, std::move(profile), {});
}

}  // namespace

void* WireEnvelope::operator new(std::size_t /*size*/) { return SpareMemory<WireEnvelope>::take(); }

void WireEnvelope::operator delete(void* memory) noexcept {
  SpareMemory<WireEnvelope>::give_back(memory);
}

Result<void> WireEnvelope::import_refs(Core& core, const LinkReader::Hosts& hosts) {
  const auto refs = frame_.root().getRefs();
  if (refs.size() != hosts.size()) return bad_ref();
  InTable& table = frame_.table();
  for (std::size_t index = 0; const auto ref : refs) {
    const auto& host = hosts[index++];
    auto target = BATON_TRY(find_target(core, ref, host));
    if (!ref.getStrong()) {
      table.references.push_back(std::move(target));
      continue;
    }
    StorageRef token;
    if (ref.getToken() >= 0) {
      const auto at = static_cast<std::size_t>(ref.getToken());
      if (at >= table.storages.size() || !table.storages[at]) return bad_ref();
      token = std::move(table.storages[at]);
      const auto& block = Lendable::from(*token);
      if (!block.is_token() || block.owner() != host) return bad_ref();
    }
    table.references.push_back(target->strong_ref(std::move(token)));
  }
  return {};
}

void WireEnvelope::read_failure() {
  const auto reply = frame_.root().getReply();
  if (reply.hasFailure()) failure = std::make_unique<Error>(read_error(reply.getFailure()));
}

void WireEnvelope::write(const Writer& writer) {
  const auto copied = guarded([&]() -> Result<void> {
    frame_.rewind();
    writer.copy(frame_.payload());
    return {};
  });
  if (copied.is_err()) writer.fail(copied.error());
}

Result<void> WireEnvelope::consume(FunctionRef<void(Reader)> read) {
  auto result = guarded([&]() -> Result<void> {
    read(frame_.payload());
    return {};
  });
  frame_.table().storages.clear();
  frame_.table().references.clear();
  return result;
}

Result<void> OutgoingFrame::pack(Core& core, Envelope& envelope, const std::weak_ptr<Peer>& to) {
  envelope.write(frame.payload());
  envelope.is_unwritable = frame.table().error.has_value();
  if (envelope.is_unwritable) return *frame.table().error;
  frame.root().setFromAnotherHost(frame.table().from_another_host);
  const auto on_device = [](const auto& entry) { return entry.storage->is_device_storage(); };
  if (std::ranges::any_of(frame.table().storages, on_device)) [[unlikely]] {
    const auto peer = to.lock();
    if (!peer) return Error(ErrorKind::closed, "the link has ended");
    BATON_TRY(
        GpuSend{core, *peer, envelope, lent.is_reply, kept_, lacking_in_slab_}.clear(frame));
  }
  if (!frame.table().references.empty()) {
    BATON_TRY(replace_inherited(frame.table().references));
    export_refs();
  }
  return lent.load(core.transport(), frame, !envelope.borrowed);
}

void OutgoingFrame::export_refs() {
  OutTable& table = frame.table();
  auto refs = frame.root().initRefs(static_cast<unsigned>(table.references.size()));
  for (unsigned index = 0; const auto& attachment : table.references) {
    const auto* strong_ref = dynamic_cast<const StrongRef*>(attachment.get());
    Target& target = strong_ref != nullptr ? *strong_ref->target() : static_cast<Target&>(*attachment);
    auto [host, token, ended] = target.prepare_export(strong_ref != nullptr);
    auto ref = refs[index++];
    write_profile(ref, target.profile());
    ref.setStrong(strong_ref != nullptr);
    if (ended) write_reason(ref.initEnded(), *ended);
    if (token) {
      ref.setToken(static_cast<std::int32_t>(table.storages.size()));
      table.storages.push_back({token.get(), false});
      kept_.push_back(std::move(token));
    }
    lent.hosts.push_back(std::move(host));
  }
}

Result<void> check_none_is_shared(const OutTable& table) {
  if (std::ranges::none_of(table.storages, &OutTable::Entry::shared)) return {};
  return Error(ErrorKind::invalid_argument,
               "a shared tensor cannot be sent to another host, which could not see its writes: "
               "freeze it, move it, or send a copy");
}

void write_reply(OutFrame& frame, std::uint64_t request, const Envelope& reply) {
  auto group = frame.root().initReply();
  group.setRequest(request);
  if (reply.failure) write_error(group.initFailure(), *reply.failure);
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

void write_news(OutFrame& order, const StreamNews& news) {
  auto out = order.root().getOrder().initNews();
  out.setKind(static_cast<std::uint8_t>(news.kind));
  out.setNode(news.who.node);
  out.setActor(news.who.number);
  out.setIsFinal(news.is_final);
  out.setText(clipped(news.text));
}

Result<Command> read_command(InFrame& frame) {
  Command command{.order = static_cast<Command::Order>(frame.root().getOrder().getOrder())};
  if (command.order == Command::Order::news) {
    const auto news = frame.root().getOrder().getNews();
    command.news = {.kind = static_cast<StreamNews::Kind>(news.getKind()),
                    .who = {.node = news.getNode(), .number = news.getActor()},
                    .is_final = news.getIsFinal(),
                    .text = printable(to_view(news.getText()))};
    return command;
  }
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

std::string clipped(std::string_view text) { return std::string(text.substr(0, kMaxTextBytes)); }

}  // namespace baton::detail
