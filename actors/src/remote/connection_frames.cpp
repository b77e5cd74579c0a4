#include "actors/src/remote/connection_frames.hpp"

#include "actors/src/gpu/gpu_send.hpp"
#include "actors/src/gpu/gpus.hpp"
#include "actors/src/remote/proxy.hpp"

namespace baton::detail {

namespace {

Result<std::shared_ptr<Target>> find_target(Remotes& remotes, schema::Ref::Reader ref,
                                            const std::shared_ptr<Peer>& host) {
  if (host && host->id() != ref.getNode()) return bad_ref();
  auto profile = BATON_TRY(read_profile(ref));
  if (!host) return Proxy::of_ended(remotes, std::move(profile), read_reason(ref.getEnded()));
  if (host != remotes.runtime().transport().self()) return remotes.proxy(host, std::move(profile));
  if (auto mailbox = remotes.messaging().registry.find(profile.id.number)) return mailbox;
  return Proxy::of_ended(remotes, std::move(profile), {});
}

[[gnu::noinline]] Result<void> replace_inherited(
    std::vector<std::shared_ptr<Attachment>>& references) {
  for (auto& reference : references) {
    if (auto* strong = dynamic_cast<StrongRef*>(reference.get())) {
      BATON_TRY(strong->replace());
    } else if (const auto& target = static_cast<const Target&>(*reference); target.inherited()) {
      reference = BATON_TRY(target.messaging().hooks.proxy_for(target));
    }
  }
  return {};
}

}  // namespace

[[gnu::noinline]] Result<void> import_refs(InFrame& frame, Remotes& remotes,
                                           const LinkReader::Hosts& hosts) {
  const auto refs = frame.details().getRefs();
  if (refs.size() != hosts.size()) return bad_ref();
  InTable& table = frame.table();
  for (std::size_t index = 0; const auto ref : refs) {
    const auto& host = hosts[index++];
    auto target = BATON_TRY(find_target(remotes, ref, host));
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

Result<void> OutgoingFrame::pack(Gpus& gpus, Envelope& envelope, const std::weak_ptr<Peer>& to) {
  envelope.write(frame.payload());
  envelope.is_unwritable = frame.table().error.has_value();
  if (envelope.is_unwritable) return *frame.table().error;
  const auto on_device = [](const auto& entry) { return entry.storage->is_device_storage(); };
  if (std::ranges::any_of(frame.table().storages, on_device)) [[unlikely]] {
    const auto peer = to.lock();
    if (!peer) return Error(ErrorKind::closed, "the link has ended");
    BATON_TRY(GpuSend{gpus, *peer, envelope, lent.is_reply, kept_, lacking_in_slab_}.clear(frame));
  }
  if (!frame.table().references.empty()) {
    BATON_TRY(replace_inherited(frame.table().references));
    export_refs();
  }
  return lent.load(gpus.transport(), frame, !envelope.borrowed);
}

[[gnu::noinline]] void OutgoingFrame::export_refs() {
  OutTable& table = frame.table();
  auto refs = frame.details().initRefs(static_cast<unsigned>(table.references.size()));
  for (unsigned index = 0; const auto& attachment : table.references) {
    const auto* strong = dynamic_cast<const StrongRef*>(attachment.get());
    Target& target = strong != nullptr ? *strong->target() : static_cast<Target&>(*attachment);
    auto [host, token, ended] = target.prepare_export(strong != nullptr);
    auto ref = refs[index++];
    write_profile(ref, target.profile());
    ref.setStrong(strong != nullptr);
    if (ended) write_reason(ref.initEnded(), *ended);
    if (token) {
      ref.setToken(static_cast<std::int32_t>(table.storages.size()));
      table.storages.push_back({token.get(), false});
      kept_.push_back(std::move(token));
    }
    lent.hosts.push_back(std::move(host));
  }
}

}  // namespace baton::detail
