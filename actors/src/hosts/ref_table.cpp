#include "actors/src/hosts/ref_table.hpp"

#include "actors/src/core.hpp"
#include "actors/src/discovery/directory.hpp"
#include "actors/src/hosts/bridge.hpp"
#include "actors/src/proxy.hpp"
#include "transport/src/shut_down.hpp"

namespace baton::detail::hosts {
namespace {

ActorId place_of(RefTable::Home home, std::uint64_t handle = 0) {
  return {.node = static_cast<std::uint64_t>(home), .number = handle};
}

}  // namespace

Result<void> RefTable::open() {
  auto profile = Directory::profile_at(bridge_.peer().node);
  profile.origin = std::exchange(profile.id, {.number = kDirectory});
  if (!envoy_of(profile) || !berth_of(BATON_TRY(Directory::of(bridge_.core())))) return shut_down();
  return {};
}

void RefTable::export_refs(OutFrame& frame) {
  const auto& references = frame.table().references;
  if (references.empty()) return;
  auto refs = frame.root().initRefs(static_cast<unsigned>(references.size()));
  for (unsigned index = 0; const auto& attachment : references) {
    export_ref(refs[index++], attachment);
  }
}

void RefTable::export_ref(schema::Ref::Builder ref, const std::shared_ptr<Attachment>& attachment) {
  auto pin = std::dynamic_pointer_cast<Pin>(attachment);
  const auto target = pin ? pin->target() : std::static_pointer_cast<Target>(attachment);
  Profile profile = target->profile();
  profile.origin = profile.identity();
  ref.setStrong(pin != nullptr);

  const auto* envoy = dynamic_cast<const Envoy*>(target.get());
  if (envoy != nullptr && &envoy->bridge() == &bridge_ && !envoy->has_ended()) {
    profile.id = place_of(Home::receiver, envoy->handle());
  } else if (const auto berth = berth_of(target)) {
    profile.id = place_of(Home::sender, berth->handle());
    if (pin) berth->hold(std::move(pin));
  } else {
    profile.id = place_of(Home::none);
    write_reason(ref.initEnded(), target->down().reason);
  }
  write_profile(ref, profile);
}

std::shared_ptr<Berth> RefTable::berth_of(const std::shared_ptr<Target>& target) {
  if (const auto known = berths_by_target_.find(target.get()); known != berths_by_target_.end()) {
    return known->second->is_down() ? nullptr : known->second;
  }
  if (target->reason()) return nullptr;
  auto berth = Berth::create(bridge_, ++last_handle_, target);
  berths_[berth->handle()] = berth;
  berths_by_target_[target.get()] = berth;
  return berth;
}

Result<void> RefTable::import_refs(InFrame& frame) {
  const auto refs = frame.root().getRefs();
  if (refs.size() > kMaxReferences) return malformed("a frame has too many refs");
  for (const auto ref : refs) frame.table().references.push_back(BATON_TRY(import_ref(ref)));
  return {};
}

Result<std::shared_ptr<Attachment>> RefTable::import_ref(schema::Ref::Reader ref) {
  Core& core = bridge_.core();
  auto profile = BATON_TRY(read_profile(ref));
  if (!profile.is_envoy()) return malformed("a ref has no origin");
  const auto as_sent = [&](const std::shared_ptr<Target>& target) -> std::shared_ptr<Attachment> {
    if (ref.getStrong()) return target->pin();
    return target;
  };

  const auto home = static_cast<Home>(profile.id.node);
  if (home == Home::receiver) return as_sent(BATON_TRY(berth(profile.id.number))->target());
  const bool has_ended = home != Home::sender;
  const auto stand_in = has_ended ? nullptr : envoy_of(profile);
  if (!stand_in) {
    auto reason = has_ended ? read_reason(ref.getEnded())
                            : Reason{.cause = Cause::link_lost, .text = shut_down().message()};
    profile.id = profile.origin;
    return as_sent(Proxy::of_ended(core, std::move(profile), std::move(reason)));
  }

  const PinPtr held = ref.getStrong() ? stand_in->hold() : nullptr;
  // One of this node's own that has come home by way of a third host.
  if (profile.origin.node == core.transport().self()->id()) {
    const auto own = core.registry().find(profile.origin.number);
    if (const auto alive = own ? own->upgrade() : nullptr) return as_sent(own);
  }
  return as_sent(stand_in);
}

std::shared_ptr<Envoy> RefTable::envoy_of(const Profile& profile) {
  const auto handle = profile.id.number;
  if (auto known = envoy(handle)) return known;
  auto made = Envoy::create(bridge_, handle, profile);
  if (made) envoys_[handle] = made;
  return made;
}

Result<std::shared_ptr<Berth>> RefTable::berth(std::uint64_t handle) const {
  const auto found = berths_.find(handle);
  if (found == berths_.end()) return malformed("a frame names a handle that was not given");
  return found->second;
}

std::shared_ptr<Envoy> RefTable::envoy(std::uint64_t handle) const {
  const auto found = envoys_.find(handle);
  return found == envoys_.end() ? nullptr : found->second;
}

void RefTable::forget_berth(const Berth& berth) {
  berths_by_target_.erase(berth.target().get());
  berths_.erase(berth.handle());
}

void RefTable::for_each_envoy(FunctionRef<void(Envoy&)> visit) const {
  for (const auto& [handle, envoy] : envoys_) visit(*envoy);
}

void RefTable::report_holders_lost(const std::string& why) const {
  for (const auto& [handle, berth] : berths_) berth->report_holders_lost(why);
}

void RefTable::close(const Reason& reason) {
  berths_by_target_.clear();
  for (const auto& [handle, berth] : std::exchange(berths_, {})) berth->close();
  for (const auto& [handle, envoy] : std::exchange(envoys_, {})) envoy->finish(reason);
}

}  // namespace baton::detail::hosts
