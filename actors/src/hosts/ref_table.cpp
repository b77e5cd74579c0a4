#include "actors/src/hosts/ref_table.hpp"

#include "actors/src/hosts/bridge.hpp"
#include "actors/src/remote/proxy.hpp"
#include "transport/src/os/shut_down.hpp"

namespace baton::detail::hosts {
namespace {

ActorId place_of(RefTable::Home home, std::uint64_t handle = 0) {
  return {.node = static_cast<std::uint64_t>(home), .number = handle};
}

}  // namespace

Result<void> RefTable::open() {
  auto profile = Directory::profile_at(bridge_.peer().node);
  profile.origin = std::exchange(profile.id, {.number = kDirectory});
  if (!imported_of(profile) || !exported_of(BATON_TRY(bridge_.node().directory.get())))
    return shut_down();
  return {};
}

void RefTable::export_refs(OutFrame& frame) {
  const auto& references = frame.table().references;
  if (references.empty()) return;
  auto refs = frame.details().initRefs(static_cast<unsigned>(references.size()));
  for (unsigned index = 0; const auto& attachment : references) {
    export_ref(refs[index++], attachment);
  }
}

void RefTable::export_ref(schema::Ref::Builder ref, const std::shared_ptr<Attachment>& attachment) {
  auto strong = std::dynamic_pointer_cast<StrongRef>(attachment);
  const auto target = strong ? strong->target() : std::static_pointer_cast<Target>(attachment);
  Profile profile = target->profile();
  profile.origin = profile.identity();
  ref.setStrong(strong != nullptr);

  const auto* imported = dynamic_cast<const ImportedTarget*>(target.get());
  if (imported != nullptr && &imported->bridge() == &bridge_ && !imported->has_ended()) {
    profile.id = place_of(Home::receiver, imported->handle());
  } else if (const auto exported = exported_of(target)) {
    profile.id = place_of(Home::sender, exported->handle());
    if (strong) exported->hold(std::move(strong));
  } else {
    profile.id = place_of(Home::none);
    write_reason(ref.initEnded(), target->down().reason);
  }
  write_profile(ref, profile);
}

std::shared_ptr<ExportedTarget> RefTable::exported_of(const std::shared_ptr<Target>& target) {
  if (const auto known = exports_by_target_.find(target.get()); known != exports_by_target_.end()) {
    return known->second->is_down() ? nullptr : known->second;
  }
  if (target->reason()) return nullptr;
  auto exported = ExportedTarget::create(bridge_, ++last_handle_, target);
  exports_[exported->handle()] = exported;
  exports_by_target_[target.get()] = exported;
  return exported;
}

Result<void> RefTable::import_refs(InFrame& frame) {
  const auto refs = frame.details().getRefs();
  if (refs.size() > kMaxReferences) return malformed("a frame has too many refs");
  for (const auto ref : refs) frame.table().references.push_back(BATON_TRY(import_ref(ref)));
  return {};
}

Result<std::shared_ptr<Attachment>> RefTable::import_ref(schema::Ref::Reader ref) {
  Runtime& runtime = bridge_.runtime();
  auto profile = BATON_TRY(read_profile(ref));
  if (!profile.is_imported()) return malformed("a ref has no origin");
  const auto as_sent = [&](const std::shared_ptr<Target>& target) -> std::shared_ptr<Attachment> {
    if (ref.getStrong()) return target->strong_ref();
    return target;
  };

  const auto home = static_cast<Home>(profile.id.node);
  if (home == Home::receiver) return as_sent(BATON_TRY(exported(profile.id.number))->target());
  const bool has_ended = home != Home::sender;
  const auto imported = has_ended ? nullptr : imported_of(profile);
  if (!imported) {
    auto reason = has_ended ? read_reason(ref.getEnded())
                            : Reason{.cause = Cause::link_lost, .text = shut_down().message()};
    profile.id = profile.origin;
    return as_sent(Proxy::of_ended(bridge_.node().remotes, std::move(profile), std::move(reason)));
  }

  const StrongRefPtr held = ref.getStrong() ? imported->hold() : nullptr;
  // One of this node's own that has come home by way of a third host.
  if (profile.origin.node == runtime.id()) {
    const auto own = bridge_.node().messaging.registry.find(profile.origin.number);
    if (const auto alive = own ? own->upgrade() : nullptr) return as_sent(own);
  }
  return as_sent(imported);
}

std::shared_ptr<ImportedTarget> RefTable::imported_of(const Profile& profile) {
  const auto handle = profile.id.number;
  if (auto known = imported(handle)) return known;
  auto made = ImportedTarget::create(bridge_, handle, profile);
  if (made) imports_[handle] = made;
  return made;
}

Result<std::shared_ptr<ExportedTarget>> RefTable::exported(std::uint64_t handle) const {
  const auto found = exports_.find(handle);
  if (found == exports_.end()) return malformed("a frame names a handle that was not given");
  return found->second;
}

std::shared_ptr<ImportedTarget> RefTable::imported(std::uint64_t handle) const {
  const auto found = imports_.find(handle);
  return found == imports_.end() ? nullptr : found->second;
}

void RefTable::forget_exported(const ExportedTarget& exported) {
  exports_by_target_.erase(exported.target().get());
  exports_.erase(exported.handle());
}

void RefTable::for_each_imported(FunctionRef<void(ImportedTarget&)> visit) const {
  for (const auto& [handle, imported] : imports_) visit(*imported);
}

void RefTable::report_holders_lost(const std::string& why) const {
  for (const auto& [handle, exported] : exports_) exported->report_holders_lost(why);
}

void RefTable::close(const Reason& reason) {
  exports_by_target_.clear();
  for (const auto& [handle, exported] : std::exchange(exports_, {})) exported->close();
  for (const auto& [handle, imported] : std::exchange(imports_, {})) imported->finish(reason);
}

}  // namespace baton::detail::hosts
