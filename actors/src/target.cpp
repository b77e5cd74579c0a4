#include "actors/src/target.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "actors/src/core.hpp"
#include "actors/src/fork/inherited_refs.hpp"
#include "baton/detail/immortal.hpp"

namespace baton::detail {
namespace {

/// Leaves each that lives once, and room for as many again.
void prune(std::vector<std::weak_ptr<Actor>>& actors) {
  std::erase_if(actors, [](const auto& actor) { return actor.expired(); });
  std::ranges::sort(actors, std::owner_less());
  const auto repeats = std::ranges::unique(
      actors, [](const auto& earlier, const auto& later) { return !earlier.owner_before(later); });
  actors.erase(repeats.begin(), repeats.end());
  actors.reserve(2 * actors.size());
}

}  // namespace

Target::Target(std::shared_ptr<Core> core, Profile profile, Presence::Kind kind)
    : core_(std::move(core)), profile_(std::move(profile)), presence_(core_->system(), kind) {}

void Target::on_room(std::shared_ptr<Waker> waker) {
  {
    const std::scoped_lock lock(mutex_);
    if (closed_) return;
    wakers_.add(std::move(waker));
  }
  expect_room();
}

void Target::notify_room() {
  room_.notify(core_->bell());
  wakers_.wake_all(mutex_);
}

Presence& Target::watchable() {
  prepare_watch();
  return presence_;
}

void Target::report_stalls_to(std::weak_ptr<Actor> monitor) {
  const std::scoped_lock lock(mutex_);
  // Only when it would grow, so that thousands of monitors take no quadratic time.
  if (stall_monitors_.size() == stall_monitors_.capacity()) prune(stall_monitors_);
  stall_monitors_.push_back(std::move(monitor));
}

std::vector<std::weak_ptr<Actor>> Target::stall_monitors() {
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
  ended_.notify(core_->bell());
  presence_.end(normally);
}

PinPtr Target::upgrade() {
  if (inherited()) return nullptr;
  {
    const std::scoped_lock lock(mutex_);
    if (reason_) return nullptr;
    if (auto pin = pin_.lock()) return pin;
  }
  auto token = revive();
  return token ? pin(*std::move(token)) : nullptr;
}

PinPtr Target::pin(StorageRef token) {
  const std::scoped_lock lock(mutex_);
  auto pin = pin_.lock();
  if (!pin) pin_ = pin = std::make_shared<Pin>(shared_from_this());
  if (!token_ && !reason_) {
    token_ = std::move(token);
  } else if (token && token_) {
    Lendable::from(*token).drop_quietly();
    token = {};  // Now, while `token_` cannot go.
  }
  return pin;
}

std::uint64_t Target::ref_count() {
  const std::scoped_lock lock(mutex_);
  return pin_.use_count();
}

void Target::unpin() noexcept {
  StorageRef token;
  const std::scoped_lock lock(mutex_);
  if (pin_.expired()) token = std::move(token_);
}

Target::Export Target::prepare_export(bool strong) {
  auto peer = host();
  const std::scoped_lock lock(mutex_);
  if (reason_) return {.ended = reason_};
  return {.host = std::move(peer), .token = strong ? token_ : StorageRef()};
}

Pin::~Pin() {
  if (target_->inherited()) {
    const Immortal<std::shared_ptr<Target>> abandoned(std::move(target_));
    exchange_fork_loan({});
  } else {
    target_->unpin();
  }
}

Pin& Pin::latest() noexcept {
  const PinPtr* const replacement = replacement_.get();
  return replacement == nullptr ? *this : (*replacement)->latest();
}

Result<void> Pin::replace() {
  if (!inherited()) return {};
  const auto make = [&]() -> Result<std::unique_ptr<PinPtr>> {
    return std::make_unique<PinPtr>(BATON_TRY(replacement_for(*this)));
  };
  return (*BATON_TRY(replacement_.get_or_make(make)))->replace();
}

StorageRef Pin::exchange_fork_loan(StorageRef loan) noexcept {
  Storage* const former = fork_loan_.exchange(loan.get());
  const Immortal<StorageRef> counted(std::move(loan));
  return former == nullptr ? StorageRef() : StorageRef::adopt(*former);
}

Result<Target*> usable(const PinPtr& pin) {
  if (!pin) return Error(ErrorKind::invalid_argument, "this handle has been moved from");
  if (pin->target()->inherited()) [[unlikely]] {
    BATON_TRY(pin->replace());
  }
  return pin->target().get();
}

}  // namespace baton::detail
