#include "actors/src/discovery/directory.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <vector>

#include "actors/src/discovery/export_handle.hpp"
#include "transport/src/os/shut_down.hpp"

namespace baton::detail {
namespace {

constexpr std::uint32_t kCapacity = 256;
constexpr std::size_t kNamesInError = 8;

}  // namespace

Result<std::shared_ptr<Directory>> LazyDirectory::get() {
  if (messaging_.runtime.inherited()) return Generation::error();
  const std::scoped_lock lock(mutex_);
  auto directory = directory_.lock();
  if (!directory) {
    directory = std::make_shared<Directory>(messaging_);
    BATON_TRY(directory->open());
    directory_ = directory;
  }
  if (directory->is_closed()) return shut_down();
  return directory;
}

Profile Directory::profile_at(NodeId node) {
  return {.id = {.node = node, .number = kDirectory}, .name = "directory", .capacity = kCapacity};
}

Result<void> Directory::check_name(std::string_view name) {
  if (!name.empty() && name.size() <= kMaxNameBytes) return {};
  return Error(ErrorKind::invalid_argument,
               fmt::format("the name {} must have 1 to {} bytes", in_quotes(name), kMaxNameBytes));
}

Directory::Directory(Messaging& messaging)
    : Mailbox(messaging, profile_at(messaging.runtime.id())),
      unix_listener_(std::make_shared<UnixListener>(messaging.runtime)) {}

Directory::Entry::Entry(StrongRefPtr strong, Protocol offered, UniqueFunction<void()> on_end)
    : strong_ref_(std::move(strong)),
      offered_(std::move(offered)),
      monitor_(strong_ref_->target()->runtime().monitors().monitor(
          strong_ref_->target()->watchable(), std::move(on_end))) {}

Directory::Entry::~Entry() {
  Target& target = *strong_ref_->target();
  target.runtime().monitors().demonitor(target.watchable(), monitor_);
}

void Directory::Entry::answer(const Protocol& wanted, Responder& responder) const {
  if (auto sound = check_protocol(wanted, offered_); sound.is_err()) {
    return responder.fail(std::move(sound).error());
  }
  detail::answer(responder, RefAccess::make<AnyRef>(strong_ref_));
}

Result<void> Directory::expose(std::string_view name, StrongRefPtr strong, Protocol offered) {
  BATON_TRY(check_name(name));
  Target& target = *BATON_TRY(usable(strong));
  const std::string key(name);
  const auto entry = std::make_shared<const Entry>(std::move(strong), std::move(offered),
                                                   [weak = weak_self(), key] {
                                                     if (const auto self = weak.lock())
                                                       self->remove_if_ended(key);
                                                   });

  std::shared_ptr<const Entry> replaced;
  std::vector<Held> waiting;
  {
    const std::scoped_lock lock(entries_mutex_);
    if (is_closed()) return shut_down();
    if (entry->has_ended()) return target.refusal().context("cannot expose " + in_quotes(name));
    if (names_.size() == kMaxNames && !names_.contains(key)) {
      return Error(ErrorKind::exhausted,
                   fmt::format("a node exposes at most {} names: withdraw some", kMaxNames));
    }
    replaced = std::exchange(names_[key], entry);
    for (auto held = held_.lower_bound({key, 0});
         held != held_.end() && held->first.first == key;) {
      waiting.push_back(std::move(held_.extract(held++).mapped()));
    }
  }
  for (Held& held : waiting) {
    runtime().timers().cancel(held.deadline);
    entry->answer(held.wanted, held.responder);
  }
  return {};
}

void Directory::withdraw(std::string_view name) {
  decltype(names_)::node_type removed;
  const std::scoped_lock lock(entries_mutex_);
  if (const auto found = names_.find(name); found != names_.end()) removed = names_.extract(found);
}

void Directory::remove_if_ended(const std::string& name) {
  decltype(names_)::node_type removed;
  const std::scoped_lock lock(entries_mutex_);
  const auto found = names_.find(name);
  if (found != names_.end() && found->second->has_ended()) removed = names_.extract(found);
}

Result<TensorExport> Directory::add_export(Exportable tensor) {
  auto addresses = BATON_TRY(unix_listener_->export_addresses());
  const ExportHandle handle{.node = profile().id.node,
                            .addresses = std::move(addresses),
                            .key = {.high = random_id(), .low = random_id()}};
  auto bytes = handle.to_bytes();
  const std::scoped_lock lock(entries_mutex_);
  if (is_closed()) return shut_down();
  if (exports_.size() == kMaxExports) {
    return Error(ErrorKind::exhausted,
                 fmt::format("a node has at most {} exports at a time: drop some", kMaxExports));
  }
  exports_.emplace(handle.key, std::move(tensor));
  return TensorExport(weak_self(), handle.key, std::move(bytes));
}

void Directory::remove_export(ExportKey key) {
  decltype(exports_)::node_type removed;
  const std::scoped_lock lock(entries_mutex_);
  removed = exports_.extract(key);
}

void Directory::attend() {
  for (auto popped = pop(); !popped.idle; popped = pop()) {
    const auto request = as_envelope(std::move(popped.mail));
    if (!request || !request->responder) continue;
    if (auto served = serve(*request); served.is_err()) {
      request->responder.fail(std::move(served).error());
    }
  }
}

Result<void> Directory::serve(Envelope& request) {
  if (request.type() == wire_id<LookupRequest>()) {
    return serve_lookup(BATON_TRY(detail::open<LookupRequest>(request)), request.responder);
  }
  if (request.type() == wire_id<ImportRequest>()) {
    return serve_import(BATON_TRY(detail::open<ImportRequest>(request)), request.responder);
  }
  return Error(ErrorKind::type_mismatch, "a directory takes only lookups and imports");
}

Result<void> Directory::serve_lookup(LookupRequest request, Responder& responder) {
  BATON_TRY(check_name(request.name));
  std::unique_lock lock(entries_mutex_);
  if (is_closed()) return shut_down();
  const auto found = names_.find(request.name);
  if (found != names_.end() && !found->second->has_ended()) {
    const auto entry = found->second;
    lock.unlock();
    entry->answer(request.wanted, responder);
    return {};
  }
  if (request.patience_ns == 0) return no_such_name(request.name);
  if (held_.size() == kMaxHeld) return Error(ErrorKind::full, no_such_name(request.name).message());

  const std::chrono::nanoseconds patience(
      std::min<std::uint64_t>(request.patience_ns, Timeout(kLongestHold).length().count()));
  const HeldKey key(std::move(request.name), ++last_held_);
  const auto deadline = runtime().timers().after(patience, [weak = weak_self(), key] {
    if (const auto self = weak.lock()) self->give_up(key);
  });
  held_.emplace(key, Held{std::move(request.wanted), std::move(responder), deadline});
  return {};
}

Result<void> Directory::serve_import(ImportRequest request, Responder& responder) {
  std::unique_lock lock(entries_mutex_);
  const auto found = exports_.find({.high = request.key_high, .low = request.key_low});
  if (found == exports_.end()) {
    return Error(ErrorKind::not_found,
                 "the export has ended: keep its TensorExport until it has been imported");
  }
  auto tensor = found->second;
  lock.unlock();
  std::visit([&](auto& kind) { answer(responder, std::move(kind)); }, tensor);
  return {};
}

void Directory::give_up(const HeldKey& key) {
  std::unique_lock lock(entries_mutex_);
  const auto held = held_.extract(key);
  if (held.empty()) return;
  auto error = no_such_name(key.first);
  lock.unlock();
  held.mapped().responder.fail(std::move(error));
}

Error Directory::no_such_name(std::string_view name) const {
  std::string others;
  std::size_t count = 0;
  for (const auto& [other, entry] : names_) {
    if (entry->has_ended()) continue;
    others += count == 0 ? "; it has " : ", ";
    others += count == kNamesInError ? "and more" : in_quotes(other);
    if (++count > kNamesInError) break;
  }
  return {ErrorKind::not_found,
          fmt::format("a node listens there, but does not expose {}{}", in_quotes(name), others)};
}

void Directory::finish(Reason reason) {
  unix_listener_->close();
  close(shut_down());
  {
    std::unique_lock lock(entries_mutex_);
    const auto names = std::exchange(names_, {});
    const auto exports = std::exchange(exports_, {});
    auto waiting = std::exchange(held_, {});
    lock.unlock();
    for (auto& [key, held] : waiting) held.responder.fail(shut_down());
  }
  Mailbox::finish(std::move(reason));
}

std::weak_ptr<Directory> Directory::weak_self() {
  return std::static_pointer_cast<Directory>(shared_from_this());
}

}  // namespace baton::detail
