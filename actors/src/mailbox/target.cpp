#include "actors/src/mailbox/target.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "baton/detail/immortal.hpp"
#include "serialization/src/frame.hpp"

namespace baton::detail {
namespace {

/// Leaves each that lives once, and room for as many again.
void prune(std::vector<std::weak_ptr<Target>>& actors) {
  std::erase_if(actors, [](const auto& actor) { return actor.expired(); });
  std::ranges::sort(actors, std::owner_less());
  const auto repeats = std::ranges::unique(
      actors, [](const auto& earlier, const auto& later) { return !earlier.owner_before(later); });
  actors.erase(repeats.begin(), repeats.end());
  actors.reserve(2 * actors.size());
}

}  // namespace

Target::Target(Messaging& messaging, Profile profile, CafActor::Kind kind)
    : runtime_(messaging.runtime.shared_from_this()),
      messaging_(messaging),
      profile_(std::move(profile)),
      caf_actor_(runtime_->system(), kind) {}

void Target::on_room(std::shared_ptr<Waker> waker) {
  {
    const std::scoped_lock lock(mutex_);
    if (closed_) return;
    room_.add(std::move(waker));
  }
  expect_room();
}

Result<bool> Target::send_or_wake(EnvelopeOffer offered, const std::shared_ptr<Waker>& waker) {
  if (BATON_TRY(try_send(offered))) return true;
  on_room(waker);
  return try_send(offered);
}

void Target::notify_room() { room_.notify(runtime_->futex()); }

CafActor& Target::watchable() {
  prepare_watch();
  return caf_actor_;
}

void Target::report_stalls_to(std::weak_ptr<Target> monitor) {
  const std::scoped_lock lock(mutex_);
  // Only when it would grow, so that thousands of monitors take no quadratic time.
  if (stall_monitors_.size() == stall_monitors_.capacity()) prune(stall_monitors_);
  stall_monitors_.push_back(std::move(monitor));
}

std::vector<std::weak_ptr<Target>> Target::stall_monitors() {
  const std::scoped_lock lock(mutex_);
  prune(stall_monitors_);
  return stall_monitors_;
}

std::optional<Reason> Target::reason() {
  const std::scoped_lock lock(mutex_);
  return reason_;
}

Down Target::down() { return {profile_.identity(), profile_.name, reason().value_or(Reason{})}; }

Error Target::refusal() {
  const std::scoped_lock lock(mutex_);
  return refusal_.value_or(ended_error({}));
}

Error Target::draining_error() const {
  return {ErrorKind::closed, in_quotes(profile_.name) + " is draining, and takes no more messages"};
}

Error Target::full_error() const {
  return {ErrorKind::full, fmt::format("{} has no room for another message: it holds {}",
                                       in_quotes(profile_.name), profile_.capacity)};
}

Error Target::ended_error(const Reason& reason) const {
  return {ErrorKind::closed, to_string(Down{profile_.id, profile_.name, reason})};
}

void Target::close(Error refusal) {
  {
    const std::scoped_lock lock(mutex_);
    if (reason_) return;
    refusal_ = std::move(refusal);
    closed_ = true;
  }
  notify_room();
}

void Target::anticipate(Command::Order order) {
  if (order == Command::Order::drain) close(draining_error());
  using enum Command::Order;
  if (order == stop || order == replace || order == retire) close_for({});
}

void Target::end(Reason reason, FunctionRef<void()> let_go) {
  const bool normally = reason.is_normal();
  close_for(reason);
  {
    StorageRef token;
    const std::scoped_lock lock(mutex_);
    if (reason_) return;
    reason_ = std::move(reason);
    token = std::move(token_);
  }
  let_go();
  has_ended_ = true;
  ended_.notify(runtime_->futex());
  caf_actor_.end(normally);
}

StrongRefPtr Target::upgrade() {
  if (inherited()) return nullptr;
  {
    const std::scoped_lock lock(mutex_);
    if (reason_) return nullptr;
    if (auto strong_ref = strong_ref_.lock()) return strong_ref;
  }
  auto token = revive();
  return token ? strong_ref(*std::move(token)) : nullptr;
}

StrongRefPtr Target::strong_ref(StorageRef token) {
  const std::scoped_lock lock(mutex_);
  auto strong_ref = strong_ref_.lock();
  if (!strong_ref) strong_ref_ = strong_ref = std::make_shared<StrongRef>(shared_from_this());
  if (!token_ && !reason_) {
    token_ = std::move(token);
  } else if (token && token_) {
    Lendable::from(*token).drop_quietly();
    token = {};  // Now, while `token_` cannot go.
  }
  return strong_ref;
}

std::uint64_t Target::ref_count() {
  const std::scoped_lock lock(mutex_);
  return strong_ref_.use_count();
}

void Target::drop_token() noexcept {
  StorageRef token;
  const std::scoped_lock lock(mutex_);
  if (strong_ref_.expired()) token = std::move(token_);
}

Target::Export Target::prepare_export(bool strong) {
  auto peer = host();
  const std::scoped_lock lock(mutex_);
  if (reason_) return {.ended = reason_};
  return {.host = std::move(peer), .token = strong ? token_ : StorageRef()};
}

StrongRef::~StrongRef() {
  if (target_->inherited()) {
    const Immortal<std::shared_ptr<Target>> abandoned(std::move(target_));
    exchange_fork_loan({});
  } else {
    target_->drop_token();
  }
}

StrongRef& StrongRef::latest() noexcept {
  const StrongRefPtr* const replacement = replacement_.get();
  return replacement == nullptr ? *this : (*replacement)->latest();
}

Result<void> StrongRef::replace() {
  if (!inherited()) return {};
  const auto make = [&]() -> Result<std::unique_ptr<StrongRefPtr>> {
    return std::make_unique<StrongRefPtr>(BATON_TRY(replacement_for(*this)));
  };
  return (*BATON_TRY(replacement_.get_or_make(make)))->replace();
}

StorageRef StrongRef::exchange_fork_loan(StorageRef loan) noexcept {
  Storage* const former = fork_loan_.exchange(loan.get());
  const Immortal<StorageRef> counted(std::move(loan));
  return former == nullptr ? StorageRef() : StorageRef::adopt(*former);
}

Result<Target*> usable(const StrongRefPtr& strong_ref) {
  if (!strong_ref) return Error(ErrorKind::invalid_argument, "this handle has been moved from");
  if (strong_ref->target()->inherited()) [[unlikely]] {
    BATON_TRY(strong_ref->replace());
  }
  return strong_ref->target().get();
}

Result<StrongRefPtr> replacement_for(StrongRef& strong_ref) {
  Target& target = *strong_ref.target();
  if (!target.inherited()) return target.strong_ref();
  return target.messaging().hooks.replacement_for(target,
                                                  strong_ref.latest().exchange_fork_loan({}));
}

std::vector<StrongRefPtr> strong_refs_in(OutFrame& frame) {
  std::vector<StrongRefPtr> all;
  for (const auto& reference : frame.table().references) {
    if (auto strong = std::dynamic_pointer_cast<StrongRef>(reference))
      all.push_back(std::move(strong));
  }
  return all;
}

}  // namespace baton::detail
