#include "actors/src/hosts/other_hosts.hpp"

#include <fmt/core.h>

#include <cstdlib>

#include "actors/src/hosts/bridge_table.hpp"
#include "actors/src/runtime/pending_answer.hpp"
#include "transport/src/os/shut_down.hpp"

namespace baton::detail::hosts {
namespace {

Result<tls::Credentials> load_credentials(const HostOptions& options) {
  // NOLINTNEXTLINE(concurrency-mt-unsafe): nothing of Baton's changes it.
  const char* from_environment = std::getenv("BATON_CREDENTIALS");
  auto folder = options.credentials;
  if (folder.empty() && from_environment != nullptr) folder = from_environment;
  if (folder.empty()) {
    return Error(ErrorKind::invalid_argument,
                 "a tls:// address needs the cluster's credentials: make them with `baton "
                 "credentials FOLDER`, and name the folder in BATON_CREDENTIALS or in the node's "
                 "options");
  }
  return tls::Credentials::load(folder);
}

/// As `BridgeTable::call`, for another thread.
Result<std::shared_ptr<Target>> await_directory(Runtime& runtime, BridgeTable& bridge_table,
                                                std::string_view address,
                                                std::vector<IpAddress> endpoints,
                                                Deadline deadline) {
  const PendingAnswer<Result<std::shared_ptr<Target>>> answer(runtime);
  bridge_table.network().timers().soon([&bridge_table, name = std::string(address),
                                        all = std::move(endpoints),
                                        answer] { bridge_table.call(name, all, answer); });
  const auto woke = answer.await(deadline);
  if (woke == Scheduler::Woke::ready) return answer.take();
  return wait_error(woke, "the host, which may be down or behind a firewall", "");
}

}  // namespace

Result<std::shared_ptr<BridgeTable>> OtherHosts::bridge_table() {
  if (node_.runtime.inherited()) return Generation::error();
  const std::scoped_lock lock(mutex_);
  if (closed_) return shut_down();
  if (bridge_table_) return bridge_table_;
  if (node_.runtime.scheduler().is_manual()) {
    return Error(ErrorKind::unsupported, "a manual node has no thread to reach other hosts with");
  }
  auto credentials = BATON_TRY(load_credentials(node_.runtime.options().hosts));
  const auto network = BATON_TRY(NetworkThread::create());
  auto made = std::make_shared<BridgeTable>(node_, network, std::move(credentials));
  BATON_TRY(network->start());
  return bridge_table_ = std::move(made);
}

Result<void> OtherHosts::listen(std::string_view address) {
  BATON_TRY(tls::parse_address(address));
  const auto opened = BATON_TRY(bridge_table());
  auto listener = BATON_TRY(tls::listen(address));
  const std::scoped_lock lock(mutex_);
  if (address_count_ == kMaxAddresses) {
    return Error(ErrorKind::invalid_argument,
                 fmt::format("a node listens at no more than {} tls:// addresses", kMaxAddresses));
  }
  ++address_count_;
  opened->network().timers().soon(
      [&to = *opened, socket = std::move(listener)]() mutable { to.listen(std::move(socket)); });
  return {};
}

Result<std::shared_ptr<Target>> OtherHosts::call(std::string_view address, Deadline deadline) {
  BATON_TRY(tls::parse_address(address));
  const auto opened = BATON_TRY(bridge_table());
  // A resolver may be slower than each of a caller's deadlines, so it is asked only if need be.
  if (auto known = BATON_TRY(await_directory(node_.runtime, *opened, address, {}, deadline)))
    return known;
  return await_directory(node_.runtime, *opened, address, BATON_TRY(tls::resolve(address)),
                         deadline);
}

std::uint64_t OtherHosts::bridge_count() {
  const std::scoped_lock lock(mutex_);
  return bridge_table_ ? bridge_table_->bridge_count() : 0;
}

void OtherHosts::close() {
  std::unique_lock lock(mutex_);
  closed_ = true;
  const auto opened = std::move(bridge_table_);
  lock.unlock();
  if (!opened) return;
  opened->network().timers().soon([&opened] { opened->close(); });
  opened->network().join();
}

}  // namespace baton::detail::hosts

namespace baton {

Result<void> make_credentials(const std::string& folder) {
  return detail::tls::Credentials::make(folder);
}

}  // namespace baton
