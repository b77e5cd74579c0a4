#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <string_view>

#include "actors/src/hosts/node_parts.hpp"
#include "baton/result.hpp"
#include "baton/time.hpp"

namespace baton::detail::hosts {

class BridgeTable;

/// A node's way to other hosts, for any thread. Until the first `listen` or `call` it has no thread
/// or socket, and has not touched OpenSSL.
class OtherHosts {
 public:
  static constexpr std::size_t kMaxAddresses = 16;

  OtherHosts(Remotes& remotes, LazyDirectory& directory)
      : node_{remotes.runtime(), remotes.messaging(), remotes.pools(),
              remotes,           directory,           staging_log_} {}

  /// Fails as `tls::listen` and `Credentials::load` do.
  Result<void> listen(std::string_view address);

  /// The directory of the node at `address`. `not_found` if nobody listens there, `refused` if that
  /// is of another cluster or version, and otherwise as any wait fails.
  Result<std::shared_ptr<Target>> call(std::string_view address, Deadline deadline);

  [[nodiscard]] std::uint64_t bridge_count();

  /// Sends what is left to send, ends every imported target, and joins the network thread.
  void close();

 private:
  Result<std::shared_ptr<BridgeTable>> bridge_table();

  BlockedSendLog staging_log_;
  NodeParts node_;
  std::mutex mutex_;
  std::shared_ptr<BridgeTable> bridge_table_;
  std::size_t address_count_ = 0;
  bool closed_ = false;
};

}  // namespace baton::detail::hosts
