#include "actors/src/discovery/unix_listener.hpp"

#include <fmt/core.h>

#include "actors/src/discovery/call.hpp"
#include "actors/src/discovery/export_handle.hpp"
#include "transport/src/os/shut_down.hpp"

namespace baton::detail {
namespace {

static_assert(UnixListener::kMaxAddresses + 1 <= ExportHandle::kMaxAddresses);

/// After this many, the service thread turns to other things for a tick.
constexpr int kCallersPerTurn = 64;

/// No event announces that a descriptor has come free.
constexpr std::chrono::milliseconds kRetryDelay{20};

}  // namespace

Result<void> UnixListener::listen(std::string_view address) {
  const std::scoped_lock lock(mutex_);
  if (listening_.size() >= kMaxAddresses + (private_address_.empty() ? 0 : 1)) {
    return Error(ErrorKind::invalid_argument,
                 fmt::format("a node listens at no more than {} addresses: expose more names at "
                             "one of them instead",
                             kMaxAddresses));
  }
  return open(address);
}

Result<std::vector<std::string>> UnixListener::export_addresses() {
  const std::scoped_lock lock(mutex_);
  if (private_address_.empty()) {
    auto address = fmt::format("exports-{:x}", random_id());
    BATON_TRY(open(address));
    private_address_ = std::move(address);
  }
  std::vector<std::string> addresses{private_address_};
  for (const auto& [id, listening] : listening_) {
    // A relative path may have become too long by being made absolute.
    auto address = listening.listener.file_address();
    if (check_address(address).is_ok()) addresses.push_back(std::move(address));
  }
  return addresses;
}

void UnixListener::close() {
  const std::scoped_lock lock(mutex_);
  closed_ = true;
  listening_.clear();
  callers_.clear();
}

UniqueFunction<void()> UnixListener::later(Step step, std::uint64_t id) {
  return [weak = weak_from_this(), step, id] {
    const auto self = weak.lock();
    if (!self) return;
    const std::scoped_lock lock(self->mutex_);
    if (!self->closed_) (*self.*step)(id);
  };
}

Result<void> UnixListener::open(std::string_view address) {
  if (closed_) return shut_down();
  const auto id = ++last_id_;
  auto listener = BATON_TRY(Listener::open(address, runtime_.options().trusted_users));
  auto watch = BATON_TRY(runtime_.service().watch(listener.fd(), later(&UnixListener::accept, id)));
  listening_.emplace(id, Listening{.listener = std::move(listener), .watch = std::move(watch)});
  return {};
}

void UnixListener::accept(std::uint64_t listening) {
  Listening& at = listening_.at(listening);
  if (at.resuming) return;
  Timeout pause = Scheduler::kTick;
  for (int count = 0; count < kCallersPerTurn; ++count) {
    auto socket = at.listener.accept();
    if (socket.is_ok()) {
      if (!*socket) return;
      receive(**std::move(socket));
      continue;
    }
    refusals_.add(socket.error());
    if (socket.error().kind() == ErrorKind::refused) continue;
    pause = kRetryDelay;
    break;
  }
  // Those who are left have had their event.
  at.resuming = true;
  runtime_.timers().after(pause, later(&UnixListener::resume, listening));
}

void UnixListener::resume(std::uint64_t listening) {
  listening_.at(listening).resuming = false;
  accept(listening);
}

void UnixListener::receive(Socket socket) {
  if (answer(socket)) return;
  if (callers_.size() == kMaxCallers) dismiss(callers_.begin()->first);
  const auto id = ++last_id_;
  auto watch = runtime_.service().watch(socket.fd(), later(&UnixListener::hear, id));
  if (watch.is_err()) return refusals_.add(watch.error());
  const auto deadline = runtime_.timers().after(kCallerPatience, later(&UnixListener::dismiss, id));
  callers_.emplace(
      id, Caller{.socket = std::move(socket), .watch = *std::move(watch), .deadline = deadline});
}

bool UnixListener::answer(const Socket& socket) {
  const auto answered = answer_call(*runtime_.transport().self(), socket);
  if (answered.is_ok()) return *answered;
  if (answered.error().kind() != ErrorKind::closed) refusals_.add(answered.error());
  return true;
}

void UnixListener::hear(std::uint64_t caller) {
  const auto found = callers_.find(caller);
  if (found != callers_.end() && answer(found->second.socket)) dismiss(caller);
}

void UnixListener::dismiss(std::uint64_t caller) {
  if (const auto gone = callers_.extract(caller)) runtime_.timers().cancel(gone.mapped().deadline);
}

}  // namespace baton::detail
